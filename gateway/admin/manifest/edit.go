package manifest

import (
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file merges the sections of a file into a draft, and reads the simple kinds of entry.

// An editor writes a file's entries into a draft. An entry is the whole of its item: a key that
// it leaves out goes back to its default. Only what a file cannot say is kept from the stored item.
type editor struct {
	*admin.Draft
	// usersByEmail is set once the users are read.
	usersByEmail map[string]*config.User
}

// topKeys are the keys that a file may have at its top level.
var topKeys = []string{
	"agents", "assume", "channels", "clients", "groups", "guardrails", "policies", "servers", "settings", "sign_on",
	"tenant", "tests", "users",
}

// holdsAnchors reports whether a top-level key starts with x-, and so is only a place for anchors.
func holdsAnchors(v value) bool { return strings.HasPrefix(v.key, "x-") }

// sections returns, for each top-level key, its value in each part that has it.
func (f *File) sections() map[string][]value {
	sections := map[string][]value{}
	known := fields{}
	for _, key := range topKeys {
		known[key] = func(v value) { sections[key] = append(sections[key], v) }
	}
	known["tenant"] = func(v value) { v.word() }
	for _, p := range f.parts {
		top := f.top(p)
		top.dispatch(slices.DeleteFunc(top.pairs(), holdsAnchors), known)
	}
	return sections
}

// only returns a section that is no list, and so cannot be spread over files. Its node is nil if no file has it.
func only(section []value) value {
	if len(section) == 0 {
		return value{}
	}
	for _, again := range section[1:] {
		again.at = nil
		again.refuse("%s is also %s: only one file of a folder may have it", again.key, section[0].seenFrom(again.place))
	}
	return section[0]
}

// read edits the draft section by section. Users come before agents, which refer to them.
func (e editor) read(f *File) {
	sections := f.sections()
	f.testSections = sections["tests"]
	if f.assumes {
		addAssumed(sections)
	}
	e.settings(only(sections["settings"]))
	e.signOn(only(sections["sign_on"]))
	e.Groups = merge(e, sections["groups"], e.Groups, "name", value.word, readGroup)
	e.Users = merge(e, sections["users"], e.Users, "email", value.word, e.user)
	e.usersByEmail = map[string]*config.User{}
	for _, user := range e.Users {
		e.usersByEmail[user.Email] = user
	}
	e.Agents = merge(e, sections["agents"], e.Agents, "name", value.name, e.agent)
	e.Clients = merge(e, sections["clients"], e.Clients, "id", value.text, readClient)
	e.Servers = merge(e, sections["servers"], e.Servers, "name", value.word, e.server)
	e.Policies = merge(e, sections["policies"], e.Policies, "name", value.name, readPolicy)
	e.Guardrails = merge(e, sections["guardrails"], e.Guardrails, "name", value.name, e.guardrail)
	e.Channels = merge(e, sections["channels"], e.Channels, "name", value.name, e.channel)
	if f.offline {
		giveMailSchemes(e.Channels)
	}
}

// An entry is one item of a section.
type entry struct {
	value
	name  string
	pairs []value
}

// fields passes each key of the entry to its reader.
func (e entry) fields(known fields) { e.dispatch(e.pairs, known) }

// merge returns a section's items in the file's order, and then the stored ones that it does not list.
// read gets the stored item of the same name, or nil.
func merge[T config.Item](
	e editor,
	section []value,
	stored []T,
	nameKey string,
	nameOf func(value) string,
	read func(entry, T) T,
) []T {
	byName := map[string]T{}
	for _, item := range stored {
		byName[strings.ToLower(item.Key())] = item
	}
	var items []T
	listed := map[string]place{}
	for _, it := range entries(section, nameKey, nameOf) {
		folded := strings.ToLower(it.name)
		if first, twice := listed[folded]; twice {
			it.at = it.at.To(it.name, "")
			it.refuse("it is listed twice: it is also %s", first.seenFrom(it.place))
			continue
		}
		listed[folded] = it.place
		it.value = it.under(it.name)
		old, exists := byName[folded]
		item := read(it, old)
		if exists {
			*item.Stored() = *old.Stored()
		}
		e.MarkListed(item)
		items = append(items, item)
	}
	for _, item := range stored {
		if listed[strings.ToLower(item.Key())].part == nil {
			items = append(items, item)
		}
	}
	return items
}

// entries returns the entries of a section with their names, which stand under nameKey.
func entries(section []value, nameKey string, nameOf func(value) string) []entry {
	var found []entry
	for _, v := range joined(section) {
		mistakes := len(v.file.mistakes)
		pairs := v.pairs()
		if i := slices.IndexFunc(pairs, func(p value) bool { return p.key == nameKey }); i >= 0 {
			if name := nameOf(pairs[i]); name != "" {
				found = append(found, entry{value: v, name: name, pairs: pairs})
			}
		} else if len(v.file.mistakes) == mistakes {
			v.refuse("%s needs the key %q", v.key, nameKey)
		}
	}
	return found
}

// joined returns the entries that a section has in all the files together.
func joined(section []value) (all []value) {
	for _, inFile := range section {
		for _, v := range inFile.list() {
			v.key = "each entry of " + inFile.key
			all = append(all, v)
		}
	}
	return all
}

// alreadyRead is the reader of the key that names an entry, which merge has read.
func alreadyRead(value) {}

// settings reads the section "settings". Without it they stay as they are.
func (e editor) settings(section value) {
	if section.node == nil {
		return
	}
	e.Settings = config.Settings{Meta: e.Settings.Meta, Retention: map[config.Risk]config.Duration{}}
	e.MarkListed(&e.Settings)
	section.fields(fields{
		"second_admin":        into(&e.Settings.SecondAdmin, value.boolean),
		"listed_clients_only": into(&e.Settings.ListedClientsOnly, value.boolean),
		"retention": func(v value) {
			for _, level := range v.pairs() {
				risk := strings.ToLower(level.key)
				e.Settings.Retention[config.Risk(risk)] = level.under(risk).period()
			}
		},
	})
}

func readClient(it entry, _ *config.Client) *config.Client {
	client := &config.Client{ClientID: it.name}
	it.fields(fields{
		"id": alreadyRead, "name": into(&client.Name, value.name), "redirect_uris": each(&client.RedirectURIs, value.text),
		"blocked": into(&client.Blocked, value.boolean), "allow_private": into(&client.AllowPrivate, value.boolean),
	})
	return client
}

func readGroup(it entry, _ *config.Group) *config.Group {
	group := &config.Group{Name: it.name}
	it.fields(fields{"name": alreadyRead, "scopes": each(&group.Scopes, value.scope)})
	return group
}

// user reads a user. One that is disabled, or an operator, stays so unless the entry says otherwise.
func (e editor) user(it entry, old *config.User) *config.User {
	user := &config.User{Email: it.name}
	if old == nil {
		old = &config.User{}
		user.ID = e.NewID("usr")
	}
	user.Since, user.Disabled = old.Since, old.Disabled
	var operator *bool
	it.fields(fields{
		"email": alreadyRead, "name": into(&user.Name, value.text), "role": word(&user.Role),
		"groups": each(&user.Groups, value.word), "scopes": each(&user.Scopes, value.scope),
		"operator": optional(&operator, value.boolean), "disabled": into(&user.Disabled, value.boolean),
	})
	user.Operator = old.Operator && user.Role == config.Admin
	if operator != nil {
		e.SetOperator(user, *operator)
	}
	return user
}

// agent reads an agent. One that is disabled stays so unless the entry says otherwise.
func (e editor) agent(it entry, old *config.Agent) *config.Agent {
	agent := config.NewAgent(it.name, "")
	if old != nil {
		agent.Disabled = old.Disabled
		agent.DisabledByUser = old.DisabledByUser
	}
	it.fields(fields{
		"name":   alreadyRead,
		"user":   into(&agent.UserID, e.userID),
		"role":   word(&agent.Role),
		"scopes": each(&agent.Scopes, value.scope),
		"wait": func(v value) {
			v.fields(fields{
				"first":  into(&agent.Wait.First, value.duration),
				"repeat": optional(&agent.Wait.Repeat, value.duration),
			})
		},
		"pending_as_error": into(&agent.PendingAsError, value.boolean),
		"rate_limit":       into(&agent.RateLimit, value.integer),
		"disabled":         into(&agent.Disabled, value.boolean),
	})
	return agent
}

// userID reads an address, and returns the id of the user who has it.
func (e editor) userID(v value) string {
	email := v.word()
	if user := e.usersByEmail[email]; user != nil {
		return user.ID
	}
	if email != "" {
		v.refuse("there is no user %q%s", email, config.Suggest(email, config.Names(e.Users)))
	}
	return ""
}
