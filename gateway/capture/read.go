package capture

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-mcp/countersign/store"
)

// This file reads captured values. The caller must have checked who is asking.

// A Description says what became of a value, without reading it.
type Description struct {
	Size int64
	// Omission is empty if the value is kept.
	Omission Omission
	EraseAt  time.Time
	// UserID is who may read it beside the admins.
	UserID string
}

// Describe returns, by the id of each call, the parts that were captured of it and whose time is not over.
func Describe(
	ctx context.Context, db *store.Store, tenantID string, callIDs ...string,
) (map[string]map[Part]Description, error) {
	rows, err := db.Read.DescribeCaptures(ctx, tenantID, store.IDs(callIDs))
	if err != nil {
		return nil, fmt.Errorf("looking for captured values: %w", err)
	}
	calls := map[string]map[Part]Description{}
	for _, row := range rows {
		if calls[row.CallID] == nil {
			calls[row.CallID] = map[Part]Description{}
		}
		calls[row.CallID][Part(row.Part)] = Description{
			Size: row.Size, Omission: Omission(row.Omission), EraseAt: store.Time(row.EraseAt), UserID: row.UserID,
		}
	}
	return calls, nil
}

// Read returns one decrypted value, or nil if it is not kept.
func Read(ctx context.Context, db *store.Store, tenantID, callID string, part Part) ([]byte, error) {
	sealed, err := db.Read.GetCapture(ctx, tenantID, callID, string(part))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the captured %s of %s: %w", part, callID, err)
	}
	return db.Keys.Open(sealed, place(tenantID, callID, part)...)
}

// EachArguments visits the captured arguments of those of the calls that have any, in any order.
func EachArguments(
	ctx context.Context, db *store.Store, tenantID string, callIDs []string, visit func(id string, value []byte) error,
) error {
	return db.Read.EachCapture(ctx, tenantID, string(Arguments), callIDs, func(id string, sealed []byte) error {
		value, err := db.Keys.Open(sealed, place(tenantID, id, Arguments)...)
		if err != nil {
			return err
		}
		return visit(id, value)
	})
}
