package admin

import (
	"reflect"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file has the rules for a change that an API token asks for. A token cannot step up, so it may only take away.
// Anything else that it asks for is stored as a referral, and no new address is contacted until an admin agrees.

// maxReferralsOfToken keeps one script from using up the tenant's referrals, which admins need too.
const maxReferralsOfToken = 10

// permitToken is permit for an API token. Its scope takes the place of a step-up.
func (p *Proposal) permitToken(actor access.Actor) error {
	if p.NewTenant != "" || p.Refresh || len(p.Accept) > 0 {
		return access.ErrNeedsPerson
	}
	scope := config.ConfigureScope
	if p.urgent {
		scope = config.StopScope
	}
	if err := actor.NeedScope(scope); err != nil {
		return err
	}
	return actor.Need(access.Administer)
}

// authorizeToken refuses the edits that a token may not even ask for: a new credential, a link, a shared connection,
// an agreement, and the end of a pause.
func (d *Draft) authorizeToken() error {
	if d.agreed != nil || d.extras != (config.Extras{}) ||
		!isSubset(d.Tokens, d.Stored.Tokens) ||
		!isSubset(d.APITokens, d.Stored.APITokens) ||
		!isSubset(d.Stored.Pauses, d.Pauses) {
		return access.ErrNeedsPerson
	}
	return nil
}

// isSubset reports whether each of the items is, unchanged, among the others.
func isSubset[T config.Item](items, others []T) bool {
	known := byID(others)
	return !slices.ContainsFunc(items, func(item T) bool {
		other := known[item.Stored().ID]
		// Nearly all items are deeply equal, and that is quicker to tell than by fingerprints.
		return !reflect.DeepEqual(item, other) && config.Fingerprint(item) != config.Fingerprint(other)
	})
}

// mayContactServers reports whether the servers that a draft adds or moves may be read now. For what a token asks,
// that is only so when an admin agrees to it, and not yet when their page works out what agreeing would do.
func (p *Proposal) mayContactServers(d *Draft) bool {
	return !d.author().IsToken() || d.agreed != nil && !p.DryRun
}

// validateUntried is validate for a draft whose new and moved servers may not be contacted.
func (d *Draft) validateUntried() Problems {
	var untried []*config.Server
	for _, server := range d.Servers {
		old := config.ByID(d.Stored.Servers, server.ID)
		if old != nil && old.Target() == server.Target() {
			continue
		}
		untried = append(untried, server)
		// The admin who agrees must be shown where the client's secret will go.
		if server.OAuth.ClientID != "" && server.OAuth.Issuer == "" {
			d.Refuse(config.Path{"servers", server.Name, "oauth", "issuer"},
				"through the API, a client id needs an issuer, since the server is not asked for it until an admin agrees")
		}
	}
	return d.validate(untried)
}

// withoutUnreadCatalogs leaves out the empty catalogs of new servers, which would read as if those had no tools.
func withoutUnreadCatalogs(changes []Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Kind == "catalog" && c.Verb == Pinned })
}

// firstCatalog returns the catalog of a new server that has just been read. If a token asked for the server, the
// admin who agreed has not seen its tools, so they are withheld until an admin accepts them.
func (d *Draft) firstCatalog(listing config.Listing) config.Catalog {
	if d.author().IsToken() {
		return config.Catalog{Offered: &listing}
	}
	return config.Catalog{Pinned: listing}
}

// fingerprintOfChanges is the same each time that one edit is made to one configuration, although new items get
// other ids each time.
func fingerprintOfChanges(changes []Change, reasons []string) string {
	values := []any{reasons}
	for _, change := range changes {
		values = append(values, change.title(), change.Note)
		for _, setting := range slices.Concat(change.Before, change.After) {
			values = append(values, setting.Key, setting.exact)
		}
	}
	return config.Fingerprint(values...)
}

// sameReferral returns the referral by which a token has asked for the same change before, if an admin can still
// agree to that. Otherwise it returns nil.
func sameReferral(tenant *config.Tenant, r *config.Referral, now time.Time) *config.Referral {
	for _, old := range tenant.Referrals {
		if r.TokenID == "" || old.TokenID != r.TokenID || old.Fingerprint != r.Fingerprint {
			continue
		}
		_, conflict := snapshot.Rebase(tenant, old.Patches)
		if conflict == nil && !now.After(old.ExpiresAt()) {
			return old
		}
	}
	return nil
}

// makeRoomFor removes the earlier referrals of a token that its new one replaces, which are those that change no item
// that the new one leaves alone. It fails if the token has too many others.
func makeRoomFor(tenant *config.Tenant, r *config.Referral) error {
	if r.TokenID == "" {
		return nil
	}
	titles := map[string]bool{}
	for _, shown := range r.Shown {
		titles[shown.Title] = true
	}
	isLeftAlone := func(shown config.Shown) bool { return !titles[shown.Title] }
	tenant.Referrals = slices.DeleteFunc(tenant.Referrals, func(old *config.Referral) bool {
		return old.TokenID == r.TokenID && !slices.ContainsFunc(old.Shown, isLeftAlone)
	})
	waiting := 0
	for _, old := range tenant.Referrals {
		if old.TokenID == r.TokenID {
			waiting++
		}
	}
	if waiting >= maxReferralsOfToken {
		return fault.New(fault.Throttled,
			"%d changes from this API token await an admin already: have some of them decided first", waiting)
	}
	return nil
}
