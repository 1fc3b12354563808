package sender

import (
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// This file has what a Sender is given to send, and what it returns if it could not.

// Timeout is how long a service has to accept one message.
const Timeout = 20 * time.Second

// A Message is what one delivery says. Its texts are plain, and they contain names that agents and servers chose,
// so a Sender must keep its service from reading them as markup.
type Message struct {
	Channel *config.Channel
	// ID is the same in every attempt to deliver the message.
	ID string
	// Thread is the same in all messages about one alert, or about one agent's requests for one tool.
	Thread string
	// Resolve means that the message only ends its thread's incident. Only a type that keeps incidents gets one.
	Resolve bool
	// Event says what has happened, such as "request.held" or "alert.anomalies".
	Event string
	// At is when it happened, and SentAt is the time of this attempt.
	At, SentAt time.Time
	// To is the recipient, for a type that has the setting KeyTo.
	To string

	// Title is one line, and Lines are the text below it.
	Title string
	Lines []string
	// Link is the address of a page in the console, and LinkLabel says what that page is for.
	Link, LinkLabel string
	// Requests is nil unless the message is about requests.
	Requests *Requests
	// Parts are the messages that this one carries in place of Lines. Only a type that has a Quota gets any.
	Parts []Part
	// Records are a batch of the log, each as a line of an export in JSON Lines. Only a feed gets any.
	Records []string

	// TenantName and Host say where the message comes from. Host is that of the gateway's public URL.
	TenantName, Host string
	// Keys are the installation's, for a Sender that signs its messages.
	Keys *store.Keys
	// Tokens are those of this process, for a Sender that signs in by OAuth.
	Tokens *TokenCache
}

// A Part is one message as a line in another.
type Part struct {
	// Text has at most MaxPartText bytes.
	Text, Link string
}

// MaxPartText bounds the text of a Part, so that a Sender knows how many fit in a post.
const MaxPartText = 350

// Text returns the lines as one text.
func (m *Message) Text() string { return strings.Join(m.Lines, "\n") }

// Requests are one agent's pending requests for one tool.
type Requests struct {
	AgentName, UserEmail, Server string
	// Tool is the tool's exact name. ShownTool is that name on one short line, with invisible characters shown.
	Tool, ShownTool string
	Risk            config.Risk
	// Each has the requests, oldest first.
	Each []Request
}

// A Request is one pending request.
type Request struct {
	ID, Link  string
	ExpiresAt time.Time
}

// A Failure says why a message was not delivered, and when to try again.
type Failure struct {
	// Cause is shown to admins.
	Cause string
	// Permanent means that the same message would be refused again.
	Permanent bool
	// OnlyThisMessage means that the channel's other messages may well succeed. Otherwise they wait too.
	OnlyThisMessage bool
	// Gone means that a push service no longer knows the browser.
	Gone bool
	// TooLarge means that the service refused the message for its size.
	TooLarge bool
	// RetryAfter is the least time that the service wants before the next attempt.
	RetryAfter time.Duration
}
