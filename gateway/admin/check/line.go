package check

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin/manifest"
)

// This file writes a call of a running installation as a test.

// TestLine returns a line for a file's tests that expects of a call what check would find. A file knows of no pause
// and of no lapsed sign-on, so both are left out.
func TestLine(ctx context.Context, call gateway.TrialCall) (string, error) {
	unpaused := *call.Snapshot
	unpaused.Pauses = nil
	call.Snapshot = &unpaused
	call.Principal.Lapse = access.Lapse{}
	result, err := judge(ctx, call)
	if err != nil {
		return "", err
	}
	return manifest.Test{
		Agent:     call.Principal.Agent.Name,
		Server:    call.Tool.Server.Name,
		Tool:      call.Tool.Name,
		Arguments: call.Arguments,
		Expect:    result.Got,
	}.Line()
}
