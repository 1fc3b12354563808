package admin

import (
	"fmt"
	"maps"
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file validates a whole draft, and has the checks of names, scopes, people and agents. Each check notes its
// problems with Draft.Refuse and goes on, so that all of them are reported at once.

var (
	// A slug is a name that is safe in URLs, in scopes and, for a server, before "__" in the names of tools.
	slug = regexp.MustCompile(`^[a-z0-9]+([_.-][a-z0-9]+)*$`)
	// A joiner is invisible, but Persian and Indian names and emoji are spelled with it.
	joiner = regexp.MustCompile(`\B[\x{200C}\x{200D}]\B`)
)

const maxSlugLength = 48

// validate returns all that is wrong with the draft. The tools of unread servers are not known yet.
func (d *Draft) validate(unread []*config.Server) Problems {
	d.groupNames = GroupNames(d.Tenant)
	d.checkSlug(config.Path{"tenant"}, "the tenant's name", d.Name)
	for _, risk := range slices.Sorted(maps.Keys(d.Settings.Retention)) {
		checkOneOf(d, config.Path{"settings", "retention", string(risk)}, "risk level", risk, config.Risks)
	}
	d.checkSignOn()
	checkEach(d, "groups", d.Groups, d.checkGroup)
	checkEach(d, "users", d.Users, d.checkUser)
	users := byID(d.Users)
	checkEach(d, "agents", d.Agents, func(at config.Path, agent *config.Agent) { d.checkAgent(at, agent, users) })
	checkEach(d, "clients", d.Clients, d.checkClient)
	checkEach(d, "servers", d.Servers, d.checkServer)
	checkEach(d, "policies", d.Policies, d.checkPolicy)
	checkEach(d, "guardrails", d.Guardrails, d.checkGuardrail)
	checkEach(d, "channels", d.Channels, d.checkChannel)
	d.checkToolNames(unread)
	d.checkPresentedNames(unread)
	d.checkAdmins()
	return d.problems
}

// checkAdmins keeps a tenant from locking itself out.
func (d *Draft) checkAdmins() {
	admins := len(slices.DeleteFunc(slices.Clone(d.Users), func(u *config.User) bool { return !isAdmin(u) }))
	operatorOfThisTenant := d.Actor.IsOperator() && d.Stored.User(d.Actor.User.ID) != nil
	if i := slices.IndexFunc(d.Stored.Users, isAdmin); i >= 0 && admins == 0 {
		d.Refuse(config.Path{"users", d.Stored.Users[i].Email, "role"},
			"the last admin cannot be removed, disabled or given another role")
	} else if operatorOfThisTenant && !slices.ContainsFunc(d.Users, isOperator) {
		d.Refuse(config.Path{"users", d.Actor.User.Email, "operator"},
			"you are the last operator: make somebody else one first")
	}
	if d.Settings.SecondAdmin && !d.Stored.Settings.SecondAdmin && admins < 2 {
		d.Refuse(config.Path{"settings", "second_admin"}, "a second admin cannot be required while there is only one")
	}
}

// checkEach checks every item of a list, and that no two have the same name in any letter case.
func checkEach[T config.Item](d *Draft, list string, items []T, check func(config.Path, T)) {
	seen := map[string]bool{}
	for _, item := range items {
		at := config.Path{list, item.Key()}
		folded := strings.ToLower(item.Key())
		if seen[folded] {
			d.Refuse(at.To("name"), "the name is taken")
		}
		seen[folded] = true
		check(at, item)
	}
}

// checkOneOf reports whether a value is one of the choices, and refuses it if not. What names the kind of value.
func checkOneOf[T ~string](d *Draft, at config.Path, what string, value T, choices []T) bool {
	switch {
	case slices.Contains(choices, value):
		return true
	case value == "":
		d.Refuse(at, "it needs a %s%s", what, config.Suggest(value, choices))
	default:
		d.Refuse(at, "%q is not a %s%s", value, what, config.Suggest(value, choices))
	}
	return false
}

func (d *Draft) checkSlug(at config.Path, what, name string) {
	if problem := slugProblem(what, name); problem != "" {
		d.Refuse(at, "%s", problem)
	}
}

// slugProblem says why a name is no slug, or returns "" if it is one.
func slugProblem(what, name string) string {
	switch {
	case name == "":
		return what + " is missing"
	case !slug.MatchString(name) || len(name) > maxSlugLength:
		return fmt.Sprintf("%s must be at most %d letters and digits, with single - _ or . between them",
			what, maxSlugLength)
	default:
		return ""
	}
}

func (d *Draft) checkName(at config.Path, name string) {
	isInvisible := func(r rune) bool { return !unicode.IsGraphic(r) }
	invisible := strings.ContainsFunc(name, isInvisible) &&
		strings.ContainsFunc(joiner.ReplaceAllString(name, ""), isInvisible)
	if name == "" {
		d.Refuse(at, "it needs a name")
	} else if utf8.RuneCountInString(name) > config.MaxNameLength || invisible {
		d.Refuse(at, "the name %q must be one line of 1 to %d visible characters", name, config.MaxNameLength)
	}
}

func (d *Draft) checkScopes(at config.Path, scopes []string) {
	for _, scope := range scopes {
		if !isScope(scope) { // A path is made only for a problem, since a company has many thousands of scopes.
			d.checkScope(at.To("scopes", scope), scope)
		}
	}
}

func (d *Draft) checkScope(at config.Path, scope string) {
	if !isScope(scope) {
		d.Refuse(at, "%q is not a scope: write each by itself, such as files:read or files:*", scope)
	}
}

// isScope reports whether a text has only the characters of a scope, and at least one.
func isScope(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789*_./:@+-"
	return text != "" && strings.Trim(text, allowed) == ""
}

func (d *Draft) checkGroup(at config.Path, group *config.Group) {
	d.checkName(at.To("name"), group.Name)
	d.checkScopes(at, group.Scopes)
}

func (d *Draft) checkUser(at config.Path, user *config.User) {
	address, err := mail.ParseAddress(user.Email)
	if err != nil || address.Address != user.Email || user.Email != config.NormalEmail(user.Email) {
		d.Refuse(at.To("email"), "it is not an email address such as ops@example.com")
	}
	if user.Name != "" {
		d.checkName(at.To("name"), user.Name)
	}
	validRole := checkOneOf(d, at.To("role"), "role", user.Role, config.Roles)
	if validRole && user.Operator && user.Role != config.Admin {
		d.Refuse(at.To("operator"), "only an admin can be an operator")
	}
	for _, group := range user.Groups {
		d.checkName(at.To("groups", group), group)
		if strings.ContainsAny(group, ",:") {
			d.Refuse(at.To("groups", group),
				"%q is not a group: write each by its bare name, as in [finance, support]", group)
		}
	}
	d.checkScopes(at, user.Scopes)
}

func (d *Draft) checkAgent(at config.Path, agent *config.Agent, users map[string]*config.User) {
	d.checkName(at.To("name"), agent.Name)
	if users[agent.UserID] == nil {
		d.Refuse(at.To("user"), "it needs a user, whom it acts for")
	}
	if agent.Role != "" {
		checkOneOf(d, at.To("role"), "role", agent.Role, config.Roles)
	}
	if agent.RateLimit < 0 {
		d.Refuse(at.To("rate_limit"), "the rate limit is a number of calls a second, or 0 for none")
	}
	d.checkScopes(at, agent.Scopes)
}

func (d *Draft) checkApprovers(at config.Path, approvers []config.Approver) {
	for _, approver := range approvers {
		at := at.To(string(approver))
		group, isGroup := approver.Group()
		switch {
		case approver == config.Requester:
			continue
		case isGroup:
			if !slices.Contains(d.groupNames, group) {
				d.Refuse(at, "there is no group %q to approve%s", group, config.Suggest(group, d.groupNames))
			}
		case config.Find(d.Users, string(approver)) != nil:
			continue
		case slices.Contains(d.groupNames, string(approver)):
			d.Refuse(at, "the approver %q is no user; did you mean %q?", approver, "group:"+approver)
		default:
			d.Refuse(at, "the approver %q is no user, group:<name> or requester%s",
				approver, config.Suggest(string(approver), append(config.Names(d.Users), string(config.Requester))))
		}
	}
}

// GroupNames returns the groups that have an entry or a member, or that claims fill.
func GroupNames(t *config.Tenant) []string {
	names := map[string]bool{config.Everyone: true}
	for _, group := range t.Groups {
		names[group.Name] = true
	}
	if t.SignOn != nil {
		for group := range t.SignOn.Groups {
			names[group] = true
		}
	}
	for _, user := range t.Users {
		for _, group := range user.Groups {
			names[group] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
