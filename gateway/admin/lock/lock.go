// Package lock is the file countersign.lock, which holds the tools of the servers that a configuration file names.
// With it, that file can be checked where the servers cannot be reached.
package lock

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// Name is what the file is called.
const Name = "countersign.lock"

// version is the format of the file.
const version = 1

// A Lock is the contents of the file.
type Lock struct {
	Version int `json:"version"`
	// Servers has an entry for each server, by its name.
	Servers map[string]*Entry `json:"servers"`

	// Path is where the file is, or would be.
	Path string `json:"-"`
	// Exists is whether it was there.
	Exists bool `json:"-"`
}

// Read reads the lock of a folder. If there is none, it returns an empty one.
func Read(folder string) (*Lock, error) {
	l := &Lock{Path: filepath.Join(folder, Name), Servers: map[string]*Entry{}}
	text, err := os.ReadFile(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return nil, err
	}
	l.Exists = true
	if err := l.decode(bytes.TrimPrefix(text, []byte("\uFEFF"))); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w; restore it, or delete it and run countersign lock", l.Path, err)
	}
	return l, nil
}

func (l *Lock) decode(text []byte) error {
	if bytes.Contains(text, []byte("\n<<<<<<< ")) {
		return errors.New("it has an unresolved merge conflict")
	}
	err := json.Unmarshal(text, l, json.RejectUnknownMembers(true))
	if l.Version > version {
		return fmt.Errorf("it has format %d, which needs a newer Countersign", l.Version)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON in UTF-8: %w", line, syntax.Err)
	}
	if err != nil {
		return err
	}
	if l.Version != version || l.Servers == nil {
		return errors.New("it lacks its version or its servers")
	}
	for _, name := range slices.Sorted(maps.Keys(l.Servers)) {
		if !l.Servers[name].isComplete() {
			return fmt.Errorf("its entry for %q is incomplete", name)
		}
	}
	return nil
}

// Write replaces the file in one step, so that a reader or a crash finds the old contents or the new.
func (l *Lock) Write() error {
	l.Version = version
	text, err := json.Marshal(l, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return fmt.Errorf("encoding %s: %w", l.Path, err)
	}
	temporary, err := os.CreateTemp(filepath.Dir(l.Path), "."+Name+"-*")
	if err != nil {
		return fmt.Errorf("writing %s: %w", l.Path, err)
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(append(text, '\n'))
	err = errors.Join(err, temporary.Chmod(0o644), temporary.Sync(), temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), l.Path)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", l.Path, err)
	}
	return nil
}

// Current returns a server's entry, unless it has none or the entry was read from another address.
func (l *Lock) Current(server *config.Server) *Entry {
	entry := l.Servers[server.Name]
	if entry == nil || entry.Address != addressOf(server) {
		return nil
	}
	return entry
}
