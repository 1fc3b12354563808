package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests check that packing changes nothing that a reader of the log can see.

// packable is the tenant of these tests.
const packable = "packable"

// openLog returns a store with a tenant whose log has this many records, written in commits of many sizes.
func openLog(t *testing.T, length int) (*store.Store, *storetest.Clock) {
	t.Helper()
	db, clock := storetest.Open(t)
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error {
		return tx.CreateTenant(t.Context(), packable, packable, db.Keys.NewTenantSecret(packable), 1)
	}))
	random := rand.New(rand.NewPCG(3, 4))
	for written := 0; written < length; {
		numbers := make([]int, min(length-written, 1+random.IntN(1+length/10)))
		for i := range numbers {
			numbers[i] = random.Int()
		}
		assert.NoError(t, writeNotes(t, db, packable, numbers...))
		written += len(numbers)
	}
	return db, clock
}

func wholeLog(t *testing.T, db *store.Store) []store.ListEventsRow {
	t.Helper()
	return assert.Must(db.Read.ListEvents(t.Context(), packable, 1, 1<<40))
}

// packedBlocks returns the numbers of the blocks that are packed.
func packedBlocks(t *testing.T, db *store.Store) string {
	t.Helper()
	return fmt.Sprint(assert.Must(db.PackedBlocks(t.Context(), packable)))
}

func TestAPackedLogReadsTheSame(t *testing.T) {
	const length = 12*store.BlockSize + 7
	db, _ := openLog(t, length)
	want := wholeLog(t, db)
	assert.NoError(t, db.PackLogs(t.Context()))
	assert.Equal(t, packedBlocks(t, db), "[0 1 2 3 4 5 6 7 8 9 10 11]")
	assert.Equal(t, len(notesIn(t, db, packable)), length)

	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		first := 1 + random.IntN(length)
		last := first + random.IntN(1+random.IntN(600))
		got := assert.Must(db.Read.ListEvents(t.Context(), packable, int64(first), int64(last)))
		if !reflect.DeepEqual(got, want[first-1:min(last, length)]) {
			t.Fatalf("records %d to %d differ", first, last)
		}
		got = assert.Must(db.Read.ListEventsAfter(t.Context(), packable, int64(first-1)))
		if !reflect.DeepEqual(got, want[first-1:min(first-1+store.EventsAtOnce, length)]) {
			t.Fatalf("the records after %d differ", first-1)
		}
	}
}

func TestTheBlockOfTheLastRecordIsNotPacked(t *testing.T) {
	db, _ := openLog(t, 2*store.BlockSize-1)
	assert.NoError(t, db.PackLogs(t.Context()))
	assert.Equal(t, packedBlocks(t, db), "[0]")
	assert.NoError(t, writeNotes(t, db, packable, 1))
	assert.NoError(t, db.PackLogs(t.Context()))
	assert.Equal(t, packedBlocks(t, db), "[0 1]")
}

func TestProcessesPackReadAndWriteAtOnce(t *testing.T) {
	a, clock := openLog(t, 20*store.BlockSize)
	var wg sync.WaitGroup
	for _, db := range []*store.Store{a, storetest.OpenAt(t, a.Dir, clock)} {
		wg.Go(func() {
			for range 10 {
				if err := errors.Join(db.PackLogs(t.Context()), writeNotes(t, db, packable, make([]int, 128)...)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 5 {
		if length := len(notesIn(t, a, packable)); length < 20*store.BlockSize {
			t.Errorf("a reader saw %d records", length)
		}
	}
	wg.Wait()
	assert.Equal(t, len(notesIn(t, a, packable)), 30*store.BlockSize)
}

// A process that has been idle remembers an end that another has since written past, and packed.
func TestAWriterGoesOnAfterRecordsThatWerePackedMeanwhile(t *testing.T) {
	idle, clock := openLog(t, 3)
	busy := storetest.OpenAt(t, idle.Dir, clock)
	assert.NoError(t, writeNotes(t, busy, packable, make([]int, 600)...))
	assert.NoError(t, busy.PackLogs(t.Context()))
	assert.NoError(t, writeNotes(t, idle, packable, 1))
	assert.Equal(t, len(notesIn(t, idle, packable)), 604)
}

func TestPackingLeavesAlteredRecordsAsTheyAre(t *testing.T) {
	for name, tamper := range map[string]string{
		"edited":          `UPDATE events SET record = replace(record, '"n":', '"m":') WHERE seq = 300`,
		"the last edited": `UPDATE events SET record = replace(record, '"n":', '"m":') WHERE seq = 511`,
		"junk":            `UPDATE events SET record = 'junk' WHERE seq = 256`,
		"another hash":    `UPDATE events SET hash = (SELECT hash FROM events WHERE seq = 1) WHERE seq = 300`,
		"deleted":         `DELETE FROM events WHERE seq = 300`,
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := openLog(t, 3*store.BlockSize)
			storetest.Unguard(t, db.Dir)
			assert.NoError(t, storetest.Tamper(t, db.Dir, tamper))
			want := wholeLog(t, db)
			assert.NoError(t, db.PackLogs(t.Context()))
			assert.Equal(t, packedBlocks(t, db), "[0 2]")
			assert.Equal(t, reflect.DeepEqual(wholeLog(t, db), want), true, "the log is as it was")
		})
	}
}

func TestAnAlteredBlockGivesNoRecord(t *testing.T) {
	for name, change := range map[string]string{
		"other records": `packed = (SELECT packed FROM event_blocks WHERE block = 2)`,
		"cut short":     `packed = substr(packed, 1, 100)`,
		"another start": `prev_hash = last_hash`,
		"another end":   `last_hash = prev_hash`,
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := openLog(t, 3*store.BlockSize)
			assert.NoError(t, db.PackLogs(t.Context()))
			want := wholeLog(t, db)
			for i := store.BlockSize - 1; i < 2*store.BlockSize-1; i++ {
				want[i] = store.ListEventsRow{Seq: want[i].Seq}
			}
			storetest.Unguard(t, db.Dir)
			assert.NoError(t, storetest.Tamper(t, db.Dir, `UPDATE event_blocks SET `+change+` WHERE block = 1`))
			assert.Equal(t, reflect.DeepEqual(wholeLog(t, db), want), true, "only that block's records are empty")
		})
	}
}

func TestReadingOnPassesOverMissingBlocks(t *testing.T) {
	db, _ := openLog(t, 12*store.BlockSize)
	assert.NoError(t, db.PackLogs(t.Context()))
	want := slices.Delete(wholeLog(t, db), store.BlockSize-1, 10*store.BlockSize-1)
	storetest.Unguard(t, db.Dir)
	assert.NoError(t, storetest.Tamper(t, db.Dir, `DELETE FROM event_blocks WHERE block BETWEEN 1 AND 9`))
	got := assert.Must(db.Read.ListEventsAfter(t.Context(), packable, 0))
	assert.Equal(t, reflect.DeepEqual(got, want), true)
}

func TestAPackedLogIsAppendOnly(t *testing.T) {
	db, _ := openLog(t, 2*store.BlockSize)
	assert.NoError(t, db.PackLogs(t.Context()))
	statements := []string{
		`DELETE FROM events`,
		`DELETE FROM event_blocks`,
		`UPDATE event_blocks SET packed = last_hash`,
		`DELETE FROM term_blocks`,
		`UPDATE term_blocks SET bits = bits & 1`,
		`UPDATE term_blocks SET term = term || 'x'`,
	}
	if storetest.Postgres != "" {
		statements = append(statements, `TRUNCATE events`, `TRUNCATE event_blocks`, `TRUNCATE term_blocks`)
	}
	for _, statement := range statements {
		if err := storetest.Tamper(t, db.Dir, statement); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: got %v", statement, err)
		}
	}
}

func TestTheIndexFindsTheNearestBlockAcrossSpans(t *testing.T) {
	db, _ := storetest.Open(t)
	const blocks = 3*store.SpanBlocks + 2
	marked := []int64{0, 5, store.SpanBlocks - 1, store.SpanBlocks, 3 * store.SpanBlocks}
	assert.NoError(t, db.Write(t.Context(), func(tx *store.Tx) error {
		for seq := int64(1); seq < blocks*store.BlockSize; seq++ {
			entry := store.Entry{TenantID: "log", Fields: []byte(`{"n":0}`)}
			if block := seq / store.BlockSize; slices.Contains(marked, block) {
				entry.Terms = []store.Term{{Facet: "mark", Value: "x"}, {Facet: "block", Value: fmt.Sprintf("%03d", block)}}
			}
			tx.Append(entry)
		}
		return nil
	}))
	for from := range int64(blocks) {
		i, isMarked := slices.BinarySearch(marked, from)
		next, err := db.Read.NextTermBlock(t.Context(), "log", "mark", "x", from)
		if i == len(marked) {
			assert.Equal(t, errors.Is(err, store.ErrNotFound), true)
		} else {
			assert.Equal(t, next, marked[i])
		}
		if !isMarked {
			i--
		}
		assert.Equal(t, assert.Must(db.Read.PreviousTermBlock(t.Context(), "log", "mark", "x", from)), marked[i])
	}
	for terms, want := range map[[2]string]store.BlockRange{
		{"001", "062"}: {FirstBlock: 5, LastBlock: 62},
		{"006", "999"}: {FirstBlock: 62, LastBlock: 189},
		{"064", "100"}: {LastBlock: -1},
	} {
		assert.Equal(t, assert.Must(db.Read.TermBlockRange(t.Context(), "log", "block", terms[0], terms[1])), want)
	}
}

func TestDeletedRowsGiveTheirSpaceBack(t *testing.T) {
	if storetest.Postgres != "" {
		t.Skip("it measures the SQLite file")
	}
	db, _ := storetest.Open(t)
	size := func() int64 { return assert.Must(os.Stat(filepath.Join(db.Dir, store.DatabaseFile))).Size() }
	before := size()
	const fill = `CREATE TABLE filler AS SELECT zeroblob(8 << 20); DROP TABLE filler; PRAGMA wal_checkpoint`
	assert.NoError(t, storetest.Tamper(t, db.Dir, fill))
	assert.Equal(t, size() >= 8<<20, true, "the file has grown")
	assert.NoError(t, db.ShrinkFile(t.Context()))
	if after := size(); after > before+64<<10 {
		t.Errorf("the file had %d bytes, and now has %d", before, after)
	}
}

// Each commit on a full disk draws on the reserve that is kept for people's decisions.
func TestBackgroundJobsCommitNothingOnAFullDisk(t *testing.T) {
	if storetest.Postgres != "" {
		t.Skip("only a SQLite database has a reserve")
	}
	db, _ := openLog(t, 2*store.BlockSize)
	size := func() int64 { return assert.Must(os.Stat(filepath.Join(db.Dir, store.DatabaseFile))).Size() }
	const fill = `CREATE TABLE filler AS SELECT zeroblob(8 << 20); DROP TABLE filler; PRAGMA wal_checkpoint`
	assert.NoError(t, storetest.Tamper(t, db.Dir, fill))
	db.PretendFreeSpace(100 << 10)

	assert.NoError(t, db.PackLogs(t.Context()))
	assert.Equal(t, packedBlocks(t, db), "[]")
	assert.NoError(t, db.ShrinkFile(t.Context()))
	assert.Equal(t, size() >= 8<<20, true, "the job has left the file alone")
	assert.NoError(t, db.ReclaimSpace(t.Context()))
	assert.Equal(t, size() < 2<<20, true, "a command still makes room")

	db.PretendFreeSpace(32 << 20)
	assert.NoError(t, db.PackLogs(t.Context()))
	assert.Equal(t, packedBlocks(t, db), "[0 1]")
}

func TestErasedValuesAreStillOverwrittenAfterPacking(t *testing.T) {
	if storetest.Postgres != "" {
		t.Skip("it reads a setting of SQLite")
	}
	db, _ := openLog(t, store.BlockSize)
	for range 2 { // The second time, the statements have been prepared already.
		assert.NoError(t, writeNotes(t, db, packable, make([]int, store.BlockSize)...))
		assert.NoError(t, db.PackLogs(t.Context()))
		assert.Equal(t, assert.Must(db.OverwritesDeleted(t.Context())), true)
	}
}
