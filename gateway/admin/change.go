package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file describes what a save changed, for the author of the change, a second admin and the log.

// A Verb is what became of an item or a catalog. With the kind, it names the event: policy.updated.
type Verb string

// The verbs.
const (
	Created Verb = "created"
	Updated Verb = "updated"
	Deleted Verb = "deleted"

	Tried    Verb = "tried"    // a server was run or reached before it was saved
	Pinned   Verb = "pinned"   // a server's first catalog was admitted
	Changed  Verb = "changed"  // the server offers something else than is pinned
	Reworded Verb = "reworded" // it differs only in wording, which its pin allows
	Restored Verb = "restored" // it offers what is pinned again
	Accepted Verb = "accepted" // an admin admitted what it offers

	Started Verb = "started" // a pause has begun
	Ended   Verb = "ended"   // a pause is over
)

// A Change is one thing that was done to the configuration. It holds no secret.
type Change struct {
	// Kind is tenant, settings, sign_on, group, user, provider_account, agent, token, api_token, client,
	// server, catalog, policy, guardrail, channel, referral or pause.
	Kind          string
	Name          string
	Verb          Verb
	Before, After Entry
	// Note says what differs that no setting shows, as in a catalog.
	Note string

	clientID string
	userID   string
	pause    *config.Pause
}

// Edits returns the settings that differ.
func (c Change) Edits() []config.Edit {
	var edits []config.Edit
	for _, setting := range slices.Concat(c.After, c.Before) {
		before, after := c.Before.get(setting.Key), c.After.get(setting.Key)
		listed := slices.ContainsFunc(edits, func(e config.Edit) bool { return e.Key == setting.Key })
		if before.exact != after.exact && !listed {
			edits = append(edits, narrowed(config.Edit{Key: setting.Key, Before: before.Value, After: after.Value}))
		}
	}
	return edits
}

// narrowed leaves out the members of a mapping that stay as they are, so that a change to one tool's rule is not lost
// among a hundred rules.
func narrowed(edit config.Edit) config.Edit {
	if edit.Before.Kind() != '{' || edit.After.Kind() != '{' || bytes.Equal(edit.Before, edit.After) {
		return edit
	}
	var before, after map[string]jsontext.Value
	if json.Unmarshal(edit.Before, &before) != nil || json.Unmarshal(edit.After, &after) != nil {
		return edit
	}
	for name, value := range before {
		if bytes.Equal(value, after[name]) {
			delete(before, name)
			delete(after, name)
		}
	}
	return config.Edit{Key: edit.Key, Before: encode(before), After: encode(after)}
}

// title names the change for a second admin. It leaves the tenant's name out of the tenant's own settings, since an
// installation with one tenant never shows that name.
func (c Change) title() string {
	if c.Kind == "settings" || c.Kind == "sign_on" {
		return fmt.Sprintf("%s: %s", c.Kind, c.Verb)
	}
	return fmt.Sprintf("%s %s: %s", c.Kind, c.Name, c.Verb)
}

// describe returns the changes to an item's settings and, for a server, to its catalog.
func describe(saved snapshot.Change, before, after *snapshot.Snapshot) []Change {
	change := Change{
		Kind: saved.Kind, Name: cmp.Or(saved.After, saved.Before).Key(), Verb: Updated,
		Before: EntryOf(before, saved.Before), After: EntryOf(after, saved.After),
	}
	switch {
	case saved.Before == nil:
		change.Verb = Created
	case saved.After == nil:
		change.Verb = Deleted
	}
	switch item := cmp.Or(saved.After, saved.Before).(type) {
	case *config.Pause:
		return []Change{describePause(saved)}
	case *config.Settings:
		change.Name = after.Name
	case *config.SignOn:
		change.Name = after.Name
	case *config.User:
		change.userID = item.ID
	case *config.ProviderAccount:
		change.Name = "of " + cmp.Or(after.User(item.UserID), before.User(item.UserID)).Email
		if len(change.Edits()) == 0 {
			return nil // Its person has signed on with other claims, and the sign-on has its own event.
		}
	case *config.Agent:
		old, _ := saved.Before.(*config.Agent)
		if old != nil && old.DisabledByUser && item.Disabled && !item.DisabledByUser {
			change.Note = "only an admin can now enable it"
		}
	case *config.Token:
		change.Name = "of " + cmp.Or(after.Agent(item.AgentID), before.Agent(item.AgentID)).Name
		change.clientID = item.ClientID()
	case *config.Client:
		change.clientID = item.ClientID
	case *config.Server:
		old, _ := saved.Before.(*config.Server)
		catalog, changed := describeCatalog(old, item)
		if changed && len(change.Edits()) == 0 {
			return []Change{catalog}
		}
		if changed {
			return []Change{change, catalog}
		}
	}
	return []Change{change}
}

// describeCatalog returns what became of a server's catalog, if anything did. Old is nil for a new server.
func describeCatalog(old, server *config.Server) (change Change, changed bool) {
	change = Change{Kind: "catalog", Name: server.Name, After: catalogEntry(server.Catalog.Latest())}
	if old == nil && server.Catalog.Offered != nil {
		old = &config.Server{} // Its first tools await an admin, as changed ones do.
	}
	if old == nil {
		change.Verb = Pinned
		change.Note = strings.Join(server.Catalog.Pinned.ToolNames(), ", ")
		return change, true
	}
	from := old.Catalog.Pinned
	switch {
	case !sameListing(from, server.Catalog.Pinned):
		change.Verb = Accepted
	case sameListing(old.Catalog.Latest(), server.Catalog.Latest()):
		change.Verb = Updated
		change.Before = change.After
		change.Note = "other faults of its listing are worked around"
		return change, !slices.Equal(old.Catalog.Latest().Notes, server.Catalog.Latest().Notes)
	case server.Catalog.Offered == nil:
		change.Verb = Restored
		from = old.Catalog.Latest()
	case !server.AwaitsReview():
		change.Verb = Reworded
	default:
		change.Verb = Changed
	}
	var notes []string
	for _, d := range differences(from, server.Catalog.Latest()) {
		notes = append(notes, d.Part+" "+d.How)
	}
	change.Before = catalogEntry(from)
	change.Note = strings.Join(notes, ", ")
	return change, true
}

// catalogEntry sums up a listing for the log.
func catalogEntry(listing config.Listing) Entry {
	return Entry{}.with("tools", len(listing.Tools)).with("fingerprint", listingFingerprint(listing))
}

// event returns the change's event for the log. Author is a template that says who made the change.
func (c Change) event(author audit.Event) audit.Event {
	e := author
	e.Event = c.Kind + "." + string(c.Verb)
	e.Subject = c.Kind + " " + c.Name
	e.Reason = cmp.Or(c.Note, author.Reason)
	e.ClientID = c.clientID
	e.SubjectID = c.userID
	if c.Kind == "server" || c.Kind == "catalog" {
		e.Server = c.Name
	}
	if c.pause != nil {
		e.Server = c.pause.Server
	}
	if c.Before != nil {
		e.Before = encode(c.Before.forLog())
	}
	if c.After != nil {
		e.After = encode(c.After.forLog())
	}
	if c.Verb == Updated && c.Note == "" {
		var keys []string
		for _, edit := range c.Edits() {
			keys = append(keys, edit.Key)
		}
		e.Reason = "changed " + strings.Join(keys, ", ")
	}
	return e
}
