package gateway_test

import (
	"strings"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover the caller's trace id in the log.

func traceOf(digit string) (id, traceparent string) {
	id = strings.Repeat(digit, 32)
	return id, "00-" + id + "-00f067aa0ba902b7-01"
}

// traced lists the events that a search by trace id finds.
func (w *world) traced(traceID string) string {
	var names []string
	for _, e := range w.Events(audit.Filter{TraceID: traceID}) {
		names = append(names, e.Event)
	}
	return strings.Join(names, " ")
}

func TestEveryRecordOfACallHasItsTraceID(t *testing.T) {
	inEachEra(t, func(t *testing.T, w *world) {
		c := w.raw()
		passed, traceparent := traceOf("1")
		meta := `"_meta":{"traceparent":"` + traceparent + `"}`
		c.ask(wire.MethodCallTool, `{"name":"quote","arguments":{"amount":1},`+meta+`}`)
		assert.Equal(t, w.traced(passed), "mcp.tool.started mcp.tool.executed")

		refused, traceparent := traceOf("2")
		c.with("traceparent", traceparent).call("no_such_tool", `{}`)
		c.with("traceparent", traceparent).with("Authorization", "Bearer wrong").call("quote", `{"amount":1}`)
		assert.Equal(t, w.traced(refused), "mcp.tool.refused mcp.auth.refused")

		held, traceparent := traceOf("3")
		id := c.with("traceparent", traceparent).call("pay", `{"amount":1}`).expectStatus(t, "pending")
		repeated, traceparent := traceOf("4")
		c.with("traceparent", traceparent).resume(id).expectStatus(t, "pending")
		w.approve(id)
		c.resume(id).expectStatus(t, "approved")
		assert.Equal(t, w.traced(held), "mcp.tool.held approval.approved mcp.tool.started mcp.tool.executed")
		assert.Equal(t, w.traced(repeated), "mcp.tool.held")

		ignored, traceparent := traceOf("5")
		c.with("traceparent", traceparent+"-more").call("quote", `{"amount":1}`).expectResult(t, false)
		assert.Equal(t, w.traced(ignored), "")
		assert.NoError(t, audit.VerifyIndex(t.Context(), w.DB, w.ID))
	})
}
