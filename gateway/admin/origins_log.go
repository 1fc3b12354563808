package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file finds the origin of an item that was stored without one. The log says who created it, and the only
// command that creates an item is apply.

// signOnAuthor is the user id under which the log has the changes that a sign-on makes.
const signOnAuthor = "sign-on"

// An originFinder returns the origin of an item by its kind and name, or the zero Origin if the log does not tell.
type originFinder func(kind, name string) (config.Origin, error)

// newOriginFinder returns a finder that reads the log when it is first asked about a kind.
func newOriginFinder(ctx context.Context, db *store.Store, tenantID string) originFinder {
	byKind := map[string]map[string]config.Origin{}
	return func(kind, name string) (config.Origin, error) {
		if byKind[kind] == nil {
			origins, err := readOrigins(ctx, db, tenantID, kind)
			if err != nil {
				return config.Origin{}, fmt.Errorf("searching the log for who created each %s: %w", kind, err)
			}
			byKind[kind] = origins
		}
		return byKind[kind][loggedName(kind, name)], nil
	}
}

// lookUpOrigin fills in an unknown origin from the log, if that tells it.
func (d *Draft) lookUpOrigin(it fileItem) {
	origin := &it.Stored().Origin
	if origin.Source != config.FromUnknown || d.failure != nil {
		return
	}
	var logged config.Origin
	logged, d.failure = d.findOrigin(it.kind, it.Key())
	*origin = cmp.Or(logged, *origin)
}

// loggedName returns the key of an item among those of its kind. The log names the settings and the sign-on provider
// after the tenant, which may have been renamed.
func loggedName(kind, name string) string {
	if kind == "settings" || kind == "sign_on" {
		return ""
	}
	return strings.ToLower(name)
}

// readOrigins returns the origin of the latest item of a kind that has had each name.
func readOrigins(ctx context.Context, db *store.Store, tenantID, kind string) (map[string]config.Origin, error) {
	var events []audit.Event
	for _, verb := range []Verb{Created, Updated} {
		filter := audit.Filter{Event: kind + "." + string(verb)}
		for record, err := range audit.Search(ctx, db, tenantID, filter, audit.OldestFirst) {
			if err != nil {
				return nil, err
			}
			events = append(events, record.Event)
		}
	}
	slices.SortFunc(events, func(a, b audit.Event) int { return cmp.Compare(a.Seq, b.Seq) })

	origins := map[string]config.Origin{}
	for _, e := range events {
		name := loggedName(kind, strings.TrimPrefix(e.Subject, kind+" "))
		source := sourceOf(e)
		// The settings are never created, so whoever set them last counts as their creator.
		if e.Event == kind+"."+string(Created) || kind == "settings" {
			origins[name] = config.Origin{Source: source, Listed: source == config.FromFile}
			continue
		}
		origin := origins[cmp.Or(formerName(kind, e), name)]
		// Other commands than apply disable people and agents too.
		if origin.Source != "" && source == config.FromFile && e.Reason != "changed disabled" {
			origin.Listed = true
		}
		origins[name] = origin
	}
	return origins, nil
}

func sourceOf(e audit.Event) config.Source {
	switch {
	case strings.HasPrefix(e.UserID, "cli:"):
		return config.FromFile
	case e.UserID == signOnAuthor:
		return config.FromSignOn
	default:
		return config.FromConsole
	}
}

// formerName returns the name that an item had before an update, or "" if its kind is not known by its key name.
func formerName(kind string, e audit.Event) string {
	var before struct {
		Name string `json:"name"`
	}
	if kind == "user" || kind == "client" || json.Unmarshal(e.Before, &before) != nil {
		return ""
	}
	return loggedName(kind, before.Name)
}
