package impact_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestOnlyMoreCaptureLoosens(t *testing.T) {
	tenant := gatewaytest.New(t)
	author := tenant.AddUser("ops@example.com", config.Admin)
	// The server has no tools, so no gate changes with it.
	tenant.AddServer(&config.Server{Name: "files"})
	for _, step := range []struct {
		hours   int
		loosens bool
	}{{2, true}, {3, true}, {3, false}, {1, false}, {0, false}} {
		before := tenant.Snapshot()
		tenant.Edit(func(t *config.Tenant) { t.Servers[0].Capture = config.Duration(time.Duration(step.hours) * time.Hour) })
		reasons := impact.FindLoosenings(before, tenant.Snapshot(), author).Reasons
		assert.Equal(t, len(reasons) > 0, step.loosens, fmt.Sprint("a change to ", step.hours, " hours"))
	}
}
