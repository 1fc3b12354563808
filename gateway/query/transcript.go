package query

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file finds one page of an agent's calls in the log. Each call is found by its first record, so it is on exactly
// one page, however many records it has. transcript_row.go describes a call, and transcript_values.go adds its values.

const transcriptPageSize = 50

// A TranscriptQuery selects a page of a transcript.
type TranscriptQuery struct {
	AgentID string
	// From, To, Period and Zone are as in a LogQuery. They select calls by when they began.
	From, To, Period, Zone string
	Order                  audit.Order
	// Past is the Next of the page before this one, or 0 for the first page.
	Past int64
	// Values asks for a summary of each value that this person may read. It takes a step-up, and is recorded.
	Values bool
}

// A TranscriptAgent is the agent of a transcript.
type TranscriptAgent struct {
	ID, Name string
	Removed  bool
	// Managed is whether this person may open the agent's page.
	Managed bool
	// OnlyOwn is whether this person is shown only the calls that the agent made for them.
	OnlyOwn bool
}

// A Transcript is one page of an agent's calls.
type Transcript struct {
	Agent TranscriptAgent
	// Captured are the servers that now keep this agent's arguments and results.
	Captured []CapturedServer
	From, To time.Time
	Zone     Zone
	Calls    []TranscriptRow
	// Next is the Past of the following page, or 0 on the last.
	Next int64
	// Unfinished is whether the search stopped at Next before the page was full: it had read as much as one page may,
	// or it met an Unreadable record.
	Unfinished bool
	Unreadable *audit.BrokenError
	// Archive is the archived part of the log, if the period reaches into it. Its calls are not listed.
	Archive audit.Archive
}

// Transcript returns a page of an agent's calls. If the query has a mistake, it returns the page without calls,
// together with an Invalid fault.
func (s *Service) Transcript(ctx context.Context, actor access.Actor, query TranscriptQuery) (Transcript, error) {
	rd, agent, err := s.openTranscript(ctx, actor, query.AgentID)
	if err != nil {
		return Transcript{}, err
	}
	if query.Values {
		if err := actor.NeedFresh(access.OwnAgents, rd.now); err != nil {
			return Transcript{}, err
		}
	}
	page := Transcript{Agent: agent}
	if agent.Managed {
		page.Captured = capturedFor(rd.snap, agent.ID)
	}
	page.Zone, err = ParseZone(query.Zone)
	if err != nil {
		return page, err
	}
	filter, err := rd.transcriptFilter(query, page.Zone)
	page.From = filter.From
	page.To = filter.To
	if err != nil {
		return page, err
	}
	page.Archive, err = rd.archiveSince(ctx, filter.From)
	if err != nil {
		return Transcript{}, err
	}
	found, err := rd.findCalls(ctx, &page, filter, query.Order)
	if err != nil {
		return Transcript{}, fmt.Errorf("searching the log for the agent's calls: %w", err)
	}
	stored, err := rd.readCalls(ctx, found.firsts...)
	if err != nil {
		return Transcript{}, err
	}
	for _, first := range found.firsts {
		row := rd.transcriptRow(first, found.outcomes[first.CallID], stored)
		if row.Outcome == string(approval.Running) && row.RequestID == "" && found.outcomesUnfinished {
			row.Outcome = ""
		}
		page.Calls = append(page.Calls, row)
	}
	if query.Values {
		err = rd.summarizeValues(ctx, agent, page.Calls)
	}
	return page, err
}

// openTranscript starts a reading for a person who may see an agent's transcript. Whoever may read the log sees all of
// its calls. Anybody else sees those that it made for them, so an agent's new user sees none of the earlier ones.
func (s *Service) openTranscript(
	ctx context.Context, actor access.Actor, agentID string,
) (*reading, TranscriptAgent, error) {
	rd, err := s.open(ctx, actor, access.SignedIn)
	if err != nil {
		return nil, TranscriptAgent{}, err
	}
	readsLog := actor.Can(access.ReadAudit)
	if agentID == "" || !readsLog && !actor.Can(access.OwnAgents) {
		return nil, TranscriptAgent{}, admin.ErrNoAgent
	}
	stored := rd.snap.Agent(agentID)
	agent := TranscriptAgent{
		ID: agentID, Removed: stored == nil, Managed: admin.Manages(actor, stored), OnlyOwn: !readsLog,
	}
	if stored != nil && (readsLog || agent.Managed) {
		agent.Name = stored.Name
		return rd, agent, nil
	}
	// The agent has been removed, or is not this person's. It is known to them only by the calls that they may see.
	for record, err := range audit.Skim(ctx, s.db, actor.TenantID, rd.visibleCalls(agentID)) {
		if errors.As(err, new(audit.UnfinishedError)) {
			break
		}
		if err != nil {
			return nil, TranscriptAgent{}, explainBreak(err)
		}
		// A person's decision on the agent's request has both their ids too.
		if strings.HasPrefix(record.Event.Event, "mcp.") {
			agent.Name = record.AgentName
			return rd, agent, nil
		}
	}
	return nil, TranscriptAgent{}, admin.ErrNoAgent
}

// visibleCalls selects the records of an agent that this person may see in its transcript.
func (rd *reading) visibleCalls(agentID string) audit.Filter {
	filter := audit.Filter{AgentID: agentID}
	if !rd.actor.Can(access.ReadAudit) {
		filter.UserID = rd.actor.User.ID
	}
	return filter
}

// transcriptFilter converts a query. If it has a mistake, the fault comes together with what was understood.
func (rd *reading) transcriptFilter(query TranscriptQuery, zone Zone) (audit.Filter, error) {
	filter := rd.visibleCalls(query.AgentID)
	if query.Order == audit.NewestFirst {
		filter.Before = query.Past
	} else {
		filter.After = query.Past
	}
	days, err := LogQuery{From: query.From, To: query.To, Period: query.Period, Zone: query.Zone}.WithDays(rd.now)
	if err != nil {
		return filter, err
	}
	var fromErr, toErr error
	filter.From, fromErr = parseMoment(days.From, "from", zone, 0)
	filter.To, toErr = parseMoment(days.To, "to", zone, 1)
	switch {
	case fromErr != nil:
		return filter, fromErr
	case toErr != nil:
		return filter, toErr
	case !filter.To.IsZero() && !filter.To.After(filter.From):
		return filter, fault.New(fault.Invalid, "The end must be after the start.").On("to")
	default:
		return filter, nil
	}
}

// foundCalls are the records of a page's calls.
type foundCalls struct {
	firsts []audit.Record
	// outcomes has the last records of the calls that needed no request, by the call's id.
	outcomes map[string]*audit.Event
	// outcomesUnfinished is whether a call that is not in outcomes may have ended all the same.
	outcomesUnfinished bool
}

// findCalls reads the records of one page, and notes in the page where the next begins.
func (rd *reading) findCalls(
	ctx context.Context, page *Transcript, filter audit.Filter, order audit.Order,
) (foundCalls, error) {
	found := foundCalls{outcomes: map[string]*audit.Event{}}
	skim := audit.Skim
	if order == audit.OldestFirst {
		skim = audit.SkimForward
	}
	for record, err := range skim(ctx, rd.db, rd.snap.ID, filter) {
		if unfinished, ok := errors.AsType[audit.UnfinishedError](err); ok {
			page.Unfinished = true
			page.Next = unfinished.Before
			if order == audit.OldestFirst {
				page.Next = unfinished.SkimmedTo()
			}
			break
		}
		if unreadable, ok := errors.AsType[*audit.BrokenError](err); ok {
			page.Unfinished = true
			page.Next = unreadable.Seq
			page.Unreadable = unreadable
			break
		}
		if err != nil {
			return foundCalls{}, err
		}
		// Another replica may have recorded an outcome as unknown before the real one came.
		known := found.outcomes[record.CallID]
		if isOutcome(&record.Event) && (known == nil || known.Seq < record.Seq) {
			found.outcomes[record.CallID] = &record.Event
		}
		if !beginsCall(&record.Event) || rd.hidesCall(&record.Event) {
			continue
		}
		if len(found.firsts) == transcriptPageSize {
			page.Next = found.firsts[transcriptPageSize-1].Seq
			break
		}
		found.firsts = append(found.firsts, record)
	}
	err := rd.findLaterOutcomes(ctx, &found, filter.AgentID)
	return found, err
}

// findLaterOutcomes looks for the outcomes of the calls that ended after the page's last record.
func (rd *reading) findLaterOutcomes(ctx context.Context, found *foundCalls, agentID string) error {
	missing := map[string]bool{}
	filter := audit.Filter{AgentID: agentID}
	for _, first := range found.firsts {
		if first.CallID != "" && found.outcomes[first.CallID] == nil {
			missing[first.CallID] = true
			// An outcome between two of the page's calls would have been found already.
			filter.After = max(filter.After, first.Seq)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for record, err := range audit.SkimForward(ctx, rd.db, rd.snap.ID, filter) {
		if errors.As(err, new(audit.UnfinishedError)) || errors.As(err, new(*audit.BrokenError)) {
			found.outcomesUnfinished = true
			return nil
		}
		if err != nil {
			return err
		}
		if isOutcome(&record.Event) && missing[record.CallID] {
			found.outcomes[record.CallID] = &record.Event
			delete(missing, record.CallID)
		}
		if len(missing) == 0 {
			break
		}
	}
	return nil
}

// InTranscript reports whether a record belongs to a call that its agent's transcript shows.
func InTranscript(e *audit.Event) bool {
	return e.AgentID != "" && (e.ConfirmationID != "" || beginsCall(e) || isOutcome(e))
}

// beginsCall reports whether an event is the first record of a call.
func beginsCall(e *audit.Event) bool {
	return approval.OpensRequest(e) || isDirect(e) && !strings.HasSuffix(e.Event, audit.ExecutedSuffix)
}

// isOutcome reports whether an event says how a call ended that needed no request.
func isOutcome(e *audit.Event) bool {
	return isDirect(e) && strings.HasSuffix(e.Event, audit.ExecutedSuffix)
}

// isDirect reports whether an event is about a call without a request: of a tool, or to read one resource or prompt.
func isDirect(e *audit.Event) bool {
	if e.ConfirmationID != "" {
		return false
	}
	method, _, _ := strings.Cut(e.Subject, " ")
	switch {
	case strings.HasPrefix(e.Event, "mcp.tool."), floodSubject(e) != "":
		return true
	case strings.HasPrefix(e.Event, "mcp.resource."):
		return method == wire.MethodReadResource
	case strings.HasPrefix(e.Event, "mcp.prompt."):
		return method == wire.MethodGetPrompt
	default:
		return false
	}
}

// floodSubject says what was asked for, if an event counts a flood of refusals of resources or of prompts. Such an
// event has no subject of its own.
func floodSubject(e *audit.Event) string {
	switch {
	case e.Count == 0:
		return ""
	case e.Event == "mcp.resource.refused":
		return "resources"
	case e.Event == "mcp.prompt.refused":
		return "prompts"
	default:
		return ""
	}
}
