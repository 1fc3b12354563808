package insight

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file folds the log: it reads a batch of new records, works out what each counts as, and stores the new totals.

const (
	// batchSize is how many records are folded in one transaction.
	batchSize = store.EventsAtOnce
	// hourlyKept is how long every hourly mark is kept. After that, only the first mark of each day is.
	hourlyKept = 2 * day
)

// A batch holds the changes that some consecutive records make. They are worked out before the transaction starts, so
// that calls do not wait for that.
type batch struct {
	*Service
	snap      *snapshot.Snapshot
	series    map[Series]*runningTotals
	marks     []store.InsertMarkParams
	habits    map[string]*habits // by agent id
	anomalies []Anomaly
}

// fold counts a tenant's next records, and reports whether more may follow. A stored cursor says how far the log is
// folded. It is compared and swapped in the transaction that stores the totals, so a record counts once even if
// several processes fold at once.
func (s *Service) fold(ctx context.Context, tenantID string) (more bool, err error) {
	cursor, err := orZero(s.db.Read.GetInsightCursor(ctx, tenantID))
	if err != nil {
		return false, fmt.Errorf("reading how far the log is folded: %w", err)
	}
	records, err := s.db.Read.ListEventsAfter(ctx, tenantID, cursor)
	if err != nil {
		return false, fmt.Errorf("reading new records: %w", err)
	}
	if len(records) == 0 {
		return false, nil
	}
	b := &batch{Service: s, series: map[Series]*runningTotals{}, habits: map[string]*habits{}}
	b.snap, err = s.cache.Current(ctx, tenantID)
	if err != nil {
		return false, err
	}
	// A record from a clock that was ahead would leave its series in a future hour, where all later records would count.
	latest := s.db.Now().Add(s.db.ClockLag())
	var e audit.Event
	var text []byte
	for _, record := range records {
		e = audit.Event{}
		text = append(text[:0], record.Record...)
		// No record repeats a name, so the cost of checking for that is saved.
		if err := json.Unmarshal(text, &e, jsontext.AllowDuplicateNames(true)); err != nil {
			s.log.WarnContext(ctx, "insights leave out a record that cannot be read", "tenant", b.snap.Name, "seq", record.Seq)
			continue
		}
		if e.CreatedAt.After(latest) {
			e.CreatedAt = latest
		}
		if err := b.count(ctx, &e); err != nil {
			return false, err
		}
		if err := b.countObserved(ctx, &e); err != nil {
			return false, err
		}
		if err := b.detectAnomalies(ctx, &e); err != nil {
			return false, err
		}
	}
	last := records[len(records)-1].Seq
	more = len(records) == batchSize
	err = s.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
		moved, err := tx.MoveInsightCursor(ctx, tenantID, last, cursor)
		if err != nil {
			return fmt.Errorf("storing how far the log is folded: %w", err)
		}
		if moved == 0 {
			more = true // Somebody else has folded first, and may have read fewer records.
			return nil
		}
		return b.save(ctx, tx)
	})
	return more, err
}

// count adds an event to the series that it belongs to.
func (b *batch) count(ctx context.Context, e *audit.Event) error {
	counted, err := b.countsOf(ctx, e)
	if err != nil || len(counted) == 0 {
		return err
	}
	all := []Series{{Kind: Whole}, {Kind: ByTool, Server: e.Server, Tool: e.Tool}}
	if e.ConfirmationID != "" {
		all = append(all, Series{Kind: ByPolicy, Policy: e.Policy}, Series{ByGate, e.Server, e.Tool, e.Policy})
	}
	for _, series := range all {
		tally, err := b.tally(ctx, series, e.CreatedAt.Truncate(time.Hour))
		if err != nil {
			return err
		}
		for _, c := range counted {
			tally.Counts[c]++
			switch c {
			case Approved, Denied:
				tally.Waits.add(*e.WaitedMS)
			case Succeeded, Failed:
				tally.Latencies.add(e.DurationMS)
			default:
			}
		}
	}
	return nil
}

// tally returns the totals of a series, for the caller to add to. When the series enters a new hour, it first keeps a
// copy of them as that hour's mark. If the clock was set back, the series stays in the hour that it had reached.
func (b *batch) tally(ctx context.Context, of Series, hour time.Time) (tally *Tally, err error) {
	r := b.series[of]
	if r == nil {
		r, err = b.totals(ctx, b.snap.ID, of)
		if err != nil {
			return nil, err
		}
		b.series[of] = r
	}
	if hour.After(r.hour) {
		b.marks = append(b.marks, store.InsertMarkParams{
			TenantID: b.snap.ID,
			Kind:     string(of.Kind),
			Server:   of.Server,
			Tool:     of.Tool,
			Policy:   of.Policy,
			HourAt:   store.Millis(hour),
			OpensDay: hour.Truncate(day).After(r.hour),
			Tally:    r.encode(),
		})
		r.hour = hour
	}
	return &r.Tally, nil
}

var (
	// waitEndings has the count for each event that can end a request's wait.
	waitEndings = map[string]Count{
		audit.Approved: Approved, audit.Denied: Denied, audit.Expired: Expired,
		audit.Covered: Covered, audit.Revoked: Dropped, audit.Withdrawn: Dropped,
	}
	// callEndings has the count for each result that ends a call.
	callEndings = map[string]Count{
		string(approval.Succeeded): Succeeded,
		string(approval.Failed):    Failed,
		string(approval.Unknown):   Unknown,
		approval.NotSent:           NotSent,
	}
)

// countsOf says what an event counts as.
func (b *batch) countsOf(ctx context.Context, e *audit.Event) ([]Count, error) {
	ending, endsWait := waitEndings[e.Event]
	switch {
	case approval.OpensRequest(e):
		return b.countsOfOpening(ctx, e)
	case endsWait && e.WaitedMS != nil:
		if ending == Approved && *e.WaitedMS <= InstantYes.Milliseconds() {
			return []Count{Approved, Instant}, nil
		}
		return []Count{ending}, nil
	case e.Event == audit.Expired: // Its wait had ended before, so it is an approval that expired.
		return []Count{Abandoned}, nil
	case e.Event == audit.GrantCreated && e.Limits.AnyArguments():
		return []Count{Grants, OpenGrants}, nil
	case e.Event == audit.GrantCreated:
		return []Count{Grants}, nil
	case e.Event == audit.ToolExecuted:
		return b.countsOfRun(ctx, e)
	default:
		return nil, nil
	}
}

// countsOfOpening says what the first event of a request counts as.
func (b *batch) countsOfOpening(ctx context.Context, e *audit.Event) (counted []Count, err error) {
	if e.Event == audit.ToolHeld {
		counted = append(counted, Held)
		if e.AdminFallback {
			counted = append(counted, Fallback)
		}
	}
	request, err := b.request(ctx, e.ConfirmationID)
	if err != nil || request.TwinID == "" {
		return counted, err
	}
	// The twin is the request that the same call had opened before.
	earlier, err := b.request(ctx, request.TwinID)
	if err != nil {
		return nil, err
	}
	if earlier.State == string(approval.Expired) && earlier.EndedAt <= request.CreatedAt {
		counted = append(counted, Repeated)
	}
	return counted, nil
}

// countsOfRun says what the event with a call's result counts as.
func (b *batch) countsOfRun(ctx context.Context, e *audit.Event) ([]Count, error) {
	ending, ended := callEndings[e.Result]
	switch {
	case !ended: // another round follows
		return nil, nil
	case e.ConfirmationID == "" || ending == NotSent:
		return []Count{ending}, nil
	}
	request, err := b.request(ctx, e.ConfirmationID)
	if err != nil {
		return nil, err
	}
	if request.State == string(approval.Unknown) && request.EndedAt < store.Millis(e.CreatedAt) {
		return nil, nil // a late answer to a call that has been counted as unknown
	}
	counted := []Count{ending, RanOnce}
	if e.Authority == audit.ByGrant {
		counted[1] = RanByGrant
	}
	if request.Held {
		counted = append(counted, Collected)
	}
	return counted, nil
}

// request returns a stored request, or a zero one. Callers must use only what can no longer change, so that the counts
// do not depend on when the log is folded.
func (b *batch) request(ctx context.Context, id string) (store.Request, error) {
	request, err := orZero(b.db.Read.GetRequest(ctx, b.snap.ID, id))
	if err != nil {
		return request, fmt.Errorf("reading a request: %w", err)
	}
	return request, nil
}

// save stores all that the batch has changed.
func (b *batch) save(ctx context.Context, tx *store.Tx) error {
	for of, r := range b.series {
		err := tx.PutSeries(ctx, store.PutSeriesParams{
			TenantID: b.snap.ID,
			Kind:     string(of.Kind),
			Server:   of.Server,
			Tool:     of.Tool,
			Policy:   of.Policy,
			HourAt:   store.Millis(r.hour),
			Tally:    r.encode(),
		})
		if err != nil {
			return fmt.Errorf("storing the totals of a series: %w", err)
		}
	}
	for _, mark := range b.marks {
		if err := tx.InsertMark(ctx, mark); err != nil {
			return fmt.Errorf("storing a mark: %w", err)
		}
	}
	if len(b.marks) > 0 {
		if err := tx.ThinMarks(ctx, b.snap.ID, store.Millis(b.db.TrustedNow().Add(-hourlyKept))); err != nil {
			return fmt.Errorf("deleting old hourly marks: %w", err)
		}
	}
	return b.saveAnomalies(ctx, tx)
}
