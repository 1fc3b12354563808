package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file erases the values whose time is over, and those that are over their agent's quota.

// ErasedEarly is the event for captured values that were erased because their agent was over its quota.
const ErasedEarly = "capture.erased_early"

const (
	// erasedBytesPerCommit keeps a commit short, since calls wait for it. The queries limit the number of values.
	erasedBytesPerCommit = 8 << 20
	// An agent that is over a quota loses 1/slackPerQuota of a quota more than it must. Otherwise each of its later
	// calls would cause an erasure and a record.
	slackPerQuota = 32
)

// Sweep erases what is too old or over a quota, in short transactions. They take turns, so one agent's flood does not
// delay the erasure of anything else.
func (k Keeper) Sweep(ctx context.Context, cache *snapshot.Cache) error {
	for {
		hadDue, dueErr := k.eraseDue(ctx)
		over, err := k.db.Read.ListCaptureUsageOver(ctx, k.quota)
		failures := []error{dueErr, err}
		for _, usage := range over {
			failures = append(failures, k.eraseLargest(ctx, cache, usage))
		}
		if err := errors.Join(failures...); err != nil {
			return fmt.Errorf("erasing captured values: %w", err)
		}
		if !hadDue && len(over) == 0 {
			return nil
		}
	}
}

// eraseDue erases one batch of the values whose time is over, and reports whether there were any.
func (k Keeper) eraseDue(ctx context.Context) (bool, error) {
	now := store.Millis(k.db.TrustedNow())
	due, err := k.db.Read.ListDueCaptures(ctx, now)
	if err != nil || len(due) == 0 {
		return false, err
	}
	tenantIDs := map[string]bool{}
	for _, row := range due {
		tenantIDs[row.TenantID] = true
	}
	var failures []error
	for tenantID := range tenantIDs {
		failures = append(failures, k.eraseDueIn(ctx, tenantID, now))
	}
	return true, errors.Join(failures...)
}

// eraseDueIn erases one tenant's part of the batch that is due.
func (k Keeper) eraseDueIn(ctx context.Context, tenantID string, now int64) error {
	return k.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
		due, err := tx.ListDueCaptures(ctx, now) // Another replica may have erased some meanwhile.
		if err != nil {
			return err
		}
		type quotaKey struct{ agentID, part string }
		freed := map[quotaKey]int64{}
		var total int64
		for _, row := range due {
			if total >= erasedBytesPerCommit {
				break
			}
			if row.TenantID != tenantID {
				continue
			}
			if err := tx.EraseCapture(ctx, row.TenantID, row.CallID, row.Part); err != nil {
				return err
			}
			if row.Omission == "" {
				freed[quotaKey{row.AgentID, row.Part}] += row.Size
				total += row.Size
			}
		}
		for key, bytes := range freed {
			if err := tx.SubtractCaptureUsage(ctx, tenantID, key.agentID, key.part, bytes); err != nil {
				return err
			}
		}
		return nil
	})
}

// eraseLargest erases one batch of an agent's values, and records how many. The largest go first, so that a few huge
// calls cannot erase many ordinary ones. Their rows stay until their time is over, to say why the values are gone.
func (k Keeper) eraseLargest(ctx context.Context, cache *snapshot.Cache, of store.CaptureUsage) error {
	e := audit.Event{
		Event: ErasedEarly, TenantID: of.TenantID, AgentID: of.AgentID,
		Subject: "captured " + pluralOf[Part(of.Part)], Reason: "the agent has stored more than its quota",
	}
	// The quota holds even if the configuration cannot be read. The record then lacks the agent's name.
	if snap, err := cache.Current(ctx, of.TenantID); err == nil && snap.Agent(of.AgentID) != nil {
		e.AgentName = snap.Agent(of.AgentID).Name
	}
	return k.db.WriteTenant(ctx, of.TenantID, func(tx *store.Tx) error {
		used, err := tx.GetCaptureUsage(ctx, of.TenantID, of.AgentID, of.Part)
		if err != nil || used <= k.quota {
			return err // Without an error, another replica was quicker.
		}
		largest, err := tx.ListLargestCaptures(ctx, of.TenantID, of.AgentID, of.Part)
		if err != nil {
			return err
		}
		if len(largest) == 0 {
			return fmt.Errorf("%s is over its quota, but has nothing stored", of.AgentID)
		}
		toFree := min(used-k.quota+k.quota/slackPerQuota, erasedBytesPerCommit)
		var freed int64
		for _, row := range largest {
			if freed >= toFree {
				break
			}
			err := tx.OmitCapture(ctx, store.OmitCaptureParams{
				TenantID: of.TenantID, CallID: row.CallID, Part: of.Part, Omission: string(OverQuota), Sealed: []byte{},
			})
			if err != nil {
				return err
			}
			freed += row.Size
			e.Count++
		}
		if err := tx.SubtractCaptureUsage(ctx, of.TenantID, of.AgentID, of.Part, freed); err != nil {
			return err
		}
		return audit.Append(tx, e)
	})
}

var pluralOf = map[Part]string{Arguments: "arguments", Result: "results"}
