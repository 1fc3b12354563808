package capture_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

const (
	quota   = 3200
	keptFor = time.Hour
)

// A fixture is a tenant with a Keeper whose quota is small.
type fixture struct {
	*gatewaytest.Tenant
	t      *testing.T
	keeper capture.Keeper
}

func newFixture(t *testing.T) fixture {
	tenant := gatewaytest.New(t)
	return fixture{Tenant: tenant, t: t, keeper: capture.NewKeeper(tenant.DB, config.Limits{PendingBytes: quota})}
}

// keep stores a value of a size, a millisecond after the one before.
func (f fixture) keep(agent, id string, part capture.Part, size int) {
	f.t.Helper()
	f.keepValue(agent, id, part, strings.Repeat("x", size))
}

func (f fixture) keepValue(agent, id string, part capture.Part, value string) {
	f.t.Helper()
	f.Clock.Advance(time.Millisecond)
	call := capture.Call{TenantID: f.ID, AgentID: agent, ID: id, KeepFor: config.Duration(keptFor)}
	f.Write(func(tx *store.Tx) error { return f.keeper.Keep(f.t.Context(), tx, call, part, []byte(value)) })
}

func (f fixture) sweep() {
	f.t.Helper()
	assert.NoError(f.t, f.keeper.Sweep(f.t.Context(), f.Cache))
}

// fate returns "kept", "gone", or why a value was omitted. It checks that only a kept value can be read.
func (f fixture) fate(id string, part capture.Part) string {
	f.t.Helper()
	description, exists := assert.Must(capture.Describe(f.t.Context(), f.DB, f.ID, id))[id][part]
	value := assert.Must(capture.Read(f.t.Context(), f.DB, f.ID, id, part))
	assert.Equal(f.t, value != nil, exists && description.Omission == "", "whether "+id+" can be read")
	switch {
	case !exists:
		return "gone"
	case description.Omission != "":
		return string(description.Omission)
	default:
		return "kept"
	}
}

func (f fixture) resultBytesOfBot() int64 {
	return assert.Must(f.DB.Read.GetCaptureUsage(f.t.Context(), f.ID, "bot", string(capture.Result)))
}

func (f fixture) followClock() {
	assert.NoError(f.t, f.DB.FollowClock(f.t.Context(), func(*store.Tx, store.SetBack) error { return nil }))
}

func TestAValueIsEncryptedForItsOwnRow(t *testing.T) {
	f := newFixture(t)
	const value = `{"note":"a private note"}`
	f.keepValue("bot", "one", capture.Arguments, value)
	assert.Equal(t, string(assert.Must(capture.Read(t.Context(), f.DB, f.ID, "one", capture.Arguments))), value)
	for _, path := range assert.Must(filepath.Glob(filepath.Join(f.DB.Dir, "*.db*"))) {
		assert.Equal(t, bytes.Contains(assert.Must(os.ReadFile(path)), []byte("private note")), false, path)
	}
	neighbour := f.Neighbour("neighbour")
	assert.Equal(t, len(assert.Must(capture.Read(t.Context(), f.DB, neighbour.ID, "one", capture.Arguments))), 0)

	assert.NoError(t, storetest.Tamper(t, f.DB.Dir, `UPDATE captures SET call_id = 'two'`))
	_, err := capture.Read(t.Context(), f.DB, f.ID, "two", capture.Arguments)
	assert.Contains(t, fmt.Sprint(err), "cannot decrypt")
}

func TestValuesAreErasedAtTheirTimeAndFreeTheirQuota(t *testing.T) {
	f := newFixture(t)
	for i := range 600 { // more than one batch
		f.keep("bot", fmt.Sprint(i), capture.Result, 5)
	}
	f.keep("bot", "huge", capture.Result, quota+1)
	f.Clock.Advance(keptFor - time.Second)
	f.keep("bot", "late", capture.Result, 7)
	f.sweep()
	assert.Equal(t, f.fate("0", capture.Result), "kept")
	assert.Equal(t, f.fate("huge", capture.Result), string(capture.TooLarge))

	f.Clock.Advance(time.Second)
	f.sweep()
	for _, id := range []string{"0", "599", "huge"} {
		assert.Equal(t, f.fate(id, capture.Result), "gone", id)
	}
	assert.Equal(t, f.fate("late", capture.Result), "kept")
	assert.Equal(t, f.resultBytesOfBot(), 7)
}

func TestAFloodErasesOnlyItsOwnLargestValues(t *testing.T) {
	f := newFixture(t)
	f.keep("bot", "small", capture.Result, 100)
	f.keep("bot", "arguments", capture.Arguments, 3000)
	f.keep("other", "other's", capture.Result, 3000)
	for i := range 8 {
		f.keep("bot", fmt.Sprint("flood ", i), capture.Result, 1000)
	}
	// Even before a sweep, an agent has at most two quotas.
	assert.Equal(t, f.resultBytesOfBot(), 6100)
	assert.Equal(t, f.fate("flood 6", capture.Result), string(capture.OverQuota))

	f.sweep()
	for id, want := range map[string]string{
		"small": "kept", "other's": "kept", "flood 2": "over_quota", "flood 3": "kept", "flood 5": "kept",
	} {
		assert.Equal(t, f.fate(id, capture.Result), want, id)
	}
	assert.Equal(t, f.fate("arguments", capture.Arguments), "kept")
	assert.Equal(t, f.resultBytesOfBot(), 3100)
	erased := f.Events(audit.Filter{Event: capture.ErasedEarly})
	assert.Equal(t, len(erased), 1)
	assert.Equal(t, fmt.Sprint(erased[0].AgentID, " ", erased[0].Count, " ", erased[0].Subject), "bot 3 captured results")

	// A value that was erased early is not taken from the quota again at its time.
	f.Clock.Advance(keptFor)
	f.sweep()
	assert.Equal(t, f.resultBytesOfBot(), 0)
}

func TestAClockThatJumpsForwardErasesNothingAtOnce(t *testing.T) {
	f := newFixture(t)
	f.followClock()
	f.keep("bot", "before", capture.Arguments, 10)
	const jump = 1000 * time.Hour
	f.Clock.Advance(jump)
	f.followClock()
	f.sweep()
	assert.Equal(t, f.fate("before", capture.Arguments), "kept")

	// What was stored by the wrong clock is not kept for longer once that is corrected.
	f.keep("bot", "during", capture.Arguments, 10)
	f.Clock.Advance(-jump)
	f.followClock()
	for range 90 {
		f.Clock.Advance(time.Minute)
		f.followClock()
	}
	f.sweep()
	assert.Equal(t, f.fate("before", capture.Arguments), "gone")
	assert.Equal(t, f.fate("during", capture.Arguments), "gone")
}
