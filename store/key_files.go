package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// This file reads and writes the files that hold master keys.

// KeyFile is the name of the file in the data folder that holds the master key, in hex.
const KeyFile = "countersign.key"

// The names of the data folder's other key files. Each ends in its key's fingerprint, so none is ever overwritten.
const (
	// newKeyPrefix is for a rotation's new key, from before the database is committed to it until KeyFile has it.
	newKeyPrefix = KeyFile + ".new-"
	// oldKeyPrefix is for the key that a rotation has replaced in KeyFile.
	oldKeyPrefix = KeyFile + ".old-"
)

// maxKeyFile is how many bytes of a key file are read. The key comes first.
const maxKeyFile = 4 << 10

// ReadKey reads a key file. The result knows nothing of any rotation, so it is good for little but its Fingerprint.
func ReadKey(path string) (*Keys, error) {
	file, err := os.Open(path) //nolint:gosec // the operator's file
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return nil, err
	}
	digits, _, _ := strings.Cut(string(text), "#") // A comment may follow the key.
	master, err := hex.DecodeString(strings.Trim(digits, "\uFEFF \t\r\n"))
	if err != nil || len(master) != keySize {
		return nil, fmt.Errorf("%s is not a key: it should hold %d hex digits", path, 2*keySize)
	}
	return newKeys(master), nil
}

// loadKeys reads the database's key from the data folder, and makes one only for a database that has never had a key.
func loadKeys(ctx context.Context, dir string, db *Queries) (*Keys, error) {
	installation, err := db.GetInstallation(ctx)
	if err != nil {
		return nil, err
	}
	if installation.KeyCheck == "" {
		installation, err = adoptFirstKey(ctx, dir, db)
		if err != nil {
			return nil, err
		}
	}
	keys, err := readKeyOf(dir, installation)
	if err != nil {
		return nil, err
	}
	if err := keys.readHistory(installation.SealedKeyHistory); err != nil {
		return nil, err
	}
	return keys, markKeyInUse(dir)
}

// adoptFirstKey gives a new database the folder's key, which it makes if there is none.
func adoptFirstKey(ctx context.Context, dir string, db *Queries) (Installation, error) {
	path := filepath.Join(dir, KeyFile)
	// If two processes start at once on a new folder, both use the key that was written first.
	if err := writeKey(path, randomKey()); err != nil && !errors.Is(err, fs.ErrExist) {
		return Installation{}, err
	}
	keys, err := ReadKey(path)
	if err != nil {
		return Installation{}, err
	}
	if err := db.adoptKey(ctx, keys.check()); err != nil {
		return Installation{}, err
	}
	return db.GetInstallation(ctx) // Another process may have stored its key's check first.
}

// readKeyOf reads the key that an installation was written with. It finishes a rotation that stopped after its commit.
func readKeyOf(dir string, installation Installation) (*Keys, error) {
	needed := fingerprintOf(installation.KeyCheck)
	// The new key's file is read first, because another process may remove it once it has written KeyFile.
	keys, err := ReadKey(filepath.Join(dir, newKeyPrefix+needed))
	if err == nil && keys.check() == installation.KeyCheck {
		// If this fails, as on a full disk, the key stays in its own file, and the next start tries again.
		_, _ = installKey(dir, keys, runStep)
		return keys, nil
	}
	path := filepath.Join(dir, KeyFile)
	keys, err = ReadKey(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, fmt.Errorf("the database cannot be read without its key, whose fingerprint is %s: %w; "+
			"copy it from a folder that the database is used with, or restore a backup", needed, err)
	}
	if err != nil {
		return nil, err
	}
	if keys.check() == installation.KeyCheck {
		return keys, nil
	}
	err = fmt.Errorf("%s is not the key that this database was written with: "+
		"its fingerprint is %s, and the database needs %s", path, keys.Fingerprint(), needed)
	if len(installation.SealedKeyHistory) > 0 {
		err = fmt.Errorf("%w. The key has been rotated: copy the new one from where key rotate was run", err)
	}
	return nil, err
}

// findKey returns the key with this check, if any key file of a folder holds it.
func findKey(dir, check string) (keys *Keys, found bool) {
	for _, name := range namesWithPrefix(dir, KeyFile) {
		keys, err := ReadKey(filepath.Join(dir, name))
		if err == nil && keys.check() == check {
			return keys, true
		}
	}
	return nil, false
}

// namesWithPrefix lists the files of a folder whose names start so. It lists none if the folder cannot be read.
func namesWithPrefix(dir, prefix string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// writeKey writes a new key file. It fails if one exists.
func writeKey(path string, master []byte) error {
	return writeNew(path, strings.NewReader(hex.EncodeToString(master)+"\n"))
}

// markedText is the content of a file for a key that is in use.
func (k *Keys) markedText() string { return hex.EncodeToString(k.master) + "\n" + keyInUseLine + "\n" }

// saveKey durably writes a key to the file that has a prefix and its fingerprint as its name, and returns the path.
func saveKey(dir, prefix string, keys *Keys) (path string, err error) {
	path = filepath.Join(dir, prefix+keys.Fingerprint())
	err = writeNew(path, strings.NewReader(keys.markedText()))
	if !errors.Is(err, fs.ErrExist) {
		return path, err
	}
	earlier, err := ReadKey(path) // An interrupted rotation may have written it.
	if err == nil && earlier.check() != keys.check() {
		err = fmt.Errorf("%s holds another key than its name says: move it away", path)
	}
	return path, err
}

// installKey moves the key that the database has been committed to from its own file into KeyFile, and reports whether
// KeyFile has it now. If KeyFile is read-only, the key stays in its own file until the operator has put it there.
//
// KeyFile is overwritten in place. So a symbolic link or a mount still leads to it, it keeps its owner and mode, and no
// key is written to a new path outside the data folder, which would not be hidden from stdio servers.
func installKey(dir string, keys *Keys, step stepRunner) (installed bool, err error) {
	path := filepath.Join(dir, KeyFile)
	present, err := ReadKey(path) // Whatever a link leads to, only a key is ever overwritten.
	if err != nil {
		return false, err
	}
	differs := present.check() != keys.check()
	file, err := openWritable(path, os.O_WRONLY)
	if err != nil && differs {
		return false, nil // Read-only is not a failure.
	}
	if err == nil {
		defer file.Close()
		if differs {
			err = step("keeping the old key", func() error {
				_, err := saveKey(dir, oldKeyPrefix, present)
				return err
			})
		}
		if err != nil {
			return false, err
		}
		// This is repeated even if the key is there, since the process that wrote it may have died before its sync.
		err = step("writing "+KeyFile, func() error { return overwrite(file, keys.markedText()) })
		if err != nil {
			return false, err
		}
	}
	return true, step("removing the new key's own file", func() error {
		return removeFiles(dir, []string{newKeyPrefix + keys.Fingerprint()})
	})
}

// overwrite durably replaces the content of a small file. The file is at no time empty.
func overwrite(file *os.File, content string) error {
	if _, err := file.WriteAt([]byte(content), 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(content))), file.Sync())
}

// removeFiles removes those of the named files that a folder has.
func removeFiles(dir string, names []string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
