package approval

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/store"
)

// This file says which calls an observed server still holds.

// StillHolds reports whether a call must go through Ask although its server is observed. That is so if an identical
// call has a request that this one would join, was denied within the cooldown, had its approval taken back, or may have
// run. Otherwise an agent could undo a person's decision, or run a call twice, by repeating it.
//
// It returns snapshot.ErrStale if the call must be judged again.
func (s *Service) StillHolds(ctx context.Context, caller Caller, call Call) (holds bool, err error) {
	prepared := identify(caller, call)
	// An observed server opens a request only for a call that has a twin. So the usual call needs no transaction.
	_, err = s.db.Read.LatestTwin(ctx, call.Snapshot.ID, prepared.callHash)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for an identical call: %w", err)
	}
	err = s.write(ctx, call.Snapshot.ID, func(c change) (err error) {
		if err := call.Snapshot.Check(c.tx); err != nil {
			return err
		}
		holds, err = c.as(caller.Principal.User).twinHolds(ctx, prepared)
		return err
	})
	return holds, err
}

// twinHolds is StillHolds for a call that has a twin.
func (c change) twinHolds(ctx context.Context, prepared preparedCall) (bool, error) {
	twin, err := c.LatestTwin(ctx, c.snap.ID, prepared.callHash)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for an identical call: %w", err)
	}
	latest, err := FromRow(twin)
	if err != nil {
		return false, err
	}
	joined, err := c.join(ctx, prepared, latest)
	if joined != nil || err != nil {
		return true, err
	}
	if !latest.nextCooldownEnd(c.now).IsZero() {
		return true, nil
	}
	shown, err := c.twinToShow(ctx, latest)
	if err != nil {
		return false, err
	}
	return c.needsPerson(ctx, &Request{TenantID: c.snap.ID, TwinID: shown, callHash: prepared.callHash})
}
