package approval

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file follows one caller from the moment that it finds its request until it has an answer.

const (
	// waitStep is how often a waiting caller is told that the wait goes on. It is well below the minute after which
	// proxies commonly close a silent connection.
	waitStep = 15 * time.Second
	// countsAsWaiting is how long after a poll, or the start of a step, the inbox shows that the agent waits. It is
	// short, so that the inbox soon stops saying so of a caller that has left.
	countsAsWaiting = 20 * time.Second
)

// A Progress is what a caller is told while it waits, and once more when it starts to run the call.
type Progress struct {
	RequestID string
	State     State
}

// A waiter is one caller that waits on a request, and that runs the call if it is approved meanwhile.
type waiter struct {
	*Service
	caller  Caller
	request *Request
	// joined is whether the request existed before this caller came.
	joined bool
	// remaining is how long this caller will wait after the present step.
	remaining time.Duration
	// hasWaited is whether it has been told that it waits.
	hasWaited bool
}

// opensUnderGrant reports whether this caller opened a request that a grant approved at once. While such a caller is
// waiting, an identical call is a second call and not a retry, so it gets its own request.
func (w *waiter) opensUnderGrant() bool { return !w.joined && !w.request.Held }

// startWaiting works out how long this caller waits, and stores that in the transaction that found the request.
func (w *waiter) startWaiting(ctx context.Context, c change, timeout time.Duration) error {
	switch {
	case w.caller.Polls, w.request.Paused(c.snap) != nil:
		// A caller that polls does not wait, and nor does one that is about to hear of a pause.
	case w.joined:
		w.remaining = w.caller.RepeatWait
	default:
		w.remaining = time.Duration(w.caller.Principal.Agent.Wait.First)
	}
	if w.opensUnderGrant() {
		return c.setWaiting(ctx, w.request, c.now.Add(timeout+claimGrace))
	}
	return c.showWaiting(ctx, w.request, w.remaining)
}

// showWaiting makes the inbox show that the agent waits for a pending request, for at most countsAsWaiting.
func (c change) showWaiting(ctx context.Context, r *Request, wait time.Duration) error {
	until := c.now.Add(min(wait, countsAsWaiting))
	if r.State != Pending || wait == 0 || !until.After(r.WaitingUntil) {
		return nil
	}
	return c.setWaiting(ctx, r, until)
}

// nextStep starts the next step of the wait, and returns a channel that receives at its end. It returns nil if the
// wait is over.
func (w *waiter) nextStep() <-chan time.Time {
	step := min(w.remaining, waitStep)
	if step == 0 {
		return nil
	}
	w.remaining -= step
	return w.After(step)
}

// keepWaiting starts a later step of the wait, if there is one, and keeps the inbox showing that the agent waits.
func (w *waiter) keepWaiting(ctx context.Context, tenantID, id string) <-chan time.Time {
	wait := w.remaining
	stepEnd := w.nextStep()
	if stepEnd == nil {
		return nil
	}
	w.writeDetached(ctx, tenantID, func(ctx context.Context, c change) error {
		r, err := c.request(ctx, id)
		if err != nil {
			return err
		}
		return c.showWaiting(ctx, r, wait)
	})
	return stepEnd
}

// report tells the caller the state of its request, if it wants to be told.
func (w *waiter) report() {
	if w.caller.OnProgress != nil {
		w.caller.OnProgress(Progress{RequestID: w.request.ID, State: w.request.State})
	}
}

// waitAndAnswer waits for the request to change, runs the call when it may, and returns the answer.
func (w *waiter) waitAndAnswer(ctx context.Context) (answer Answer, err error) {
	tenantID, id := w.request.TenantID, w.request.ID
	if w.opensUnderGrant() {
		stopWaiting := func() {
			w.writeDetached(ctx, tenantID, func(ctx context.Context, c change) error {
				return c.SetRequestWaiting(ctx, tenantID, id, 0)
			})
		}
		stop := context.AfterFunc(ctx, stopWaiting)
		defer func() {
			stop()
			if !answer.firstDelivery {
				stopWaiting()
			}
		}()
	}
	changed, stop := w.db.Watch(store.RequestTopic(id))
	defer stop()
	if err := w.track(ctx, tenantID); err != nil {
		return Answer{}, err
	}

	stepEnd := w.nextStep()
	for {
		db, err := w.reread(ctx, tenantID, id)
		if err != nil {
			return Answer{}, err
		}
		if err := w.request.Paused(db.snap); err != nil {
			return Answer{}, err
		}
		runnable, err := w.runnable(ctx, db)
		switch {
		case err != nil:
			return Answer{}, err
		case runnable:
			if answer, ran, err := w.run(ctx, db); ran || err != nil {
				return answer, err
			}
			continue
		case stepEnd == nil || w.request.State.Ended() || w.request.State == AwaitingInput:
			return w.answer(ctx, db)
		}
		w.hasWaited = true
		w.report()
		w.request = nil // it is read again after the wait, and thousands may be waiting
		select {
		case <-changed:
		case <-stepEnd:
			stepEnd = w.keepWaiting(ctx, tenantID, id)
		case <-w.draining:
			stepEnd = nil
		case <-ctx.Done():
			return Answer{}, context.Cause(ctx)
		}
	}
}

// reread loads the request on a goroutine of its own. A query would double the caller's stack, which it keeps for as
// long as it waits.
func (w *waiter) reread(ctx context.Context, tenantID, id string) (db records, err error) {
	var reading sync.WaitGroup
	reading.Go(func() {
		db, err = w.read(ctx, tenantID)
		if err == nil {
			w.request, err = db.request(ctx, id)
		}
	})
	reading.Wait()
	return db, err
}

// runnable reports whether this caller may try to claim the request.
func (w *waiter) runnable(ctx context.Context, db records) (bool, error) {
	select {
	case <-w.draining:
		return false, nil
	default:
		_, may, err := db.nextRound(ctx, w.request, w.caller.Continues)
		return may, err
	}
}

// answer gives the request's status to a caller who did not run the call, and records that.
func (w *waiter) answer(ctx context.Context, db records) (Answer, error) {
	a := Answer{Request: w.request, Repeated: w.joined}
	if a.State == Pending {
		var err error
		a.RevokedGrant, err = db.revokedGrant(ctx, a.Request)
		if err != nil {
			return Answer{}, err
		}
	}
	name := audit.ToolRefused
	switch a.State {
	case Pending, Approved, Running:
		if !w.joined {
			return a, nil // Opening the request was recorded already.
		}
		name = audit.ToolHeld
	case Succeeded, Failed, AwaitingInput:
		name = audit.ToolReplayed
		a.Replayed = !w.caller.Polls
		var err error
		a.Reply, err = db.reply(ctx, a.Request)
		if err != nil {
			return Answer{}, err
		}
	default:
	}
	err := w.write(ctx, a.TenantID, func(c change) (err error) {
		if err := c.checkCredential(w.caller.Principal); err != nil {
			return err
		}
		a.firstDelivery, err = c.markDelivered(ctx, a.Request)
		if err != nil {
			return err
		}
		e := w.event(c, name)
		if name == audit.ToolHeld {
			e.Reason = Repeat
		}
		return audit.Append(c.tx, e)
	})
	return a, err
}

// Repeat is the reason on the mcp.tool.held event of a call that joined a request.
const Repeat = "repeat"

// markDelivered notes that a caller is about to get the outcome, and reports whether it is the first to. This comes
// before the answer is written, because the agent's next identical call may arrive right after, and must not join.
func (c change) markDelivered(ctx context.Context, r *Request) (first bool, err error) {
	if !r.State.Ended() {
		return false, nil
	}
	row, err := c.GetRequest(ctx, r.TenantID, r.ID)
	if err != nil || row.DeliveredAt != 0 {
		return false, err
	}
	return true, c.SetRequestDelivered(ctx, r.TenantID, r.ID, store.Millis(c.now))
}

// event starts an event about the request, as caused by this caller.
func (w *waiter) event(c change, name string) audit.Event {
	e := c.event(name, w.request)
	p := w.caller.Principal
	e.UserID = p.User.ID
	e.UserName = p.User.DisplayName()
	e.ClientName = w.caller.ClientName
	e.TraceID = cmp.Or(w.caller.TraceID, e.TraceID)
	e.SetClient(p)
	return e
}
