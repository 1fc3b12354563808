//go:build postgres

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This test follows a security lead from observing a server to ending an incident, on two replicas.

// observedYAML is the first version of the configuration. It blocks nobody.
const observedYAML = `
groups:
  - {name: everyone, scopes: ["payments:*"]}
users:
  - {email: ops@example.com, name: Operations, role: admin}
  - {email: support@example.com, name: Support, role: employee}
  - {email: controller@example.com, name: Controller, role: manager, groups: [finance]}
agents:
  - {name: support-bot, user: support@example.com, scopes: ["payments:*"], wait: {repeat: 0s}}
  - {name: night-bot, user: support@example.com, scopes: ["payments:*"], wait: {repeat: 0s}, rate_limit: 0}
servers:
  - name: payments
    url: BANK_URL
    headers: {Authorization: "Bearer ${BANK_SECRET}"}
    trust_annotations: true
    approvers: ["group:finance"]
    capture: 30d
    mode: observe
`

// policyYAML is what the second version adds, in which the server is also enforced.
const policyYAML = `
policies:
  - name: no huge refunds
    server: payments
    tools: [refund]
    when: args.amount > 9000
    confirmation: not_allowed_for_ai
tests:
  - {agent: support-bot, server: payments, tool: balance, expect: no_confirmation_required}
  - {agent: support-bot, server: payments, tool: refund, arguments: {amount: 25}, expect: confirmation_required}
  - {agent: support-bot, server: payments, tool: refund, arguments: {amount: 50000}, expect: not_allowed_for_ai}
`

func TestReplicasGoFromObservingAServerToEndingAPause(t *testing.T) {
	t.Parallel()
	const (
		reason = "The provider's key has leaked"
		// pastStepUp is longer than a step-up lasts.
		pastStepUp = 6 * time.Minute
	)
	o, database := &office{install(t), newBank(t)}, startCluster(t)
	o.env = append(o.env, "BANK_SECRET="+bankSecret, "COUNTERSIGN_DATABASE="+database.url())
	first := strings.ReplaceAll(observedYAML, "BANK_URL", o.bank.url())
	second := strings.ReplaceAll(first, "mode: observe", "mode: enforce") + policyYAML
	observed, enforced := o.writeFolder("observed", first), o.writeFolder("enforced", second)

	t.Log("Observe a server: every call passes, and the log says which would have been held.")
	o.run("apply", observed)
	f := o.replicate(database)
	lead, approver := f.enrol(admin), f.enrol(controller)
	supportToken, nightToken := f.token("support-bot"), f.token("night-bot")
	support, night := f.connectToEach(supportToken), f.connectToEach(nightToken)
	support[0].call("balance", `{}`).is("")
	support[1].call("refund", `{"amount":25}`).is("")
	support[0].call("refund", `{"amount":700}`).is("")
	support[1].call("refund", `{"amount":50000}`).is("")
	f.bank.ran(`balance {}`, `refund {"amount":25}`, `refund {"amount":700}`, `refund {"amount":50000}`)
	assert.Equal(t, f.log().where("event", "mcp.tool.started").column("observed"), " held held held")
	assert.Contains(t, lead.get("/insights/observed").text(), "3 calls would have been held")

	t.Log("Replay a policy: the captured amounts decide, and nothing is saved or sent.")
	configuration := f.run("export")
	var replay struct {
		InForce struct{ Total map[string]int }
		NotKept []any
	}
	assert.NoError(t, json.Unmarshal([]byte(f.run("replay", enforced, "--json")), &replay))
	assert.Equal(t, replay.InForce.Total["moreHolds"], 2, "more holds")
	assert.Equal(t, replay.InForce.Total["moreRefusals"], 1, "more refusals")
	assert.Equal(t, len(replay.NotKept), 0, "tools with calls that could not be judged")
	assert.Equal(t, f.run("export"), configuration, "the configuration after a replay")
	assert.Equal(t, len(f.bank.received()), 4, "calls at the server after a replay")

	t.Log("Check it offline: with the server down, and with no data folder, database or secret.")
	f.run("lock", enforced)
	reviveBank := f.bank.fail()
	ci := install(t)
	assert.Contains(t, ci.run("check", enforced, "--against", observed), "3 tests")
	mistyped := ci.writeFolder("mistyped", strings.Replace(second, "> 9000", "> 90000", 1))
	ci.write("mistyped/countersign.lock", string(assert.Must(os.ReadFile(filepath.Join(enforced, "countersign.lock")))))
	failed := ci.try("check", mistyped, "--against", enforced)
	assert.Equal(t, failed.code, 1, "the exit code for a mistyped limit")
	assert.Contains(t, failed.stdout+failed.stderr, "FAILED: support-bot calls refund on payments", "looser")
	absent(t, ci.data)
	reviveBank()

	t.Log("Enforce it: both replicas now hold and refuse what the replay said that they would.")
	f.run("apply", enforced)
	approved := support[0].call("refund", `{"amount":25}`).is("pending")
	assert.Equal(t, support[1].call("refund", `{"amount":25}`).is("pending"), approved, "the repeat's request")
	assert.Contains(t, support[1].call("refund", `{"amount":50000}`).refusal(), "no huge refunds")
	assert.Equal(t, len(f.bank.received()), 4, "calls at the server after enforcing")

	// One request is approved and has not run, and night-bot gets a grant.
	f.advance(pastStepUp)
	approver.confirm(approved, "once")
	granted := night[0].call("close_account", `{}`).is("pending")
	approver.confirm(granted, "30m")
	night[1].resume(granted).is("approved")
	grant := f.log().where("event", "grant.created").column("grantId")

	t.Log("Pause under load, at one replica and with no step-up.")
	ran := f.bank.received()
	busy := startLoad(t, night, "balance", "close_account")
	busy.awaitAnswers(10)
	lead.at(f.replicas[0]).post("/pause?server=payments", url.Values{"reason": {reason}}).accepted()
	busy.pauseAcknowledged.Store(true)
	busy.awaitAnswers(20)

	// A call that was under way either ran or was refused. Each later one was refused, with the reason.
	for _, call := range busy.stop() {
		assert.NoError(t, call.err)
		if call.afterPause || call.IsError {
			assert.Contains(t, call.refusal(), "NOT RUN", reason)
		} else {
			assert.Equal(t, call.text(), "ran "+call.sent)
			ran = append(ran, call.sent)
		}
	}
	// The server ran exactly those, and the log starts each of them before the pause.
	assert.Items(t, "calls at the server", slices.Sorted(slices.Values(f.bank.received())),
		slices.Sorted(slices.Values(ran))...)
	before, since, _ := strings.Cut(f.log().column("event"), "pause.started")
	assert.Equal(t, strings.Count(before, "mcp.tool.started"), len(ran), "calls that the log starts before the pause")
	assert.Equal(t, strings.Count(since, "mcp.tool.started"), 0, "calls that the log starts after it")

	isPaused := func(when string) {
		t.Helper()
		for i := range f.replicas {
			assert.Contains(t, support[i].resume(approved).refusal(), reason, "approval is kept")
			assert.Contains(t, night[i].call("close_account", `{"note":"later"}`).refusal(), reason)
			assert.Contains(t, night[i].call("balance", `{}`).refusal(), reason)
		}
		assert.Equal(t, len(f.bank.received()), len(ran), "calls at the server "+when)
	}
	isPaused("during the pause")

	t.Log("The pause outlasts a crash of both replicas, and an apply that prunes.")
	for _, r := range f.replicas {
		r.process.kill()
	}
	for _, r := range f.replicas {
		r.revive()
	}
	support, night = f.connectToEach(supportToken), f.connectToEach(nightToken)
	isPaused("after a restart")
	slower := f.writeFolder("slower", strings.Replace(second, "capture: 30d", "capture: 30d\n    timeout: 20m", 1))
	assert.Contains(t, f.run("apply", slower, "--prune"), "Made 1 change", "paused")
	isPaused("after an apply")

	t.Log("Read the transcript: the calls need no step-up, and their values need one and are recorded.")
	agentID := f.log().where("agentName", "support-bot")[0]["agentId"]
	transcript := "/transcripts/" + agentID + "?order=oldest"
	calls := lead.get(transcript)
	omits(t, "the transcript without values", calls.text(), "50000")
	hasRows(t, calls,
		"balance .* Needed no approval",
		"refund .* Observed: would be held",
		"refund .* Observed: would be held",
		"refund .* Observed: would be held",
		"refund .* Approved by Controller",
		"refund .* Refused by the gateway .*no huge refunds")
	assert.Contains(t, calls.text(), "Refused by the gateway · an admin has paused calls to the server payments")
	assert.Contains(t, lead.get(transcript+"&values=shown").location, "/step-up")
	lead.stepUp()
	hasRows(t, lead.get(transcript+"&values=shown"),
		`Result ran balance`,
		`Arguments amount.* 25 Result ran refund {"amount":25}`,
		`Arguments amount.* 700 Result ran refund {"amount":700}`,
		`Arguments amount.* 50000 Result ran refund {"amount":50000}`)
	assert.Equal(t, f.log().where("event", "transcript.read").column("userName"), "Operations", "who read values")

	t.Log("End the pause in the console, which takes a step-up.")
	f.advance(pastStepUp)
	const unpause = "/unpause?server=payments"
	seen := regexp.MustCompile(`name="seen" value="([^"]*)"`).FindStringSubmatch(lead.get(unpause).is(http.StatusOK))[1]
	lead.post(unpause, url.Values{"seen": {seen}}).is(http.StatusForbidden)
	isPaused("after a form without a code")
	lead.post(unpause, url.Values{"seen": {seen}, "totp": {lead.code()}}).accepted()

	// The approval and the grant were kept. The approved call runs once, though both replicas are asked for it.
	for i := range f.replicas {
		assert.Equal(t, support[i].resume(approved).is("approved"), approved, "the request that ran")
		covered := night[i].call("close_account", fmt.Sprintf(`{"amount":%d}`, i)).is("approved")
		started := f.log().where("confirmationId", covered).where("event", "mcp.tool.started")
		assert.Equal(t, started.column("grantId"), grant, "the grant that covered the call")
	}
	assert.Items(t, "calls since the pause", f.bank.received()[len(ran):],
		`refund {"amount":25}`, `close_account {"amount":0}`, `close_account {"amount":1}`)
	log := f.log()
	assert.Equal(t, len(log.where("event", "mcp.tool.started")), len(f.bank.received()), "calls in the log")
	assert.Equal(t, log.where("event", "pause.ended").column("userName"), "Operations", "who ended the pause")
	f.run("audit", "verify")
}

// writeFolder saves a configuration in a new folder, so that it has a lock of its own, and returns the folder.
func (in *installation) writeFolder(name, yaml string) string {
	in.t.Helper()
	assert.NoError(in.t, os.Mkdir(filepath.Join(in.home, name), 0o700))
	return filepath.Dir(in.write(filepath.Join(name, "countersign.yaml"), yaml))
}

// connectToEach connects an agent straight to each replica.
func (f *fleet) connectToEach(token string) (agents []*agent) {
	f.t.Helper()
	for _, r := range f.replicas {
		agents = append(agents, r.connect(client{token: token}))
	}
	return agents
}

var transcriptRow = regexp.MustCompile(`(?s)<a class="entry call-row".*?</a>`)

// hasRows asserts that the first rows of a transcript match these patterns, in order.
func hasRows(t *testing.T, page reply, patterns ...string) {
	t.Helper()
	rows := transcriptRow.FindAllString(page.is(http.StatusOK), -1)
	if len(rows) < len(patterns) {
		t.Fatalf("got %d rows, want at least %d: %s", len(rows), len(patterns), page.text())
	}
	for i, pattern := range patterns {
		row := reply{body: rows[i]}.text()
		if !regexp.MustCompile(pattern).MatchString(row) {
			t.Errorf("row %d is %q, want it to match %q", i+1, row, pattern)
		}
	}
}

// A load is callers that each make one call after another, with arguments that no other call has.
type load struct {
	t *testing.T
	// pauseAcknowledged marks the calls that are sent from then on.
	pauseAcknowledged atomic.Bool
	stopped           atomic.Bool
	callers           sync.WaitGroup

	mu sync.Mutex
	// calls has each caller's answered calls.
	calls [][]loadCall
}

// A loadCall is one call of a load, with its answer.
type loadCall struct {
	answer
	// sent is the call as the bank notes it.
	sent       string
	afterPause bool
}

// startLoad starts two callers for each connection and tool.
func startLoad(t *testing.T, connections []*agent, tools ...string) *load {
	l := &load{t: t, calls: make([][]loadCall, 2*len(connections)*len(tools))}
	for caller := range l.calls {
		connection := connections[caller%len(connections)]
		tool := tools[caller/len(connections)%len(tools)]
		l.callers.Go(func() {
			for n := 0; !l.stopped.Load(); n++ {
				arguments := fmt.Sprintf(`{"note":"%d/%d"}`, caller, n)
				call := loadCall{sent: tool + " " + arguments, afterPause: l.pauseAcknowledged.Load()}
				call.answer = connection.call(tool, arguments)
				l.mu.Lock()
				l.calls[caller] = append(l.calls[caller], call)
				l.mu.Unlock()
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	return l
}

// awaitAnswers waits until every caller has had this many more answers.
func (l *load) awaitAnswers(more int) {
	l.t.Helper()
	answered := func(caller int) int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.calls[caller])
	}
	wanted := make([]int, len(l.calls))
	for caller := range wanted {
		wanted[caller] = answered(caller) + more
	}
	for caller := range wanted {
		eventually(l.t, "answers to the load", func() bool { return answered(caller) >= wanted[caller] })
	}
}

// stop waits for the calls that are under way, and returns all calls.
func (l *load) stop() []loadCall {
	l.stopped.Store(true)
	l.callers.Wait()
	return slices.Concat(l.calls...)
}
