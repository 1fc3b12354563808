package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

// This file follows configured items through the log, from their creation past each rename to their deletion.
// The records name an item and do not have its id, but that of a rename has both names.

// Kinds are the kinds of item that have a history.
var Kinds = []string{"policy", "guardrail", "channel", "agent", "server", "group", userKind}

// userKind is named by its address, which never changes. Its setting "name" is only what the person is called.
const userKind = "user"

// An Item is the one that had a name as of some record, or the last to have the name before that.
type Item struct {
	Kind, Name string
	// AsOf is the record's seq, or 0 for the end of the log.
	AsOf int64
}

// String writes the item as ParseItem reads it, such as "policy large refunds@204".
func (it Item) String() string { return fmt.Sprintf("%s %s@%d", it.Kind, it.Name, it.AsOf) }

// ParseItem reads a kind and a name, which "@" and a record's seq may follow.
func ParseItem(text string) (Item, bool) {
	kind, name, _ := strings.Cut(text, " ")
	it := Item{Kind: strings.ToLower(kind), Name: strings.TrimSpace(name)}
	if at := strings.LastIndex(it.Name, "@"); at >= 0 {
		if seq, err := strconv.ParseUint(it.Name[at+1:], 10, 62); err == nil {
			it.Name = it.Name[:at]
			it.AsOf = int64(seq)
		}
	}
	return it, slices.Contains(Kinds, it.Kind) && it.Name != ""
}

// verbs end the names of the events that make up a history.
var verbs = []string{"created", "updated", "deleted"}

// ChangedBy returns the item that an event created, updated or deleted, if it did.
func ChangedBy(e *audit.Event) (Item, bool) {
	kind, verb, _ := strings.Cut(e.Event, ".")
	name, isNamed := strings.CutPrefix(e.Subject, kind+" ")
	isChange := isNamed && slices.Contains(Kinds, kind) && slices.Contains(verbs, verb)
	return Item{Kind: kind, Name: name, AsOf: e.Seq}, isChange
}

// PolicyOf returns the policy that an event names. The records of a request keep the name that the policy had when the
// request opened, so it is the policy of that name as of the first of them.
func (x *Index) PolicyOf(ctx context.Context, tenantID string, e *audit.Event) (Item, error) {
	it := Item{Kind: "policy", Name: e.Policy, AsOf: e.Seq}
	if e.ConfirmationID == "" {
		return it, nil
	}
	earlier := audit.Filter{ConfirmationID: e.ConfirmationID, Before: e.Seq}
	err := x.each(ctx, tenantID, earlier, audit.OldestFirst, func(other *audit.Event) bool {
		if other.Policy == e.Policy {
			it.AsOf = other.Seq
		}
		return other.Policy != e.Policy
	})
	return it, err
}

// History returns the seqs of the records that created, updated and deleted an item, in order. There are none if no
// item has had the name.
func (x *Index) History(ctx context.Context, tenantID string, it Item) (seqs []int64, err error) {
	err = x.withItems(ctx, tenantID, it.Kind, func(items *itemIndex) {
		if found := items.find(it.Name, it.AsOf); found != nil {
			seqs = slices.Clone(found.seqs)
		}
	})
	return seqs, err
}

type itemKey struct{ tenantID, kind string }

// An itemIndex is what the log says of all the items of one kind in one tenant.
type itemIndex struct {
	mu sync.Mutex
	// readTo is the last record that has been taken into account.
	readTo int64
	// holders has, for each name in lower case, the items that have had it, in the order in which they took it.
	holders map[string][]holder
}

// A holder is an item that took a name at some record.
type holder struct {
	since int64
	*history
}

// A history is the changes of one item.
type history struct {
	seqs []int64
	// createdAt and deletedAt are seqs, or 0 if the log has no such record.
	createdAt, deletedAt int64
	// names are the values that its setting "name" has had.
	names []string
}

// withItems brings the index of one kind up to date, and calls read while it is locked.
func (x *Index) withItems(ctx context.Context, tenantID, kind string, read func(*itemIndex)) error {
	stored, _ := x.items.LoadOrStore(itemKey{tenantID, kind}, &itemIndex{holders: map[string][]holder{}})
	items := stored.(*itemIndex)
	items.mu.Lock()
	defer items.mu.Unlock()

	length, err := audit.Length(ctx, x.db, tenantID)
	if err != nil {
		return fmt.Errorf("reading the log's length: %w", err)
	}
	var changes []change
	for _, verb := range verbs {
		filter := audit.Filter{Event: kind + "." + verb, After: items.readTo, Before: length + 1}
		err := x.each(ctx, tenantID, filter, audit.OldestFirst, func(e *audit.Event) bool {
			it, _ := ChangedBy(e)
			changes = append(changes, change{Item: it, verb: verb, before: nameIn(e.Before), after: nameIn(e.After)})
			return true
		})
		if err != nil {
			return fmt.Errorf("reading the events %s: %w", filter.Event, err)
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.AsOf, b.AsOf) })
	for _, c := range changes {
		items.add(c)
	}
	items.readTo = length
	read(items)
	return nil
}

// A change is what an itemIndex needs of one record. Before and after are the values of the setting "name".
type change struct {
	Item
	verb, before, after string
}

// nameIn returns the setting "name" among a record's settings, or "".
func nameIn(settings jsontext.Value) string {
	var named struct {
		Name string `json:"name"`
	}
	_ = json.Unmarshal(settings, &named) // Settings that are absent have no name.
	return named.Name
}

// add takes the next change into account.
func (items *itemIndex) add(c change) {
	formerName := c.Name
	if c.Kind != userKind && c.before != "" {
		formerName = c.before
	}
	h := items.find(formerName, 0)
	switch {
	case c.verb == "created":
		h = &history{createdAt: c.AsOf}
		items.give(c.Name, c.AsOf, h)
	case h == nil || h.deletedAt != 0:
		// The log has no record of its creation, as for an account that was made by enrolling.
		var since int64
		if h != nil {
			since = h.deletedAt + 1
		}
		h = &history{}
		items.give(formerName, since, h)
	}
	if !strings.EqualFold(formerName, c.Name) {
		items.give(c.Name, c.AsOf, h)
	}
	if c.verb == "deleted" {
		h.deletedAt = c.AsOf
	}
	h.seqs = append(h.seqs, c.AsOf)
	h.names = slices.Compact(append(h.names, c.before, c.after))
}

func (items *itemIndex) give(name string, since int64, h *history) {
	key := strings.ToLower(name)
	items.holders[key] = append(items.holders[key], holder{since: since, history: h})
}

// find returns the last item to take a name up to some record, or nil. 0 stands for the end of the log.
func (items *itemIndex) find(name string, asOf int64) *history {
	for _, h := range slices.Backward(items.holders[strings.ToLower(name)]) {
		if asOf == 0 || h.since <= asOf {
			return h.history
		}
	}
	return nil
}
