package config

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// SignOn is a tenant's OpenID provider, and what its claims mean here.
type SignOn struct {
	Meta
	// Name is what the sign-in page calls the provider.
	Name string `json:"name,omitempty"`
	// Issuer is in the form that NormalIssuer gives.
	Issuer       string `json:"issuer"`
	ClientID     string `json:"clientId"`
	ClientSecret Secret `json:"clientSecret,omitzero"`
	AllowPrivate bool   `json:"allowPrivate,omitzero"`
	// Scopes are asked for in addition to openid, email and profile.
	Scopes []string `json:"scopes,omitempty"`
	// Domains are those whose addresses count even if the provider has not verified them. Each is in the form that
	// NormalDomain gives.
	Domains []string `json:"domains,omitempty"`
	// Claim names a claim. Roles and Groups list, for each role and each group, the values of it that give that.
	Claim  string              `json:"claim,omitempty"`
	Roles  map[string][]string `json:"roles,omitempty"`
	Groups map[string][]string `json:"groups,omitempty"`
	// PauseAfter is how long after a person's last sign-on it lapses, which stops them and their agents.
	PauseAfter Duration `json:"pauseAfter,omitzero"`
}

// The defaults of SignOn.
const (
	DefaultClaim      = "groups"
	DefaultPauseAfter = Duration(7 * day)
)

// Key implements Item.
func (*SignOn) Key() string { return "sign-on" }

// DisplayName returns the words that follow "Sign in with".
func (s *SignOn) DisplayName() string { return cmp.Or(s.Name, "single sign-on") }

// ClaimName is Claim or its default.
func (s *SignOn) ClaimName() string { return cmp.Or(s.Claim, DefaultClaim) }

// RoleFor returns the highest role that any of the claim's values gives, or "".
func (s *SignOn) RoleFor(values []string) Role {
	for _, role := range Roles {
		if overlap(s.Roles[string(role)], values) {
			return role
		}
	}
	return ""
}

// GroupsFor returns a person's groups once the claim has these values. Groups that are not mapped stay as they were.
func (s *SignOn) GroupsFor(values, before []string) []string {
	groups := slices.DeleteFunc(slices.Clone(before), func(group string) bool {
		return len(s.Groups[group]) > 0 && !overlap(s.Groups[group], values)
	})
	kept := len(groups)
	for group, mapped := range s.Groups {
		if overlap(mapped, values) && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups[kept:])
	return groups
}

// Maps reports whether a value of the claim gives any role or group.
func (s *SignOn) Maps(value string) bool {
	for _, mapping := range []map[string][]string{s.Roles, s.Groups} {
		for _, mapped := range mapping {
			if slices.Contains(mapped, value) {
				return true
			}
		}
	}
	return false
}

// overlap reports whether two lists share a value. Letter case counts, because at many providers anybody may
// create a group whose name differs from another's only in case.
func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(value string) bool { return slices.Contains(b, value) })
}

// NormalIssuer gives an issuer one spelling, also when the address of its discovery document was pasted.
func NormalIssuer(typed string) string {
	return strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(typed), "/"), "/.well-known/openid-configuration")
}

// NormalDomain gives a mail domain one spelling, also when it was typed with an at sign or a final dot.
func NormalDomain(typed string) string {
	return strings.TrimSuffix(strings.TrimPrefix(NormalEmail(typed), "@"), ".")
}

// A ProviderAccount links a user to who they are at the provider.
type ProviderAccount struct {
	Meta
	UserID  string `json:"userId"`
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// AdmittedAt is when their claims began to let them in, and zero once those no longer do. Later sign-ons leave
	// it alone: they are state, which Snapshot.LastSignOn reads. In data from before format 13, it is the time of
	// the last sign-on before the upgrade.
	AdmittedAt time.Time `json:"confirmedAt"`
	// GaveRole means that their role came from a claim, so they lose the role when they lose the claim.
	GaveRole bool `json:"gaveRole,omitzero"`
}

// Key implements Item.
func (a *ProviderAccount) Key() string { return a.UserID }

// SignOnPath is where a tenant's people start to sign on.
func SignOnPath(tenant string) string { return tenantPath("/sign-on", tenant) }

// SignedOnPath is where its provider sends them back. Each tenant has its own, so that one's provider
// is never handed a code that another's has issued.
func SignedOnPath(tenant string) string { return tenantPath("/signed-on", tenant) }

// tenantPath adds a tenant's name to a path, unless it is the default tenant.
func tenantPath(path, tenant string) string {
	if tenant == DefaultTenant {
		return path
	}
	return path + "/" + tenant
}
