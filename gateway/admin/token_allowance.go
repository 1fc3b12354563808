package admin

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file limits how much the files of one API token add to the log. A record has all the settings of the item that
// changed, and cannot be removed, so a limit on requests alone would let a script in a loop fill the disk.

const (
	// maxRecordedInAnHour is in bytes, for each token and replica.
	maxRecordedInAnHour = 16 << 20
	// recordOverhead is about the size of a record without its settings.
	recordOverhead = 1 << 10
)

// tokenAllowances has the bytes that each API token may still record. Its zero value is ready for use.
type tokenAllowances struct {
	limiters sync.Map // token id → *rate.Limiter
}

// limiterOf returns the allowance that a proposal counts against, or nil. Stopping something is never limited.
func (a *tokenAllowances) limiterOf(actor access.Actor, p *Proposal) *rate.Limiter {
	if !actor.IsToken() || p.urgent || p.DryRun {
		return nil
	}
	full := rate.NewLimiter(rate.Limit(maxRecordedInAnHour/time.Hour.Seconds()), maxRecordedInAnHour)
	limiter, _ := a.limiters.LoadOrStore(actor.Token.ID, full)
	return limiter.(*rate.Limiter)
}

// check fails if the actor is a token that has used up its allowance.
func (a *tokenAllowances) check(actor access.Actor, p *Proposal, now time.Time) error {
	limiter := a.limiterOf(actor, p)
	if limiter == nil || limiter.TokensAt(now) > 0 {
		return nil
	}
	return fault.New(fault.Throttled,
		"The changes of one API token may add %d MiB to the log in an hour. Try again later.", maxRecordedInAnHour>>20)
}

// charge takes recorded changes from the actor's allowance, which may go below zero.
func (a *tokenAllowances) charge(actor access.Actor, p *Proposal, changes []Change, now time.Time) {
	limiter := a.limiterOf(actor, p)
	if limiter == nil {
		return
	}
	for _, change := range changes {
		size := recordOverhead + len(encode(change.Before)) + len(encode(change.After))
		limiter.ReserveN(now, min(size, maxRecordedInAnHour))
	}
}
