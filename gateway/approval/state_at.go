package approval

import "time"

// States lists every state of a request.
var States = []State{
	Pending, Approved, Running, AwaitingInput, Succeeded, Failed, Unknown, Denied, Expired, Revoked, Withdrawn,
}

// StateAt returns the request's state and its reason as the sweep leaves them at some time. They differ from those
// that are stored while no gateway is running.
func (r *Request) StateAt(now time.Time) (State, string) {
	switch {
	case !r.Due(now):
		return r.State, r.Reason
	case r.ClaimedAt.IsZero():
		return Expired, expiryReasons[r.State]
	default:
		return Unknown, expiryReasons[r.State]
	}
}
