package main

import (
	"context"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/store"
)

// This file lists the background jobs of a running server.

// A worker runs in the background until its context ends.
type worker = func(context.Context)

// periodicJobs returns the jobs that run at intervals.
// Every replica runs them all, and the database makes sure that each piece of work takes effect once.
func (s *server) periodicJobs() []worker {
	return []worker{
		every(time.Second, s.logFailure("follow the clock", s.followClock)),
		every(time.Second, s.logFailure("sweep requests", s.approvals.Sweep)),
		every(time.Second, s.logFailure("sweep captured values", s.sweepCaptures)),
		every(time.Second, s.logFailure("update the insights", s.insights.CatchUp)),
		every(time.Second, s.logFailure("pack the log", s.db.PackLogs)),
		// These three overlap, so that a slow channel delays no other.
		everyOverlapping(time.Second, s.logFailure("deliver notifications", s.dispatcher.Deliver)),
		everyOverlapping(time.Second, s.logFailure("review open incidents", s.dispatcher.Review)),
		everyOverlapping(time.Second, s.logFailure("send the log to feeds", s.feeder.Feed)),
		every(2*time.Second, s.gateway.Sweep),
		every(min(s.limits.Idle/2, 15*time.Second), s.pool.Reap),
		every(10*time.Second, s.logFailure("give disk space back", s.db.ShrinkFile)),
		every(time.Minute, s.logFailure("sweep accounts", s.identity.Sweep)),
		every(time.Minute, s.logFailure("sweep OAuth authorizations", s.oauth.Sweep)),
		every(time.Minute, s.logFailure("sign a checkpoint of the log", s.signer.SignAll)),
		every(time.Hour, s.logFailure("forget old notifications", s.dispatcher.Prune)),
	}
}

// followClock keeps the store's times up to date, and tells the operator when the clock has jumped.
func (s *server) followClock(ctx context.Context) error {
	step, err := s.admin.FollowClock(ctx)
	if step != nil {
		s.log.WarnContext(ctx, "the clock was set back: deadlines have been moved with it", "from", step.From, "to", step.To)
	}
	ahead := s.db.Now().Sub(s.db.TrustedNow())
	if ahead > s.clockAhead+time.Hour {
		s.log.InfoContext(ctx, "the clock has jumped forward, or the gateway was not running: old data is erased "+
			"gradually, in case the clock is wrong", "ahead", ahead.Round(time.Minute))
	}
	s.clockAhead = ahead
	return err
}

func (s *server) sweepCaptures(ctx context.Context) error {
	return capture.NewKeeper(s.db, s.limits).Sweep(ctx, s.cache)
}

// flushAndSign is the last step of a shutdown. It records what was only counted in memory, and then signs the log.
func (s *server) flushAndSign(ctx context.Context) {
	s.gateway.Flush(ctx)
	s.logFailure("record refused sign-ins", s.identity.Flush)(ctx)
	s.logFailure("sign a checkpoint of the log", s.signer.SignAll)(ctx)
}

// logFailure wraps a job so that its error is logged as "could not <what>", unless the context has ended.
func (s *server) logFailure(what string, do func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		if err := do(ctx); err != nil && ctx.Err() == nil {
			s.log.ErrorContext(ctx, "could not "+what, "error", err)
		}
	}
}

// every returns a worker that runs a job at once, and then at intervals.
func every(interval time.Duration, do func(context.Context)) worker {
	return func(ctx context.Context) {
		store.Every(ctx, interval, func() { do(ctx) })
	}
}

// everyOverlapping is like every, but starts each run on time even while earlier ones go on.
func everyOverlapping(interval time.Duration, do func(context.Context)) worker {
	return func(ctx context.Context) {
		var runs sync.WaitGroup
		defer runs.Wait()
		store.Every(ctx, interval, func() {
			runs.Go(func() { do(ctx) })
		})
	}
}
