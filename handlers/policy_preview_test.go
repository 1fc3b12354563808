package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This test covers how the preview of a policy sums up a change to many servers.

func TestAPreviewGivesEachReasonOnceAndNamesEveryLooserTool(t *testing.T) {
	s := newSite(t)
	var tools, alike []string
	s.Edit(func(tenant *config.Tenant) {
		tenant.Servers = nil
		tenant.Policies = nil
		add := func(name string, tools ...string) {
			server := &config.Server{Name: name, Catalog: gatewaytest.Catalog(tools...)}
			server.URL.Value = "https://" + name + ".invalid/mcp"
			tenant.Servers = append(tenant.Servers, server)
		}
		for i := 10; i < 22; i++ {
			alike = append(alike, fmt.Sprint("alike-", i))
			add(fmt.Sprint("alike-", i), "erase", "send")
			tools = append(tools, fmt.Sprintf("write_%d on own-%[1]d", i))
			add(fmt.Sprint("own-", i), fmt.Sprint("write_", i))
		}
	})
	person := s.signedIn(admin)
	preview := func(approvers string) reply {
		return person.post("/policies/_new", "do", "update", "name", "all", "server", "",
			"confirmation", "four_eyes_required", "approvers", approvers)
	}

	looser := preview("group:finance").shows(http.StatusOK, tools...)
	looser.shows(http.StatusOK,
		"erase, send", "on 12 servers", strings.Join(alike, ", "), "5 more tools with the same change")
	assert.Equal(t, strings.Count(looser.text(), "can now approve"), 1)

	stricter := preview("").lacks("Looser", "write_21 on own-21")
	stricter.shows(http.StatusOK, "write_16 on own-16", "and 5 more tools")
}
