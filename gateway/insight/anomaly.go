package insight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/store"
)

// This file stores and reads anomalies: calls that do not fit an agent's habits. The rules are in habits.go.

// An AnomalyKind is a way in which an agent can depart from its own habits.
type AnomalyKind string

// The kinds of anomaly.
const (
	HighRate AnomalyKind = "rate"
	OddHours AnomalyKind = "hours"
	NewScope AnomalyKind = "scope"
)

// AnomalyKinds lists them all.
var AnomalyKinds = []AnomalyKind{HighRate, OddHours, NewScope}

var headlines = map[AnomalyKind]string{
	HighRate: "is calling far more than usual",
	OddHours: "is active outside its usual hours",
	NewScope: "used a scope for the first time",
}

// An Anomaly reports that an agent has begun to behave unusually. It holds no text that the agent chose.
type Anomaly struct {
	Kind           AnomalyKind
	AgentID, Agent string
	Detail         string
	At             time.Time
	// Seq is the record of the call that raised it.
	Seq int64
}

// Headline says who did what.
func (a Anomaly) Headline() string { return a.Agent + " " + headlines[a.Kind] }

// detectAnomalies adds a call to its agent's habits, and keeps any anomalies that it raises. Only the first event of a
// call counts, so repeating a held call is not a new call.
func (b *batch) detectAnomalies(ctx context.Context, e *audit.Event) error {
	refused := e.Event == audit.ToolRefused && e.ConfirmationID == ""
	passed := e.Event == audit.ToolStarted && e.ConfirmationID == ""
	startsCall := refused || passed || approval.OpensRequest(e)
	if e.AgentID == "" || !startsCall {
		return nil
	}
	h := b.habits[e.AgentID]
	if h == nil {
		stored, err := orZero(b.db.Read.GetHabits(ctx, b.snap.ID, e.AgentID))
		if err != nil {
			return fmt.Errorf("reading an agent's habits: %w", err)
		}
		if err := json.Unmarshal([]byte(cmp.Or(stored, "{}")), &h); err != nil {
			return fmt.Errorf("decoding an agent's habits: %w", err)
		}
		b.habits[e.AgentID] = h
	}
	var scopes []string
	if tool := b.snap.Server(e.Server).Tool(e.Tool); tool != nil && !refused {
		scopes = tool.Scopes
	}
	for _, a := range h.observe(e.CreatedAt, max(1, e.Count), scopes) {
		a.AgentID = e.AgentID
		a.Agent = e.AgentName
		a.At = e.CreatedAt
		a.Seq = e.Seq
		b.anomalies = append(b.anomalies, a)
	}
	return nil
}

// saveAnomalies stores the batch's habits and anomalies, and alerts the admins.
func (b *batch) saveAnomalies(ctx context.Context, tx *store.Tx) error {
	for agentID, h := range b.habits {
		encoded, err := json.Marshal(h)
		if err != nil {
			return fmt.Errorf("encoding an agent's habits: %w", err)
		}
		if err := tx.PutHabits(ctx, b.snap.ID, agentID, string(encoded)); err != nil {
			return fmt.Errorf("storing an agent's habits: %w", err)
		}
	}
	for _, a := range b.anomalies {
		err := tx.InsertAnomaly(ctx, store.InsertAnomalyParams{
			TenantID:  b.snap.ID,
			Seq:       a.Seq,
			Kind:      string(a.Kind),
			AgentID:   a.AgentID,
			AgentName: a.Agent,
			Detail:    a.Detail,
			CreatedAt: store.Millis(a.At),
		})
		if err != nil {
			return fmt.Errorf("storing an anomaly: %w", err)
		}
		if tx.Now.Sub(a.At) >= day { // It was found late, and is too old for an alert.
			continue
		}
		err = notify.AlertAdmins(ctx, tx, b.snap, notify.Alert{
			Topic:   config.Anomalies,
			Key:     a.AgentID + string(a.Kind) + a.Detail,
			AgentID: a.AgentID,
			Title:   a.Headline(),
			Text:    a.Detail,
			Path:    "/insights/anomalies",
		})
		if err != nil {
			return fmt.Errorf("queueing the alert for an anomaly: %w", err)
		}
	}
	return nil
}

// anomalyPageSize is how many rows ListAnomaliesBefore returns.
const anomalyPageSize = 100

// Anomalies returns a page of anomalies to an admin, the newest first. They are those raised before the given record,
// or the latest if that is 0. Older is the value of before for the next page, or 0 if there is none.
func (s *Service) Anomalies(
	ctx context.Context,
	actor access.Actor,
	before int64,
) (page []Anomaly, older int64, err error) {
	if _, err := s.authorize(ctx, actor, access.Administer); err != nil {
		return nil, 0, err
	}
	rows, err := s.db.Read.ListAnomaliesBefore(ctx, actor.TenantID, cmp.Or(before, math.MaxInt64))
	if err != nil {
		return nil, 0, fmt.Errorf("listing anomalies: %w", err)
	}
	page = anomaliesOf(rows)
	if len(page) == anomalyPageSize {
		// One call can raise several, which must not be split between pages.
		cut := page[len(page)-1].Seq
		older = cut + 1
		for page[len(page)-1].Seq == cut {
			page = page[:len(page)-1]
		}
	}
	return page, older, nil
}

// RecentAnomalies counts the anomalies of the last 24 hours, and returns 0 to anybody but an admin. Every page calls
// it, so it does not fold new records first.
func (s *Service) RecentAnomalies(ctx context.Context, actor access.Actor) (int, error) {
	if !actor.Can(access.Administer) {
		return 0, nil
	}
	count, err := s.db.Read.CountAnomaliesSince(ctx, actor.TenantID, store.Millis(s.db.Now().Add(-day)))
	if err != nil {
		return 0, fmt.Errorf("counting recent anomalies: %w", err)
	}
	return int(count), nil
}

// Around returns the anomalies of a request's agent, from a day before the request opened until its wait ended. It
// returns none unless the actor may review the request.
func (s *Service) Around(ctx context.Context, actor access.Actor, requestID string) ([]Anomaly, error) {
	if _, err := s.authorize(ctx, actor, access.SignedIn); err != nil {
		return nil, err
	}
	row, err := s.db.Read.GetRequest(ctx, actor.TenantID, requestID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading a request: %w", err)
	}
	r, err := approval.FromRow(row)
	if err != nil || !r.CanBeReviewedBy(actor.User) {
		return nil, err
	}
	from := store.Millis(r.CreatedAt.Add(-day))
	until := cmp.Or(row.DecidedAt, row.EndedAt, math.MaxInt64)
	rows, err := s.db.Read.ListAgentAnomalies(ctx, actor.TenantID, r.AgentID, from, until)
	if err != nil {
		return nil, fmt.Errorf("listing an agent's anomalies: %w", err)
	}
	return anomaliesOf(rows), nil
}

func anomaliesOf(rows []store.Anomaly) []Anomaly {
	var all []Anomaly
	for _, row := range rows {
		all = append(all, Anomaly{
			Kind:    AnomalyKind(row.Kind),
			AgentID: row.AgentID,
			Agent:   row.AgentName,
			Detail:  row.Detail,
			At:      store.Time(row.CreatedAt),
			Seq:     row.Seq,
		})
	}
	return all
}
