package storetest

import (
	"path/filepath"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// RotatedCopy returns a copy of a store whose key has been rotated. It fails the test if the rotation cannot decrypt a
// value, as when the code that seals it and the store's list of sealed columns differ on its place.
func RotatedCopy(t testing.TB, db *store.Store, clock *Clock) *store.Store {
	t.Helper()
	backup, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	assert.NoError(t, db.Backup(t.Context(), backup))
	_, err := store.Restore(t.Context(), backup, Location(t, dir), clock.Now, func(copied *store.Store) error {
		_, err := copied.RotateKey(t.Context(), store.Rotation{Record: func(*store.Tx) error { return nil }})
		return err
	})
	assert.NoError(t, err)
	return OpenAt(t, dir, clock)
}
