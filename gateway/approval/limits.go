package approval

import (
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

func readLimits(stored string) (limits audit.Limits, err error) {
	err = json.Unmarshal([]byte(stored), &limits)
	return limits, err
}

// A reader gives a request's canonical arguments. Most grants never ask for them.
type reader func() ([]byte, error)

// within reports whether a request keeps to a grant's limits.
func (c change) within(grant store.Grant, origin, r *Request, arguments reader) (bool, error) {
	limits, err := readLimits(grant.Limits)
	if err != nil || limits.Spent(grant.Uses) || limits.SameSession && r.sessionID != origin.sessionID {
		return false, err
	}
	fixed, err := c.fixedHash(limits, arguments)
	return err == nil && fixed == grant.FixedHash, err
}

// fixedHash is equal for calls that differ only where the limits let them. An argument
// that one has and the other lacks is a difference, and so is a number's spelling.
func (c change) fixedHash(limits audit.Limits, arguments reader) (string, error) {
	if limits.Vary == nil {
		return "", nil
	}
	canonical, err := arguments()
	if canonical == nil {
		return "", errors.Join(err, errors.New(argumentsErased))
	}
	members, err := wire.ParseObject(canonical)
	return c.snap.Hash(members.Without(limits.Vary...).Raw()), err
}
