package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover servers that change their tools or hang, exact numbers, and shutdown.

func TestAToolWhoseHintFlipsIsWithheld(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot := o.agent("support-bot")
	request := bot.call("close_account", small).is("pending")
	o.enrol(controller).approve(request, "once").accepted()

	// The server's annotations are trusted, so if this new one were taken the tool would need no approval.
	o.bank.offer("close_account", mcp.ToolAnnotations{DestructiveHint: new(false)})
	eventually(t, "the tool to leave the listing", func() bool { return !slices.Contains(bot.tools(), "close_account") })
	for _, arguments := range []string{small, other} {
		assert.Contains(t, bot.call("close_account", arguments).refusal(), "admin")
	}
	assert.Contains(t, o.eventsOf(request), "approval.revoked")

	// Neither a restart nor the same file applied again accepts the change.
	o.crash()
	o.apply(o.yaml())
	bot = o.agent("support-bot")
	assert.Contains(t, bot.call("close_account", other).refusal(), "admin")
	bot.call("balance", `{}`).is("")
	o.bank.ran(`balance {}`)
}

func TestALargeIntegerKeepsItsDigits(t *testing.T) {
	t.Parallel()
	const exact, neighbour = `{"amount":9007199254740993}`, `{"amount":9007199254740992}`
	o := openOffice(t)
	token, approver := o.token("support-bot"), o.enrol(controller)
	bot := o.connect(client{token: token})
	request := bot.call("close_account", exact).is("pending")
	nearby := bot.call("close_account", neighbour).is("pending")
	log := o.log()
	hashOf := func(request string) string { return log.where("confirmationId", request).column("inputHash") }
	if hashOf(request) == hashOf(nearby) {
		t.Fatal("two numbers that a float cannot tell apart have one hash")
	}
	assert.Contains(t, approver.get("/requests/"+request).text(), "9007199254740993")
	approver.approve(request, "once").accepted()

	// The Go client rounds structured content itself, so the bytes are read without it.
	for _, tool := range []string{"close_account", "balance"} {
		assert.Contains(t, o.postCall(token, tool, callBody(tool, exact)).is(http.StatusOK), `"structuredContent":`+exact)
	}
	o.bank.ran("close_account "+exact, "balance "+exact)
}

func TestShutdownAnswersThoseWhoWait(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	bot, approver := o.agent("patient-bot"), o.enrol(controller)
	request := bot.call("refund", small).is("pending")
	waiter := bot.begin(1, "refund", small)
	eventually(t, "the agent to show as waiting", func() bool {
		return strings.Contains(approver.get("/requests/"+request).text(), "Agent is waiting")
	})
	o.process.stop()
	assert.Equal(t, (<-waiter).is("pending"), request, "the request still held")
}

func TestAServerThatHangsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	o, ledger := openOffice(t), newBank(t)
	o.apply(fmt.Sprintf(`
agents: [{name: reader, user: ops@example.com, scopes: ["*:read"]}]
servers: [{name: ledger, url: %q, trust_annotations: true}]
`, ledger.url()))
	token := o.token("reader")
	resume := o.bank.stall()
	hanging := o.connect(client{token: token}).begin(1, "balance", `{}`)
	o.bank.awaitCalls(1)

	reader := o.connect(client{token: token, server: "ledger"})
	assert.Equal(t, fmt.Sprint(reader.tools()), "[balance]", "the listing")
	reader.call("balance", `{}`).is("")
	resume()
	(<-hanging).is("")
}
