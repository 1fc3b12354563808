package manifest

import (
	"cmp"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// signOn reads the section "sign_on". An empty section removes the provider.
func (e editor) signOn(section value) {
	old := cmp.Or(e.SignOn, &config.SignOn{})
	if section.node == nil {
		return
	}
	e.SignOn = nil
	if isNull(section.node) {
		return
	}
	s := &config.SignOn{Meta: old.Meta}
	var allowPrivate *bool
	var secret *value
	section.fields(fields{
		"name":          into(&s.Name, value.name),
		"issuer":        func(v value) { s.Issuer = config.NormalIssuer(v.expand(v.text()).Value) },
		"client_id":     func(v value) { s.ClientID = trimmed(v.expand(v.text())).Value },
		"client_secret": func(v value) { secret = &v },
		"allow_private": optional(&allowPrivate, value.boolean),
		"scopes":        each(&s.Scopes, value.text),
		"domains":       each(&s.Domains, func(v value) string { return config.NormalDomain(v.text()) }),
		"claim":         into(&s.Claim, value.text),
		"roles":         lists(&s.Roles, strings.ToLower, value.text),
		"groups":        lists(&s.Groups, strings.ToLower, value.text),
		"pause_after":   into(&s.PauseAfter, value.period),
	})
	// Neither the stored secret nor what an operator has allowed follows to another issuer.
	kept := config.SignOn{AllowPrivate: e.ImpliesPrivate(s.Issuer)}
	if s.Issuer == old.Issuer {
		kept = *old
	}
	if secret != nil {
		s.ClientSecret = trimmed(secret.secret(secret.text(), admin.Placeholder, kept.ClientSecret))
	}
	s.AllowPrivate = kept.AllowPrivate
	if allowPrivate != nil {
		s.AllowPrivate = *allowPrivate
	}
	e.SignOn = s
	e.MarkListed(s)
}
