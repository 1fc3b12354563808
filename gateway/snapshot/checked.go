package snapshot

import "context"

// This file lets the reads for one page share one check of the configuration's version.

type checkedKey struct{}

// JustChecked returns a context in which Cache.Current gives a tenant's snapshot from memory, without a query.
// The caller must have called Current for that tenant a moment ago, so the snapshot is at least as new as that one.
// The context is only for reads that follow at once. Anything that waits would miss another process's change.
// Transactions ignore it.
func JustChecked(ctx context.Context, tenantID string) context.Context {
	return context.WithValue(ctx, checkedKey{}, tenantID)
}

func wasJustChecked(ctx context.Context, tenantID string) bool {
	return ctx.Value(checkedKey{}) == tenantID
}
