// Package capture keeps the arguments and results of the calls to a server that has the setting capture.
//
// A value is stored encrypted, outside the log, in the transaction that records its call. It keeps the time of erasure
// that it was stored with, so no later change of the configuration erases it or keeps it longer.
//
// This package does not know who may read a value. Package query decides that.
package capture

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// A Part is one of the two values of a call. Each agent has a quota for each part.
type Part string

// The parts.
const (
	Arguments Part = "arguments" // a JSON object, as the server got it
	Result    Part = "result"    // a JSON-RPC response, as the agent got it
)

// An Omission is why a value is not kept although its server has capture. The values are stored.
type Omission string

// The omissions.
const (
	TooLarge  Omission = "too_large"  // it is larger than a whole quota
	OverQuota Omission = "over_quota" // its agent has stored too much, so it was not stored or was erased early
	DiskLow   Omission = "disk_low"   // the disk had little room left
)

// ceilingInQuotas is how many quotas an agent can have stored while Sweep falls behind it.
const ceilingInQuotas = 2

// A Keeper stores and erases values.
type Keeper struct {
	db *store.Store
	// quota is how many bytes of each part one agent may have stored.
	quota int64
}

// NewKeeper returns a Keeper. One Keeper of the process must run Sweep every few seconds.
func NewKeeper(db *store.Store, limits config.Limits) Keeper {
	return Keeper{db: db, quota: limits.PendingBytes}
}

// A Call says whose values are kept, and for how long.
type Call struct {
	TenantID, AgentID string
	// UserID is who may read them beside the admins. See UserOf.
	UserID string
	// ID is the callId in the log, or the id of the call's request.
	ID      string
	KeepFor config.Duration
}

// UserOf returns the UserID for a call that an agent makes for a user. It is empty for a service agent, whose results
// can hold what its owner's scopes do not reach, and for an agent that has been removed.
func UserOf(agent *config.Agent, userID string) string {
	if agent == nil || agent.Role != "" {
		return ""
	}
	return userID
}

// Keep stores one value of a call, or else why it is not stored. Each part of a call may be given only once.
// A value that does not fit is no error, because the call must go on.
//
// It encrypts inside the transaction. A tenant's transactions run one at a time, so few values are copied at once.
func (k Keeper) Keep(ctx context.Context, tx *store.Tx, call Call, part Part, value []byte) error {
	size := int64(len(value))
	omission, err := k.reserve(ctx, tx, call, part, size)
	if err != nil {
		return fmt.Errorf("counting the captured %s toward the quota: %w", part, err)
	}
	row := store.InsertCaptureParams{
		TenantID: call.TenantID, CallID: call.ID, Part: string(part), AgentID: call.AgentID, UserID: call.UserID,
		CreatedAt: store.Millis(tx.Now), EraseAt: store.Millis(tx.Now.Add(time.Duration(call.KeepFor) + tx.ClockLag())),
		Size: size, Omission: string(omission), Sealed: []byte{},
	}
	if omission == "" {
		row.Sealed = k.db.Keys.Seal(value, place(call.TenantID, call.ID, part)...)
	}
	if err := tx.InsertCapture(ctx, row); err != nil {
		return fmt.Errorf("storing the captured %s: %w", part, err)
	}
	return nil
}

// reserve counts a value toward its agent's quota, or returns why it cannot be kept.
func (k Keeper) reserve(ctx context.Context, tx *store.Tx, call Call, part Part, size int64) (Omission, error) {
	if size > k.quota {
		return TooLarge, nil
	}
	if !k.db.HasSpareDisk() {
		return DiskLow, nil
	}
	added, err := tx.AddCaptureUsage(ctx, store.AddCaptureUsageParams{
		TenantID: call.TenantID, AgentID: call.AgentID, Part: string(part),
		Bytes: size, Ceiling: ceilingInQuotas * k.quota,
	})
	if err != nil || added > 0 {
		return "", err
	}
	return OverQuota, nil
}

// place is what a value is sealed for, so that it opens in no other row, and not as a request's payload.
func place(tenantID, callID string, part Part) []string {
	return []string{tenantID, "capture", callID, string(part)}
}

// EraseTenant erases all that is kept for a tenant.
func EraseTenant(ctx context.Context, tx *store.Tx, tenantID string) error {
	if err := tx.EraseTenantCaptures(ctx, tenantID); err != nil {
		return fmt.Errorf("erasing the tenant's captured values: %w", err)
	}
	return tx.EraseTenantCaptureUsage(ctx, tenantID)
}
