//go:build unix

package store_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// When root runs this test, the folder belongs to another user, as a service's does.
func TestARotationAndARestoreLeaveFilesToTheFoldersOwner(t *testing.T) {
	k := newKeyed(t)
	backup := filepath.Join(t.TempDir(), "backup")
	k.with(func(db *store.Store) { assert.NoError(t, db.Backup(t.Context(), backup)) })
	assert.NoError(t, os.RemoveAll(filepath.Join(k.at.Dir, "key.lock")))
	eachFile := func(do func(path string)) {
		assert.NoError(t, filepath.WalkDir(k.at.Dir, func(path string, _ fs.DirEntry, err error) error {
			do(path)
			return err
		}))
	}
	owner := os.Geteuid()
	if owner == 0 {
		owner = 1234
		eachFile(func(path string) { assert.NoError(t, os.Chown(path, owner, owner)) })
	}
	assert.Must(k.rotate(store.Rotation{}))
	assert.Must(store.Restore(t.Context(), backup, store.Location{Dir: k.at.Dir}, time.Now, unchanged))
	eachFile(func(path string) {
		info := assert.Must(os.Stat(path))
		assert.Equal(t, int(info.Sys().(*syscall.Stat_t).Uid), owner, "the owner of "+path)
		assert.Equal(t, info.Mode().Perm()&0o077, 0, "what others may do with "+path)
	})
}
