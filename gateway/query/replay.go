package query

import (
	"context"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/replay"
)

// Replay tells an admin what a change of configuration would have done to recorded calls. See replay.Run.
func (s *Service) Replay(ctx context.Context, actor access.Actor, question replay.Question) (*replay.Report, error) {
	return replay.Run(ctx, s.db, actor, question)
}
