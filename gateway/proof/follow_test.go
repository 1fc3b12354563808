package proof_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover exports that follow the log, and the batches of feeds.

// follow runs one step each time that the export has caught up, and ends it after the last. It returns what had been
// written at each of those times.
func (f *fixture) follow(e proof.Export, steps ...func()) (written []string, err error) {
	var out strings.Builder
	e.TenantID = f.ID
	err = f.signer.Follow(f.t.Context(), &out, e, func() bool {
		written = append(written, out.String())
		if len(written) > len(steps) {
			return false
		}
		steps[len(written)-1]()
		return true
	})
	return written, err
}

func TestAFollowedExportVerifiesWheneverItHasCaughtUp(t *testing.T) {
	f := newFixture(t)
	f.calls(5)
	e := proof.Export{Format: proof.JSONLines, Filter: audit.Filter{After: 2}}
	written := assert.Must(f.follow(e, func() { f.calls(600) }, func() {}, func() { f.calls(1) }))
	check := proof.ExportCheck{Pinned: f.signer.Key(), After: 2}
	for i, want := range []int64{3, 603, 603, 604} {
		assert.Equal(t, assert.Must(check.Verify(strings.NewReader(written[i]))).Records, want)
	}

	_, err := f.DB.Read.CheckpointUpTo(t.Context(), f.ID, 606)
	assert.Equal(t, errors.Is(err, store.ErrNotFound), true, "following stores no checkpoint")
	f.sign()
	assert.Equal(t, assert.Must(f.DB.Read.CheckpointUpTo(t.Context(), f.ID, 606)).Seq, 606)
}

func TestAFollowedLedgerHasEachConsentOnce(t *testing.T) {
	f := newFixture(t)
	approve := func() {
		f.calls(2)
		f.add(f.consent())
		f.calls(1)
	}
	e := proof.Export{Format: proof.JSONLines, Ledger: true, Filter: audit.Filter{Event: audit.Approved}}
	written := assert.Must(f.follow(e, approve, func() { f.calls(1) }, approve))
	check := proof.ExportCheck{Pinned: f.signer.Key(), Ledger: true}
	assert.Equal(t, assert.Must(check.Verify(strings.NewReader(written[3]))).Records, 2)
}

func TestAFollowedCSVHasOneHeader(t *testing.T) {
	f := newFixture(t)
	written := assert.Must(f.follow(proof.Export{Format: proof.CSV}, func() { f.calls(2) }, func() { f.calls(1) }))
	assert.Equal(t, written[0], strings.Join(audit.LogTable.Columns(), ",")+"\n")
	var whole strings.Builder
	assert.NoError(t, f.signer.Export(t.Context(), &whole, proof.Export{TenantID: f.ID, Format: proof.CSV}))
	assert.Equal(t, written[2], whole.String())
}

func TestFollowingEndsWhenTheLogIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*fixture){
		"by a shorter one": func(f *fixture) { f.tamper(`DELETE FROM events WHERE seq > 2`) },
		"by another":       func(f *fixture) { f.rewrite(2, 5) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.calls(5)
			_, err := f.follow(proof.Export{Format: proof.CSV}, func() { replace(f) })
			assert.Equal(t, err, error(proof.ReplacedError{Seq: 5}))
		})
	}
}

func TestFollowingEndsWhenItsOutputFails(t *testing.T) {
	f := newFixture(t)
	f.calls(100)
	r, w := io.Pipe()
	assert.NoError(t, r.Close())
	err := f.signer.Follow(t.Context(), w, proof.Export{TenantID: f.ID, Format: proof.JSONLines}, func() bool {
		t.Error("it waited for more records")
		return false
	})
	assert.Equal(t, errors.Is(err, io.ErrClosedPipe), true)
}

func TestABatchOfABrokenLogIsNotSigned(t *testing.T) {
	f := newFixture(t)
	f.calls(5)
	f.sign()
	f.rewrite(2, 5)
	batch := assert.Must(f.signer.Batch(t.Context(), f.ID, proof.BatchLimits{Bytes: 1 << 20}))
	assert.Equal(t, len(batch.Lines), 5)
	assert.Equal(t, strings.Contains(batch.Lines[4], signed), false)
}
