package archive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/audit/lookup"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover what the readers of a log get once it starts after record 1, and while that start moves.

func (f *fixture) receipt(seq int64) string {
	record := assert.Must(audit.Get(f.t.Context(), f.DB, f.ID, seq))
	return string(assert.Must(assert.Must(f.signer.Receipt(f.t.Context(), record)).File()))
}

func (f *fixture) seqs(filter audit.Filter, order audit.Order) string {
	var seqs []int64
	for record, err := range audit.Search(f.t.Context(), f.DB, f.ID, filter, order) {
		assert.NoError(f.t, err)
		seqs = append(seqs, record.Seq)
	}
	return fmt.Sprint(seqs)
}

func TestTheLedgerAndItsReceiptsStay(t *testing.T) {
	f := newFixture(t)
	secondDay := f.fill()
	consents := f.export(ledger)
	receipt := f.receipt(101)
	f.archive(secondDay)
	f.restart()

	assert.Equal(t, f.export(ledger), consents)
	assert.Equal(t, f.receipt(101), receipt)
	assert.Equal(t, f.seqs(ledger.Filter, audit.NewestFirst), "[1000 602 101]")
	assert.Equal(t, f.seqs(audit.Filter{Event: audit.Approved, To: secondDay}, audit.NewestFirst), "[602 101]")
	assert.Equal(t, f.seqs(audit.Filter{Event: audit.Approved, After: 101}, audit.OldestFirst), "[602 1000]")
	assert.Equal(t, f.seqs(audit.Filter{ConfirmationID: "req_2"}, audit.OldestFirst), "[602]")
	assert.Equal(t, f.seqs(audit.Filter{Tool: "refund"}, audit.OldestFirst), "[1000]")
	refused(t, errOf(audit.Get(t.Context(), f.DB, f.ID, 700)), "The log starts at record 701")

	saved := assert.Must(proof.ReadCheckpoint(strings.NewReader(receipt), f.signer.Key()))
	assert.Equal(t, len(assert.Must(f.signer.Verify(t.Context(), f.ID, saved)).Archived), 0, "checkpoints not compared")
}

func TestTamperingWithWhatStaysIsNoticed(t *testing.T) {
	const moveStart = `INSERT INTO archives SELECT tenant_id, 1000, $1, last_at, path, $2
		FROM archives WHERE last_seq = 700`
	for name, c := range map[string]struct {
		tamper func(*fixture)
		words  string
	}{
		"an edited consent": {func(f *fixture) {
			f.tamper(`UPDATE kept_events SET record = replace(record, 'usr_1', 'usr_2') WHERE seq = 602`)
		}, "record 602 has been altered"},
		"a removed consent": {func(f *fixture) {
			f.tamper(`DELETE FROM kept_events WHERE seq = 602`)
		}, "2 were kept, and the database has 1"},
		"a moved consent": {func(f *fixture) {
			f.tamper(`UPDATE kept_events SET seq = 603 WHERE seq = 602`)
		}, "record 603 has been altered"},
		"a forgotten archive": {func(f *fixture) {
			f.tamper(`DELETE FROM archives`)
		}, "record 1 is missing"},
		"a checkpoint as the start": {func(f *fixture) {
			hash := assert.Must(audit.Get(f.t.Context(), f.DB, f.ID, 1000)).Head().Hash
			f.tamper(moveStart, hash[:], assert.Must(f.DB.Read.CheckpointUpTo(f.t.Context(), f.ID, 1000)).Note)
		}, "did not sign"},
		"an earlier note for a later start": {func(f *fixture) {
			hash := assert.Must(audit.Get(f.t.Context(), f.DB, f.ID, 1000)).Head().Hash
			f.tamper(moveStart, hash[:], assert.Must(audit.ArchiveOf(f.t.Context(), f.DB.Read, f.ID)).Note)
		}, "did not sign"},
		"nothing after the start": {func(f *fixture) {
			f.tamper(`DELETE FROM events; DELETE FROM event_blocks; DELETE FROM checkpoints`)
		}, "record 701 is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.archive(f.fill())
			assert.Equal(t, f.status().Broken == nil, true)
			c.tamper(f)
			f.restart()
			refused(t, f.verify(), c.words)
			assert.Contains(t, fmt.Sprint(f.status().Broken), c.words)
		})
	}
}

func TestAKeptConsentCannotBeHiddenFromSearches(t *testing.T) {
	f := newFixture(t)
	f.archive(f.fill())
	f.tamper(`DELETE FROM kept_terms WHERE term = 'req_2'`)
	refused(t, f.verify(), "record 602 is hidden from searches by request")
}

func TestARunningGatewayGoesOnFromTheNewStart(t *testing.T) {
	f := newFixture(t)
	gateway := assert.Must(proof.NewSigner(f.DB, quiet))
	monitor := proof.NewChainMonitor(f.DB, gateway)
	f.calls(10)
	early := assert.Must(gateway.Sign(t.Context(), f.ID))
	assert.Must(monitor.Status(t.Context(), f.ID))
	f.archive(f.fill())

	status := assert.Must(monitor.Status(t.Context(), f.ID))
	assert.Equal(t, fmt.Sprint(status.Broken == nil, status.Archive.Seq, status.Verified), "true 710 1013")
	f.calls(1)
	assert.Equal(t, assert.Must(gateway.Sign(t.Context(), f.ID)).Seq, int64(1014))
	assert.Equal(t, slices.Equal(assert.Must(gateway.Verify(t.Context(), f.ID, early)).Archived,
		[]proof.Checkpoint{early}), true, "the checkpoint is left for the files")
}

func TestAReaderThatIsOvertakenMissesNothingInSilence(t *testing.T) {
	for name, c := range map[string]struct {
		filter audit.Filter
		order  audit.Order
		want   string
	}{
		"the ledger":               {ledger.Filter, audit.OldestFirst, "3 records, <nil>"},
		"the ledger, newest first": {ledger.Filter, audit.NewestFirst, "3 records, <nil>"},
		"the log, newest first":    {audit.Filter{}, audit.NewestFirst, "300 records, <nil>"},
		"the log":                  {audit.Filter{}, audit.OldestFirst, "255 records, records 256 to 700 have been archived"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			secondDay := f.fill()
			read := 0
			var failure error
			for _, err := range audit.Search(t.Context(), f.DB, f.ID, c.filter, c.order) {
				failure = err
				if err == nil {
					read++
				}
				if read == 1 {
					f.archive(secondDay)
				}
			}
			assert.Contains(t, fmt.Sprintf("%d records, %v", read, failure), c.want)
		})
	}
}

func TestAnExportDoesNotResumeAcrossArchivedRecords(t *testing.T) {
	f := newFixture(t)
	f.archive(f.fill())
	refused(t, f.signer.CanResume(t.Context(), f.ID, audit.Filter{After: 699}), "Records 700 to 700", "resume after 700")
	assert.NoError(t, f.signer.CanResume(t.Context(), f.ID, audit.Filter{After: 700}))
	assert.NoError(t, f.signer.CanResume(t.Context(), f.ID, audit.Filter{After: 5, Event: audit.Approved}))
	resumed := f.export(proof.Export{Filter: audit.Filter{After: 700}})
	assert.Must(proof.ExportCheck{After: 700}.Verify(strings.NewReader(resumed)))
}

// follow follows the log, and takes one step whenever it has reached the end.
func (f *fixture) follow(e proof.Export, steps ...func()) (string, error) {
	e.TenantID = f.ID
	e.Format = proof.JSONLines
	var out strings.Builder
	err := f.signer.Follow(f.t.Context(), &out, e, func() bool {
		if len(steps) == 0 {
			return false
		}
		steps[0]()
		steps = steps[1:]
		return true
	})
	return out.String(), err
}

func TestFollowingGoesOnUnlessItWouldLeaveAGap(t *testing.T) {
	f := newFixture(t)
	f.archive(f.fill())
	archiveAll := func() { f.archive(f.DB.Now().Add(time.Hour)) }
	overtake := func() {
		f.calls(300)
		f.consent("req_4")
		archiveAll()
	}
	text, err := f.follow(proof.Export{}, archiveAll, func() { f.calls(3) })
	assert.NoError(t, err)
	assert.Equal(t, assert.Must(proof.ExportCheck{}.Verify(strings.NewReader(text))).Records, int64(308))

	refused(t, errOf(f.follow(proof.Export{}, overtake)), "records 1009 to 1309 have been archived")
	text, err = f.follow(ledger, overtake)
	assert.NoError(t, err)
	assert.Equal(t, assert.Must(proof.ExportCheck{Ledger: true}.Verify(strings.NewReader(text))).Records, int64(5))
}

func TestANewFeedBeginsWhereTheLogStarts(t *testing.T) {
	f := newFixture(t)
	secondDay := f.fill()
	f.archive(secondDay)
	f.Write(func(tx *store.Tx) error { return tx.StartFeed(t.Context(), f.ID, "chn_1", 0) })
	progress := assert.Must(notify.ProgressOfFeed(t.Context(), f.DB, f.ID, "chn_1"))
	assert.Equal(t, progress.Behind, int64(303))
	assert.Equal(t, progress.OldestAt.Equal(secondDay), true)
	batch := assert.Must(f.signer.Batch(t.Context(), f.ID, proof.BatchLimits{Bytes: 1 << 20}))
	lines := strings.NewReader(strings.Join(batch.Lines, "\n"))
	assert.Equal(t, assert.Must(proof.ExportCheck{}.Verify(lines)).Records, int64(303))
}

func TestHistoriesAndRemovedPeopleAreStillKnown(t *testing.T) {
	f := newFixture(t)
	f.Record(
		audit.Event{Event: "policy.created", Subject: "policy refunds"},
		audit.Event{Event: "user.deleted", Subject: "user ada@example.com", SubjectID: "usr_1"},
	)
	secondDay := f.fill()
	f.Record(audit.Event{Event: "policy.updated", Subject: "policy refunds"})
	f.archive(secondDay)

	index := lookup.NewIndex(f.DB)
	assert.Equal(t, assert.Must(index.RemovedPeople(t.Context(), f.ID))[0].Email, "ada@example.com")
	history := assert.Must(index.History(t.Context(), f.ID, lookup.Item{Kind: "policy", Name: "refunds"}))
	assert.Equal(t, f.seqs(audit.Filter{Only: history}, audit.NewestFirst), "[1003 1]")
}
