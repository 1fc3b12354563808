package admin_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestARestoreSendsTheLogToNoFormerReceiver(t *testing.T) {
	tenant := gatewaytest.New(t)
	tenant.Edit(func(t *config.Tenant) {
		for _, name := range []string{"kept", "moved", "removed"} {
			feed := &config.Channel{Name: name, Type: config.Feed}
			feed.URL.Value = "https://old.example.com"
			t.Channels = append(t.Channels, feed)
		}
	})
	backup := takeBackup(t, tenant)
	tenant.Edit(func(t *config.Tenant) {
		config.Find(t.Channels, "moved").URL.Value = "https://new.example.com"
		t.Channels = []*config.Channel{config.Find(t.Channels, "kept"), config.Find(t.Channels, "moved")}
	})
	restored := restoreOver(t, tenant, backup, tenant.DB)
	assert.Items(t, "the report", restored.KeptStopped, "feed moved: keeps its later URL", "feed removed: stays removed")
	assert.Items(t, "the feeds", config.Names(restored.tenant.Channels), "kept", "moved")
	assert.Equal(t, restored.tenant.Channels[1].URL.Value, "https://new.example.com")
}
