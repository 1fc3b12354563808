package query

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/display"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file reads one request: its state, who must approve it, and what the person who asks can do about it.

// A Request is everything about one request except its arguments and its Context, which a WholeRequest adds.
type Request struct {
	Row
	// ClientName is what the client called itself.
	ClientName string
	// Paused is whether a pause keeps it from going on.
	Paused bool
	// StatusOnly is set for a person who may know no more than the fields above.
	StatusOnly bool

	// Guardrails names those that changed the arguments.
	Guardrails string

	// Requirement says who must approve, and Demands what each policy adds to that.
	// Doubts are the conditions of policies that could not be evaluated.
	Requirement policy.Requirement
	Demands     []Demand
	Doubts      []policy.Doubt
	// Identical is the last earlier request for the same call, or nil if there is none.
	Identical *Row
	// Class is how an admin has classified the tool, or nil if the tool is gone. Description comes from the server.
	Class       *config.Class
	Description display.Passage
	// Reworded is whether the server has changed the tool's wording since it was pinned.
	Reworded bool
	// Waived is whether new calls of the tool pass without approval, because its server is observed.
	Waived bool

	Decisions []Decision
	// Missing is how many more people must approve, at the least. OthersNeeded is that number once this person has.
	Missing, OthersNeeded int
	Timeline              []Step
	// Archive is the archived part of the log, if the request is as old. The timeline then lacks most steps.
	Archive audit.Archive

	// Involved is whether this person may read the arguments, and deny.
	Involved bool
	// StatedReason is nil if the agent gave none, or this person is not Involved.
	StatedReason *StatedReason
	// ServerError is nil unless the call ran and failed, and this person is its agent's user or an admin.
	ServerError *ServerError
	// Methods are how this person can approve now. If there are none, Obstacle says why.
	Methods  []config.Method
	Obstacle string
	// Longest is the longest time for which an approval can last.
	Longest config.Validity
	// TimeBoxes say what such an approval would allow, what earlier ones did, and why no grant covers the request.
	TimeBoxes approval.TimeBoxes
	// Declared names the tool's arguments, and InSession is whether the call came in an MCP session.
	// An approver can limit a grant by either.
	Declared  []string
	InSession bool
	// Administers is whether this person may change the tool.
	// ManagedAgent is the agent's id, if they may disable it.
	Administers  bool
	ManagedAgent string
	// Next is another request that waits for this person.
	Next string
}

// A Decision is a person's answer, with their name.
type Decision struct {
	approval.Decision
	Name string
}

// Request returns a request to a person who may know of it.
func (s *Service) Request(ctx context.Context, actor access.Actor, requestID string) (Request, error) {
	rd, view, err := s.viewForPage(ctx, actor, requestID)
	if err != nil {
		return Request{}, err
	}
	return rd.describe(ctx, view)
}

// A WholeRequest is all that the page of a request shows of it.
type WholeRequest struct {
	Request Request
	// Context is empty for a person who may know only the status, and Call for one who is not Involved.
	Context Context
	Call    HeldCall
}

// WholeRequest returns a request to a person who may know of it. With Reveal, it fails unless they are Involved.
func (s *Service) WholeRequest(
	ctx context.Context, actor access.Actor, requestID string, secrets Secrets,
) (whole WholeRequest, err error) {
	rd, view, err := s.viewForPage(ctx, actor, requestID)
	if err != nil {
		return WholeRequest{}, err
	}
	whole.Request, err = rd.describe(ctx, view)
	if err != nil {
		return WholeRequest{}, err
	}
	whole.Context, err = rd.contextOf(ctx, view.Request)
	if err != nil {
		return WholeRequest{}, err
	}
	if whole.Request.Involved || secrets == Reveal {
		whole.Call, err = rd.heldCall(ctx, view, secrets)
		if err != nil {
			return WholeRequest{}, err
		}
	}
	return whole, nil
}

// describe reads as much of a Request as the person may know.
func (rd *reading) describe(ctx context.Context, view approval.View) (_ Request, err error) {
	actor := rd.actor
	result := Request{
		Row:        rd.row(view.Request),
		ClientName: view.ClientName,
		Involved:   view.CanBeReviewedBy(actor.User),
		StatusOnly: rd.statusOnly(view.Request),
	}
	result.Paused = !result.State.Ended() && view.Paused(rd.snap) != nil
	result.ServerError, err = rd.serverError(ctx, view.Request, Mask)
	if err != nil {
		return Request{}, err
	}
	if result.StatusOnly {
		return result, nil
	}
	if result.Involved {
		result.Size = view.InputSize
		result.StatedReason, err = rd.statedReason(ctx, view.Request)
		if err != nil {
			return Request{}, err
		}
	}
	result.Guardrails = view.Guardrails
	result.InSession = view.InSession()
	result.Administers = actor.Can(access.Administer)
	if admin.Manages(actor, rd.snap.Agent(view.AgentID)) {
		result.ManagedAgent = view.AgentID
	}
	rd.addApprovals(&result, view)
	rd.addTool(&result)
	result.Timeline, err = rd.timeline(ctx, view)
	if err != nil {
		return Request{}, fmt.Errorf("reading the request's timeline: %w", err)
	}
	result.Archive, err = rd.archiveSince(ctx, view.CreatedAt)
	if err != nil {
		return Request{}, err
	}
	result.TimeBoxes, err = rd.approvals.TimeBoxes(ctx, actor, view)
	if err != nil {
		return Request{}, fmt.Errorf("working out the request's time boxes: %w", err)
	}
	err = rd.addRelatedRequests(ctx, &result, view.Request)
	return result, err
}

// view starts a reading and loads a request. It returns a NotFound fault if the person may not know of the request.
func (s *Service) view(ctx context.Context, actor access.Actor, requestID string) (*reading, approval.View, error) {
	rd, err := s.open(ctx, actor, access.SignedIn)
	if err != nil {
		return nil, approval.View{}, err
	}
	view, err := s.approvals.View(ctx, actor, requestID)
	return rd, view, err
}

// viewForPage is view for a caller that goes on to read several of the request's payloads.
func (s *Service) viewForPage(
	ctx context.Context, actor access.Actor, requestID string,
) (*reading, approval.View, error) {
	rd, view, err := s.view(ctx, actor, requestID)
	if err != nil || !view.CanBeReviewedBy(actor.User) {
		return rd, view, err
	}
	view.Request, err = s.approvals.WithPayloads(ctx, view.Request)
	return rd, view, err
}

// statusOnly reports whether the person may know only the status of a request, and not who decides it or why.
func (rd *reading) statusOnly(request *approval.Request) bool {
	return !request.CanBeReviewedBy(rd.actor.User) && !rd.actor.Can(access.ReadAudit)
}

// addApprovals fills in who must approve, who has decided, and how this person can approve.
func (rd *reading) addApprovals(result *Request, view approval.View) {
	result.Doubts = view.Verdict.Doubts
	result.Longest = view.Verdict.Terms.Validity
	result.Methods = view.Methods
	if view.Obstacle != nil {
		result.Obstacle = view.Obstacle.Message
	}
	result.Requirement = view.Quorum().Requirement(rd.snap.Users)
	result.Demands = rd.demands(view, result.Requirement)
	result.Missing = view.Outstanding(rd.snap.Users)
	result.OthersNeeded = view.OutstandingAfter(rd.snap.Users, rd.actor.User)
	for _, decision := range view.Decisions {
		result.Decisions = append(result.Decisions, Decision{decision, personName(decision.User)})
	}
}

// addTool fills in what is known about the request's tool, if its server still has it.
func (rd *reading) addTool(result *Request) {
	tool := rd.snap.Server(result.Server).Tool(result.Tool)
	if tool == nil {
		return
	}
	result.Class = &tool.Class
	result.Reworded = tool.Reworded
	result.Waived = tool.Waives
	// A definition that cannot be parsed is treated as an empty one.
	definition, _ := wire.ParseObject(tool.JSON)
	result.Description = display.Prose(definition.Text("description"))
	for _, property := range definition.Object("inputSchema").Object("properties") {
		result.Declared = append(result.Declared, property.Name)
	}
}

// addRelatedRequests fills in Identical and Next.
func (rd *reading) addRelatedRequests(ctx context.Context, result *Request, request *approval.Request) error {
	identical, err := rd.identical(ctx, request)
	if err != nil {
		return err
	}
	result.Identical = identical

	open, err := rd.openRequests(ctx)
	if err != nil {
		return err
	}
	result.Next = nextWaiting(open[Waiting], request.ID)
	return nil
}

// nextWaiting returns the id of the first waiting request other than the given one, or nothing if there is none.
func nextWaiting(waiting []*approval.Request, exceptID string) string {
	for _, other := range waiting {
		if other.ID != exceptID {
			return other.ID
		}
	}
	return ""
}

// identical returns the last earlier request for the same call, or nil if there is none.
func (rd *reading) identical(ctx context.Context, request *approval.Request) (*Row, error) {
	if request.TwinID == "" {
		return nil, nil //nolint:nilnil // most calls are made once
	}
	earlier, err := rd.request(ctx, request.TwinID)
	if err != nil {
		return nil, err
	}
	return new(rd.row(earlier)), nil
}

// request loads a request of the tenant. It does not check that the person may know of it.
func (rd *reading) request(ctx context.Context, id string) (*approval.Request, error) {
	row, err := rd.db.Read.GetRequest(ctx, rd.snap.ID, id)
	if err != nil {
		return nil, fmt.Errorf("loading a request: %w", err)
	}
	return approval.FromRow(row)
}

func sameRequesterAndTool(a, b *approval.Request) bool {
	return a.AgentID == b.AgentID && a.UserID == b.UserID && a.Server == b.Server && a.Tool == b.Tool
}
