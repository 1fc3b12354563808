package admin

import (
	"errors"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
)

// This file removes what a file created and no longer lists, and says what it spares.

// The values of Spared.Reason.
const (
	sparedConsole  = "console"
	sparedOwnAgent = "own_agent"
	sparedSignOn   = "sign_on"
	sparedUnknown  = "unknown"
	sparedLeaver   = "leaver"
	sparedNeeded   = "needed"
)

// pruneNotes are what a Report says about pruning.
type pruneNotes struct {
	spared    []Spared
	takenOver []ItemName
	warnings  []impact.Warning
	// whyKept has Spared.Why by the item's subject, for the items that are kept as they were.
	whyKept map[string]string
}

// prune removes those of the unlisted items that a file created. People and groups that a spared item needs are kept
// without their access. If a spared item needs anything else, validation refuses the draft.
func (d *Draft) prune(unlisted []fileItem) {
	d.pruned.whyKept = map[string]string{}
	dropped := map[config.Item]bool{}
	var spared []fileItem
	for _, it := range unlisted {
		wasUnknown := it.Stored().Origin.Source == config.FromUnknown
		d.lookUpOrigin(it)
		if it.Stored().Origin.Source == config.FromFile {
			dropped[it.Item] = true
		} else {
			d.spare(it, wasUnknown)
			spared = append(spared, it)
		}
		it.Stored().Origin.Listed = false
	}

	if dropped[&d.Settings] {
		d.Settings = config.Settings{Meta: d.Settings.Meta}
		d.Settings.Origin.Source = config.FromConsole
	}
	if dropped[d.SignOn] {
		d.SignOn = nil
	}
	d.Agents = withoutDropped(d.Agents, dropped)
	d.Clients = withoutDropped(d.Clients, dropped)
	d.Servers = withoutDropped(d.Servers, dropped)
	d.Policies = withoutDropped(d.Policies, dropped)
	d.Guardrails = withoutDropped(d.Guardrails, dropped)
	d.Channels = withoutDropped(d.Channels, dropped)

	approvers := approversOf(spared)
	d.pruneUsers(dropped, approvers)
	d.pruneGroups(dropped, approvers)
}

func withoutDropped[T config.Item](items []T, dropped map[config.Item]bool) []T {
	return slices.DeleteFunc(items, func(item T) bool { return dropped[item] })
}

// spare notes why an unlisted item that no file created stays. WasUnknown is whether the item was
// stored without an origin.
func (d *Draft) spare(it fileItem, wasUnknown bool) {
	if it.kind == "settings" && d.hadDefaultSettings() {
		return
	}
	origin := it.Stored().Origin
	user, isUser := it.Item.(*config.User)
	// The log shows that a file has edited this invited person, at a time when no file could take them over. Their
	// entry is gone, so they have left.
	if isUser && wasUnknown && origin.Listed && origin.Source == config.FromConsole {
		d.keepDisabled(user, "made in the console")
		return
	}
	reason, why := sparedConsole, "made in the console"
	switch {
	case isOwnAgent(it):
		reason, why = sparedOwnAgent, "a person's own agent"
	case origin.Source == config.FromSignOn:
		reason, why = sparedSignOn, "an account from sign-on"
	case origin.Source == config.FromUnknown:
		reason, why = sparedUnknown, "of an origin that is not recorded"
	}
	d.pruned.spared = append(d.pruned.spared, Spared{ItemName: d.nameOf(it), Reason: reason, Why: why})
	d.pruned.whyKept[it.path().Subject()] = why

	// Whoever took an entry out of the file expects it to be gone. Without a stored origin, a file may have had one.
	const disable = "they keep their access. If they have left, run countersign user disable"
	switch {
	case isUser && user.Disabled:
	case isUser && origin.Listed:
		d.warnOfSpared(it, "a file listed them, but this is "+why+", so "+disable)
	case isUser && (wasUnknown || reason == sparedUnknown):
		d.warnOfSpared(it, "no file is known to have created this account, so "+disable)
	case origin.Listed:
		d.warnOfSpared(it, "a file listed this "+it.kind+", but it is "+why+", so it stays. Remove it in the console")
	case reason == sparedUnknown:
		d.warnOfSpared(it, "no file is known to have created this "+it.kind+", so it stays. Remove it in the console")
	}
}

func (d *Draft) warnOfSpared(it fileItem, message string) {
	problem := config.Problem{At: it.path(), Message: message}
	d.pruned.warnings = append(d.pruned.warnings, impact.Warning{Problem: problem, Kind: message, Label: it.Key()})
}

// keepDisabled ends the access of a leaver whose account cannot be removed.
func (d *Draft) keepDisabled(user *config.User, because string) {
	user.Disabled = true
	d.pruned.spared = append(d.pruned.spared, Spared{
		ItemName: ItemName{Kind: "user", Name: user.Email}, Reason: sparedLeaver,
		Why: "disabled and not removed, being " + because,
	})
}

// An approverUse is an approver, with the item that names it.
type approverUse struct {
	approver config.Approver
	subject  string
}

// approversOf returns the approvers and backups that the items name.
func approversOf(items []fileItem) (uses []approverUse) {
	for _, it := range items {
		var approvers []config.Approver
		switch item := it.Item.(type) {
		case *config.Server:
			approvers = item.Approvers
		case *config.Policy:
			approvers = slices.Concat(item.Approvers, item.Backups)
		}
		for _, approver := range approvers {
			uses = append(uses, approverUse{approver, it.path().Subject()})
		}
	}
	return uses
}

// pruneUsers removes the dropped people, and disables those whom something that stays needs.
func (d *Draft) pruneUsers(dropped map[config.Item]bool, approvers []approverUse) {
	users := byID(d.Users)
	neededAs := map[string]string{} // by address
	for _, use := range approvers {
		neededAs[string(use.approver)] = "an approver in the " + use.subject
	}
	for _, agent := range d.Agents {
		user := users[agent.UserID]
		if !dropped[user] {
			continue
		}
		if d.listed[agent] {
			d.Refuse(config.Path{"agents", agent.Name, "user"}, "there is no user %q in the file", user.Email)
		}
		neededAs[user.Email] = "the user of the " + config.Path{"agents", agent.Name}.Subject()
	}
	for _, account := range d.ProviderAccounts {
		// If the account were removed, their next sign-on could create it again.
		if user := users[account.UserID]; user != nil && d.SignOn != nil {
			neededAs[user.Email] = "linked to the sign-on provider"
		}
	}
	for _, user := range d.Users {
		if dropped[user] && neededAs[user.Email] != "" {
			delete(dropped, user)
			d.keepDisabled(user, neededAs[user.Email])
		}
	}
	d.Users = withoutDropped(d.Users, dropped)
}

// pruneGroups removes the dropped groups. A group that a spared item names, and that would no longer exist, keeps or
// gets an entry without scopes.
func (d *Draft) pruneGroups(dropped map[config.Item]bool, approvers []approverUse) {
	before := slices.Clone(d.Groups)
	d.Groups = withoutDropped(d.Groups, dropped)
	remaining := GroupNames(d.Tenant)
	for _, use := range approvers {
		name, isGroup := use.approver.Group()
		if !isGroup || slices.Contains(remaining, name) {
			continue
		}
		group := &config.Group{Name: name}
		if old := config.Find(before, name); old != nil {
			group.Meta = old.Meta
		}
		group.Origin = config.Origin{Source: config.FromFile}
		d.Groups = append(d.Groups, group)
		remaining = append(remaining, name)
		d.pruned.spared = append(d.pruned.spared, Spared{
			ItemName: ItemName{Kind: "group", Name: name}, Reason: sparedNeeded,
			Why: "kept without members or scopes, being an approver in the " + use.subject,
		})
	}
}

// explainSpared adds to each problem of a spared item why an item that the file does not list has a problem at all.
func (d *Draft) explainSpared(err error) error {
	problems, _ := errors.AsType[Problems](err)
	for i, problem := range problems {
		subject := problem.At.Subject()
		if why := d.pruned.whyKept[subject]; why != "" && subject != "" {
			problems[i].Message += " (it is " + why + ", so pruning spares it: " +
				"change or remove it in the console, or keep what it needs in the file)"
		}
	}
	return err
}
