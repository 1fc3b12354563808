package access

import (
	"errors"
	"time"
)

// A Lapse stops a person and their agents until they sign in through single sign-on again.
// The zero Lapse never begins.
type Lapse struct{ From time.Time }

// Begun reports whether the lapse holds at this time.
func (l Lapse) Begun(now time.Time) bool { return !l.From.IsZero() && !now.Before(l.From) }

// ErrLapsed is why a call is not sent after a lapse.
var ErrLapsed = errors.New("its user's sign-on has lapsed, and they must sign in through single sign-on again")
