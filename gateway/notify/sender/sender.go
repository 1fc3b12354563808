// Package sender has one Sender for each type of channel, each in a file of its own. A Sender holds all that
// Countersign knows about its service, so the outbox, the validation, the manifest and the console ask this package.
//
// To add a type, write its file and add it to the list senders.
package sender

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
)

// A Sender is one type of channel.
type Sender interface {
	// Describe says what the type is called, which settings it has, and how its service must be treated.
	Describe() Description
	// Validate returns what is wrong with a channel's settings. It quotes neither the URL nor the secret.
	Validate(channel *config.Channel) []Problem
	// Send makes one attempt to deliver a message. It returns nil if the service has accepted it.
	Send(ctx context.Context, m *Message) *Failure
}

// senders has every type of channel, in the order in which the console offers them.
var senders = []Sender{mailSender{}, slackSender{}, teamsSender{}, pagerDutySender{}, webhookSender{}, feedSender{}}

// A Description has the facts about a type of channel.
type Description struct {
	Type config.ChannelType
	// Name and Summary are for a person who chooses a type.
	Name, Summary string
	// Settings are those that a channel of this type has beside its name and its alerts.
	Settings []Setting
	// SecretKey is the key of the setting that is stored in Channel.Secret. It is empty if the URL is the secret.
	SecretKey string
	// Pace is the time between two messages that keeps within the service's documented rate.
	Pace time.Duration
	// Quota is nil unless the service also limits the posts in a longer period.
	Quota *Quota
	// KeepsIncidents means that a message opens an incident, which stays open until a Message with Resolve ends it.
	KeepsIncidents bool
}

// A Quota allows a burst of posts, and then one at a time as they are earned back. So a period holds at most Burst
// posts, one test, and one post for each Every in it. Messages that would have to wait go out together, as Parts.
type Quota struct {
	Burst int
	Every time.Duration
	// MaxParts is how many messages fit in one post.
	MaxParts int
}

// A Setting is one thing that an admin sets on a channel.
type Setting struct {
	// Key names the setting in a manifest and in a form. It is the type's SecretKey or one of the Key constants.
	Key string
	// Label and Help are for the person who fills it in.
	Label, Help string
}

// The keys of the settings that config.Channel has a field for.
const (
	KeyURL      = "url"
	KeyHeaders  = "headers"
	KeyUsername = "username"
	KeyFrom     = "from"
	// KeyTo lists recipients. A type that has it is sent one message for each recipient.
	KeyTo  = "to"
	KeyTLS = "tls"
	// KeyHistory says whether a feed also sends the records from before it was added.
	KeyHistory = "history"

	KeyTokenURL     = "token_url"
	KeyClientID     = "client_id"
	KeyClientSecret = "client_secret"
	KeyScope        = "scope"
)

// OAuthKeys are the keys of config.ChannelOAuth. A type has all of them or none.
var OAuthKeys = []string{KeyTokenURL, KeyClientID, KeyClientSecret, KeyScope}

// secretHelp is the help for a setting that is a secret.
const secretHelp = "It is stored encrypted, and not shown again." //nolint:gosec // it is no credential

// Has reports whether the type has the setting with this key.
func (d Description) Has(key string) bool {
	return slices.ContainsFunc(d.Settings, func(s Setting) bool { return s.Key == key })
}

// A Problem is one thing that is wrong with a channel's settings.
type Problem struct {
	// At is the setting's key, followed by the item if the setting is a list.
	At      []string
	Message string
}

func problemAt(key, message string) Problem { return Problem{At: []string{key}, Message: message} }

// For returns the Sender of a type, or nil if there is no such type.
func For(channelType config.ChannelType) Sender {
	for _, s := range senders {
		if s.Describe().Type == channelType {
			return s
		}
	}
	return nil
}

// Describe returns the description of a type. It is empty if there is no such type.
func Describe(channelType config.ChannelType) Description {
	s := For(channelType)
	if s == nil {
		return Description{}
	}
	return s.Describe()
}

// Types lists the types of channel.
func Types() []config.ChannelType {
	types := make([]config.ChannelType, len(senders))
	for i, s := range senders {
		types[i] = s.Describe().Type
	}
	return types
}
