// Package lookup finds what a record of the log does not say itself: a person's address, whether an approved call ran,
// and which records are about one item under its several names. Records cannot be changed, so all of this is worked
// out when they are read, and holds for those of any age.
package lookup

import (
	"context"
	"errors"
	"sync"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// An Index remembers what it has read of each tenant's changes of configuration, so that each is read only once.
// It is safe for concurrent use.
type Index struct {
	db *store.Store
	// items has an *itemIndex for each itemKey, and people has a *peopleIndex for each tenant's id.
	items, people sync.Map
}

// NewIndex returns an Index that has read nothing yet.
func NewIndex(db *store.Store) *Index { return &Index{db: db} }

// Warm reads what the log's pages need most, so that the first of them is not slow on a long log.
func (x *Index) Warm(ctx context.Context, tenantID string) error {
	_, peopleErr := x.RemovedPeople(ctx, tenantID)
	_, policiesErr := x.History(ctx, tenantID, Item{Kind: "policy"})
	return errors.Join(peopleErr, policiesErr)
}

// each calls visit for the matching records, until that returns false. It skips those that cannot be read, which
// verifying the log reports. It includes those that are kept from the archived part of the log.
func (x *Index) each(
	ctx context.Context, tenantID string, filter audit.Filter, order audit.Order, visit func(*audit.Event) bool,
) error {
	filter.WithKept = true
	for record, err := range audit.Search(ctx, x.db, tenantID, filter, order) {
		broken, isBroken := errors.AsType[*audit.BrokenError](err)
		switch {
		case isBroken && order == audit.OldestFirst:
			filter.After = broken.Seq
			return x.each(ctx, tenantID, filter, order, visit)
		case isBroken:
			filter.Before = broken.Seq
			return x.each(ctx, tenantID, filter, order, visit)
		case err != nil:
			return err
		case !visit(&record.Event):
			return nil
		}
	}
	return nil
}

// first returns the first matching event in some order, or nil.
func (x *Index) first(
	ctx context.Context, tenantID string, filter audit.Filter, order audit.Order,
) (found *audit.Event, err error) {
	err = x.each(ctx, tenantID, filter, order, func(e *audit.Event) bool {
		found = e
		return false
	})
	return found, err
}
