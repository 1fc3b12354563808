package approval

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file defines a request and its states, and reads requests from the database.

// A State is the stage of a request's life.
type State string

// The states of a request that is still open.
const (
	Pending       State = "pending"
	Approved      State = "approved" // and not yet run
	Running       State = "running"
	AwaitingInput State = "awaiting_input"
)

// The states that a request ends in.
const (
	Succeeded State = "succeeded"
	Failed    State = "failed"  // the server answered with an error
	Unknown   State = "unknown" // it was sent, and no answer came
	Denied    State = "denied"
	Expired   State = "expired"
	Revoked   State = "revoked"
	Withdrawn State = "withdrawn"
)

// Ended reports whether the state is final.
func (s State) Ended() bool {
	return s != Pending && s != Approved && s != Running && s != AwaitingInput
}

// A Request is one call that needs approval, with its state.
type Request struct {
	TenantID, ID string
	State        State
	// Reason says why it was denied or revoked, or why its outcome is unknown. The agent is told.
	Reason string

	UserID, AgentID, ClientID string
	// ClientName is what the client called itself.
	ClientName   string
	Server, Tool string
	Risk         config.Risk
	Verdict      policy.Verdict
	// TraceID is that of the call that opened it. Its records have this one, unless their caller sent another.
	TraceID string

	InputHash, InputSummary string
	// InputSize is that of the arguments, in bytes.
	InputSize int64
	// Guardrails names those that changed the arguments before anybody saw them.
	Guardrails string
	// Held is false if a grant approved it as it opened. GrantID is the grant that approved it, then or later.
	Held    bool
	GrantID string
	// TwinID is the earlier request of the same call that approvers are shown: see twinToShow.
	// AskedAgain is whether the last one was denied,
	// or an earlier one within the hour that nobody has overruled since.
	TwinID     string
	AskedAgain bool

	// ExpiresAt is the deadline of the present state: to decide, to use the approval, or to finish.
	CreatedAt, ExpiresAt, DecidedAt, ClaimedAt, EndedAt time.Time
	// DeliveredAt is when a caller was first given the outcome. WaitingUntil is in the future while one waits.
	DeliveredAt, WaitingUntil time.Time

	serverID, sessionID string
	// callHash is the same for identical calls. digest is the hash of the salted arguments, which approvers sign.
	callHash, digest string
	// target is what the approval is for: see records.target.
	target string
	// waited is how long it had been pending when reminders were last checked.
	waited config.Duration
	// cooldownUntil is when people may first be notified of it, if an identical call was denied shortly before.
	cooldownUntil time.Time
	// replica is the process that last changed its state.
	replica string
	// decidedBy has those who had decided when it was read, the latest last.
	decidedBy []decisionNote
	// summary caches the arguments as one line. It is nil unless the request is in an openRequestCache.
	summary *atomic.Pointer[cachedSummary]
	// payloads are set only by WithPayloads. They are sealed, by their kind, and nil if there is none of a kind.
	payloads map[string][]byte
}

// FromRow reads a stored request.
func FromRow(row store.Request) (*Request, error) {
	r := &Request{
		TenantID: row.TenantID, ID: row.ID, State: State(row.State), Reason: row.Reason,
		UserID: row.UserID, AgentID: row.AgentID, ClientID: row.ClientID, ClientName: row.ClientName,
		Server: row.ServerName, Tool: row.Tool, Risk: config.Risk(row.Risk),
		InputHash: row.InputHash, InputSummary: row.InputSummary, InputSize: row.InputSize, Guardrails: row.Guardrails,
		Held: row.Held, GrantID: row.GrantID, TwinID: row.TwinID, AskedAgain: row.AskedAgain,
		CreatedAt: store.Time(row.CreatedAt), ExpiresAt: store.Time(row.ExpiresAt), DecidedAt: store.Time(row.DecidedAt),
		ClaimedAt: store.Time(row.ClaimedAt), EndedAt: store.Time(row.EndedAt),
		DeliveredAt: store.Time(row.DeliveredAt), WaitingUntil: store.Time(row.WaitingUntil),
		serverID: row.ServerID, sessionID: row.SessionID, callHash: row.CallHash, digest: row.InputDigest, target: row.Target,
		waited: config.Duration(time.Duration(row.Waited) * time.Millisecond), replica: row.Replica,
		cooldownUntil: store.Time(row.CooldownUntil), TraceID: row.TraceID,
	}
	if err := json.Unmarshal([]byte(row.Verdict), &r.Verdict); err != nil {
		return nil, fmt.Errorf("reading the verdict of %s: %w", row.ID, err)
	}
	notes, err := parseDecisionNotes(row.DecidedBy)
	if err != nil {
		return nil, fmt.Errorf("reading the decisions of %s: %w", row.ID, err)
	}
	r.decidedBy = notes
	return r, nil
}

// Quorum is the rule for who decides the request.
func (r *Request) Quorum() policy.Quorum {
	return policy.Quorum{Demands: r.Verdict.Demands, RequesterID: r.UserID, OpenedAt: r.CreatedAt, Waited: r.waited}
}

// InSession reports whether the call that opened it came in an MCP session.
func (r *Request) InSession() bool { return r.sessionID != "" }

// Due reports whether the request is open past its deadline. The sweep ends it within moments.
func (r *Request) Due(now time.Time) bool { return !r.State.Ended() && !now.Before(r.ExpiresAt) }

var errNoRequest = fault.New(fault.NotFound, "There is no such request, or it is not one that you may see.")

// records reads one tenant's requests and grants, either in a transaction or from the read pool.
type records struct {
	*store.Queries
	keys *store.Keys
	snap *snapshot.Snapshot
	// ahead is empty, except in the records that come from read_ahead.go.
	ahead readAhead
}

// read returns a tenant's records for reading outside a transaction.
func (s *Service) read(ctx context.Context, tenantID string) (records, error) {
	snap, err := s.cache.Current(ctx, tenantID)
	return records{Queries: s.db.Read, keys: s.db.Keys, snap: snap}, err
}

// request loads a request as it is stored, without settling it.
func (db records) request(ctx context.Context, id string) (*Request, error) {
	if row, ok := db.ahead.requests[id]; ok {
		return FromRow(row)
	}
	row, err := db.GetRequest(ctx, db.snap.ID, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, errNoRequest
	}
	if err != nil {
		return nil, fmt.Errorf("reading the request: %w", err)
	}
	return FromRow(row)
}

// event starts an event about the request, which no person caused.
func (db records) event(name string, r *Request) audit.Event {
	e := audit.Event{
		Event:          name,
		TenantID:       r.TenantID,
		AgentID:        r.AgentID,
		ClientID:       r.ClientID,
		ClientName:     r.ClientName,
		TraceID:        r.TraceID,
		Server:         r.Server,
		Tool:           r.Tool,
		RiskLevel:      r.Risk,
		ConfirmationID: r.ID,
		GrantID:        r.GrantID,
		InputHash:      r.InputHash,
		InputSummary:   r.InputSummary,
		Guardrails:     r.Guardrails,
		Result:         string(r.State),
		Reason:         r.Reason,
	}
	if agent := db.snap.Agent(r.AgentID); agent != nil {
		e.AgentName = agent.Name
	}
	e.SetVerdict(r.Verdict)
	return e
}

// FromRows turns the rows and the error of a query into requests.
func FromRows(rows []store.Request, err error) ([]*Request, error) {
	if err != nil {
		return nil, fmt.Errorf("listing requests: %w", err)
	}
	requests := make([]*Request, len(rows))
	for i, row := range rows {
		requests[i], err = FromRow(row)
		if err != nil {
			return nil, err
		}
	}
	return requests, nil
}
