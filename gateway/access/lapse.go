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

// ErrLapsed is why a call is not sent after a lapse. People and agents know that state as "paused".
var ErrLapsed = errors.New("the agent is paused until its user signs in through single sign-on")
