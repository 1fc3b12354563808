package delivery_test

import (
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests check that admins' channels hear when a pause starts and ends.

func TestAChannelWithAnyAlertHearsOfEachPause(t *testing.T) {
	f := newFixture(t)
	s := f.serve(sender.Webhook)
	ctx, actor := t.Context(), f.As(querytest.Admin)
	assert.Must(f.Admin.Pause(ctx, actor, "payments", "Unheard"))
	f.after(time.Minute)
	s.got(0)

	f.Edit(func(t *config.Tenant) { t.Channels[0].Alerts = []config.Topic{config.Referrals} })
	for round := range 2 { // The second is within the cooldown of the first.
		assert.Must(f.Admin.Pause(ctx, actor, "", "A key has leaked"))
		f.after(time.Minute)
		assert.Contains(t, s.got(2*round+1), "Calls to all servers are paused", "A key has leaked")
		assert.Must(f.Admin.Unpause(ctx, f.As(querytest.Admin), "", ""))
		f.after(time.Minute)
		assert.Contains(t, s.got(2*round+2), "all servers has ended", "the server payments still holds")
	}
}

func TestThePausesIncidentEndsWithIt(t *testing.T) {
	f := newFixture(t)
	s := f.pager()
	assert.Must(f.Admin.Pause(t.Context(), f.As(querytest.Admin), "", "Maintenance"))
	f.incidents(s, routingKey)
	assert.Must(f.Admin.Unpause(t.Context(), f.As(querytest.Admin), "", ""))
	f.incidents(s)
	s.got(2)
}
