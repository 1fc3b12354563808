package approval

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file opens a request for a held call, unless the call joins the request of a twin, which is an identical
// call.

const (
	// outcomeKept is how long an outcome is kept for a caller, if none has received it yet.
	outcomeKept = time.Hour
	// denialRepeatWindow is how long identical calls get a denial after the agent first receives it.
	denialRepeatWindow = time.Minute
)

// A preparedCall is a held call with the values that can be computed before its transaction, to keep that short.
type preparedCall struct {
	Call
	caller Caller
	// inputHash identifies the arguments. callHash identifies the whole call as it was sent, so twins share it.
	inputHash, callHash string
	// summary is the shape of the arguments, for the log.
	summary string
	// payload is the salted arguments, and digest is its hash, which approvers sign.
	payload []byte
	digest  string
}

func prepare(caller Caller, call Call) preparedCall {
	prepared := identify(caller, call)
	prepared.summary = audit.Summarize(call.Arguments, call.Tool.Declares)
	prepared.payload, prepared.digest = salted(call.Arguments)
	return prepared
}

// identify computes only the hashes, which is enough to find a call's twins.
func identify(caller Caller, call Call) preparedCall {
	prepared := preparedCall{Call: call, caller: caller, inputHash: call.Snapshot.Hash(call.Arguments)}
	sent := prepared.inputHash
	if call.Sent != nil {
		sent = call.Snapshot.Hash(call.Sent)
	}
	prepared.callHash = callHash(call.Snapshot, caller.Principal, call.Tool, sent)
	return prepared
}

// callHash identifies a whole call. SentHash is the hash of its arguments before guardrails.
func callHash(tenant *snapshot.Snapshot, p access.Principal, tool *snapshot.Tool, sentHash string) string {
	return tenant.Hash([]byte(strings.Join([]string{p.User.ID, p.Agent.ID, tool.Server.ID, sentHash, tool.Name}, " ")))
}

// join returns the request that an identical call opened, if this call is to share its outcome.
func (c change) join(ctx context.Context, prepared preparedCall, latest *Request) (*Request, error) {
	// The denial can lie in the future if the clock has been set back since.
	if latest.State == Denied && c.now.Sub(latest.DeliveredAt).Abs() < denialRepeatWindow {
		return latest, nil
	}
	twins, err := FromRows(c.ListUndeliveredTwins(ctx, c.snap.ID, prepared.callHash))
	if err != nil {
		return nil, err
	}
	var joined *Request
	for _, twin := range twins {
		if err := c.settle(ctx, twin); err != nil {
			return nil, err
		}
		if strings.HasPrefix(prepared.caller.Continues, twin.ID) {
			return twin, nil
		}
		takenBack, err := c.takeBackAwaitsAgent(ctx, twin)
		if err != nil {
			return nil, err
		}
		if joined == nil && takenBack {
			joined = twin
		}
		if joined == nil && twin.joinable(c.now, c.tx.Replica()) {
			joined = twin
		}
	}
	return joined, nil
}

// joinable reports whether an identical call shares this request's outcome. Use it only on a request whose outcome
// no caller has received.
func (r *Request) joinable(now time.Time, replica string) bool {
	switch {
	case r.State == Revoked:
		return false // the next call is judged afresh
	case !r.Held && now.Before(r.WaitingUntil) && r.replica == replica:
		// Its caller is still here, so this is a second call and no retry. Another process's may have died with it.
		return false
	case r.State == Denied && now.Before(r.ExpiresAt):
		return true // the agent was told that it has until then, and should learn the reason
	default:
		return !r.State.Ended() || now.Before(r.EndedAt.Add(outcomeKept))
	}
}

// open returns the request that a call joins, or else opens one.
func (s *Service) open(ctx context.Context, c change, prepared preparedCall) (r *Request, joined bool, err error) {
	row := store.InsertRequestParams{Attempt: 1}
	twin, err := c.LatestTwin(ctx, c.snap.ID, prepared.callHash)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, false, fmt.Errorf("looking for an identical call: %w", err)
	}
	if err == nil {
		latest, err := FromRow(twin)
		if err != nil {
			return nil, false, err
		}
		if r, err := c.join(ctx, prepared, latest); r != nil || err != nil {
			return r, true, err
		}
		row.TwinID, err = c.twinToShow(ctx, latest)
		if err != nil {
			return nil, false, err
		}
		row.Attempt = twin.Attempt + 1
		// The cooldown is capped, because the clock may have been set back.
		row.CooldownUntil = min(store.Millis(latest.nextCooldownEnd(c.now)), store.Millis(c.now.Add(denialCooldown)))
		row.AskedAgain = latest.State == Denied || row.CooldownUntil != 0
	}
	r, err = s.create(ctx, c, prepared, row)
	return r, false, err
}

// create stores a new request. A grant approves it at once if one covers it. Otherwise its approvers are notified.
// The row has only what the request takes over from its twins.
func (s *Service) create(
	ctx context.Context, c change, prepared preparedCall, row store.InsertRequestParams,
) (r *Request, err error) {
	if pause := c.snap.PauseFor(prepared.Tool.Server.Name); pause != nil {
		return nil, PausedError{Pause: pause}
	}
	if prepared.Obstacle != nil {
		return nil, prepared.Obstacle
	}
	row.Target, err = c.target(ctx, prepared.Tool, prepared.caller.Principal.User.ID)
	if err != nil {
		return nil, err
	}
	r, err = c.draft(prepared, &row)
	if err != nil {
		return nil, err
	}

	grant, err := c.grantFor(ctx, r, prepared.Arguments)
	if err != nil {
		return nil, err
	}
	r.Held = grant == nil
	row.Held = r.Held
	if r.Held {
		if err := s.checkPendingLimits(ctx, c, r, row.InputSize); err != nil {
			return nil, err
		}
	}
	if err := s.checkLargeArguments(ctx, c, r); err != nil {
		return nil, err
	}
	revision, err := c.LastRequestRevision(ctx, c.snap.ID)
	if err != nil {
		return nil, fmt.Errorf("reading the last revision of the requests: %w", err)
	}
	row.Revision = revision + 1
	if err := c.InsertRequest(ctx, row); err != nil {
		return nil, fmt.Errorf("storing the request: %w", err)
	}
	// However short the retention, the arguments outlast every use of the request and of its grant.
	needed := r.Verdict.Terms.UsableUntil(r.ExpiresAt, r.ExpiresAt).Add(time.Duration(r.Verdict.Terms.Validity))
	until := c.now.Add(max(c.snap.Settings.RetentionFor(r.Risk), needed.Sub(c.now)))
	if err := c.storePayload(ctx, r, argumentsPayload, prepared.payload, until); err != nil {
		return nil, err
	}
	if err := s.captureArguments(ctx, c, r, prepared.Call, until); err != nil {
		return nil, err
	}
	if grant != nil {
		return r, c.cover(ctx, r, grant, prepared.Observed)
	}
	if err := c.expectPreview(ctx, r, prepared.Tool.Preview); err != nil {
		return nil, err
	}
	c.signalChange(r)
	held := c.event(audit.ToolHeld, r)
	held.SetObservedVerdict(prepared.Observed, prepared.caller.Principal.User)
	if r.Verdict.Disagreement != nil {
		held.Reason = "the arguments were not found to agree with the tool's schema"
	}
	if err := c.record(held); err != nil {
		return nil, err
	}
	return r, c.notifyOpened(ctx, r)
}

// OpensRequest reports whether an event is the one that create records, and so the first of its request.
func OpensRequest(e *audit.Event) bool {
	return e.Event == audit.ToolHeld && e.Reason != Repeat || e.Event == audit.Covered && e.WaitedMS == nil
}

// draft fills in the row of a new, pending request.
func (c change) draft(prepared preparedCall, row *store.InsertRequestParams) (*Request, error) {
	verdict, err := json.Marshal(prepared.Verdict)
	if err != nil {
		return nil, err
	}
	p := prepared.caller.Principal
	row.TenantID = c.snap.ID
	row.ID = store.NewID("req")
	row.State = string(Pending)
	row.UserID = p.User.ID
	row.AgentID = p.Agent.ID
	row.ClientID = p.ClientID
	row.ClientName = audit.Clip(prepared.caller.ClientName, 128)
	row.SessionID = prepared.caller.SessionID
	row.TraceID = prepared.caller.TraceID
	row.ServerID = prepared.Tool.Server.ID
	row.ServerName = prepared.Tool.Server.Name
	row.Tool = prepared.Tool.Name
	row.Risk = string(prepared.Tool.Risk)
	row.CallHash = prepared.callHash
	row.InputHash = prepared.inputHash
	row.InputDigest = prepared.digest
	row.InputSummary = prepared.summary
	row.InputSize = int64(len(prepared.Arguments))
	row.Guardrails = prepared.Guardrails
	row.Verdict = string(verdict)
	row.AdminFallback = prepared.Verdict.AdminFallback()
	row.CreatedAt = store.Millis(c.now)
	row.ExpiresAt = store.Millis(c.now.Add(time.Duration(prepared.Verdict.Terms.DecideWithin)))
	return FromRow(store.Request(*row))
}

// An unapprovableError refuses a call that too few people could approve. Admins are told of it after its transaction
// has been rolled back.
type unapprovableError struct{ error }

func (e unapprovableError) Unwrap() error { return e.error }

// checkPendingLimits refuses a request that too few people could approve, or that would take its agent past a limit
// on pending requests.
func (s *Service) checkPendingLimits(ctx context.Context, c change, r *Request, size int64) error {
	if demand, impossible := r.Quorum().Impossible(c.snap.Users); impossible {
		return unapprovableError{
			fault.New(
				fault.Forbidden,
				"too few people could ever approve this call (%s): an admin must name more approvers",
				demand.Confirmation,
			),
		}
	}
	load, err := c.PendingLoad(ctx, r.TenantID, r.AgentID)
	if err != nil {
		return fmt.Errorf("counting the agent's pending requests: %w", err)
	}
	switch {
	case load.Requests >= s.limits.PendingRequests:
		return fault.New(fault.Throttled, "this agent has reached its limit of %d pending requests", s.limits.PendingRequests)
	case load.Bytes+size > s.limits.PendingBytes:
		return fault.New(
			fault.Throttled,
			"this agent's pending requests would pass their limit of %s",
			config.Size(s.limits.PendingBytes),
		)
	default:
		return nil
	}
}
