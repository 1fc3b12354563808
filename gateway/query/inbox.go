package query

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file lists and searches the requests that a person may know of.

// A List is a named selection of requests.
type List string

// The lists.
const (
	Waiting    List = "waiting"  // pending, and waiting for this person's approval
	InProgress List = "progress" // open, but waiting for somebody else or for the agent
	Mine       List = "mine"     // from this person's agents
	History    List = "history"  // all that this person may know of
)

// listsFor returns the lists that a person may read. The first is their default.
func listsFor(actor access.Actor) []List {
	switch {
	case actor.Can(access.Decide):
		return []List{Waiting, InProgress, Mine, History}
	case actor.Can(access.ReadAudit):
		return []List{InProgress, History}
	default:
		return []List{Mine}
	}
}

// An InboxQuery selects requests. An empty field does not filter.
type InboxQuery struct {
	// List is replaced by the person's default if it is empty, or not one that they may read.
	List List
	// Search holds words that must all be in a row or its arguments. The others are compared whole. Letter case is
	// ignored.
	Search, Risk, Server, Agent string
	// Before is the id of the request at which the previous page ended.
	Before string
}

// An Inbox is one page of a list of requests.
type Inbox struct {
	// List is the one that was read, and Lists are all that this person may read.
	List  List
	Lists []List
	// Counts has the lengths of Waiting and InProgress, before any filter.
	Counts map[List]int
	// Rows are the requests that match, newest first.
	Rows []Row
	// Older is the Before of the next page, or empty on the last.
	Older string
	// Servers and Agents are the names in all requests that were looked at, whether or not they match.
	Servers, Agents []string
	// FirstSteps is set for an admin, until somebody has decided a request.
	FirstSteps *FirstSteps
}

// FirstSteps says whether a new tenant has a server, an agent that has connected, and a decision.
type FirstSteps struct{ Server, Agent, Decision bool }

const (
	inboxPageSize = 100
	// While it looks for matches, one page reads at most maxInboxScanned requests from the database, and decrypts
	// the arguments of at most maxInboxDecrypted.
	maxInboxScanned   = 1000
	maxInboxDecrypted = 500
)

// Inbox returns a page of one of the person's lists.
func (s *Service) Inbox(ctx context.Context, actor access.Actor, query InboxQuery) (Inbox, error) {
	rd, err := s.open(ctx, actor, access.SignedIn)
	if err != nil {
		return Inbox{}, err
	}
	open, err := rd.openRequests(ctx)
	if err != nil {
		return Inbox{}, err
	}
	inbox := Inbox{
		List:   query.List,
		Lists:  listsFor(actor),
		Counts: map[List]int{Waiting: len(open[Waiting]), InProgress: len(open[InProgress])},
	}
	if !slices.Contains(inbox.Lists, inbox.List) {
		inbox.List = inbox.Lists[0]
	}
	inbox.FirstSteps, err = rd.firstSteps(ctx)
	if err != nil {
		return Inbox{}, fmt.Errorf("reading the tenant's first steps: %w", err)
	}
	cursor, err := rd.cursor(ctx, query.Before)
	if err != nil {
		return Inbox{}, err
	}

	var requests []*approval.Request
	if inbox.List == Mine || inbox.List == History {
		requests, inbox.Older, err = rd.history(ctx, inbox.List, cursor, query.hasFilter())
		if err != nil {
			return Inbox{}, fmt.Errorf("listing requests: %w", err)
		}
	} else {
		onEarlierPage := func(request *approval.Request) bool { return approval.NewestFirst(cursor, request) >= 0 }
		requests = slices.DeleteFunc(open[inbox.List], onEarlierPage)
	}
	inbox.Servers, inbox.Agents = rd.serverAndAgentNames(requests)
	err = rd.addMatchingRows(ctx, &inbox, requests, query)
	return inbox, err
}

// Waiting counts the requests that wait for a person's approval.
func (s *Service) Waiting(ctx context.Context, actor access.Actor) (int, error) {
	// Besides checking the permission, this notices when another process has changed the configuration.
	if _, err := s.open(ctx, actor, access.SignedIn); err != nil {
		return 0, err
	}
	return s.approvals.Waiting(ctx, actor)
}

// openRequests sorts the open requests that the person may know of into Waiting and InProgress, newest first.
func (rd *reading) openRequests(ctx context.Context) (map[List][]*approval.Request, error) {
	all, err := rd.approvals.Open(ctx, rd.snap.ID)
	if err != nil {
		return nil, fmt.Errorf("listing the open requests: %w", err)
	}
	rd.knownOpen = all
	var waiting, inProgress []*approval.Request
	for _, request := range all {
		switch rd.openListOf(request) {
		case Waiting:
			waiting = append(waiting, request)
		case InProgress:
			inProgress = append(inProgress, request)
		default:
		}
	}
	return map[List][]*approval.Request{Waiting: waiting, InProgress: inProgress}, nil
}

// openListOf returns Waiting or InProgress, or "" if the request has ended or the person may not know of it.
func (rd *reading) openListOf(request *approval.Request) List {
	switch {
	case rd.state(request).Ended():
		return ""
	case request.Awaits(rd.actor.User):
		return Waiting
	case request.VisibleTo(rd.actor.User):
		return InProgress
	default:
		return ""
	}
}

// cursor returns the request that a page starts after. For the first page, that is a made-up one in the far future.
func (rd *reading) cursor(ctx context.Context, requestID string) (*approval.Request, error) {
	if requestID == "" {
		return &approval.Request{CreatedAt: store.Time(math.MaxInt64 / 2)}, nil
	}
	request, err := rd.request(ctx, requestID)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "There is no such page of requests.")
	}
	return request, err
}

// history reads the requests of Mine or History that are older than the cursor. It stops when it has more than a page
// or, if they are to be filtered, when it has read maxInboxScanned. If it stops before the oldest request, stoppedAt
// is the id of the last one that it read.
func (rd *reading) history(
	ctx context.Context,
	list List,
	cursor *approval.Request,
	filtered bool,
) (requests []*approval.Request, stoppedAt string, err error) {
	scanned := 0
	for scanned < maxInboxScanned && (filtered || len(requests) <= inboxPageSize) {
		rows, err := rd.storedRequestsBefore(ctx, list, cursor)
		if err != nil {
			return nil, "", err
		}
		if len(rows) == 0 {
			return requests, "", nil
		}
		for _, row := range rows {
			request, err := approval.FromRow(row)
			if err != nil {
				return nil, "", err
			}
			if request.VisibleTo(rd.actor.User) {
				requests = append(requests, request)
			}
			cursor = request
		}
		scanned += len(rows)
	}
	return requests, cursor.ID, nil
}

// storedRequestsBefore reads the next few rows of Mine or History from the database.
func (rd *reading) storedRequestsBefore(
	ctx context.Context,
	list List,
	cursor *approval.Request,
) ([]store.Request, error) {
	createdAt := store.Millis(cursor.CreatedAt)
	if list == Mine {
		return rd.db.Read.ListUserRequestsBefore(ctx, rd.snap.ID, rd.actor.User.ID, createdAt, cursor.ID)
	}
	return rd.db.Read.ListRequestsBefore(ctx, rd.snap.ID, createdAt, cursor.ID)
}

// addMatchingRows adds the requests that match the query to the inbox. If the page fills up, or may decrypt no more,
// it sets Older so that the next page continues from there.
func (rd *reading) addMatchingRows(
	ctx context.Context,
	inbox *Inbox,
	requests []*approval.Request,
	query InboxQuery,
) error {
	if query.hasFilter() {
		requests = slices.DeleteFunc(requests, func(r *approval.Request) bool { return !query.selects(rd.row(r)) })
	}
	search := newSearch(query.Search)
	for i, request := range requests {
		if len(inbox.Rows) == inboxPageSize || rd.decrypted == maxInboxDecrypted {
			inbox.Older = requests[i-1].ID
			return nil
		}
		// A search through summaries that are in memory makes no query that would notice the end of the context.
		if err := ctx.Err(); err != nil {
			return err
		}
		if i%inboxPageSize == 0 {
			if err := rd.prepareSummaries(ctx, requests[i:min(i+inboxPageSize, len(requests))]); err != nil {
				return err
			}
		}
		row := rd.row(request)
		if err := rd.summarize(ctx, &row, request); err != nil {
			return err
		}
		answer, err := rd.match(ctx, search, row, request)
		if err != nil {
			return fmt.Errorf("searching a request: %w", err)
		}
		if answer == leftForNextPage {
			inbox.Older = requests[i-1].ID
			return nil
		}
		if answer == matches {
			inbox.Rows = append(inbox.Rows, row)
		}
	}
	return nil
}

// serverAndAgentNames returns the distinct names in some requests, sorted.
func (rd *reading) serverAndAgentNames(requests []*approval.Request) (servers, agents []string) {
	serverSet := map[string]bool{}
	agentSet := map[string]bool{}
	for _, request := range requests {
		serverSet[request.Server] = true
		agentSet[agentName(rd.snap.Agent(request.AgentID))] = true
	}
	return slices.Sorted(maps.Keys(serverSet)), slices.Sorted(maps.Keys(agentSet))
}

func (q InboxQuery) hasFilter() bool {
	return q.Search != "" || q.Risk != "" || q.Server != "" || q.Agent != ""
}

// selects reports whether a row has the risk, the server and the agent that the query asks for.
func (q InboxQuery) selects(row Row) bool {
	is := func(typed, value string) bool {
		typed = strings.TrimSpace(typed)
		return typed == "" || strings.EqualFold(typed, value)
	}
	return is(q.Risk, string(row.Risk)) && is(q.Server, row.Server) && is(q.Agent, row.Agent)
}

// firstSteps returns nil if the person is no admin, or if the tenant has had its first decision.
func (rd *reading) firstSteps(ctx context.Context) (*FirstSteps, error) {
	if !rd.actor.Can(access.Administer) {
		return nil, nil //nolint:nilnil // there are no steps for this person
	}
	decided, err := rd.db.Read.HasDecisions(ctx, rd.snap.ID)
	if decided || err != nil {
		return nil, err
	}
	// An agent with a token may never have connected. The log's index names an agent only once it has.
	agent, err := rd.db.Read.NextTerm(ctx, rd.snap.ID, "agent", "")
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	return &FirstSteps{Server: len(rd.snap.Servers) > 0, Agent: agent != ""}, nil
}
