package e2e

import (
	"testing"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test observes a server and a policy by file, reads the cost in a browser, and enforces the server from there.

func TestAnObservedServerIsEnforcedFromInsights(t *testing.T) {
	t.Parallel()
	i, o := openInspector(t), openOffice(t)
	const noHugeRefunds = "policies:\n  - {name: no huge refunds, mode: observe, server: payments, tools: [refund], " +
		"when: args.amount > 9000, confirmation: not_allowed_for_ai}\n"
	observed := o.yaml(
		"trust_annotations: true", "trust_annotations: true\n    mode: observe", "policies:\n", noHugeRefunds,
	)
	assert.Contains(t, o.run("apply", o.write("observed.yaml", observed)),
		`mode: default → "observe"`, "only observed", "payments is observed", `policy "no huge refunds" is observed`)
	assert.Contains(t, o.run("export"), "mode: observe")

	const large, huge = `{"amount":5000}`, `{"amount":50000}`
	bot := o.agent("support-bot")
	for _, arguments := range []string{small, large, huge} {
		bot.call("refund", arguments).is("")
	}
	o.bank.ran("refund "+small, "refund "+large, "refund "+huge)
	assert.Contains(t, o.run("audit", "export", "--format", "jsonl"), `"observed":"held"`, `"observed":"refused"`)

	i.enrol(o.url + o.invite(admin))
	for _, path := range []string{
		"/servers/payments", "/policies", "/insights/review", "/audit?observed=held",
		`/policies/_try?agent=support-bot&tool=payments__refund&arguments=` + large,
	} {
		i.visit(o.url + path)
		i.inspect("observed " + path)
	}
	i.visit(o.url + "/insights/observed")
	i.sees("2 calls would have been held and 1 call would have been refused.")
	i.inspect("observed calls")
	i.follow(`a[href^="/servers/payments/enforce"]`)
	i.inspect("enforcing a server")
	i.save()
	i.sees("Saved")

	bot.call("refund", small).is("pending")
}
