package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A task is a result in the form of the Tasks extension, which the Go client does not have.
type task struct {
	ResultType string              `json:"resultType"`
	ID         string              `json:"taskId"`
	Status     string              `json:"status"`
	Result     *mcp.CallToolResult `json:"result"`
}

// askWithTasks sends a request that declares the extension. The params come without their braces.
func (in *installation) askWithTasks(token, method, name, params string) task {
	in.t.Helper()
	body := in.postMessage(token, method, name, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s,"_meta":{`+
		`"io.modelcontextprotocol/protocolVersion":%q,`+
		`"io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}}}`,
		method, params, stateless)).is(http.StatusOK)
	var response struct{ Result *task }
	if err := json.Unmarshal([]byte(body), &response); err != nil || response.Result == nil {
		in.t.Fatalf("%s has no result (%v): %s", method, err, body)
	}
	return *response.Result
}

func (in *installation) startTask(token, tool, arguments string) (id string) {
	in.t.Helper()
	started := in.askWithTasks(token, "tools/call", tool, fmt.Sprintf(`"name":%q,"arguments":%s`, tool, arguments))
	equal(in.t, "the result's type", started.ResultType, "task")
	return started.ID
}

func (in *installation) pollTask(token, id string) task {
	in.t.Helper()
	return in.askWithTasks(token, "tasks/get", id, fmt.Sprintf(`"taskId":%q`, id))
}

// taskResult polls a task until it is complete.
func (in *installation) taskResult(token, id string) answer {
	in.t.Helper()
	var polled task
	eventually(in.t, "the task to end", func() bool {
		polled = in.pollTask(token, id)
		return polled.Status != "working"
	})
	equal(in.t, "the task's status", polled.Status, "completed")
	return answer{t: in.t, CallToolResult: polled.Result}
}

func (a *agent) resume(request string) answer {
	return a.call("countersign_resume", fmt.Sprintf(`{"request_id":%q}`, request))
}

func TestATaskSurvivesCrashesAndRunsOnce(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	token := o.token("support-bot")
	id := o.startTask(token, "refund", `{"amount":25}`)

	o.crash()
	equal(t, "the status while pending", o.pollTask(token, id).Status, "working")
	o.enrol(controller).approve(id, "once").accepted()

	o.crash()
	o.bank.ran()
	first := o.taskResult(token, id)
	equal(t, "the request", first.is("approved"), id)
	equal(t, "the result", first.text(), `ran refund {"amount":25}`)

	o.crash()
	equal(t, "the kept result", o.taskResult(token, id).text(), first.text())
	o.bank.ran(`refund {"amount":25}`)
	equal(t, "starts on record", strings.Count(o.story(id), "mcp.tool.started"), 1)
}

func TestResumeSurvivesCrashesAndRunsOnce(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	request := o.agent("support-bot").call("refund", `{"amount":25}`).is("pending")

	o.crash()
	equal(t, "the pending request", o.agent("support-bot").resume(request).is("pending"), request)
	o.enrol(controller).approve(request, "once").accepted()

	o.crash()
	contains(t, "the answer to another agent", o.agent("night-bot").resume(request).refusal(), "no request with this id")
	o.bank.ran()
	first := o.agent("support-bot").resume(request)
	equal(t, "the request", first.is("approved"), request)
	equal(t, "the result", first.text(), `ran refund {"amount":25}`)

	o.crash()
	again := o.agent("support-bot").resume(request)
	again.is("approved")
	equal(t, "the kept result", again.text(), first.text())
	equal(t, "approval_replayed", again.Meta["approval_replayed"], any(true))
	o.bank.ran(`refund {"amount":25}`)
	equal(t, "starts on record", strings.Count(o.story(request), "mcp.tool.started"), 1)
}

func TestNeitherPollingNorResumeResendsACallThatACrashCutShort(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	token := o.token("support-bot")
	id := o.startTask(token, "refund", `{"amount":25}`)
	o.enrol(controller).approve(id, "once").accepted()
	defer o.bank.stall()()
	cut := o.agent("support-bot").begin(1, "countersign_resume", fmt.Sprintf(`{"request_id":%q}`, id))
	o.bank.awaitCalls(1)

	o.crash()
	(<-cut).refusal()
	o.advance(time.Hour) // past the claim's deadline
	o.taskResult(token, id).is("unknown")
	o.agent("support-bot").resume(id).is("unknown")
	o.bank.ran(`refund {"amount":25}`)
}
