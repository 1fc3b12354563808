package gatewaytest

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
)

// This file tests that work stops when its context ends, without depending on time.

// An endingContext ends when it is asked for its error for a given time.
type endingContext struct {
	context.Context
	cancel func()
	endAt  int64
	checks atomic.Int64
}

func (c *endingContext) Err() error {
	if c.checks.Add(1) == c.endAt {
		c.cancel()
	}
	return c.Context.Err()
}

func runUntil(t *testing.T, endAt int64, work func(context.Context) error) (checks int64, err error) {
	t.Helper()
	parent, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx := &endingContext{Context: parent, cancel: cancel, endAt: endAt}
	err = work(ctx)
	return ctx.checks.Load(), err
}

// ExpectStops fails unless work checks its context at least once for each of its steps, and stops with the context's
// error if that ends halfway through them. It runs the work three times.
func ExpectStops(t *testing.T, steps int64, work func(context.Context) error) {
	t.Helper()
	var checks int64
	for range 2 { // The first run fills caches.
		var err error
		checks, err = runUntil(t, math.MaxInt64, work)
		if err != nil {
			t.Fatal(err)
		}
	}
	if checks < steps {
		t.Fatalf("the work checked its context %d times in %d steps", checks, steps)
	}
	if _, err := runUntil(t, checks-steps/2, work); !errors.Is(err, context.Canceled) {
		t.Errorf("the work went on after its context had ended, and returned the error %v", err)
	}
}
