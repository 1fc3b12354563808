package approval

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file captures the arguments and the result of a request whose server has capture.

// captureArguments captures the arguments of a new request, unless the request itself keeps them long enough.
func (s *Service) captureArguments(ctx context.Context, c change, r *Request, call Call, keptUntil time.Time) error {
	keepFor := call.Tool.Server.Capture
	if !c.now.Add(time.Duration(keepFor)).After(keptUntil) {
		return nil
	}
	return s.keep(ctx, c, r, keepFor, capture.Arguments, call.Arguments)
}

// captureResult captures the reply that ends a request. The reply is nil if the server gave none.
func (s *Service) captureResult(ctx context.Context, c change, r *Request, outcome State, reply *wire.Message) error {
	server := config.ByID(c.snap.Servers, r.serverID)
	if reply == nil || outcome == AwaitingInput || server == nil || server.Capture == 0 {
		return nil
	}
	return s.keep(ctx, c, r, server.Capture, capture.Result, reply.Encode())
}

func (s *Service) keep(
	ctx context.Context, c change, r *Request, keepFor config.Duration, part capture.Part, value []byte,
) error {
	call := capture.Call{
		TenantID: r.TenantID, AgentID: r.AgentID, ID: r.ID, KeepFor: keepFor,
		UserID: capture.UserOf(c.snap.Agent(r.AgentID), r.UserID),
	}
	return capture.NewKeeper(s.db, s.limits).Keep(ctx, c.tx, call, part, value)
}

// WithArguments returns the ids of those of the requests whose arguments have not been erased.
func (s *Service) WithArguments(ctx context.Context, tenantID string, requestIDs ...string) ([]string, error) {
	ids, err := s.db.Read.ListRequestsWithPayload(ctx, tenantID, argumentsPayload, store.IDs(requestIDs))
	if err != nil {
		return nil, fmt.Errorf("looking for the arguments of requests: %w", err)
	}
	return ids, nil
}

// EachKeptArguments visits the arguments that are still kept of recorded calls: captured, or stored with a request.
// An id is a record's ConfirmationID if it has one, and otherwise its CallID. Each id may be given only once.
//
// The arguments are a JSON object, as it was after the guardrails. The order is any, and a call whose arguments are
// not kept is left out. It makes a query or two for each 128 ids, and holds one value in memory at a time. A query is
// open while visit runs, so visit must not read the database.
//
// It checks no permission and records nothing, so the caller must show nobody the values.
func EachKeptArguments(
	ctx context.Context, db *store.Store, tenantID string, ids []string, visit func(id string, arguments []byte) error,
) error {
	requestIDs := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !IsRequestID(id) })
	visited := map[string]bool{}
	err := db.Read.EachPayload(ctx, tenantID, argumentsPayload, requestIDs, func(id string, sealed []byte) error {
		payload, err := db.Keys.Open(sealed, tenantID, id, argumentsPayload)
		if err != nil {
			return err
		}
		visited[id] = true
		return visit(id, payload[saltSize:])
	})
	if err != nil {
		return fmt.Errorf("reading the arguments of requests: %w", err)
	}
	rest := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return visited[id] })
	if err := capture.EachArguments(ctx, db, tenantID, rest, visit); err != nil {
		return fmt.Errorf("reading captured arguments: %w", err)
	}
	return nil
}

// IsRequestID tells a request's id from the id of a call that needed no request.
func IsRequestID(id string) bool { return strings.HasPrefix(id, "req_") }
