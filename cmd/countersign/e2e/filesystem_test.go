package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// The main job, on the binary that ships, between the official client and the official server.
func TestAWriteIsHeldApprovedByPasskeyAndRunsOnce(t *testing.T) {
	t.Parallel()
	node, filesystemServer := npmPeer(t, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	approver := openBrowser(t)
	in := installFrom(t, shippedBinary)
	sandbox, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	in.apply(fmt.Sprintf(`
users:
  - {email: ops@example.com, name: Operations, role: admin}
agents:
  - {name: writer, user: ops@example.com, scopes: ["files:*"]}
servers:
  - {name: files, command: [%q, %q, %q], trust_annotations: true, approvers: [requester]}
policies:
  - {name: writes, server: files, tools: [write_file], confirmation: step_up_auth_required}
`, node, filesystemServer, sandbox))
	in.serve()
	approver.enrol(in.process.await(`(http://\S+/setup/[\w-]+)`))
	approver.eval(`window.loadedOnce = "yes"`)

	writer := in.connectTypeScript(in.token("writer"), "files")
	file := filepath.Join(sandbox, "note.txt")
	write := map[string]string{"path": file, "content": "Countersigned."}

	held := writer.call("write_file", write)
	request := held.is("pending")
	equal(t, "approval_url", held.meta("approval_url"), in.url+"/requests/"+request)
	contains(t, "the pending result", held.text(), "NOT RUN", held.meta("approval_url"))
	absent(t, file)

	approver.sees("write_file")
	equal(t, "the mark that a reload would clear", approver.eval(`String(window.loadedOnce)`), "yes")
	approver.approve(request)
	absent(t, file) // the gateway runs no call that nobody is asking for

	equal(t, "the request that ran", writer.call("write_file", write).is("approved"), request)
	written, err := os.ReadFile(file)
	check(t, err)
	equal(t, "the file", string(written), "Countersigned.")

	check(t, os.Remove(file))
	if writer.call("write_file", write).is("pending") == request {
		t.Fatal("the third call joined a request that was spent")
	}
	absent(t, file)

	story := approver.download("/audit.csv").where("confirmationId", request)
	for _, event := range []string{"mcp.tool.held", "approval.approved", "mcp.tool.started", "mcp.tool.executed"} {
		equal(t, "tool of the one "+event, story.where("event", event).column("tool"), "write_file")
	}
	executed := story.where("event", "mcp.tool.executed")
	equal(t, "result", executed.column("result"), "succeeded")
	equal(t, "authority", executed.column("authority"), "once")
	consent := approver.download("/ledger.csv").where("confirmationId", request)
	equal(t, "approvalMethod", consent.column("approvalMethod"), "passkey")
	equal(t, "the hash that was approved", consent.column("inputHash"), executed.column("inputHash"))
	in.run("audit", "verify")
}
