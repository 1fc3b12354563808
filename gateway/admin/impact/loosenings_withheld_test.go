package impact_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

func TestAGateLoosensWhileItsToolIsWithheldOrNotOffered(t *testing.T) {
	changed := config.Definition{Name: "pay", JSON: []byte(`{"name":"pay","description":"new"}`)}
	offers := map[string]config.Listing{"withheld": {Tools: []config.Definition{changed}}, "not offered": {}}
	setRisk := func(risk config.Risk) func(*config.Server) {
		return func(s *config.Server) { s.Tools = map[string]config.ToolRule{"pay": {Risk: risk}} }
	}
	for name, offer := range offers {
		t.Run(name, func(t *testing.T) {
			tenant := gatewaytest.New(t)
			author := tenant.AddUser("ops@example.com", config.Admin)
			server := &config.Server{Name: "shop", Catalog: gatewaytest.Catalog("pay")}
			server.Catalog.Offered = &offer
			setRisk(config.High)(server)
			tenant.AddServer(server)
			reasons := func(edit func(*config.Server)) string {
				before := tenant.Snapshot()
				tenant.Edit(func(t *config.Tenant) { edit(t.Servers[0]) })
				return strings.Join(impact.FindLoosenings(before, tenant.Snapshot(), author).Reasons, "\n")
			}

			assert.Contains(t, reasons(func(s *config.Server) { s.Mode = config.Observe }),
				"pay on shop: its server is observed")
			assert.Equal(t, reasons(func(s *config.Server) { s.Mode = config.Enforce.Stored() }), "", "enforcing")
			assert.Contains(t, reasons(setRisk(config.Low)), "pay on shop: its risk falls from high to low")
			assert.Equal(t, reasons(setRisk(config.High)), "", "a higher risk")
		})
	}
}
