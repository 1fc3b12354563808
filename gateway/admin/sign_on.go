package admin

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/identity"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/policy"
)

// This file validates and shows the settings of single sign-on.

// shortestLapse is the least time after which a sign-on may lapse. It leaves an admin time to enrol, and to undo the
// setting.
const shortestLapse = config.Duration(time.Hour)

// oauthScope is the scope-token of RFC 6749.
var oauthScope = regexp.MustCompile(`^[!#-\[\]-~]+$`)

func (d *Draft) checkSignOn() {
	s := d.SignOn
	if s == nil {
		return
	}
	at := config.Path{"sign_on"}
	if s.Name != "" {
		d.checkName(at.To("name"), s.Name)
	}
	if strings.ContainsAny(s.Issuer, "{}") {
		d.Refuse(at.To("issuer"), "replace the part of the issuer in braces, and the braces, with your own")
	} else if !identity.IsProviderURL(s.Issuer) || strings.ContainsAny(s.Issuer, "?# ") {
		d.Refuse(at.To("issuer"),
			"the issuer must be a whole https address without a query, such as https://login.example.com")
	}
	if s.ClientID == "" || strings.ContainsFunc(s.ClientID, unicode.IsControl) {
		d.Refuse(at.To("client_id"), "sign-on needs the client id that the provider gave, on one line")
	}
	for _, scope := range s.Scopes {
		if !oauthScope.MatchString(scope) {
			d.Refuse(at.To("scopes", scope), "%q is not a scope: write each by itself, such as groups", scope)
		}
	}
	d.checkSignOnDomains(at.To("domains"), s)
	for _, role := range slices.Sorted(maps.Keys(s.Roles)) {
		checkOneOf(d, at.To("roles", role), "role", config.Role(role), config.Roles)
	}
	for _, group := range slices.Sorted(maps.Keys(s.Groups)) {
		d.checkName(at.To("groups", group), group)
		if group == config.Everyone || strings.ContainsAny(group, ",:") {
			d.Refuse(at.To("groups", group),
				"%q is not a group that claims can fill: write a bare name other than everyone", group)
		}
	}
	if s.PauseAfter != 0 && s.PauseAfter < shortestLapse {
		d.Refuse(at.To("pause_after"), "the time until a sign-on lapses must be at least %s", shortestLapse)
	}
}

func (d *Draft) checkSignOnDomains(at config.Path, s *config.SignOn) {
	if len(s.Domains) > 0 && identity.IsSharedIssuer(s.Issuer) {
		d.Refuse(at, "this issuer serves people outside your organisation too, so no domain can be declared for it: "+
			"use your organisation’s own issuer, or remove the domains")
	}
	for _, domain := range s.Domains {
		if policy.PlainHost(domain) != domain || !strings.Contains(domain, ".") {
			d.Refuse(at.To(domain),
				"%q is not a domain: write it bare and in ASCII, such as example.com, and each subdomain by itself", domain)
		}
	}
}

// signOnEntry returns the settings of single sign-on without the secret.
func signOnEntry(s *config.SignOn) Entry {
	e := Entry{}.with("name", s.Name).with("issuer", s.Issuer).with("client_id", s.ClientID)
	if s.ClientSecret.Value != "" {
		e = e.with("client_secret", ShownValue(s.ClientSecret), s.ClientSecret)
	}
	return e.with("allow_private", unless(network.PlainlyPrivate(s.Issuer), s.AllowPrivate)).
		with("scopes", s.Scopes).
		with("domains", s.Domains).
		with("claim", s.Claim).
		with("roles", s.Roles).
		with("groups", s.Groups).
		with("pause_after", unless(0, s.PauseAfter))
}
