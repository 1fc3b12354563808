package delivery_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

func TestDevicesAndIncidentsOutlastARotationOfTheKey(t *testing.T) {
	f := newFixture(t)
	phone, pager := f.phone(querytest.Approver), f.pager()
	f.offer("wipe")
	f.incidents(pager, routingKey)

	rotated := storetest.RotatedCopy(t, f.DB, f.Clock)
	assert.Equal(t, sender.NewPusher(rotated.Keys).PublicKey(), f.dispatcher.PushKey())
	device := assert.Must(rotated.Read.ListUserDevices(t.Context(), f.ID, f.As(querytest.Approver).User.ID))[0]
	assert.Equal(t, assert.Must(notify.SubscriptionOf(rotated.Keys, device)), phone.Subscription())
	incident := assert.Must(rotated.Read.ListIdleIncidents(t.Context(), 1<<62))[0]
	channel := assert.Must(rotated.Keys.Open(incident.Sealed, f.ID, "incident", incident.ChannelID))
	assert.Contains(t, string(channel), routingKey)
}
