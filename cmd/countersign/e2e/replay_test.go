package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests replay real calls, with the command and in the form of a policy.

const (
	capturing    = "trust_annotations: true\n    capture: 30d"
	largeEntries = `policies:
  - {name: large entries, server: payments, tools: [balance], when: args.amount > 1000,
     confirmation: confirmation_required}`
)

// openOfficeWithHistory returns an office in which balance was called twice before capture began, and three times
// since. One of those three had a large amount.
func openOfficeWithHistory(t *testing.T) *office {
	t.Helper()
	o := openOffice(t)
	bot := o.agent("support-bot")
	bot.passes("balance", `{"amount":9000}`)
	bot.passes("balance", `{"amount":1}`)
	o.apply(o.yaml("trust_annotations: true", capturing))
	bot.passes("balance", `{"amount":7777}`)
	bot.passes("balance", `{"amount":2}`)
	bot.passes("balance", `{"amount":3}`)
	return o
}

func TestReplayCountsWhatAFileWouldHaveDoneAndChangesNothing(t *testing.T) {
	t.Parallel()
	o := openOfficeWithHistory(t)
	o.agent("night-bot").call("refund", `{"amount":600}`).is("pending")
	o.env = append(o.env, "BANK_SECRET=")
	exported := o.run("export")

	const assumed = "assume:\n  users: [{email: " + requester + "}]\n"
	same := o.write("same.yaml", o.yaml("trust_annotations: true", capturing)+assumed)
	assert.Equal(t, o.run("replay", same), "This affects no tool, so no call would have gone differently.")

	stricter := o.write("stricter.yaml", o.yaml("policies:", largeEntries, "args.amount > 1000", "args.amount > 500"))
	assert.Equal(t, o.run("replay", stricter), `This can affect 2 tools, which had 6 calls in the last 30 days.

It would have meant 1 more hold, 1 hold for a different approval.
  By tool
    balance on payments: 1 more hold
    refund on payments: 1 hold for a different approval
  By person
    support@example.com: 1 more hold, 1 hold for a different approval
  By approver
    group:finance: 1 more hold, 1 hold for a different approval

Counted apart: 2 calls, for which a condition needs arguments that were not kept (2 to balance on payments). `+
		"To keep those of later calls, turn on the server's capture.")
	assert.Equal(t, o.run("export"), exported)
	assert.Equal(t, o.log().where("event", "replay.arguments_read").column("count"), "4")

	o.advance(2 * time.Hour)
	var report struct {
		Period string
		Calls  int
	}
	assert.NoError(t, json.Unmarshal([]byte(o.run("replay", stricter, "--since", "1h", "--json")), &report))
	assert.Equal(t, report.Period, "1h")
	assert.Equal(t, report.Calls, 0)

	mistaken := o.try("replay", o.write("mistaken.yaml", o.yaml("tools: [refund], when", "tools: [refnd], when")))
	assert.Equal(t, mistaken.code, 1)
	assert.Contains(t, mistaken.stderr, "mistaken.yaml:", "refnd")
}

func TestThePolicyFormReplaysAfterAStepUpAndSavesNothing(t *testing.T) {
	t.Parallel()
	ops := openBrowser(t)
	o := openOfficeWithHistory(t)
	ops.enrol(o.url + o.invite(admin))
	o.advance(10 * time.Minute)

	ops.visit(o.url + "/policies/_new?server=payments&tools=balance")
	ops.fill("name", "large entries")
	ops.pick("confirmation", "O")
	ops.catchUp()
	assert.Contains(t, ops.eval(`replay.innerText`), "5 calls in the last 30 days", "would have meant 5 more holds.")

	ops.pick("subject_1", "am")
	ops.pick("operator_1", "is m")
	ops.catchUp()
	ops.fill("value_1", "1,000")
	ops.catchUp()
	assert.Contains(t, ops.eval(`replay.innerText`), "Not judged yet: 5 calls")

	ops.follow("#replay [data-passkey]")
	assert.Contains(t, ops.eval(`replay.innerText`),
		"would have meant 1 more hold.", "By person", "support@example.com", "Counted apart: 2 calls")
	omits(t, "the form", ops.text(), "7777", "Nothing is saved yet")
	omits(t, "the configuration", o.run("export"), "large entries")
	ops.screenshot("replay")

	ops.save()
	assert.Contains(t, o.run("export"), "large entries")
}
