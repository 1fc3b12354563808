package admin

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file validates a server: how it is reached, and its rules for tools, prompts and resources.

var (
	headerName     = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	reservedHeader = regexp.MustCompile(
		`^(mcp-.*|host|accept|content-type|content-length|connection|transfer-encoding|last-event-id)$`,
	)
)

// IsReservedHeader reports whether the gateway sets a header itself, so that no setting may give it.
func IsReservedHeader(name string) bool { return reservedHeader.MatchString(strings.ToLower(name)) }

func (d *Draft) checkServer(at config.Path, server *config.Server) {
	d.checkSlug(at.To("name"), "the name", server.Name)
	if server.Name == "admin" {
		d.Refuse(at.To("name"), "the name is reserved, since admin:* scopes are for admins alone")
	}
	hasURL := server.URL != (config.Secret{})
	hasCommand := len(server.Command) > 0
	switch {
	case hasURL && hasCommand:
		d.Refuse(at.To("command"), "it has both a url and a command: keep one")
	case hasURL:
		d.checkEndpoint(at, server.Service())
		d.checkOAuth(at, server)
		d.refuseIneffective(at, "on a server that has a url", map[string]bool{
			"env":         len(server.Env) > 0,
			"cwd":         server.Dir != "",
			"shared":      server.Shared,
			"allow_roots": server.AllowRoots,
		})
	case hasCommand:
		d.checkCommand(at, server)
		d.refuseIneffective(at, "on a server that has a command", map[string]bool{
			"headers": len(server.Headers) > 0, "allow_private": server.AllowPrivate, "oauth": server.UsesOAuth(),
		})
	default:
		d.Refuse(at.To("url"), "it needs a url or a command")
	}
	if server.Mode != "" {
		checkOneOf(d, at.To("mode"), "mode", server.Mode, config.Modes)
	}
	if server.Pin != "" {
		checkOneOf(d, at.To("pin"), "kind of pin", server.Pin, config.Pins)
	}
	d.checkApprovers(at.To("approvers"), server.Approvers)
	d.checkNotify(at, server.Notify)
	for _, pattern := range slices.Sorted(maps.Keys(server.Tools)) {
		d.checkToolRule(at.To("tools", pattern), pattern, server.Tools[pattern])
	}
	for _, pattern := range slices.Sorted(maps.Keys(server.Resources)) {
		d.checkNeededScopes(at.To("resources", pattern), pattern, server.Resources[pattern])
	}
	for _, pattern := range slices.Sorted(maps.Keys(server.Prompts)) {
		d.checkNeededScopes(at.To("prompts", pattern), pattern, server.Prompts[pattern])
	}
}

// refuseIneffective refuses each of these settings that is set.
// It would have no effect, and whoever wrote it expects one.
func (d *Draft) refuseIneffective(at config.Path, where string, set map[string]bool) {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if set[key] {
			d.Refuse(at.To(key), "%s has no effect %s", key, where)
		}
	}
}

// checkEndpoint checks an address and its headers. Its messages quote no value, since any may hold a credential.
func (d *Draft) checkEndpoint(at config.Path, service config.Service) {
	u, err := url.Parse(service.URL.Value)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		d.Refuse(at.To("url"), "the url must be a whole http or https address, such as https://mcp.example.com/mcp")
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(service.Headers)) {
		at := at.To("headers", name)
		folded := strings.ToLower(name)
		switch {
		case !headerName.MatchString(name):
			d.Refuse(at, "a header's name has a space or another character that HTTP does not allow: write Name: value")
		case IsReservedHeader(name):
			d.Refuse(at, "the header %s is set by the gateway itself", name)
		case seen[folded]:
			d.Refuse(at, "the header %s is given twice", name)
		case strings.ContainsFunc(service.Headers[name].Value, unicode.IsControl):
			d.Refuse(at, "the header %s has a line break or another control character in its value", name)
		}
		seen[folded] = true
	}
}

func (d *Draft) checkCommand(at config.Path, server *config.Server) {
	if server.Command[0] == (config.Secret{}) {
		d.Refuse(at.To("command"), "the command's first word must name a program")
	}
	for _, name := range slices.Sorted(maps.Keys(server.Env)) {
		if name == "" || strings.ContainsAny(name, "= \x00") {
			d.Refuse(at.To("env", name), "a variable's name is empty, or has = or a space in it: write NAME: value")
		}
	}
}

func (d *Draft) checkToolRule(at config.Path, pattern string, rule config.ToolRule) {
	if rule.Risk != "" {
		checkOneOf(d, at.To("risk"), "risk level", rule.Risk, config.Risks)
	}
	d.checkPresentation(at, rule)
	d.checkNeededScopes(at.To("scopes"), pattern, rule.Scopes)
	d.checkNeededScopes(at.To("resources"), pattern, rule.Resources)
	for _, kind := range slices.Sorted(maps.Keys(rule.Bind)) {
		if !slug.MatchString(kind) || len(rule.Bind[kind]) == 0 || slices.ContainsFunc(rule.Bind[kind], isBadField) {
			d.Refuse(at.To("bind", kind),
				"bind takes a type of resource and the argument that holds its id, as in project: project_id")
		}
	}
}

// checkNeededScopes checks the scopes that a tool, a prompt or a resource needs. What is its name or pattern.
func (d *Draft) checkNeededScopes(at config.Path, what string, scopes []string) {
	for _, scope := range scopes {
		d.checkScope(at.To(scope), scope)
		if config.IsGlob(scope) {
			d.Refuse(at,
				"%s needs the scope %q, but * works only in the scopes that people and agents hold", what, scope)
		}
	}
}
