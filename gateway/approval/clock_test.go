package approval_test

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// These tests cover requests, grants and payloads when the system clock jumps.

const year = 365 * 24 * time.Hour

// setClock moves the clock, and makes the gateway notice.
func (f *fixture) setClock(by time.Duration) {
	f.t.Helper()
	f.Clock.Advance(by)
	_, err := admin.New(f.DB, f.Cache, nil).FollowClock(f.t.Context())
	assert.NoError(f.t, err)
}

func TestWhatTimeHasEndedStaysEndedThoughNoSweepSawIt(t *testing.T) {
	f := newFixture(t)
	f.setClock(0)
	pending := f.call(`{"n":1}`, approval.Pending).ID
	approved := f.approved(`{"n":2}`, 0)
	f.setClock(time.Second)
	assert.NoError(t, f.approve(f.call(`{"n":3}`, approval.Pending).ID, 30*time.Minute))
	f.setClock(48 * time.Hour)
	f.setClock(-48 * time.Hour)

	f.call(`{"n":4}`, approval.Pending)
	assert.NoError(t, f.Sweep(t.Context()))
	f.expectState(pending, approval.Expired)
	f.expectState(approved, approval.Expired)
	f.expectRuns(0)
}

func TestARequestKeepsTheTimeThatItHadLeft(t *testing.T) {
	f := newFixture(t)
	f.setClock(0)
	older := f.call(`{"n":1}`, approval.Pending)
	f.setClock(2 * time.Hour)
	newer := f.call(`{"n":2}`, approval.Pending)
	f.setClock(-time.Hour)

	f.expectState(newer.ID, approval.Expired) // It would have been opened in the future.
	open, err := f.Open(t.Context(), f.ID)
	assert.NoError(t, err)
	if len(open) != 1 || !open[0].ExpiresAt.Equal(older.ExpiresAt.Add(-time.Hour)) {
		t.Errorf("got %+v", open)
	}
}

func TestAReplicaWhoseClockIsBehindCannotUseAnEndedGrant(t *testing.T) {
	f := newFixture(t)
	f.approved(`{}`, 30*time.Minute)
	f.Clock.Advance(time.Hour)
	assert.NoError(t, f.Sweep(t.Context()))

	f.Clock = &storetest.Clock{}
	f.restart(config.DefaultLimits())
	f.call(`{"n":1}`, approval.Pending)
}

func TestCorrectingAClockThatWasBehindErasesNothing(t *testing.T) {
	f := newFixture(t)
	f.setClock(0)
	before := f.call(`{"n":1}`, approval.Pending).ID
	f.setClock(-30 * year)
	during := f.call(`{"n":2}`, approval.Pending).ID
	f.setClock(30 * year)
	assert.NoError(t, f.Sweep(t.Context()))
	if !f.stored(before, "arguments") || !f.stored(during, "arguments") {
		t.Error("arguments were erased")
	}
}

func TestArgumentsStoredUnderAClockThatWasAheadAreErasedInTime(t *testing.T) {
	f := newFixture(t)
	f.setClock(0)
	f.setClock(30 * year)
	id := f.call(`{}`, approval.Pending).ID
	caller := f.caller(f.bearer)
	caller.Reason = "a customer asked"
	assert.Must(f.Resume(t.Context(), caller, id))
	f.setClock(-30 * year)

	f.restart(config.DefaultLimits()) // Without following the clock, this process trusts it at once.
	for _, kept := range []bool{true, false} {
		f.Clock.Advance(config.DefaultRetention/2 + time.Hour)
		assert.NoError(t, f.Sweep(t.Context()))
		assert.Equal(t, f.stored(id, "arguments"), kept, "whether the arguments are stored")
		assert.Equal(t, f.stored(id, "reason"), kept, "whether their attachment is stored")
	}
}
