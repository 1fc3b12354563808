package proof_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover checkpoints: what they reveal when the stored log is changed. The package's fixture is here too.

// A fixture is one tenant's log, with its installation's Signer.
type fixture struct {
	*gatewaytest.Tenant
	signer *proof.Signer
	t      testing.TB
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{Tenant: gatewaytest.New(t), t: t}
	f.restart()
	return f
}

// restart replaces the Signer, which then remembers nothing but what is stored.
func (f *fixture) restart() {
	f.signer = assert.Must(proof.NewSigner(f.DB, slog.New(slog.DiscardHandler)))
}

// add appends events in one transaction.
func (f *fixture) add(events ...audit.Event) {
	f.Write(func(tx *store.Tx) error {
		for _, e := range events {
			e.TenantID = f.ID
			if err := audit.Append(tx, e); err != nil {
				return err
			}
		}
		return nil
	})
}

// calls appends n events of calls to the tool refund.
func (f *fixture) calls(n int) {
	events := make([]audit.Event, n)
	for i := range events {
		events[i] = audit.Event{Event: audit.ToolStarted, Tool: "refund", CallID: store.NewID("call")}
	}
	f.add(events...)
}

func (f *fixture) sign() proof.Checkpoint { return assert.Must(f.signer.Sign(f.t.Context(), f.ID)) }

func (f *fixture) record(seq int64) audit.Record {
	return assert.Must(audit.Get(f.t.Context(), f.DB, f.ID, seq))
}

func (f *fixture) verify(kept ...proof.Checkpoint) error {
	_, err := f.signer.Verify(f.t.Context(), f.ID, kept...)
	return err
}

// tamper runs SQL that the append-only tables would refuse.
func (f *fixture) tamper(statements string, args ...any) {
	storetest.Unguard(f.t, f.DB.Dir)
	if err := storetest.Tamper(f.t, f.DB.Dir, statements, args...); err != nil {
		f.t.Fatal(err)
	}
}

// rewrite changes the tool's name in a range of records, and gives them hashes that form a chain again.
func (f *fixture) rewrite(from, last int64) {
	previous := f.record(from).PrevHash
	for seq := from; seq <= last; seq++ {
		r := f.record(seq)
		text := strings.NewReplacer(r.PrevHash, previous, "refund", "payout").Replace(r.JSON)
		hash := sha256.Sum256([]byte(text))
		previous = fmt.Sprintf("%x", hash)
		f.tamper(`UPDATE events SET record = $1, hash = $2 WHERE seq = $3`, text, hash[:], seq)
	}
}

// brokenAt checks that an error is a BrokenError for a record, whose cause has some words.
func brokenAt(t *testing.T, err error, seq int64, words string) {
	t.Helper()
	broken, ok := errors.AsType[*audit.BrokenError](err)
	if !ok || broken.Seq != seq || !strings.Contains(broken.Cause, words) {
		t.Errorf("got %v, want record %d and %q", err, seq, words)
	}
}

// refused checks that there is an error with some words.
func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

// errOf keeps only the error of a call's two results.
func errOf[T any](_ T, err error) error { return err }

func TestARewrittenChainIsPlacedBetweenTwoCheckpoints(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.calls(4)
		f.sign()
	}
	f.rewrite(6, 12)
	f.restart()
	if head := assert.Must(audit.Verify(t.Context(), f.DB, f.ID, audit.Head{})); head.Seq != 12 {
		t.Fatalf("the chain alone is good up to %d", head.Seq)
	}
	brokenAt(t, f.verify(), 5, "up to 8, has been rewritten")
	brokenAt(t, errOf(f.signer.Sign(t.Context(), f.ID)), 5, "rewritten")
}

func TestALogThatLostItsEndIsNotSignedAgain(t *testing.T) {
	f := newFixture(t)
	f.calls(10)
	kept := f.sign()
	f.tamper(`DELETE FROM events WHERE seq > 7; DELETE FROM checkpoints`)
	brokenAt(t, errOf(f.signer.Sign(t.Context(), f.ID)), 8, "cut off")

	f.restart()
	if err := f.verify(); err != nil {
		t.Fatalf("with nothing left to compare with: %v", err)
	}
	brokenAt(t, f.verify(kept), 8, "cut off")

	// A process that saw the real end goes on from there, so the gap stays in the log.
	f.calls(5)
	brokenAt(t, f.verify(), 8, "missing")
	brokenAt(t, errOf(f.signer.Sign(t.Context(), f.ID)), 8, "missing")
}

func TestAnotherInstallationsOrTenantsCheckpointDoesNotCount(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	neighbour := &fixture{f.Neighbour("other"), f.signer, t}
	f.calls(3)
	for _, foreign := range []*fixture{other, neighbour} {
		foreign.calls(3)
		const replace = `DELETE FROM checkpoints WHERE seq = 3; INSERT INTO checkpoints VALUES ('%s', 3, '%s')`
		f.tamper(fmt.Sprintf(replace, f.ID, foreign.sign().Note))
		brokenAt(t, f.verify(), 3, "did not sign")
	}
	refused(t, errOf(proof.ReadCheckpoint(strings.NewReader(other.sign().Note), f.signer.Key())), "another installation")
}

func TestARecordCannotBeHiddenFromTheLedger(t *testing.T) {
	f := newFixture(t)
	f.calls(300)
	f.add(f.consent())
	if err := f.verify(); err != nil {
		t.Fatal(err)
	}
	f.tamper(`DELETE FROM term_blocks WHERE term = 'approval.approved'`)
	brokenAt(t, f.verify(), 301, "hidden from searches")
}

func TestACheckpointSurvivesMailAndNoChange(t *testing.T) {
	f := newFixture(t)
	f.calls(3)
	c := f.sign()
	f.restart() // the key is the same at every start
	for _, text := range []string{
		c.Note,
		"\uFEFF" + strings.ReplaceAll(c.Note, "\n", "\r\n"),
		strings.TrimSpace(c.Note),
		strings.ReplaceAll("\n"+c.Note, "\n", " \n\n    "),
	} {
		if read, err := proof.ReadCheckpoint(strings.NewReader(text), f.signer.Key()); err != nil || read != c {
			t.Errorf("%q: %v", text, err)
		}
	}
	for i := range len(c.Note) {
		changed := []byte(c.Note)
		changed[i] ^= 1
		if _, err := proof.ReadCheckpoint(strings.NewReader(string(changed)), ""); err == nil && c.Note[i] != '\n' {
			t.Errorf("this passes:\n%s", changed)
		}
	}
}

// BenchmarkSign measures what one record adds to the next checkpoint, off the call path.
func BenchmarkSign(b *testing.B) {
	f := newFixture(b)
	f.calls(b.N)
	b.ResetTimer()
	f.sign()
}
