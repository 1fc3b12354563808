package archive_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/archive"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/inflight"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover a run: what it moves, what stops it, and what happens when it is cut short.

func textOf(path string) string {
	plain := assert.Must(proof.Decompressed(bytes.NewReader(assert.Must(os.ReadFile(path)))))
	defer plain.Close()
	return string(assert.Must(io.ReadAll(plain)))
}

var signedNotes = regexp.MustCompile(`,"(archived|checkpoint)":"[^"]*"`)

func TestTheFilesAndWhatRemainsAreTheWholeLog(t *testing.T) {
	f := newFixture(t)
	secondDay := f.fill()
	whole := f.export(proof.Export{})

	result := f.archive(secondDay)
	assert.Equal(t, result.New.Seq, int64(700))
	assert.Equal(t, result.Obstacle, archive.Obstacle(""))
	assert.Equal(t, len(f.files()), 3)
	assert.Equal(t, f.firstStored(), int64(512), "the block that the log starts in")
	assert.NoError(t, f.verify())

	joined := ""
	for _, path := range f.files() {
		joined += textOf(path)
	}
	rest := f.export(proof.Export{})
	joined += rest
	if !strings.HasPrefix(signedNotes.ReplaceAllString(joined, ""), signedNotes.ReplaceAllString(whole, "")) {
		t.Error("the files and the export differ from the log as it was")
	}
	check := proof.ExportCheck{Pinned: f.signer.Key()}
	assert.Equal(t, assert.Must(check.Verify(strings.NewReader(joined))).Records, int64(1003))
	assert.Equal(t, assert.Must(check.Verify(strings.NewReader(rest))).Before.Seq, int64(700))
	_, withoutFirst, _ := strings.Cut(rest, "\n")
	refused(t, errOf(check.Verify(strings.NewReader(withoutFirst))), "record 1 is missing")

	recorded := f.Events(audit.Filter{Event: audit.Archived})
	assert.Equal(t, recorded[2].Subject, "records 601 to 700")
	assert.Equal(t, assert.Must(f.DB.Read.CheckpointUpTo(t.Context(), f.ID, 2000)).Seq, recorded[2].Seq)
	assert.Equal(t, f.archive(secondDay).New.Seq, int64(700), "after a second run")
	assert.Equal(t, len(f.files()), 3)
}

func TestNothingGoesAfterARecordThatIsTooNew(t *testing.T) {
	f := newFixture(t)
	f.calls(5)
	f.Clock.Advance(time.Hour)
	f.calls(1)
	cut := f.DB.Now()
	assert.Equal(t, f.archive(cut.Add(-time.Hour)).New.Seq, int64(0))
	assert.Equal(t, f.archive(cut).New.Seq, int64(5))
	assert.Equal(t, f.archive(cut.Add(time.Hour)).New.Seq, int64(7), "with the record of the first archive")
	assert.NoError(t, f.verify())
}

func TestTheIndexAndTheCheckpointsGoToo(t *testing.T) {
	f := newFixture(t)
	f.Record(audit.Event{Event: audit.ToolStarted, Tool: "ancient"})
	assert.Must(f.signer.Sign(t.Context(), f.ID))
	f.consent("req_1")
	f.calls(store.SpanBlocks * store.BlockSize)
	f.countInsights()
	options := archive.Options{Before: f.DB.Now().Add(time.Hour), Folder: f.folder}
	assert.Must(archive.Run(t.Context(), f.DB, f.signer, access.Command(f.ID, "ops"), options))

	assert.Equal(t, assert.Must(audit.NextTerm(t.Context(), f.DB, f.ID, "tool", "")), "balance")
	assert.Equal(t, assert.Must(audit.NextTerm(t.Context(), f.DB, f.ID, "tool", "balance")), "refund")
	assert.Equal(t, strings.Join(assert.Must(f.DB.Read.ListTerms(t.Context(), f.ID, "tool", 9)), " "), "balance refund")
	assert.Equal(t, strings.Join(assert.Must(f.DB.Read.ListTerms(t.Context(), f.ID, "tool", 1)), " "), "balance")
	assert.Equal(t, errOf(f.DB.Read.CheckpointUpTo(t.Context(), f.ID, 1)), store.ErrNotFound)
	assert.Equal(t, len(f.Events(audit.Filter{Event: audit.Approved, Tool: "refund", To: options.Before})), 1)
	assert.NoError(t, f.verify())
}

func TestTheDatabaseRefusesToDeleteWhatIsNotArchived(t *testing.T) {
	f := newFixture(t)
	f.archive(f.fill())
	for _, rows := range []string{
		"events", "event_blocks", "term_blocks", "archives", "kept_events", "kept_terms",
		"checkpoints WHERE seq = 101", "checkpoints WHERE seq > 700",
	} {
		refused(t, storetest.Tamper(t, f.DB.Dir, "DELETE FROM "+rows), "append-only")
	}
	refused(t, f.DB.DeleteArchived(t.Context(), f.ID, 800), "append-only")
}

func TestALogThatDoesNotVerifyIsNotArchived(t *testing.T) {
	f := newFixture(t)
	f.calls(10)
	f.Clock.Advance(time.Hour)
	f.calls(10)
	assert.Must(f.signer.Sign(t.Context(), f.ID))
	f.tamper(`UPDATE events SET record = replace(record, 'balance', 'payouts') WHERE seq = 15`)
	refused(t, errOf(f.try(f.DB.Now())), "nothing is archived", "record 15 has been altered")
	assert.Equal(t, len(assert.Must(os.ReadDir(f.folder))), 0)
}

func TestAFeedKeepsWhatItHasNotDelivered(t *testing.T) {
	f := newFixture(t)
	secondDay := f.fill()
	placeFeed := func(seq int64) {
		f.Write(func(tx *store.Tx) error { return tx.StartFeed(t.Context(), f.ID, "chn_1", seq) })
	}
	placeFeed(50)
	result := f.archive(secondDay)
	assert.Equal(t, result.New.Seq, int64(50))
	assert.Equal(t, result.Obstacle, archive.Feed)

	// A change of the channel sends it back to the start while the second of three files is due.
	placeFeed(1000)
	result = assert.Must(f.try(secondDay, func() { placeFeed(0) }))
	assert.Equal(t, result.New.Seq, int64(350))
	assert.Equal(t, result.Obstacle, archive.Feed)

	placeFeed(400)
	refused(t, errOf(f.try(secondDay)), "holds records 351 to 650, and only those up to 400", "No file is overwritten")
	placeFeed(1000)
	assert.Equal(t, f.archive(secondDay).New.Seq, int64(700))
	assert.Equal(t, assert.Must(f.check(proof.ArchiveCheck{}, f.files()...)).Records, int64(700))
}

func TestTheInsightsKeepWhatTheyHaveNotCounted(t *testing.T) {
	f := newFixture(t)
	f.calls(10)
	f.countInsights()
	f.calls(10)
	options := archive.Options{Before: f.DB.Now().Add(time.Hour), Folder: f.folder}
	result := assert.Must(archive.Run(t.Context(), f.DB, f.signer, access.Command(f.ID, "ops"), options))
	assert.Equal(t, result.New.Seq, int64(10))
	assert.Equal(t, result.Obstacle, archive.Insights)
}

func TestACallKeepsItsStartUntilItHasAnOutcome(t *testing.T) {
	f := newFixture(t)
	crashed := inflight.New(storetest.OpenAt(t, f.DB.Dir, f.Clock))
	started := audit.Event{Event: audit.ToolStarted, TenantID: f.ID, Tool: "balance"}
	start := func() inflight.Call {
		return assert.Must(crashed.Start(t.Context(), started, func(*store.Tx) error { return nil }))
	}
	assert.NoError(t, crashed.Finish(t.Context(), start(), audit.Event{Event: audit.ToolExecuted, TenantID: f.ID}))
	f.calls(300)
	start()
	f.calls(10)
	tomorrow := f.DB.Now().Add(24 * time.Hour)
	result := f.archive(tomorrow)
	assert.Equal(t, result.New.Seq, int64(302))
	assert.Equal(t, result.Obstacle, archive.Call)

	assert.NoError(t, inflight.New(f.DB).Sweep(t.Context()))
	assert.Equal(t, len(f.Events(audit.Filter{Result: "unknown"})), 1)
	assert.Equal(t, f.archive(tomorrow).Obstacle, archive.Obstacle(""))
}

func TestARunThatWasCutShortIsFinishedByTheNext(t *testing.T) {
	f := newFixture(t)
	secondDay := f.fill()
	consents := f.export(ledger)

	// The first file is written and its consent is copied, but the start cannot be moved.
	mend := f.BreakLog()
	refused(t, errOf(f.try(secondDay)), "")
	mend()
	first := assert.Must(os.ReadFile(f.files()[0]))
	assert.Equal(t, f.export(ledger), consents)
	assert.Equal(t, len(f.Events(audit.Filter{})), 1000)

	// The start is moved, but nothing is deleted.
	f.Clock.Advance(time.Hour)
	ctx, stop := context.WithCancel(t.Context())
	options := archive.Options{Before: secondDay, Folder: f.folder, Done: func(archive.File) { stop() }}
	refused(t, errOf(archive.Run(ctx, f.DB, f.signer, access.Command(f.ID, "ops"), options)), "canceled")
	assert.Equal(t, f.firstStored(), int64(1))
	assert.Equal(t, f.Events(audit.Filter{})[0].Seq, int64(301))
	assert.NoError(t, f.verify())

	draft := filepath.Join(f.folder, "."+proof.ArchiveName(f.ID, 301)+".draft-1")
	assert.NoError(t, os.WriteFile(draft, []byte("half"), 0o600))
	assert.Equal(t, f.archive(secondDay).New.Seq, int64(700))
	assert.Equal(t, len(assert.Must(os.ReadDir(f.folder))), 3)
	assert.Equal(t, bytes.Equal(assert.Must(os.ReadFile(f.files()[0])), first), true, "the first file is unchanged")
	assert.Equal(t, assert.Must(f.check(proof.ArchiveCheck{}, f.files()...)).Records, int64(700))
	assert.Equal(t, f.export(ledger), consents)
}

func TestNoFileIsOverwritten(t *testing.T) {
	f := newFixture(t)
	secondDay := f.fill()
	path := filepath.Join(f.folder, proof.ArchiveName(f.ID, 301))
	assert.NoError(t, os.WriteFile(path, []byte("minutes"), 0o600))
	refused(t, errOf(f.try(secondDay)), path, "No file is overwritten")

	// Nor is one that appears after the run has looked.
	assert.NoError(t, os.Remove(path))
	_, err := f.try(secondDay, func() { assert.NoError(t, os.WriteFile(path, []byte("minutes"), 0o600)) })
	refused(t, err, "another run")
	assert.Equal(t, string(assert.Must(os.ReadFile(path))), "minutes")
	assert.Equal(t, f.Events(audit.Filter{})[0].Seq, int64(301))
}

func TestAnArchiveNamesAMissingAlteredOrMisplacedFile(t *testing.T) {
	f := newFixture(t)
	f.calls(10)
	early := assert.Must(f.signer.Sign(t.Context(), f.ID))
	f.archive(f.fill())
	a, b, c := f.files()[0], f.files()[1], f.files()[2]
	none := proof.ArchiveCheck{}

	assert.Must(f.check(proof.ArchiveCheck{Kept: []proof.Checkpoint{early}}, a, b, c))
	assert.Must(f.check(proof.ArchiveCheck{After: 300}, b, c))
	refused(t, errOf(f.check(none, b, c)), "missing: "+filepath.Base(a))
	refused(t, errOf(f.check(none, a, c)), "missing: "+filepath.Base(b))
	refused(t, errOf(f.check(none, a, c, b)), c+" is out of order")
	refused(t, errOf(f.check(none, a, b, b, c)), b+" is repeated")
	latest := assert.Must(f.signer.Sign(t.Context(), f.ID))
	refused(t, errOf(f.check(proof.ArchiveCheck{Kept: []proof.Checkpoint{latest}}, a, b, c)), "record 711 is missing")
	early.Hash[0]++
	refused(t, errOf(f.check(proof.ArchiveCheck{Kept: []proof.Checkpoint{early}}, a, b, c)), a, "rewritten")

	packed := assert.Must(os.ReadFile(b))
	text := textOf(b)
	encoder := assert.Must(zstd.NewWriter(nil))
	flipped := bytes.Clone(packed)
	flipped[len(flipped)/2] ^= 1
	for name, content := range map[string][]byte{
		"a flipped bit":    flipped,
		"a cut":            packed[:len(packed)-1],
		"added bytes":      append(bytes.Clone(packed), "more"...),
		"nothing":          nil,
		"an edited record": encoder.EncodeAll([]byte(strings.Replace(text, "balance", "payouts", 1)), nil),
		"an edited note":   encoder.EncodeAll([]byte(strings.Replace(text, "kept 1", "kept 0", 1)), nil),
		"a lost last line": encoder.EncodeAll([]byte(text[:strings.LastIndex(text, `{"seq"`)]), nil),
	} {
		t.Run(name, func(t *testing.T) {
			assert.NoError(t, os.WriteFile(b, content, 0o600))
			refused(t, errOf(f.check(none, a, b, c)), b+" does not verify")
		})
	}
}
