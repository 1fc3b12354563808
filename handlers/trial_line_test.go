package handlers_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
)

func TestATriedCallIsOfferedAsATestThatCheckWouldPass(t *testing.T) {
	s, v := newShop(t)
	try := func() reply {
		return v.post("/policies/_try", "agent", "support-bot", "tool", "payments__refund",
			"arguments", "{\n  \"amount\": 1001\n}")
	}
	const line = "- {agent: support-bot, server: payments, tool: refund, arguments: {amount: 1001}, " +
		"expect: four_eyes_required}"
	try().shows(200, "Held for approval", line)
	s.Edit(func(tenant *config.Tenant) { config.Find(tenant.Servers, "payments").Mode = config.Observe })
	try().shows(200, line).lacks("Held for approval.")
	s.pause("", "An incident")
	try().shows(200, "An incident", line)
}
