package upstream

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// A shell is given a whole command line as one argument.
var (
	shells   = []string{"sh", "bash", "dash", "zsh"}
	unquoted = strings.NewReplacer(`"`, "", "'", "", "${HOME}", "~", "$HOME", "~")
)

// refuseDataFolder keeps a server from being handed the gateway's keys and
// database, with which an agent could approve its own calls.
func refuseDataFolder(cfg *config.Server, dataDir string) error {
	if dataDir == "" {
		return nil
	}
	exposing, err := exposingPaths(dataDir)
	if err != nil {
		return fmt.Errorf("cannot check the command against the data folder: %w", err)
	}
	given := cfg.Argv()[1:]
	if slices.Contains(shells, filepath.Base(cfg.Command[0].Value)) {
		given = append(given, strings.Fields(unquoted.Replace(strings.Join(given, " ")))...)
	}
	for name, value := range config.Values(cfg.Env) {
		if !slices.Contains(inherited, name) {
			given = append(given, value)
		}
	}
	for _, text := range given {
		for _, path := range possiblePaths(text) {
			info, err := os.Stat(resolve(cfg, path))
			if err == nil && slices.ContainsFunc(exposing, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				return fmt.Errorf("the command is given %q, which would expose the gateway's data folder; give it another folder, or move the data folder", path)
			}
		}
	}
	return nil
}

// exposingPaths returns the data folder, the files in it and the folders above it.
func exposingPaths(dataDir string) (found []os.FileInfo, err error) {
	dir, err := filepath.Abs(dataDir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !info.IsDir() {
			found = append(found, info)
		}
	}
	for previous := ""; dir != previous; previous, dir = dir, filepath.Dir(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			return nil, err
		}
		found = append(found, info)
	}
	return found, nil
}

// possiblePaths finds what a program might take for a path in an argument such as
// --root=/srv, a,b, file:///srv or /srv:/mnt.
func possiblePaths(text string) []string {
	paths := []string{text}
	for _, separators := range []string{"=,;", "=,;:"} {
		paths = append(paths, strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// resolve returns path as the child would find it. It leaves ".." to the system, which minds symbolic links.
func resolve(cfg *config.Server, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, _ := os.UserHomeDir()
		return cmp.Or(cfg.Env["HOME"].Value, home) + path[1:]
	}
	if filepath.IsAbs(path) || cfg.Dir == "" {
		return path
	}
	return cfg.Dir + string(filepath.Separator) + path
}
