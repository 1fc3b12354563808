package approval

import (
	"context"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes the one-line summaries of arguments that lists of requests show.

// SummaryLimit is the size of the largest arguments that are read for a list.
const SummaryLimit = 1 << 20

// DisplayCall describes a request's call to package display, by the tool's present definition and settings.
func DisplayCall(snap *snapshot.Snapshot, r *Request, arguments []byte) display.Call {
	call := display.Call{Arguments: arguments, Disagreement: r.Verdict.Disagreement}
	if user := snap.User(r.UserID); user != nil {
		call.MailDomain = user.Email[strings.LastIndex(user.Email, "@")+1:]
	}
	if tool := snap.Server(r.Server).Tool(r.Tool); tool != nil {
		// A definition that cannot be parsed is treated as an empty one.
		definition, _ := wire.ParseObject(tool.JSON)
		call.Schema = definition.Get("inputSchema")
		call.Summary = tool.Summary
		call.Display = tool.Display
	}
	return call
}

// A cachedSummary is a request's summary, with the settings that it was made by.
type cachedSummary struct {
	display.Summary
	settings summarySettings
	// searchText is set only for arguments of at most searchCacheLimit bytes.
	searchText *string
}

// summarySettings identifies what DisplayCall takes from the configuration.
type summarySettings struct{ wording, email string }

func summarySettingsOf(snap *snapshot.Snapshot, r *Request) summarySettings {
	var settings summarySettings
	if user := snap.User(r.UserID); user != nil {
		settings.email = user.Email
	}
	if tool := snap.Server(r.Server).Tool(r.Tool); tool != nil {
		settings.wording = tool.Wording()
	}
	return settings
}

// smallArguments is the size of the largest arguments that are read before it is certain that they are needed.
const smallArguments = 16 << 10

// SealedArguments are the stored arguments of some requests. The zero value has none.
type SealedArguments struct{ ahead readAhead }

// ReadForSummaries reads, in one query, the small arguments that Summary would otherwise read for each request.
func (s *Service) ReadForSummaries(
	ctx context.Context, actor access.Actor, snap *snapshot.Snapshot, requests []*Request,
) (SealedArguments, error) {
	var ids []string
	for _, r := range requests {
		if r.InputSize <= smallArguments && !r.Summarized(snap) && r.showsArgumentsTo(actor) == nil {
			ids = append(ids, r.ID)
		}
	}
	if len(ids) == 0 {
		return SealedArguments{}, nil
	}
	rows, err := s.db.Read.ListPayloadsOfRequests(ctx, snap.ID, argumentsPayload, store.IDs(ids))
	if err != nil {
		return SealedArguments{}, fmt.Errorf("reading the arguments of requests: %w", err)
	}
	sealed := make(map[string][]byte, len(ids))
	for _, id := range ids {
		sealed[id] = nil // It stays so if they have been erased.
	}
	for _, row := range rows {
		sealed[row.RequestID] = row.Sealed
	}
	return SealedArguments{readAhead{payloads: sealed, payloadKind: argumentsPayload}}, nil
}

// Summary returns a request's call on one line, with likely secrets masked, to a person whom it concerns.
// It is nil once the arguments have been erased. It reads them unless they are among the sealed ones.
func (s *Service) Summary(
	ctx context.Context,
	actor access.Actor,
	snap *snapshot.Snapshot,
	r *Request,
	sealed SealedArguments,
) (*display.Summary, error) {
	if err := r.showsArgumentsTo(actor); err != nil {
		return nil, err
	}
	return s.summary(ctx, snap, r, sealed)
}

// Summarized reports whether the request's summary is cached, so that Summary has nothing to read or decrypt.
func (r *Request) Summarized(snap *snapshot.Snapshot) bool { return r.cachedSummary(snap) != nil }

// cachedSummary returns nil if no summary is cached, or if it was made by other settings than those in snap.
func (r *Request) cachedSummary(snap *snapshot.Snapshot) *cachedSummary {
	if r.summary == nil {
		return nil
	}
	cached := r.summary.Load()
	if cached == nil || cached.settings != summarySettingsOf(snap, r) {
		return nil
	}
	return cached
}

// summary caches the line only for a request in an openRequestCache. That drops a request when it ends, so the line
// is gone before the arguments are erased.
func (s *Service) summary(
	ctx context.Context, snap *snapshot.Snapshot, r *Request, sealed SealedArguments,
) (*display.Summary, error) {
	if cached := r.cachedSummary(snap); cached != nil {
		return &cached.Summary, nil
	}
	arguments, err := records{Queries: s.db.Read, keys: s.db.Keys, ahead: sealed.ahead}.arguments(ctx, r)
	if arguments == nil {
		return nil, err
	}
	summary, err := display.Summarize(DisplayCall(snap, r, arguments))
	if err != nil {
		return nil, err
	}
	if r.summary == nil {
		return &summary, nil
	}
	searchText, err := searchTextToCache(arguments)
	if err != nil {
		return nil, err
	}
	r.summary.Store(&cachedSummary{Summary: summary, settings: summarySettingsOf(snap, r), searchText: searchText})
	return &summary, nil
}

// summarizeAhead summarizes the open requests that no page has shown yet, so that a search can cover them all. It
// reads about SummaryLimit bytes each time. It ignores errors, because a page that needs the line gets the same
// error.
func (s *Service) summarizeAhead(ctx context.Context) {
	spare := int64(SummaryLimit)
	for tenantID := range s.openCaches.Range {
		snap, err := s.cache.Current(ctx, tenantID.(string))
		if err != nil {
			continue
		}
		open, _ := s.Open(ctx, snap.ID)
		for _, r := range open {
			if spare > 0 && !r.Summarized(snap) && r.InputSize <= SummaryLimit {
				spare -= r.InputSize
				_, _ = s.summary(ctx, snap, r, SealedArguments{})
			}
		}
	}
}
