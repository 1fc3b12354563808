package store_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestLongStepsReportTheirProgressToTheEnd(t *testing.T) {
	k := newKeyed(t)
	var ended []string
	running := map[string]int64{}
	k.at.Progress = func(step string, done, total int64) {
		assert.Equal(t, done >= running[step] && done <= total, true, fmt.Sprint(step, done, " of ", total))
		running[step] = done
		if done == total {
			delete(running, step)
			ended = append(ended, step)
		}
	}
	backup := filepath.Join(t.TempDir(), "backup")
	k.with(func(db *store.Store) { assert.NoError(t, db.Backup(t.Context(), backup)) })
	assert.Must(k.rotate(store.Rotation{}))
	elsewhere := store.Location{Dir: t.TempDir(), Progress: k.at.Progress}
	assert.Must(store.Restore(t.Context(), backup, elsewhere, time.Now, unchanged))

	assert.Equal(t, len(running), 0, fmt.Sprint("steps that have not ended: ", running))
	for _, step := range []string{
		"copying the data", "adding the checksum", "encrypting the data again", "erasing what the old key opens",
		"reading the backup", "comparing the checksum", "checking the backup",
	} {
		assert.Equal(t, slices.Contains(ended, step), true, step)
	}
}
