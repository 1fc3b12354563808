package upstream_test

import (
	"testing"

	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	peers "github.com/countersign-mcp/countersign/gateway/upstream/upstreamtest"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// fetch starts a call for a result that takes nearly half of its agent's room, until the share is closed.
func (c client) fetch(results *throttle.Budget) (*flight, *throttle.Share) {
	share := results.Share(throttle.Caller{Agent: c.caller.Requester})
	return c.start(throttle.WithResultShare(c.t.Context(), share), c.toolCall("repeat", `{"Text":"x","Size":99000}`)), share
}

func TestAChildsResultsTakeTurnsAndStarveNoOtherAgent(t *testing.T) {
	t.Parallel()
	r, server, results := newRig(t, upstream.Options{}), peers.Child(peers.SDK, stateless), &throttle.Budget{Largest: 100_000}
	server.Shared = true
	slow, other := r.connect(server, callerOf("slow", stateless)), r.connect(server, callerOf("other", stateless))
	first, unread := slow.fetch(results)
	second, _ := slow.fetch(results)
	first.result()
	second.result()

	// The other agent's call is in flight until the third result has come to its end.
	behind := other.start(t.Context(), other.toolCall("wait", `{"Text":"served"}`))
	behind.next(wire.NotifyProgress)
	third, _ := slow.fetch(results)
	expectUnknown(t, receive(t, third.done), "too slow to read")
	other.call("step", "{}")
	expect(t, "the other agent's result", valueOf[string](behind.result()), "served")
	large, _ := other.fetch(results)
	large.result()
	expect(t, "health", r.Health(server).State, upstream.Up)

	fourth, _ := slow.fetch(results)
	unread.Close()
	expect(t, "a result that got its turn", len(valueOf[string](fourth.result())), 99000)
}
