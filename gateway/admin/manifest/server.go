package manifest

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// server reads an entry of the section "servers". Its pinned catalog is kept.
func (e editor) server(it entry, old *config.Server) *config.Server {
	old = cmp.Or(old, &config.Server{})
	s := &config.Server{Name: it.name, Catalog: old.Catalog}
	var oauthSection *value
	service := e.service(it, old.Service(), admin.ShownURL(old.URL), fields{
		"oauth":   func(v value) { oauthSection = &v },
		"name":    alreadyRead,
		"command": func(v value) { s.Command = v.command(old.Command) },
		"env":     func(v value) { s.Env = v.secrets(old.Env, func(s config.Secret) config.Secret { return s }) },
		"cwd":     func(v value) { s.Dir = v.expand(v.text()).Value },

		"shared":            into(&s.Shared, value.boolean),
		"allow_roots":       into(&s.AllowRoots, value.boolean),
		"trust_annotations": into(&s.TrustAnnotations, value.boolean),
		"mode":              func(v value) { s.Mode = config.Mode(v.word()).Stored() },
		"pin":               func(v value) { s.Pin = config.Pin(v.word()).Stored() },
		"approvers":         each(&s.Approvers, value.word),
		"timeout":           into(&s.Timeout, value.period),
		"capture":           into(&s.Capture, value.period),
		"tools":             into(&s.Tools, value.toolRules),
		"resources":         lists(&s.Resources, strings.TrimSpace, value.scope),
		"prompts":           lists(&s.Prompts, strings.TrimSpace, value.scope),
		"notify":            each(&s.Notify, value.name),
	})
	// A command from the console may have no folder. Its relative paths must not move to where an export is saved.
	keepsNoFolder := s.Dir == "" && old.Dir == "" && slices.Equal(s.Argv(), old.Argv())
	if len(s.Command) > 0 && !filepath.IsAbs(s.Dir) && !keepsNoFolder {
		s.Dir = filepath.Join(it.part.source.Dir, s.Dir)
	}
	s.URL, s.Headers, s.AllowPrivate = service.URL, service.Headers, service.AllowPrivate
	if e.Actor.IsToken() && !e.mayKeepSecrets(service, old.Service()) {
		old = &config.Server{}
	}
	s.OAuth = oauth(oauthSection, s, old)
	return s
}

// service reads an entry that has the keys of a service beside its own. An export gives the old URL as shownURL.
func (e editor) service(it entry, old config.Service, shownURL string, own fields) (s config.Service) {
	var allowPrivate *bool
	var headers *value
	known := fields{
		"url":           func(v value) { s.URL = trimmed(v.secret(v.text(), shownURL, old.URL)) },
		"headers":       func(v value) { headers = &v },
		"allow_private": optional(&allowPrivate, value.boolean),
	}
	maps.Copy(known, own)
	it.fields(known)
	if !e.mayKeepSecrets(s, old) {
		old.Headers = nil
	}
	if headers != nil {
		s.Headers = headers.secrets(old.Headers, trimmed)
	}
	switch {
	case allowPrivate != nil:
		s.AllowPrivate = *allowPrivate
	case s.URL.Value == old.URL.Value:
		s.AllowPrivate = old.AllowPrivate
	default:
		s.AllowPrivate = e.ImpliesPrivate(s.URL.Value)
	}
	return s
}

// lists returns a reader that stores a mapping whose values are lists.
func lists(field *map[string][]string, key func(string) string, read func(value) string) func(value) {
	return func(v value) {
		*field = map[string][]string{}
		for _, item := range v.pairs() {
			name := key(item.key)
			list := (*field)[name]
			each(&list, read)(item.under(name))
			if len(list) == 0 {
				item.under(name).refuse("%s has no value: give it one, or leave the key out", item.key)
			}
			(*field)[name] = list
		}
	}
}

// toolRules reads a mapping from tool names and globs to their rules.
func (v value) toolRules() map[string]config.ToolRule {
	rules := map[string]config.ToolRule{}
	for _, item := range v.pairs() {
		var rule config.ToolRule
		item.under(item.key).fields(fields{
			"risk": word(&rule.Risk), "scopes": each(&rule.Scopes, value.scope),
			"resources": each(&rule.Resources, value.scope), "bind": lists(&rule.Bind, strings.ToLower, value.text),
			"destructive": optional(&rule.Destructive, value.boolean),
			"reversible":  optional(&rule.Reversible, value.boolean),
			"effects":     into(&rule.Effects, value.text), "affects": into(&rule.Affects, value.text),
			"summary": into(&rule.Summary, value.summary),
			"display": into(&rule.Display, value.displayTypes),
			"preview": into(&rule.Preview, value.preview),
		})
		rules[item.key] = rule
	}
	return rules
}

// summary reads the template of a summary. Without quotes, YAML takes one that starts with a brace for a mapping.
func (v value) summary() string {
	if !v.is(yaml.ScalarNode, `text in quotes, such as "Refund {amount}"`) {
		return ""
	}
	return v.text()
}

// displayTypes reads a mapping from the names of arguments to their types.
func (v value) displayTypes() map[string]config.DisplayType {
	types := map[string]config.DisplayType{}
	for _, item := range v.pairs() {
		if text := item.under(item.key).text(); text != "" {
			types[item.key] = config.NormalDisplayType(text)
		}
	}
	return types
}

// preview reads the tool that a preview calls, and where its arguments come from.
func (v value) preview() (preview config.Preview) {
	if !v.is(yaml.MappingNode, "a tool with its arguments, such as {tool: get_order, arguments: {id: order}}") {
		return preview
	}
	v.fields(fields{
		"tool": into(&preview.Tool, value.text),
		"arguments": func(v value) {
			preview.Arguments = map[string]string{}
			for _, item := range v.pairs() {
				preview.Arguments[item.key] = item.under(item.key).text()
			}
		},
	})
	return preview
}
