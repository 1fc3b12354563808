//go:build faults && linux

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// This test kills the gateway many times under load. No call may run twice, without its approval, or without a record.

var kills = flag.Int("kills", 200, "how often TestFaultCrashesBreakNoPromise kills the gateway")

// A trackedCall is one call that the test follows to its end, across any number of crashes.
// Its name is its argument, and its client's name in the log.
type trackedCall struct {
	name string
	// plan is "pass" for a call that needs nobody, and else "approve" or "deny".
	plan    string
	request string
	// deciding is set before the decision is first sent, and decided once the console has taken it.
	deciding atomic.Bool
	decided  bool
	// answered is whether the console has answered, if only to say that the decision was already made.
	answered bool
	outcome  string
	runs     atomic.Int32
}

// A crashRig is a rig that keeps track of its calls, and whose gateway is killed again and again.
type crashRig struct {
	*rig
	approver *person
	tracked  sync.Map // name → *trackedCall
	// killPoints receives when a call reaches the server, and when a decision is sent or taken.
	// Each kill follows one of these.
	killPoints chan struct{}
	rotations  rotations
	archiving  archiving
	packing    packing
}

func TestFaultCrashesBreakNoPromise(t *testing.T) {
	c := &crashRig{killPoints: make(chan struct{})}
	c.rig = newRig(installFrom(t, shippedBinary), c.serveCall)
	// A repeat that comes after the outcome opens a request that nobody wants.
	flags := []string{"--max-pending", "100000"}
	c.serve(flags...)
	c.approver = c.enrol(controller)
	c.approver.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	random := rand.New(rand.NewPCG(7, 7))
	plans := []string{"pass", "pass", "approve", "approve", "approve", "approve", "approve", "deny"}
	current := make([]*trackedCall, len(plans))
	for round := range *kills {
		ctx, cancel := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		for i, plan := range plans {
			workers.Go(func() {
				for n := 0; current[i] == nil || c.advance(ctx, current[i]); n++ {
					current[i] = &trackedCall{name: fmt.Sprintf("call-%d-%d-%d", round, i, n), plan: plan}
					c.tracked.Store(current[i].name, current[i])
				}
			})
		}
		c.archiveAndKill(round, random)
		for range 1 + random.IntN(40) {
			select {
			case <-c.killPoints:
			case <-time.After(patience):
				t.Error("the load has stopped")
			}
			if t.Failed() {
				break
			}
		}
		c.process.kill()
		cancel()
		workers.Wait()
		if t.Failed() {
			t.FailNow()
		}
		for i, e := range current {
			if e.plan == "pass" {
				current[i] = nil // an agent cannot know whether it ran, and does not repeat it
			}
		}
		c.packAndKill()
		c.rotateAndKill(round, random)
		if round%10 == 0 { // and once more, while it starts and recovers
			starting := c.start("serve", "--listen", "127.0.0.1:0")
			<-time.After(time.Duration(random.IntN(60)) * time.Millisecond)
			starting.kill()
		}
		c.serve(flags...)
		c.afterRotation()
	}
	for _, e := range current {
		if e != nil && !c.advance(t.Context(), e) {
			t.Errorf("%s could not be finished", e.name)
		}
	}
	eventually(t, "every passed call to have an outcome", func() bool {
		for _, results := range c.resultsOfPassedCalls() {
			if results == "running" {
				return false
			}
		}
		return true
	})
	c.process.stop()
	c.run("audit", "verify")
	c.checkArchives()
	c.checkLog()
	c.checkPassedCalls()
	c.checkRotations()
}

// resultsOfPassedCalls returns, for the client name of each call that needed no approval, the results in its records.
func (c *crashRig) resultsOfPassedCalls() map[string]string {
	results := map[string]string{}
	for _, record := range c.log() {
		if record["callId"] != "" {
			name := record["clientName"]
			results[name] = strings.TrimSpace(results[name] + " " + record["result"])
		}
	}
	return results
}

// checkPassedCalls asserts that each has exactly one outcome, which is unknown only if its agent got no answer.
func (c *crashRig) checkPassedCalls() {
	unknown := 0
	for name, results := range c.resultsOfPassedCalls() {
		known, _ := c.tracked.Load(name)
		switch {
		case results == "running succeeded":
		case results == "running unknown" && known.(*trackedCall).outcome == "":
			unknown++
		default:
			c.t.Errorf("the log of %s has the results %q", name, results)
		}
	}
	c.t.Logf("%d passed calls ended as unknown", unknown)
	if *kills >= 10 && unknown == 0 {
		c.t.Error("no kill fell within a passed call")
	}
}

// killPoint offers the test a moment at which to kill the gateway.
func (c *crashRig) killPoint() {
	select {
	case c.killPoints <- struct{}{}:
	default:
	}
}

// serveCall is the server. It fails the test if a call runs twice, or runs without its approval.
func (c *crashRig) serveCall(a arrival) {
	known, ok := c.tracked.Load(a.note)
	if !ok {
		c.t.Errorf("the server ran %s with %q, which nobody sent", a.tool, a.note)
		return
	}
	e := known.(*trackedCall)
	if e.runs.Add(1) > 1 {
		c.t.Errorf("%s ran twice", e.name)
	}
	if e.plan == "deny" || e.plan == "approve" && !e.deciding.Load() {
		c.t.Errorf("%s ran with no approval", e.name)
	}
	c.killPoint()
	a.done()
}

// send calls a tool under the tracked call's name as the client's name.
func (c *crashRig) send(ctx context.Context, e *trackedCall, tool, arguments string) callResult {
	info := fmt.Sprintf(`"_meta":{"io.modelcontextprotocol/clientInfo":{"name":%q,"version":"1"},`, e.name)
	return c.post(ctx, c.busy, tool, strings.Replace(callBody(tool, arguments), `"_meta":{`, info, 1))
}

// advance continues a call from where the last crash left it, and reports whether it got to its end.
func (c *crashRig) advance(ctx context.Context, e *trackedCall) bool {
	if e.plan == "pass" {
		h := c.send(ctx, e, "balance", noted(e.name))
		if h.has(ran) {
			e.outcome = "passed"
		}
		return c.answeredAsDue(e, h, h.has(ran))
	}
	if e.request == "" {
		h := c.send(ctx, e, "refund", noted(e.name))
		if !c.answeredAsDue(e, h, h.status == "pending") {
			return false
		}
		e.request = h.request
	}
	if !e.answered && !c.decide(ctx, e) {
		return false
	}
	for e.outcome == "" {
		// A repeat races the resume for the one run.
		var repeat sync.WaitGroup
		repeat.Go(func() { c.send(ctx, e, "refund", noted(e.name)) })
		h := c.send(ctx, e, "countersign_resume", fmt.Sprintf(`{"request_id":%q}`, e.request))
		repeat.Wait()
		due := h.status == "denied"
		if e.plan == "approve" {
			due = h.status == "approved" && h.has(ran) || h.status == "unknown" || h.status == "running"
		}
		if !c.answeredAsDue(e, h, due) {
			return false
		}
		if h.status != "running" {
			e.outcome = h.status
		}
	}
	return true
}

// answeredAsDue reports whether an answer came, and fails the test if it is not the one that was due.
func (c *crashRig) answeredAsDue(e *trackedCall, h callResult, due bool) bool {
	if h.err == nil && !due {
		c.t.Errorf("%s (%s, decided: %t) was answered %s", e.name, e.plan, e.decided, h.text)
	}
	return h.err == nil && due
}

// decide sends the planned decision, and reports whether the console answered.
func (c *crashRig) decide(ctx context.Context, e *trackedCall) bool {
	address := c.url + "/requests/" + e.request + "/" + e.plan
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader("validity=once&reason=no"))
	if err != nil {
		c.t.Error(err)
		return false
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	again := e.deciding.Swap(true)
	c.killPoint()
	response, err := c.approver.client.Do(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	e.answered = true
	e.decided = response.StatusCode == http.StatusSeeOther
	if !e.decided && (!again || response.StatusCode != http.StatusConflict) {
		c.t.Errorf("the decision on %s got status %d", e.name, response.StatusCode)
	}
	c.killPoint()
	return true
}

// checkLog asserts that every run is on record, and that each request has exactly the events of its plan.
func (c *crashRig) checkLog() {
	stories, started := map[string]string{}, map[string]int{}
	for _, record := range c.log() {
		switch record["event"] {
		case "mcp.tool.started":
			started[record["clientName"]]++
			fallthrough
		case "approval.approved", "approval.denied", "mcp.tool.executed":
			stories[record["confirmationId"]] += record["event"] + " "
		}
	}
	const run = "approval.approved mcp.tool.started mcp.tool.executed "
	tally := map[string]int{}
	for _, known := range c.tracked.Range {
		e := known.(*trackedCall)
		runs := int(e.runs.Load())
		if runs > started[e.name] {
			c.t.Errorf("%s ran with no record", e.name)
		}
		if runs == 0 && (e.outcome == "approved" || e.outcome == "passed") {
			c.t.Errorf("%s was reported as run, and never was", e.name)
		}
		want := run
		if e.plan == "deny" {
			want = "approval.denied "
		}
		if e.plan != "pass" && stories[e.request] != want {
			c.t.Errorf("the log of %s reads %q, want %q", e.name, stories[e.request], want)
		}
		tally[fmt.Sprintf("%s:%s:%d runs", e.plan, e.outcome, runs)]++
	}
	c.t.Logf("after %d kills: %v", *kills, tally)
	if *kills >= 100 && (tally["approve:approved:1 runs"] == 0 || tally["approve:unknown:1 runs"] == 0) {
		c.t.Error("the kills never fell both within a run and outside one")
	}
}
