package snapshot

import (
	"cmp"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file has what a snapshot knows of single sign-on.

// signOnKind stores the provider's settings, of which a tenant has one or none.
var signOnKind = kind{
	name: "sign_on", idPrefix: "sso",
	list: func(t *config.Tenant) []config.Item {
		if t.SignOn == nil {
			return nil
		}
		return []config.Item{t.SignOn}
	},
	add: func(t *config.Tenant) config.Item {
		t.SignOn = &config.SignOn{}
		return t.SignOn
	},
	keep: func(t *config.Tenant, item config.Item) { t.SignOn = item.(*config.SignOn) },
	drop: func(t *config.Tenant, id string) {
		if t.SignOn != nil && t.SignOn.ID == id {
			t.SignOn = nil
		}
	},
}

// ProviderAccount returns who a user is at the provider, or nil if the provider does not decide their access.
// It never decides an operator's.
func (s *Snapshot) ProviderAccount(user *config.User) *config.ProviderAccount {
	if s.SignOn == nil || user == nil || user.Operator {
		return nil
	}
	return s.providerAccounts[user.ID]
}

// LastSignOn returns when a user last signed on. It is zero if they have no provider account, and if their claims
// no longer let them in.
func (s *Snapshot) LastSignOn(user *config.User) time.Time {
	account := s.ProviderAccount(user)
	if account == nil || account.AdmittedAt.IsZero() {
		return time.Time{}
	}
	if latest := s.signedOnAt[account.ID]; latest.After(account.AdmittedAt) {
		return latest
	}
	return account.AdmittedAt
}

// Lapse returns when a user and their agents are stopped unless they sign on again.
// For somebody whose claims no longer let them in, that time is long past.
func (s *Snapshot) Lapse(user *config.User) access.Lapse {
	if s.ProviderAccount(user) == nil {
		return access.Lapse{}
	}
	pauseAfter := cmp.Or(s.SignOn.PauseAfter, config.DefaultPauseAfter)
	return access.Lapse{From: s.LastSignOn(user).Add(time.Duration(pauseAfter))}
}

// SameAs reports whether two snapshots of a tenant have the same configuration and the same sign-ons.
func (s *Snapshot) SameAs(other *Snapshot) bool {
	return s.Version == other.Version && s.SignOnVersion == other.SignOnVersion
}
