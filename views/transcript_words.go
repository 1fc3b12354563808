package views

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/capture"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file has the wording of a transcript and of its calls.

func transcriptLead(agent query.TranscriptAgent) string {
	lead := "Each of its calls, with the decision and the outcome."
	if agent.OnlyOwn {
		lead = "Each call that it made for you, with the decision and the outcome. " +
			"Refused calls to tools that it cannot list are left out."
	}
	return lead + only(agent.Removed, " The agent has been removed.")
}

// transcriptPeriodWords is the label of the form that picks a period and an order.
func transcriptPeriodWords(p TranscriptPage) string {
	var parts []string
	if !p.From.IsZero() {
		parts = append(parts, "from "+minuteIn(p.Zone, p.From))
	}
	if !p.To.IsZero() {
		parts = append(parts, "until "+minuteIn(p.Zone, p.To))
	}
	period := cmp.Or(strings.Join(parts, " "), "any time")
	if p.Query.Order == audit.OldestFirst {
		return "Period: " + period + ", oldest first"
	}
	return "Period: " + period + ", newest first"
}

// onwardWord is the label of the link to the next page.
func onwardWord(order audit.Order) string {
	if order == audit.OldestFirst {
		return "Newer"
	}
	return "Older"
}

func calledName(row query.TranscriptRow) string { return cmp.Or(row.Tool, row.Subject, "(no name)") }

// otherOutcomeLooks are for the outcomes that are not a request's state.
var otherOutcomeLooks = map[string]look{
	query.Refused:    {Bad, "ban", "Refused"},
	approval.NotSent: {Warn, "plug", "Not sent"},
	"":               {Plain, "search", "Open it for the outcome"},
}

func outcomeBadge(row query.TranscriptRow) templ.Component {
	return cmp.Or(stateLooks[approval.State(row.Outcome)], otherOutcomeLooks[row.Outcome]).badge()
}

// callDecisionWords says who let a call run or stopped it, and how.
func callDecisionWords(row query.TranscriptRow) string {
	switch {
	case row.Outcome == query.Refused:
		return "Refused by the gateway"
	case row.Observed != "":
		return "Nobody was asked"
	case row.RequestID == "":
		return "Needed no approval"
	case len(row.Decisions) == 0 && row.Outcome == string(approval.Pending):
		return "Held"
	case len(row.Decisions) == 0:
		return "Held, and nobody decided"
	}
	var approvers, parts []string
	for _, decision := range row.Decisions {
		switch {
		case decision.Approved:
			timeBox := only(decision.Validity != config.Once, " for "+validityWords(decision.Validity))
			approvers = append(approvers, decision.Name+timeBox+" "+page.MethodPhrase(decision.Method))
		case row.Outcome == string(approval.Revoked):
			parts = append(parts, "taken back by "+decision.Name)
		default:
			parts = append(parts, "denied by "+decision.Name)
		}
	}
	if len(approvers) > 0 {
		parts = slices.Insert(parts, 0, only(row.ByGrant, "under a grant, ")+"approved by "+listWords(approvers, "and"))
	}
	words := strings.Join(parts, ", then ")
	return strings.ToUpper(words[:1]) + words[1:]
}

func tookWords(took time.Duration) string {
	switch {
	case took < time.Second:
		return fmt.Sprintf("%d ms", took.Milliseconds())
	case took < time.Minute:
		return fmt.Sprintf("%.1f s", took.Seconds())
	default:
		return took.Round(time.Second).String()
	}
}

// keptWords says which of a call's values are kept, for a page that does not show them.
func keptWords(row query.TranscriptRow) string {
	var parts []string
	add := func(part capture.Part, value query.KeptValue) {
		words := notKeptWords(value)
		if value.Kept {
			words = "kept, " + sizeWords(value.Size)
		}
		if words != "" {
			parts = append(parts, sentence(string(part))+": "+words)
		}
	}
	add(capture.Arguments, row.Arguments)
	add(capture.Result, row.Result)
	return strings.Join(parts, " · ")
}

var omissionWords = map[capture.Omission]string{
	capture.TooLarge:  "that is more than the agent's whole quota",
	capture.OverQuota: "the agent stored more than its quota",
	capture.DiskLow:   "the disk was nearly full",
}

// notKeptWords says why a captured value cannot be read. It is empty if it can, or was not captured.
func notKeptWords(value query.KeptValue) string {
	switch {
	case value.AdminsOnly:
		return "only for admins, since the agent was a service agent"
	case value.Omission != "":
		return "not kept (" + sizeWords(value.Size) + "), since " + omissionWords[value.Omission]
	default:
		return ""
	}
}

// missingValueWords says why the page of a call does not have one of its values.
func missingValueWords(part capture.Part, value query.KeptValue, row query.TranscriptRow) string {
	answered := []approval.State{approval.Succeeded, approval.Failed, approval.AwaitingInput}
	switch {
	case notKeptWords(value) != "":
		return sentence(notKeptWords(value)) + "."
	case part == capture.Result && !slices.Contains(answered, approval.State(row.Outcome)):
		return "There is none."
	case row.Outcome == query.Refused:
		return "The arguments of a refused call are never kept."
	case part == capture.Arguments && row.RequestID != "":
		return "They have been erased."
	default:
		return "Not kept: capture was off for this server, or its time is over."
	}
}

// capturedWords names the servers with capture, each with its time. It leaves none out, since people must be told.
func capturedWords(servers []query.CapturedServer) string {
	names := make([]string, len(servers))
	for i, server := range servers {
		names[i] = server.Name + " for " + keptForWords(server.KeptFor)
	}
	return strings.Join(names, ", on ")
}

func keptForWords(period config.Duration) string {
	const day = config.Duration(24 * time.Hour)
	if period%day == 0 {
		return plural(int64(period/day), "day")
	}
	return period.String()
}
