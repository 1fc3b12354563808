package replay_test

import (
	"context"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/replay"
)

func TestAReplayStopsWhenItsContextEnds(t *testing.T) {
	const calls = 100
	s := newShop(t)
	s.passed(calls, s.ann, "refund", `{"amount":5000}`)
	question := s.question(adding(policyOn("refund", "args.amount > 1000", config.FourEyes)))
	gatewaytest.ExpectStops(t, calls, func(ctx context.Context) error {
		_, err := replay.Run(ctx, s.DB, s.Actor(s.admin), question)
		return err
	})
}
