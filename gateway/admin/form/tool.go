package form

import (
	"net/url"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// Tool edits what admins say of the tools that a name or a glob selects. A rule that says nothing is removed.
func Tool(server, pattern string) Form {
	return Form{
		Values: func(tenant *snapshot.Snapshot) url.Values {
			s := tenant.Server(server)
			if s == nil {
				return nil
			}
			rule := s.Tools[pattern]
			return url.Values{
				"risk": {string(rule.Risk)}, "destructive": Choice(rule.Destructive), "reversible": Choice(rule.Reversible),
				"effects": {rule.Effects}, "affects": {rule.Affects}, "scopes": {strings.Join(rule.Scopes, ", ")},
				"resources": {strings.Join(rule.Resources, ", ")}, "bind": Rows(rule.Bind),
			}
		},
		Edit: func(in *Input) {
			in.At = admin.Path{"servers", server, "tools", pattern}
			s := config.Find(in.Servers, server)
			rule := s.Tools[pattern]
			rule.Risk, rule.Destructive, rule.Reversible = config.Risk(in.Word("risk")), in.Maybe("destructive"), in.Maybe("reversible")
			rule.Effects, rule.Affects, rule.Scopes = in.Text("effects"), in.Text("affects"), in.Scopes("scopes")
			rule.Resources, rule.Bind = in.Scopes("resources"), in.Table("bind", strings.ToLower, strings.TrimSpace)
			setRule(s, pattern, rule)
		},
	}
}

func setRule(s *config.Server, pattern string, rule config.ToolRule) {
	if s.Tools == nil {
		s.Tools = map[string]config.ToolRule{}
	}
	s.Tools[pattern] = rule
	if config.Fingerprint(rule) == config.Fingerprint(config.ToolRule{}) {
		delete(s.Tools, pattern)
	}
}

// AcceptCatalog admits what a server offers, if that is still what its field "catalog" stands for.
func AcceptCatalog(server string, posted url.Values) Form {
	return Form{
		Proposal: admin.Proposal{Accept: []string{posted.Get("catalog")}},
		Edit: func(in *Input) {
			if s := config.Find(in.Servers, server); s == nil || admin.OfferFingerprint(s) != in.Text("catalog") {
				in.Refuse("", "the server has changed again since you opened this page, so nothing was accepted: this is what it offers now")
			}
		},
	}
}
