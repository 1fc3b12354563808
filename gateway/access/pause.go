package access

import (
	"errors"
	"time"
)

// A Pause stops a person and their agents until they sign in through single sign-on again.
// The zero Pause never begins.
type Pause struct{ From time.Time }

// Begun reports whether the pause holds at this time.
func (p Pause) Begun(now time.Time) bool { return !p.From.IsZero() && !now.Before(p.From) }

// ErrLapsed is why a call is not sent after a lapse. People and agents know that state as "paused".
var ErrLapsed = errors.New("the agent is paused until its user signs in through single sign-on")
