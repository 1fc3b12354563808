package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/audit/lookup"
	"github.com/countersign-mcp/countersign/gateway/proof"
)

// This file reads the audit log and the consent ledger, a page or a record at a time.

const (
	logPageSize = 50
	// maxLogPageBytes ends a long page early. A record of a change to the configuration can be large.
	maxLogPageBytes = 4 << 20
)

// A LogPage is some records of the log or the ledger, newest first.
type LogPage struct {
	Records []audit.Record
	// Older is the "before" of the next page, or 0 on the last.
	Older int64
	// Unfinished is whether the search stopped at Older before the page was full: it had read
	// as much as one page may, or it met an Unreadable record.
	Unfinished bool
	Unreadable *audit.BrokenError
	// Filter is how the query was understood.
	Filter  ResolvedFilter
	Choices Choices
	Chain   proof.ChainStatus
	// Coverage matters only if a part of the log is archived.
	Coverage ArchiveCoverage
}

// AbsentValue names the filter whose value no record of the log has, or returns "". It may well be mistyped.
func (p LogPage) AbsentValue() string {
	isAbsent := func(value string, logged []string) bool {
		return value != "" && len(logged) < maxChoices && !slices.Contains(logged, value)
	}
	switch {
	case isAbsent(p.Filter.Event, p.Choices.Events):
		return "event"
	case isAbsent(p.Filter.Server, p.Choices.Servers):
		return "server"
	case isAbsent(p.Filter.Tool, p.Choices.Tools):
		return "tool"
	default:
		return ""
	}
}

// LogWithoutRecords returns a page with only its Filter, Choices and Chain set. It does not search the log.
// If the query has a mistake, it returns those too, together with an Invalid fault.
func (s *Service) LogWithoutRecords(ctx context.Context, actor access.Actor, query LogQuery) (LogPage, error) {
	page, _, err := s.prepareLogPage(ctx, actor, query)
	return page, err
}

// prepareLogPage does the work of LogWithoutRecords. It also returns the filter with which to search the log.
func (s *Service) prepareLogPage(
	ctx context.Context,
	actor access.Actor,
	query LogQuery,
) (LogPage, audit.Filter, error) {
	rd, err := s.open(ctx, actor, access.ReadAudit)
	if err != nil {
		return LogPage{}, audit.Filter{}, err
	}
	choices, err := rd.logChoices(ctx)
	if err != nil {
		return LogPage{}, audit.Filter{}, err
	}
	chain, err := s.chains.Status(ctx, actor.TenantID)
	if err != nil {
		return LogPage{}, audit.Filter{}, err
	}
	filter, resolved, err := rd.logFilter(ctx, query, choices)
	return LogPage{Filter: resolved, Choices: choices, Chain: chain, Coverage: archiveCoverage(filter)}, filter, err
}

// Log returns the matching records before a sequence number, or the newest if it is 0.
// If the query has a mistake, it returns what LogWithoutRecords does.
func (s *Service) Log(ctx context.Context, actor access.Actor, query LogQuery, before int64) (LogPage, error) {
	return s.LogOfSize(ctx, actor, query, before, logPageSize)
}

// LogOfSize is Log for a page of at most size records. The size is at least 1.
func (s *Service) LogOfSize(
	ctx context.Context, actor access.Actor, query LogQuery, before int64, size int,
) (LogPage, error) {
	page, filter, err := s.prepareLogPage(ctx, actor, query)
	if err != nil {
		return page, err
	}
	filter.Before = before
	annotatesLater := !filter.NeedsNotes() // That takes one query for the page, and not one for each consent.
	if annotatesLater {
		filter.Annotate = nil
	}
	pageBytes := 0
	for record, err := range audit.Skim(ctx, s.db, actor.TenantID, filter) {
		if unfinished, ok := errors.AsType[audit.UnfinishedError](err); ok {
			page.Older = unfinished.Before
			page.Unfinished = true
			break
		}
		if unreadable, ok := errors.AsType[*audit.BrokenError](err); ok {
			page.Older = unreadable.Seq
			page.Unfinished = true
			page.Unreadable = unreadable
			break
		}
		if err != nil {
			return page, fmt.Errorf("searching the log: %w", err)
		}
		if len(page.Records) == size || pageBytes > maxLogPageBytes {
			page.Older = page.Records[len(page.Records)-1].Seq
			break
		}
		pageBytes += len(record.JSON)
		page.Records = append(page.Records, record)
	}
	if !annotatesLater {
		return page, nil
	}
	events := make([]*audit.Event, len(page.Records))
	for i := range page.Records {
		events[i] = &page.Records[i].Event
	}
	return page, s.lookups.Annotator(s.cache, actor.TenantID, page.Filter.Zone.Location()).AnnotateAll(ctx, events...)
}

// A RecordPage is one record of the log.
type RecordPage struct {
	audit.Record
	// PolicyItem is the policy that the record names, whatever it is called now.
	PolicyItem lookup.Item
	// Broken is what is known to be wrong with the record, or else with its log.
	Broken *audit.BrokenError
	// Archive is the archived part of the log. The record is in it if it is one of those that are kept.
	Archive audit.Archive
}

// Record returns one record of the log.
func (s *Service) Record(ctx context.Context, actor access.Actor, seq int64) (RecordPage, error) {
	if err := actor.Need(access.ReadAudit); err != nil {
		return RecordPage{}, err
	}
	record, err := audit.Get(ctx, s.db, actor.TenantID, seq)
	if err != nil {
		return RecordPage{}, explainBreak(err)
	}
	chain, err := s.chains.Status(ctx, actor.TenantID)
	if err != nil {
		return RecordPage{}, err
	}
	broken := record.Check()
	if broken == nil {
		broken = chain.Broken
	}
	if err := s.lookups.Annotator(s.cache, actor.TenantID, time.UTC).Annotate(ctx, &record.Event); err != nil {
		return RecordPage{}, err
	}
	policy, err := s.lookups.PolicyOf(ctx, actor.TenantID, &record.Event)
	return RecordPage{Record: record, PolicyItem: policy, Broken: broken, Archive: chain.Archive}, err
}
