package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file finds the people who have been removed. The record of a removal has the person's address and name.

// A RemovedPerson is an account that no longer exists.
type RemovedPerson struct {
	// ID is empty if the log does not say which id the account had.
	ID, Email, Name string
	// removedAt is the seq of the removal.
	removedAt int64
}

// A peopleIndex is what the log says of one tenant's removed people.
type peopleIndex struct {
	mu sync.Mutex
	// readTo is the last record that has been taken into account.
	readTo  int64
	removed []RemovedPerson
}

// RemovedPeople returns the people who have been removed from a tenant, in that order. The caller must not change them.
func (x *Index) RemovedPeople(ctx context.Context, tenantID string) ([]RemovedPerson, error) {
	stored, _ := x.people.LoadOrStore(tenantID, &peopleIndex{})
	people := stored.(*peopleIndex)
	people.mu.Lock()
	defer people.mu.Unlock()

	length, err := audit.Length(ctx, x.db, tenantID)
	if err != nil {
		return nil, fmt.Errorf("reading the log's length: %w", err)
	}
	var found []RemovedPerson
	filter := audit.Filter{Event: userKind + ".deleted", After: people.readTo, Before: length + 1}
	err = x.each(ctx, tenantID, filter, audit.OldestFirst, func(e *audit.Event) bool {
		it, _ := ChangedBy(e)
		name := cmp.Or(nameIn(e.Before), it.Name)
		found = append(found, RemovedPerson{ID: e.SubjectID, Email: it.Name, Name: name, removedAt: e.Seq})
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("reading the removals of people: %w", err)
	}
	if len(found) > 0 {
		all := slices.Concat(people.removed, found)
		if slices.ContainsFunc(found, func(p RemovedPerson) bool { return p.ID == "" }) {
			if err := x.identify(ctx, tenantID, all); err != nil {
				return nil, fmt.Errorf("finding the ids of removed people: %w", err)
			}
		}
		people.removed = all
	}
	people.readTo = length
	return people.removed, nil
}

// identify fills in the ids that removals lack, as those recorded by earlier versions do. An id belongs to a removed
// account if that is the only one that existed from the id's first record to its last, under the name on that record.
// Where several fit, it does not guess.
func (x *Index) identify(ctx context.Context, tenantID string, removed []RemovedPerson) error {
	ids, err := x.unknownUserIDs(ctx, tenantID, removed)
	if err != nil {
		return err
	}
	candidates := map[string][]*RemovedPerson{}
	for _, id := range ids {
		candidates[id], err = x.accountsFitting(ctx, tenantID, id, removed)
		if err != nil {
			return err
		}
	}
	// An account that has been given to one id may leave only one for another.
	for progress := true; progress; {
		progress = false
		for _, id := range ids {
			candidates[id] = slices.DeleteFunc(candidates[id], func(p *RemovedPerson) bool { return p.ID != "" })
			if len(candidates[id]) == 1 {
				candidates[id][0].ID = id
				progress = true
			}
		}
	}
	return nil
}

// unknownUserIDs returns the people's ids in the log that neither the configuration nor a removal has.
func (x *Index) unknownUserIDs(ctx context.Context, tenantID string, removed []RemovedPerson) ([]string, error) {
	known, err := x.db.Read.ListConfigItemIDs(ctx, tenantID, userKind)
	if err != nil {
		return nil, err
	}
	for _, p := range removed {
		known = append(known, p.ID)
	}
	slices.Sort(known)
	var unknown []string
	for id := ""; ; {
		id, err = audit.NextTerm(ctx, x.db, tenantID, "user", id)
		if errors.Is(err, store.ErrNotFound) {
			return unknown, nil
		}
		if err != nil {
			return nil, err
		}
		if _, isKnown := slices.BinarySearch(known, id); !isKnown && isPerson(id) {
			unknown = append(unknown, id)
		}
	}
}

// isPerson reports whether a record's userId is that of an account, and not that of the user of a command.
func isPerson(userID string) bool { return strings.HasPrefix(userID, "usr_") }

// accountsFitting returns the removed accounts without an id that could have written the records of one id.
func (x *Index) accountsFitting(
	ctx context.Context, tenantID, id string, removed []RemovedPerson,
) (fitting []*RemovedPerson, err error) {
	first, err := x.first(ctx, tenantID, audit.Filter{UserID: id}, audit.OldestFirst)
	if err != nil || first == nil {
		return nil, err
	}
	last := first
	err = x.each(ctx, tenantID, audit.Filter{UserID: id}, audit.NewestFirst, func(e *audit.Event) bool {
		if mayFollowRemoval(e) {
			return true
		}
		last = e
		return false
	})
	if err != nil {
		return nil, err
	}
	err = x.withItems(ctx, tenantID, userKind, func(users *itemIndex) {
		for i := range removed {
			p := &removed[i]
			account := users.find(p.Email, p.removedAt)
			if p.ID != "" || account == nil {
				continue
			}
			existed := account.createdAt <= first.Seq && last.Seq <= p.removedAt
			hadName := last.UserName == p.Email || slices.Contains(account.names, last.UserName)
			if existed && hadName {
				fitting = append(fitting, p)
			}
		}
	})
	return fitting, err
}

// mayFollowRemoval reports whether an event can have the id of a person who has just been removed: it ends something
// that was under way, it is a refusal, or it is part of the change in which they removed themselves.
func mayFollowRemoval(e *audit.Event) bool {
	return strings.HasSuffix(e.Event, ".executed") || e.Result == "refused" || e.Before != nil || e.After != nil
}
