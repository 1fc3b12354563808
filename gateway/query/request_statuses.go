package query

import (
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file reads requests for the API. It decrypts nothing, so neither a result nor a filter can depend on arguments.

// A RequestStatus is a request's Row without a summary, and with the ids that a script needs.
type RequestStatus struct {
	Row
	UserID, GrantID string
}

// A RequestFilter selects a page of requests. An empty field does not filter.
type RequestFilter struct {
	State approval.State
	Risk  config.Risk
	// Agent is a name or an id, and Person is an address or an id. Letter case is ignored in these four.
	Server, Tool, Agent, Person string
	// Before is the id of the request at which the previous page ended.
	Before string
	// Limit is the most requests to return. It is at least 1.
	Limit int
}

// maxStatusesScanned is about how many stored requests one page reads while it looks for matches.
const maxStatusesScanned = 5000

// RequestStatuses returns the tenant's requests that pass a filter, newest first. Older is the Before of the next page,
// or empty on the last. A page that is not the last may be short, or even empty.
func (s *Service) RequestStatuses(
	ctx context.Context, actor access.Actor, filter RequestFilter,
) (found []RequestStatus, older string, err error) {
	rd, err := s.open(ctx, actor, access.ReadAudit)
	if err != nil {
		return nil, "", err
	}
	errNoPage := fault.New(fault.Invalid, "The cursor is not the next of a page of requests.").On("cursor")
	if !utf8.ValidString(filter.Before) || strings.ContainsFunc(filter.Before, unicode.IsControl) {
		return nil, "", errNoPage // PostgreSQL would refuse it with an error of its own.
	}
	cursor, err := rd.cursor(ctx, filter.Before)
	if fault.CodeOf(err) == fault.NotFound {
		return nil, "", errNoPage
	}
	if err != nil {
		return nil, "", err
	}
	for scanned := 0; scanned < maxStatusesScanned; {
		requests, err := rd.requestsBefore(ctx, cursor, filter.State)
		if err != nil || len(requests) == 0 {
			return found, "", err
		}
		for _, request := range requests {
			if status := rd.status(request); rd.passes(status, filter) {
				if len(found) == filter.Limit {
					return found, cursor.ID, nil
				}
				found = append(found, status)
			}
			cursor = request
		}
		// The open requests come in one batch, so nothing is left after it.
		if isOpen(filter.State) {
			return found, "", nil
		}
		scanned += len(requests)
	}
	return found, cursor.ID, nil
}

func isOpen(state approval.State) bool { return state != "" && !state.Ended() }

// requestsBefore returns the next requests after a cursor that may be in a state, newest first. For an open state those
// are all in memory, so that finding them takes no longer as the history grows.
func (rd *reading) requestsBefore(
	ctx context.Context, cursor *approval.Request, state approval.State,
) ([]*approval.Request, error) {
	var requests []*approval.Request
	if isOpen(state) {
		open, err := rd.approvals.Open(ctx, rd.snap.ID)
		for _, request := range open {
			if approval.NewestFirst(cursor, request) < 0 {
				requests = append(requests, request)
			}
		}
		return requests, err
	}
	rows, err := rd.storedRequestsBefore(ctx, History, cursor)
	if err != nil {
		return nil, fmt.Errorf("listing requests: %w", err)
	}
	for _, row := range rows {
		request, err := approval.FromRow(row)
		if err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func (rd *reading) status(request *approval.Request) RequestStatus {
	return RequestStatus{Row: rd.row(request), UserID: request.UserID, GrantID: request.GrantID}
}

// passes reports whether a request has all that the filter asks for.
func (rd *reading) passes(status RequestStatus, filter RequestFilter) bool {
	is := func(typed, value string) bool {
		return typed == "" || strings.EqualFold(strings.TrimSpace(typed), value)
	}
	user := rd.snap.User(status.UserID)
	return is(string(filter.State), string(status.State)) &&
		is(string(filter.Risk), string(status.Risk)) &&
		is(filter.Server, status.Server) &&
		is(filter.Tool, status.Tool) &&
		(is(filter.Agent, status.Agent) || is(filter.Agent, status.AgentID)) &&
		(is(filter.Person, status.UserID) || user != nil && is(filter.Person, user.Email))
}

// RequestDecisions is a request's status with people's answers.
type RequestDecisions struct {
	RequestStatus
	Decisions []Decision
	// Missing is how many more people must approve, at the least. It is 0 unless the request is pending.
	Missing int
}

// RequestDecisions returns one request of the tenant.
func (s *Service) RequestDecisions(ctx context.Context, actor access.Actor, id string) (RequestDecisions, error) {
	rd, err := s.open(ctx, actor, access.ReadAudit)
	if err != nil {
		return RequestDecisions{}, err
	}
	view, err := s.approvals.View(ctx, actor, id)
	if err != nil {
		return RequestDecisions{}, err
	}
	result := RequestDecisions{RequestStatus: rd.status(view.Request)}
	for _, decision := range view.Decisions {
		result.Decisions = append(result.Decisions, Decision{decision, personName(decision.User)})
	}
	if result.State == approval.Pending {
		result.Missing = view.Outstanding(rd.snap.Users)
	}
	return result, nil
}
