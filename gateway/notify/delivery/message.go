package delivery

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/sender"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file words the messages. The wording is the same for every type of channel.

// The longest that a title, an alert's text and a name can be, in bytes.
const (
	maxTitle     = 400
	maxAlertText = 1500
	maxName      = 160
)

// A message is one or more notices of one thread and kind, which go out together. A digest is a message that
// only carries other messages.
type message struct {
	tenant     *snapshot.Snapshot
	channel    *config.Channel
	id, thread string
	kind       notify.Kind
	// attempts counts the earlier attempts, all of which failed.
	attempts  int64
	createdAt time.Time
	// recipient is set for a channel that gets one message for each recipient.
	recipient string

	// requests are those that it is about, oldest first. They all have one agent and one tool.
	requests []*approval.Request
	// topic is set if it is about an alert, and storedAlert is that alert as the outbox holds it.
	topic       config.Topic
	storedAlert string
	// parts are the messages of a digest.
	parts []*message
	// records are the lines of a feed's batch.
	records []string

	title string
	lines []string
	// page is the page of the console that it links to, and pageLabel says what that page is for.
	page      url.URL
	pageLabel string
}

// newMessage words the notices, of which there is at least one. First is the row that was found due.
func newMessage(
	tenant *snapshot.Snapshot, channel *config.Channel, first store.Notice, notices []notice,
) (*message, error) {
	m := &message{
		tenant:      tenant,
		channel:     channel,
		id:          first.MessageID,
		thread:      first.Thread,
		kind:        notify.Kind(first.Kind),
		attempts:    first.Attempts,
		createdAt:   store.Time(first.CreatedAt),
		recipient:   first.Recipient,
		storedAlert: first.Alert,
	}
	switch m.kind {
	case notify.Resolved:
		// It needs no words.
	case notify.Alerted:
		var alert notify.Alert
		if err := json.Unmarshal([]byte(first.Alert), &alert); err != nil {
			return nil, fmt.Errorf("reading a queued alert: %w", err)
		}
		m.describeAlert(alert)
	default:
		for _, n := range notices {
			// After a long wait, one request can have two reminders.
			if !slices.ContainsFunc(m.requests, func(r *approval.Request) bool { return r.ID == n.RequestID }) {
				m.requests = append(m.requests, n.request)
			}
		}
		m.describeRequests()
	}
	return m, nil
}

// newDigest returns a message that has one line for each of several others. They stay separate in the outbox and in
// the log.
func newDigest(parts []*message) *message {
	first := parts[0]
	return &message{
		tenant:    first.tenant,
		channel:   first.channel,
		id:        first.id,
		attempts:  first.attempts,
		createdAt: first.createdAt,
		parts:     parts,
		title:     fmt.Sprintf("%d notifications from Countersign", len(parts)),
		page:      url.URL{Path: "/"},
		pageLabel: "Open the inbox",
	}
}

// carried returns the parts of a digest, or else the message itself.
func (m *message) carried() []*message {
	if m.parts == nil {
		return []*message{m}
	}
	return m.parts
}

// partText words a message as one line of a digest.
func (m *message) partText() string {
	text := m.title + "."
	if len(m.requests) > 0 {
		text += " Risk: " + string(m.requests[0].Risk) + "."
	}
	return audit.Clip(text, sender.MaxPartText-len("…"))
}

// describeAlert sets the message's words and link from an alert.
func (m *message) describeAlert(alert notify.Alert) {
	m.topic = alert.Topic
	m.title = audit.Clip(oneLine(alert.Title), maxTitle)
	m.lines = []string{audit.Clip(oneLine(alert.Text), maxAlertText)}
	m.pageLabel = "Open Countersign"
	if page, err := url.Parse(alert.Path); err == nil {
		m.page = url.URL{Path: page.Path, RawQuery: page.RawQuery, Fragment: page.Fragment}
	}
}

// describeRequests sets the message's words and link from its requests.
func (m *message) describeRequests() {
	first := m.requests[0]
	agent, user := m.requester()
	title := fmt.Sprintf("%s: %s asks to run %s on %s",
		headline(m.kind), shownName(agent.Name), shownName(first.Tool), first.Server)
	expiryLabel := "Expires"
	m.page = requestPage(first)
	m.pageLabel = "Review the request"
	if len(m.requests) > 1 {
		title += fmt.Sprintf(" (%d calls)", len(m.requests))
		expiryLabel = "The first expires"
		m.page = url.URL{Path: "/", RawQuery: url.Values{"agent": {agent.Name}, "server": {first.Server}}.Encode()}
		m.pageLabel = "Review the requests"
	}
	m.title = audit.Clip(title, maxTitle)

	soonest := slices.MinFunc(m.requests, func(a, b *approval.Request) int { return a.ExpiresAt.Compare(b.ExpiresAt) })
	m.lines = []string{
		fmt.Sprintf("Agent: %s, for %s", shownName(agent.Name), shownName(user.DisplayName())),
		fmt.Sprintf("Tool: %s on %s", shownName(first.Tool), first.Server),
		"Risk: " + string(first.Risk),
		expiryLabel + ": " + soonest.ExpiresAt.Format("2 Jan 2006, 15:04 MST"),
	}
	if m.kind == notify.Escalated {
		m.lines = append(m.lines, "It has not been decided in time, so backup approvers may now decide too.")
	}
}

// headline returns the first words of the title of a message about requests.
func headline(kind notify.Kind) string {
	switch kind {
	case notify.Reminder:
		return "Still waiting"
	case notify.Escalated:
		return "Escalated"
	default:
		return "Approval needed"
	}
}

// requester returns the agent and the user of the message's requests.
func (m *message) requester() (*config.Agent, *config.User) {
	return requesterOf(m.tenant, m.requests[0])
}

// requesterOf returns the agent and the user of a request. One that has been removed is returned empty.
func requesterOf(tenant *snapshot.Snapshot, r *approval.Request) (*config.Agent, *config.User) {
	agent := cmp.Or(tenant.Agent(r.AgentID), &config.Agent{})
	user := cmp.Or(tenant.User(r.UserID), &config.User{})
	return agent, user
}

func requestPage(r *approval.Request) url.URL { return url.URL{Path: "/requests/" + r.ID} }

// shownName keeps a name that somebody else chose to one short line, and shows its invisible characters.
func shownName(name string) string { return audit.Clip(display.Name(name).String(), maxName) }

// oneLine joins the lines of a text, and shows its invisible characters.
func oneLine(text string) string {
	return display.Lines(strings.Join(strings.Fields(text), " ")).String()
}

// forSender returns the message as the plain values that a sender takes.
func (d *Dispatcher) forSender(m *message) *sender.Message {
	out := &sender.Message{
		Channel: m.channel,
		ID:      m.id,
		Thread:  m.thread,
		Resolve: m.kind == notify.Resolved,
		At:      m.createdAt,
		SentAt:  d.db.Now(),
		Host:    d.publicURL.Host,
		Keys:    d.db.Keys,
		Tokens:  &d.tokens,
	}
	if out.Resolve {
		return out
	}
	out.TenantName = m.tenant.Name
	if m.channel.IsFeed() {
		out.Records = m.records
		return out
	}
	out.To = m.recipient
	out.Title = m.title
	out.Lines = m.lines
	out.Link = d.link(m.page)
	out.LinkLabel = m.pageLabel
	if m.parts != nil {
		for _, part := range m.parts {
			out.Parts = append(out.Parts, sender.Part{Text: part.partText(), Link: d.link(part.page)})
		}
		return out
	}
	if m.kind == notify.Alerted {
		out.Event = "alert." + string(m.topic)
		return out
	}

	first := m.requests[0]
	agent, user := m.requester()
	out.Event = "request." + string(m.kind)
	out.Requests = &sender.Requests{
		AgentName: agent.Name,
		UserEmail: user.Email,
		Server:    first.Server,
		Tool:      first.Tool,
		ShownTool: shownName(first.Tool),
		Risk:      first.Risk,
	}
	for _, r := range m.requests {
		request := sender.Request{ID: r.ID, Link: d.link(requestPage(r)), ExpiresAt: r.ExpiresAt}
		out.Requests.Each = append(out.Requests.Each, request)
	}
	return out
}

// link returns the whole address of a page of the console.
func (d *Dispatcher) link(page url.URL) string { return d.publicURL.ResolveReference(&page).String() }
