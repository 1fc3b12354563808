package check

import (
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/admin/lock"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file compares a file with an older version of it.

// Loosenings applies the file on top of an older one, and returns the reasons for which that would need a second
// admin, or would give somebody more access. The file must have passed Check. If the older one has no lock, it is given
// the file's.
func (s *Subject) Loosenings(old *Subject) ([]string, error) {
	if old.File.Tenant != s.File.Tenant {
		return nil, fmt.Errorf("%s is for the tenant %q, and %s is for %q",
			old.File.Name(), old.File.Tenant, s.File.Name(), s.File.Tenant)
	}
	oldLock := old.Lock
	if !oldLock.Exists {
		oldLock = s.Lock
	}
	before, err := old.asInstalled(oldLock)
	if err != nil {
		return nil, err
	}

	pruned, err := s.applyTo(before, true)
	if problems, invalid := errors.AsType[admin.Problems](err); invalid {
		return nil, fmt.Errorf("after %s, apply would refuse %s, which has %w",
			old.File.Name(), s.File.Name(), s.mistakes(problems))
	}
	if err != nil {
		return nil, err
	}
	reasons := loosenings(before, pruned)
	if len(reasons) > 0 {
		return reasons, nil
	}

	// What is no longer listed stays unless apply prunes. A person who stays can be in a group that now approves.
	merged, err := s.applyTo(before, false)
	if _, invalid := errors.AsType[admin.Problems](err); invalid {
		return nil, nil // Then apply works only if it prunes.
	}
	if err != nil {
		return nil, err
	}
	for _, reason := range loosenings(before, merged) {
		reasons = append(reasons, reason+" (unless apply prunes what is no longer listed)")
	}
	return reasons, nil
}

// asInstalled returns the tenant that an old file describes. Its names of tools are not checked, since the change may
// be the one that corrects them.
func (s *Subject) asInstalled(locked *lock.Lock) (*snapshot.Snapshot, error) {
	tenant, err := admin.Rehearse(admin.EmptyTenant(s.File.Tenant), func(draft *admin.Draft) []*config.Server {
		s.File.Edit(false)(draft)
		attachTools(draft.Servers, locked)
		return draft.Servers
	})
	if problems, invalid := errors.AsType[admin.Problems](err); invalid {
		return nil, fmt.Errorf("nothing can be compared with %s, which has %w", s.File.Name(), s.mistakes(problems))
	}
	if err != nil {
		return nil, err
	}
	return snapshot.Unsaved(tenant), nil
}

// applyTo returns a tenant as it is once the file is applied to it, and the tools in the file's lock are accepted.
func (s *Subject) applyTo(before *snapshot.Snapshot, prune bool) (*config.Tenant, error) {
	return admin.Rehearse(before, func(draft *admin.Draft) []*config.Server {
		s.File.Edit(prune)(draft)
		return attachTools(draft.Servers, s.Lock)
	})
}

// loosenings compares two versions of a tenant, with the same stand-ins in both.
func loosenings(before *snapshot.Snapshot, after *config.Tenant) []string {
	var standIns []*config.User
	seen := map[string]bool{}
	for _, user := range slices.Concat(signOnStandIns(after), comparisonStandIns(after)) {
		if !seen[user.ID] {
			seen[user.ID] = true
			standIns = append(standIns, user)
		}
	}
	with := func(tenant config.Tenant) *snapshot.Snapshot {
		tenant.Users = slices.Concat(tenant.Users, standIns)
		return snapshot.Unsaved(&tenant)
	}
	from, to := with(before.Tenant), with(*after)
	found := impact.FindLoosenings(from, to, &config.User{}) // The author matters only to tokens, which no file has.
	found.AddAccess(from, to)
	return append(found.Reasons, uncheckedChanges(before, after)...)
}

// uncheckedChanges names the servers whose tools are not in the lock, and whose gates may change. The installation may
// have connected such a server, and without its tools no change to it can be shown to be at least as strict.
func uncheckedChanges(before *snapshot.Snapshot, after *config.Tenant) (reasons []string) {
	rightsChange := func(user *config.User) bool {
		old := before.User(user.ID)
		return old != nil && impact.RightsOf(old) != impact.RightsOf(user)
	}
	for _, server := range after.Servers {
		old := config.ByID(before.Servers, server.ID)
		if old == nil || !server.AwaitsTools() {
			continue
		}
		settingsChange := settingsOf(&before.Tenant, old) != settingsOf(after, server)
		if settingsChange || slices.ContainsFunc(after.Users, rightsChange) {
			reasons = append(reasons, server.Name+": its gates may change, and the lock has no tools "+
				"to compare them by; run countersign lock with --pinned")
		}
	}
	return reasons
}

// settingsOf fingerprints a server's settings, with the policies and guardrails that may select its tools.
func settingsOf(tenant *config.Tenant, server *config.Server) string {
	withoutTools := *server
	withoutTools.Catalog = config.Catalog{}
	settings := []any{withoutTools}
	for _, p := range tenant.Policies {
		if p.Server == "" || p.Server == server.Name {
			settings = append(settings, p)
		}
	}
	for _, g := range tenant.Guardrails {
		if g.Server == "" || g.Server == server.Name {
			settings = append(settings, g)
		}
	}
	return config.Fingerprint(settings...)
}
