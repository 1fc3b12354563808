// Package throttle keeps one caller from crowding out the others, in calls or in the log.
package throttle

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Rates limits how often each caller may call. Its zero value is ready for use.
type Rates struct {
	limiters sync.Map // caller id → *rate.Limiter
}

// Allow reports whether a caller who may make perSecond calls a second may make
// one now. A second's worth can come at once. Zero is no limit.
func (r *Rates) Allow(callerID string, perSecond int, now time.Time) bool {
	if perSecond == 0 {
		return true
	}
	entry, _ := r.limiters.Load(callerID)
	limiter, ok := entry.(*rate.Limiter)
	if !ok || limiter.Burst() != perSecond {
		limiter = rate.NewLimiter(rate.Limit(perSecond), perSecond)
		if ok {
			r.limiters.Store(callerID, limiter)
		} else if first, raced := r.limiters.LoadOrStore(callerID, limiter); raced {
			limiter = first.(*rate.Limiter)
		}
	}
	return limiter.AllowN(now, 1)
}
