package config

// This file has the modes of a server and of a policy.

// A Mode says whether a server or a policy stops calls, or only has the log say that it would have.
// The zero Mode is Enforce.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Observe Mode = "observe"
)

// Modes are all the modes.
var Modes = []Mode{Enforce, Observe}

// Stored returns the mode as a server or a policy holds it, where the default is empty.
func (m Mode) Stored() Mode {
	if m == Enforce {
		return ""
	}
	return m
}

// An Observation is what enforcing would have done to a call that passed. It is empty if the call would have passed.
type Observation string

// The observations.
const (
	WouldHold   Observation = "held"
	WouldRefuse Observation = "refused"
)

// Observations are all the observations.
var Observations = []Observation{WouldHold, WouldRefuse}
