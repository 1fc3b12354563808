package form

import (
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the forms that add, edit and remove a channel.

// AddChannel creates a channel of one type. No form changes the type later.
func AddChannel(channelType config.ChannelType) Form {
	return Form{Edit: func(in *Input) {
		c := &config.Channel{Type: channelType}
		in.Channels = append(in.Channels, c)
		in.readChannel(c)
	}}
}

// EditChannel changes the channel with this id.
func EditChannel(id string) Form {
	return Form{
		Values: func(tenant *snapshot.Snapshot) url.Values {
			return channelValues(tenant, config.ByID(tenant.Channels, id))
		},
		Edit: func(in *Input) { in.readChannel(config.ByID(in.Channels, id)) },
	}
}

// RemoveChannel deletes the channel with this id, and takes it off the servers and policies that name it.
func RemoveChannel(id string) Form {
	f := EditChannel(id)
	f.Edit = func(in *Input) {
		c := config.ByID(in.Channels, id)
		for _, list := range notifyLists(in.Tenant) {
			list.remove(c.Name)
		}
		in.Channels = slices.DeleteFunc(in.Channels, func(other *config.Channel) bool { return other == c })
	}
	return f
}

// ChannelPage returns what the form of a channel shows apart from its values. A new channel has only its type.
func ChannelPage(tenant *snapshot.Snapshot, actor access.Actor, c *config.Channel) page.ChannelForm {
	shown := page.ChannelForm{
		ID:              c.ID,
		Name:            c.Name,
		Type:            c.Type,
		Placeholder:     admin.Placeholder,
		MayAllowPrivate: actor.IsOperator(),
	}
	for _, list := range notifyLists(&tenant.Tenant) {
		if list.field == "servers" {
			shown.Servers = append(shown.Servers, list.owner)
		} else {
			shown.Policies = append(shown.Policies, list.owner)
		}
	}
	return shown
}

// A notifyList is the list of channels of one server or policy. A channel's form has a checkbox for each such list.
type notifyList struct {
	// field is "servers" or "policies", and owner is the name of the server or the policy.
	field, owner string
	channels     *[]string
}

// notifyLists returns the lists of all servers, and of the policies that hold calls for approval.
func notifyLists(t *config.Tenant) []notifyList {
	var lists []notifyList
	for _, server := range t.Servers {
		lists = append(lists, notifyList{field: "servers", owner: server.Name, channels: &server.Notify})
	}
	for _, policy := range t.Policies {
		if policy.Confirmation.Holds() {
			lists = append(lists, notifyList{field: "policies", owner: policy.Name, channels: &policy.Notify})
		}
	}
	return lists
}

// remove takes a channel off the list, in whatever letter case the list has it.
func (l notifyList) remove(name string) {
	kept := slices.DeleteFunc(*l.channels, func(listed string) bool { return strings.EqualFold(listed, name) })
	*l.channels = distinct[string](kept)
}

// put makes the list have a channel under its present name. A list that needs no change keeps its order.
func (l notifyList) put(c *config.Channel, oldName string) {
	if c.Name == oldName && notify.IsListed(*l.channels, c) {
		return
	}
	l.remove(oldName)
	*l.channels = distinct[string](append(*l.channels, c.Name))
}

// channelBoxes returns the values of a server's or a policy's field "notify", each spelled as its channel is.
func channelBoxes(tenant *snapshot.Snapshot, list []string) (names []string) {
	for _, name := range list {
		if c := admin.Find(tenant.Channels, name); c != nil {
			names = append(names, c.Name)
		}
	}
	return names
}

// channelValues returns a channel's fields without its secrets, or nil for no channel.
func channelValues(tenant *snapshot.Snapshot, c *config.Channel) url.Values {
	if c == nil {
		return nil
	}
	about := sender.Describe(c.Type)
	values := serviceValues(c.Service)
	values.Set("name", c.Name)
	values.Set(sender.KeyURL, admin.ShownChannelURL(c))
	values["alerts"] = TickedValues(c.Alerts)
	if c.Secret != (config.Secret{}) {
		values.Set(about.SecretKey, admin.Placeholder)
	}
	if c.OAuth.ClientSecret != (config.Secret{}) {
		values.Set(sender.KeyClientSecret, admin.Placeholder)
	}
	for _, setting := range about.Settings {
		switch setting.Key {
		case sender.KeyTokenURL:
			values.Set(setting.Key, c.OAuth.TokenURL)
		case sender.KeyClientID:
			values.Set(setting.Key, c.OAuth.ClientID)
		case sender.KeyScope:
			values.Set(setting.Key, c.OAuth.Scope)
		case sender.KeyUsername:
			values.Set(setting.Key, c.Username)
		case sender.KeyFrom:
			values.Set(setting.Key, c.From)
		case sender.KeyTo:
			values.Set(setting.Key, strings.Join(c.To, ", "))
		case sender.KeyTLS:
			values[setting.Key] = MaybeValue(new(!c.Plaintext))
		case sender.KeyHistory:
			values[setting.Key] = MaybeValue(new(!c.SkipHistory))
		}
	}
	for _, list := range notifyLists(&tenant.Tenant) {
		if notify.IsListed(*list.channels, c) {
			values.Add(list.field, list.owner)
		}
	}
	return values
}

// readChannel writes the posted fields into a channel, and into the lists of the servers and policies.
func (in *Input) readChannel(c *config.Channel) {
	old := *c
	*c = config.Channel{Meta: old.Meta, Type: old.Type, Name: in.name(), Alerts: Ticked[config.Topic](in, "alerts")}
	in.At = config.Path{"channels", c.Name}
	c.Service = in.readService(old.Service, admin.ShownChannelURL(&old))
	c.AllowPrivate = c.AllowPrivate && c.URL.Value != ""
	about := sender.Describe(c.Type)
	for _, setting := range about.Settings {
		switch setting.Key {
		case about.SecretKey:
			c.Secret = in.channelSecret(setting.Key, old.Secret, c.SameOrigin(old.Service))
		case sender.KeyUsername:
			c.Username = in.Text(setting.Key)
		case sender.KeyFrom:
			c.From = in.Text(setting.Key)
		case sender.KeyTo:
			c.To = in.Words(setting.Key)
		case sender.KeyTLS:
			c.Plaintext = in.Word(setting.Key) == "false"
		case sender.KeyHistory:
			c.SkipHistory = in.Word(setting.Key) == "false"
		}
	}
	if about.Has(sender.KeyTokenURL) {
		in.readChannelOAuth(c, &old)
	}
	for _, list := range notifyLists(in.Tenant) {
		if slices.Contains(in.Posted[list.field], list.owner) {
			list.put(c, old.Name)
		} else {
			list.remove(old.Name)
		}
	}
}

// readChannelOAuth writes the posted fields of OAuth into a channel whose URL has been read.
func (in *Input) readChannelOAuth(c, old *config.Channel) {
	c.OAuth = config.ChannelOAuth{
		TokenURL: in.Text(sender.KeyTokenURL),
		ClientID: in.Text(sender.KeyClientID),
		Scope:    in.Text(sender.KeyScope),
	}
	c.OAuth.ClientSecret = in.channelSecret(sender.KeyClientSecret, old.OAuth.ClientSecret, c.MayKeepClientSecret(old))
}

// channelSecret returns the secret that was typed. The placeholder keeps the stored one, but only for the same host.
func (in *Input) channelSecret(field string, stored config.Secret, sameHost bool) config.Secret {
	typed := in.Text(field)
	if typed != admin.Placeholder {
		return config.Secret{Value: typed}
	}
	if !sameHost {
		in.Refuse(field, "a URL now leads to another host, so type this again")
		return config.Secret{}
	}
	return stored
}
