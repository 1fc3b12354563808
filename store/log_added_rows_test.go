package store_test

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests add rows to the log's tables, which the triggers allow. No reader may then see what verifying does not.

func TestOverlappingRunsGiveEveryReaderTheSameRecords(t *testing.T) {
	const border = store.EventsAtOnce // Verifying reads up to here, and then on from the next record.
	db, _ := openLog(t, border+2*store.BlockSize)
	assert.NoError(t, db.PackLogs(t.Context()))
	want := wholeLog(t, db)
	last, next := want[border-1], want[border]
	const forged = `{"forged":true}`
	forgedHash := sha256.Sum256([]byte(forged))
	const addRun = `INSERT INTO events VALUES ($1, $2, $3, $4)`
	assert.NoError(t, storetest.Tamper(t, db.Dir, addRun, packable, last.Seq,
		last.Record+"\n"+forged+"\n"+forged, slices.Concat(last.Hash, forgedHash[:], forgedHash[:])))
	assert.NoError(t, storetest.Tamper(t, db.Dir, addRun, packable, next.Seq, next.Record, next.Hash))

	for first := int64(border - 2); first < border+4; first++ {
		for last := first; last < border+6; last++ {
			got := assert.Must(db.Read.ListEvents(t.Context(), packable, first, last))
			assert.Equal(t, reflect.DeepEqual(got, want[first-1:last]), true, fmt.Sprint("records ", first, " to ", last))
		}
	}
}

func TestABlockAfterTheLastRunIsPartOfTheLog(t *testing.T) {
	db, _ := openLog(t, store.BlockSize)
	assert.NoError(t, db.PackLogs(t.Context()))
	const addBlock = `INSERT INTO event_blocks
		SELECT tenant_id, %d, prev_hash, last_hash, packed FROM event_blocks WHERE block = 0`
	for _, block := range []int64{9, 1 << 56} {
		assert.NoError(t, storetest.Tamper(t, db.Dir, fmt.Sprintf(addBlock, block)))
		assert.Equal(t, assert.Must(db.Read.LastEvent(t.Context(), packable)).Seq, 10*store.BlockSize-1)
		after := assert.Must(db.Read.ListEventsAfter(t.Context(), packable, store.BlockSize))
		assert.Equal(t, len(after), store.BlockSize, "records after the last run")
	}
}

func TestRowsThatAreAddedToTheIndexHideNoBlock(t *testing.T) {
	db, _ := storetest.Open(t)
	const rows = `INSERT INTO term_blocks VALUES ('log', 'mark', 'x', 2, 1),
		('log', 'mark', 'x', 0, 0), ('log', 'mark', 'x', 1, 0), ('log', 'mark', 'x', 3, 0), ('log', 'mark', 'x', 4, 0),
		('log', 'mark', 'x', 150000000000000000, 1), ('log', 'mark', 'x', -150000000000000000, 1)`
	assert.NoError(t, storetest.Tamper(t, db.Dir, rows))
	const marked = 2 * store.SpanBlocks
	ctx := t.Context()
	assert.Equal(t, assert.Must(db.Read.NextTermBlock(ctx, "log", "mark", "x", 0)), marked)
	assert.Equal(t, assert.Must(db.Read.PreviousTermBlock(ctx, "log", "mark", "x", 5*store.SpanBlocks)), marked)
	found := assert.Must(db.Read.TermBlockRange(ctx, "log", "mark", "a", "z"))
	assert.Equal(t, found, store.BlockRange{FirstBlock: marked, LastBlock: marked})

	_, err := db.Read.NextTermBlock(ctx, "log", "mark", "x", marked+1)
	assert.Equal(t, err, store.ErrNotFound, "after the block")
	_, err = db.Read.PreviousTermBlock(ctx, "log", "mark", "x", marked-1)
	assert.Equal(t, err, store.ErrNotFound, "before the block")
}
