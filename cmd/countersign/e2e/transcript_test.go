package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests follow captured calls from the agent to the transcript, and on to their erasure.

// openCapturedOffice opens an office whose bank is captured for two hours, and has a tool that always fails.
func openCapturedOffice(t *testing.T) *office {
	t.Helper()
	o := &office{install(t), newBank(t)}
	failing := &mcp.Tool{Name: "chargeback", InputSchema: json.RawMessage(`{"type":"object"}`)}
	o.bank.server.AddTool(failing, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text := &mcp.TextContent{Text: "The card issuer declined: the dispute period for order 1138 ended on 3 May."}
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{text}}, nil
	})
	o.env = append(o.env, "BANK_SECRET="+bankSecret)
	o.apply(o.yaml("    trust_annotations: true\n", "    trust_annotations: true\n    capture: 2h\n"))
	o.serve()
	return o
}

var transcriptLink = regexp.MustCompile(`href="(/transcripts/\w+)"`)

func TestCapturedValuesSurviveACrashAndAreErasedInTime(t *testing.T) {
	t.Parallel()
	o := openCapturedOffice(t)
	assert.Contains(t, o.run("export"), "capture: 2h")
	bot := o.agent("support-bot")
	bot.call("balance", `{"note":"first note"}`)
	resume := o.bank.stall()
	bot.begin(1, "balance", `{"note":"second note"}`)
	o.bank.awaitCalls(2)
	o.crash()

	user := o.enrol("support@example.com")
	agentID := o.log().where("event", "mcp.tool.started")[0]["agentId"]
	values := transcriptLink.FindStringSubmatch(user.get("/agents/" + agentID).is(http.StatusOK))[1] + "?values=shown"
	eventually(t, "the lost call has an outcome", func() bool {
		return strings.Contains(user.get(values).text(), "Outcome unknown")
	})
	assert.Contains(t, user.get(values).text(), "first note", "second note")
	omits(t, "the log", o.run("audit", "export"), "first note", "second note")

	// A shorter time applies only to later calls.
	o.apply(o.yaml("    trust_annotations: true\n", "    trust_annotations: true\n    capture: 1s\n"))
	resume()
	o.agent("support-bot").call("balance", `{"note":"third note"}`)
	o.advance(2 * time.Second)
	eventually(t, "the last call's values are erased", func() bool {
		return !strings.Contains(user.get(values).text(), "third note")
	})
	assert.Contains(t, user.get(values).text(), "first note")
}

func TestATranscriptIsAccessibleAndFitsAPhone(t *testing.T) {
	t.Parallel()
	i, o := openInspector(t), openCapturedOffice(t)
	bot, approver := o.agent("support-bot"), o.enrol(controller)
	bot.call("balance", `{"note":"Look at https://shop.example.com/orders/1138/photos/damaged-on-arrival?size=large"}`)
	bot.call("wire_everything", `{}`)
	approver.deny(bot.call("refund", `{"amount":900}`).is("pending"), "Ask the customer for a photo first").accepted()
	approver.approve(bot.call("close_account", small).is("pending"), "30m").accepted()
	bot.call("close_account", small).is("approved")
	bot.call("close_account", `{"amount":7,"note":"key ghp_A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8"}`).is("approved")
	failed := bot.call("chargeback", small).is("pending")
	approver.approve(failed, "once").accepted()
	bot.call("chargeback", small)
	bot.call("refund", `{"amount":4200}`).is("pending")

	i.enrol(o.url + o.invite(admin))
	i.visit(o.url + "/requests/" + failed)
	i.sees("The card issuer declined")
	i.inspect("a failed request")
	i.follow(`a[href^="/transcripts/"]`)
	i.inspect("a transcript")
	i.follow(`a[href$="values=shown"]`)
	i.sees("The card issuer declined: the dispute period")
	i.inspect("a transcript with values")
	i.follow(".list li:nth-child(3) a")
	i.sees("Under a grant, approved by Controller for 30 min")
	i.inspect("a call")
	i.follow(`#result a`)
	i.inspect("a raw result")

	o.apply(`clients: [{id: portal, name: Portal, redirect_uris: ["http://127.0.0.1/callback"]}]`)
	for name, path := range map[string]string{
		"a captured agent":   "/agents/" + o.log().where("event", "mcp.tool.started")[0]["agentId"],
		"a captured account": "/account",
		"a captured consent": "/oauth/authorize?client_id=portal&redirect_uri=http://127.0.0.1/callback" +
			"&response_type=code&code_challenge_method=S256&code_challenge=" + strings.Repeat("a", 43),
	} {
		i.visit(o.url + path)
		i.sees("Capture is on")
		i.inspect(name)
	}
}
