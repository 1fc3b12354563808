package page

import (
	"strings"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/replay"
)

// This file words the events of the log, for the log's pages and for the timeline of a request.

// eventLabels has the events whose names would not make a clear label.
var eventLabels = map[string]string{
	audit.ToolStarted:    "Call sent",
	audit.ToolExecuted:   "Call ended",
	audit.ToolHeld:       "Call held",
	audit.ToolRefused:    "Call refused",
	audit.ToolReplayed:   "Result given again",
	audit.Approved:       "Request approved",
	audit.Denied:         "Request denied",
	audit.Covered:        "Covered by a grant",
	audit.Escalated:      "Escalated to backups",
	audit.ApproversAdded: "Approvers added",
	audit.Expired:        "Request expired",
	audit.Revoked:        "Request revoked",
	audit.Withdrawn:      "Request withdrawn",
	audit.Archived:       "Records archived",
	query.Exported:       "Records exported",
	replay.ArgumentsRead: "Arguments read for a replay",
	query.Revealed:       "Secrets revealed",

	query.TranscriptRead:     "Transcript values read",
	query.TranscriptRevealed: "Transcript secrets revealed",
}

var methodPhrases = map[config.Method]string{
	config.Passkey:  "with a passkey",
	config.TOTP:     "with an app's code",
	config.Password: "with a password",
	config.Manual:   "while signed in",
}

var noticeVerbs = map[notify.Kind]string{
	notify.Held:      "Notified",
	notify.Reminder:  "Reminded",
	notify.Escalated: "Backups notified",
}

// IdentifierLabel turns one of the product's own identifiers into a label: "not_sent" becomes "Not sent".
func IdentifierLabel(identifier string) string {
	if identifier == "" {
		return ""
	}
	return strings.ToUpper(identifier[:1]) + strings.ReplaceAll(identifier[1:], "_", " ")
}

// EventLabel returns the label of an event. Most are made from the name: "grant.created" becomes "Grant created".
func EventLabel(event string) string {
	if label, ok := eventLabels[event]; ok {
		return label
	}
	name := strings.TrimPrefix(event, "mcp.")
	return IdentifierLabel(strings.ReplaceAll(name, ".", " "))
}

// MethodPhrase says how a person approved, in words that follow "Approved".
func MethodPhrase(method config.Method) string { return methodPhrases[method] }

// TimelineText returns the line for one step in the timeline of a request.
func TimelineText(step query.Step) string {
	by := ""
	if step.Who != "" {
		by = " by " + step.Who
	}
	switch step.Event {
	case audit.ToolHeld:
		return "Held for approval"
	case audit.Approved:
		return "Approved" + by + " " + MethodPhrase(step.Method)
	case notify.Sent:
		return noticeVerbs[step.Notice] + " through " + step.Channel
	case notify.Failed:
		return "A first attempt to notify through " + step.Channel + " failed"
	case audit.ToolStarted:
		return "Sent to the server"
	case audit.ToolExecuted:
		return "Outcome: " + strings.ToLower(IdentifierLabel(step.Result))
	case audit.Denied:
		return "Denied" + by
	case audit.Revoked, audit.GrantRevoked, query.Revealed:
		return EventLabel(step.Event) + by
	default:
		return EventLabel(step.Event)
	}
}
