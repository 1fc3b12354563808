package approval

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file says what a pause means for requests. None opens and none is sent. Each keeps its state and its deadline,
// people can still decide it, and an outcome that exists is still given to its agent.

// A PausedError is why a call was not sent, or opened no request.
type PausedError struct {
	Pause *config.Pause
	// Request is the call's request, or nil if it has none.
	Request *Request
}

func (e PausedError) Error() string { return "an admin has paused calls to " + e.Pause.Subject() }

// Paused returns a PausedError if a pause keeps a request from going on, and otherwise nil. A request that is running
// or has ended is not affected.
func (r *Request) Paused(tenant *snapshot.Snapshot) error {
	pause := tenant.PauseFor(r.Server)
	if pause == nil || r.State == Running || r.State.Ended() {
		return nil
	}
	return PausedError{Pause: pause, Request: r}
}

// MayJoin reports whether an identical call has a request whose outcome no caller has received. Such a call may have
// run, so its repeat must go to Ask even during a pause. The arguments are in canonical form, as they were sent.
func (s *Service) MayJoin(
	ctx context.Context, tenant *snapshot.Snapshot, p access.Principal, tool *snapshot.Tool, arguments []byte,
) (bool, error) {
	twins, err := s.db.Read.ListUndeliveredTwins(ctx, tenant.ID, callHash(tenant, p, tool, tenant.Hash(arguments)))
	if err != nil {
		return false, fmt.Errorf("looking for an identical call: %w", err)
	}
	return len(twins) > 0, nil
}
