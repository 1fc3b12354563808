package store_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestOfTwoWritersOfANewFileOnlyOneSucceeds(t *testing.T) {
	errFull := errors.New("the disk is full")
	for name, c := range map[string]struct {
		// meanwhile runs while the first writer writes.
		meanwhile func(path string) error
		want      string
	}{
		"the later one finishes first": {want: "later", meanwhile: func(path string) error {
			return store.WriteNewFile(path, func(file *os.File) error { return errOfWriting(file, "later") })
		}},
		"another program makes the file": {want: "other", meanwhile: func(path string) error {
			return os.WriteFile(path, []byte("other"), 0o600)
		}},
		// The first must give way even so: it cannot know that the later one is not about to rename its draft.
		"the later one fails": {meanwhile: func(path string) error {
			err := store.WriteNewFile(path, func(*os.File) error { return errFull })
			if errors.Is(err, errFull) {
				return nil
			}
			return errors.Join(errors.New("it did not fail as it should"), err)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "file")
			err := store.WriteNewFile(path, func(file *os.File) error {
				assert.NoError(t, c.meanwhile(path))
				return errOfWriting(file, "first")
			})
			assert.Equal(t, errors.Is(err, fs.ErrExist), true, "the first writer gave way")
			all := ""
			for _, entry := range assert.Must(os.ReadDir(dir)) {
				assert.Equal(t, entry.Name(), "file", "what is left")
				all += string(assert.Must(os.ReadFile(path)))
			}
			assert.Equal(t, all, c.want, "the file")
		})
	}
}

func errOfWriting(file *os.File, text string) error {
	_, err := file.WriteString(text)
	return err
}
