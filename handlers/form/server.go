package form

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the forms that test, add, edit and remove a server.

// NewServer returns the values that the form for a new server starts with.
func NewServer() url.Values {
	return url.Values{"transport": {page.ByURL}, "approvers": {string(config.Requester)}}
}

// TryServer returns the form that connects to a new server and reads its tools. It saves nothing.
func TryServer() Form {
	return Form{Proposal: admin.Proposal{DryRun: true}, Edit: func(in *Input) { in.addServer() }}
}

// Tried takes the result of TryServer or AddServer. It returns the new server, and a copy of the posted fields
// with what was learned from the server: its tools and its OAuth settings.
func Tried(result *admin.Result, posted url.Values) (*snapshot.Server, url.Values) {
	in := &Input{Posted: posted}
	server := result.Snapshot.Server(in.Word("name"))
	values := maps.Clone(posted)
	values.Set("oauth", string(server.OAuth.Connect))
	values.Set("issuer", server.OAuth.Issuer)
	if slices.Contains(result.OfferingOAuth, server.Name) {
		values.Set("offers_oauth", "true")
	}
	noteUnlistedTools(server.Server, values)
	suggestForbidden(server.Catalog.Pinned, values)
	suggestClasses(server.Server, server.Catalog.Pinned, values)
	return server, values
}

// AddServer returns the form that adds a tested server, if its tools are still those that the page showed.
func AddServer(posted url.Values) Form {
	return Form{
		Proposal: admin.Proposal{Accept: []string{posted.Get("catalog")}},
		Edit: func(in *Input) {
			server := in.addServer()
			in.addPastedRules(server)
			in.readClasses(server)
			server.Mode = in.mode()
			server.Timeout = in.Period("timeout")
			server.Approvers = Ticked[config.Approver](in, "approvers")
			server.Notify = Ticked[string](in, "notify")
			in.shareWithTicked(server)
		},
	}
}

// addServer adds a server with the posted name and connection to the draft.
func (in *Input) addServer() *config.Server {
	server := &config.Server{Name: in.Word("name")}
	in.At = config.Path{"servers", server.Name}
	in.Servers = append(in.Servers, server)
	in.readConnection(server)
	return server
}

// EditServer returns the form that changes a server. The name cannot be changed, because scopes, policies
// and agents' URLs contain it. Tools are classed with the form Tool.
func EditServer(name string) Form {
	return Form{
		Values: func(tenant *snapshot.Snapshot) url.Values { return serverValues(tenant, name) },
		Edit: func(in *Input) {
			in.At = config.Path{"servers", name}
			server := config.Find(in.Servers, name)
			in.readConnection(server)
			server.Approvers = inOrderOf(server.Approvers, Ticked[config.Approver](in, "approvers"))
			server.Timeout = in.Period("timeout")
			server.TrustAnnotations = in.Bool("trust_annotations")
			server.Mode = in.mode()
			server.Pin = config.Pin(in.Word("pin")).Stored()
			server.Capture = in.Period("capture")
			server.Resources = in.ScopeTable("resources")
			server.Prompts = in.ScopeTable("prompts")
			server.Notify = inOrderOf(server.Notify, Ticked[string](in, "notify"))
			in.shareWithTicked(server)
			in.stopSharingWithUnticked(server)
		},
	}
}

func serverValues(tenant *snapshot.Snapshot, name string) url.Values {
	server := tenant.Server(name)
	if server == nil {
		return nil
	}
	values := connectionValues(server.Server)
	// The form shows no secrets. This keyed hash covers them, so that a concurrent change to one is noticed too.
	values.Set("connection", tenant.Hash([]byte(server.Target())))
	values["approvers"] = TickedValues(server.Approvers)
	values["timeout"] = PeriodValue(server.Timeout)
	values["trust_annotations"] = BoolValue(server.TrustAnnotations)
	values.Set("mode", string(server.Mode))
	values.Set("pin", string(server.Pin))
	values["capture"] = PeriodValue(server.Capture)
	values["resources"] = TableValue(server.Resources)
	values["prompts"] = TableValue(server.Prompts)
	values["notify"] = channelBoxes(tenant, server.Notify)
	for _, holder := range scopeHolders(&tenant.Tenant) {
		if slices.Contains(*holder.scopes, allScopesOf(name)) {
			values.Add(holder.field, holder.value)
		}
	}
	return values
}

// ServerPage returns what the form EditServer shows beside its fields.
func ServerPage(tenant *snapshot.Snapshot, server *snapshot.Server, operator bool) page.ServerForm {
	return page.ServerForm{
		Name:      server.Name,
		ReadScope: server.ReadScope(),
		IsCommand: len(server.Command) > 0,
		Operator:  operator,
		Sharing:   SharingChoices(tenant, server.Name),
	}
}

// RemoveServer returns the form that removes a server. It also removes the policies, guardrails and scopes that
// concern only this server, so that none of them applies to a later server of the same name.
func RemoveServer(name string) Form {
	return Form{
		Fixed:  true,
		Values: func(tenant *snapshot.Snapshot) url.Values { return serverRemovalValues(tenant, name) },
		Edit: func(in *Input) {
			in.Servers = slices.DeleteFunc(in.Servers, func(s *config.Server) bool { return s.Name == name })
			in.Policies = slices.DeleteFunc(in.Policies, func(p *config.Policy) bool { return p.Server == name })
			in.Guardrails = slices.DeleteFunc(in.Guardrails, func(g *config.Guardrail) bool { return g.Server == name })
			in.removeScopesOf(name)
		},
	}
}

// serverRemovalValues lists what would be removed with the server.
func serverRemovalValues(tenant *snapshot.Snapshot, name string) url.Values {
	server := tenant.Server(name)
	if server == nil {
		return nil
	}
	values := url.Values{"server": {server.ID}}
	for _, policy := range tenant.Policies {
		if policy.Server == name {
			values.Add("policies", policy.Name)
		}
	}
	for _, guardrail := range tenant.Guardrails {
		if guardrail.Server == name {
			values.Add("guardrails", guardrail.Name)
		}
	}
	return values
}

// removeScopesOf takes the scopes that start with a removed server's name from everybody who holds them.
// It leaves those that a remaining server needs.
func (in *Input) removeScopesOf(serverName string) {
	needed := neededScopes(in.Servers)
	isObsolete := func(held string) bool {
		if !strings.HasPrefix(held, serverName+":") {
			return false
		}
		return !slices.ContainsFunc(needed, func(scope string) bool {
			return config.Overlap(strings.ToLower(held), strings.ToLower(scope))
		})
	}
	for _, holder := range scopeHolders(in.Tenant) {
		*holder.scopes = slices.DeleteFunc(*holder.scopes, isObsolete)
	}
}

// neededScopes returns patterns for all the scopes that the servers' rules ask for.
func neededScopes(servers []*config.Server) []string {
	var needed []string
	for _, server := range servers {
		for _, rule := range server.Tools {
			needed = append(needed, rule.Scopes...)
			needed = append(needed, rule.Resources...)
			for kind := range rule.Bind {
				needed = append(needed, kind+":*")
			}
		}
		for _, scopes := range server.Resources {
			needed = append(needed, scopes...)
		}
		for _, scopes := range server.Prompts {
			needed = append(needed, scopes...)
		}
	}
	return needed
}
