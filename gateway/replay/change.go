package replay

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway"
	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds the tools that a change can affect, and judges a call to one of them before and after the change.

// A view is one of the four ways in which each call is judged.
type view int

const (
	before view = iota
	after
	// These two are as if every server and policy were enforced.
	enforcedBefore
	enforcedAfter
	viewCount
)

// inForce returns the view of the same configuration with observe mode as it is set.
func (v view) inForce() view { return v % enforcedBefore }

// A fate is what becomes of a call in one view.
type fate struct {
	held, refused bool
	// These are set if it is held.
	confirmation config.Confirmation
	approvers    []config.Approver
}

// fates has a call's fate in each view.
type fates [viewCount]fate

type toolName struct{ server, tool string }

// An affectedTool is a tool whose calls the change may judge differently.
type affectedTool struct {
	toolName
	judges [viewCount]gateway.Rejudger
	// sameGate is whether only the people and agents have changed.
	sameGate bool
	// observed is whether observe mode still matters to the tool after the change.
	observed bool
	// callers is filled as calls are found. It has nil for an agent that no longer exists.
	callers map[string]*caller
}

// A caller is one agent that has called one tool.
type caller struct {
	tool *affectedTool
	// email is the address of the agent's present user.
	email      string
	principals [viewCount]access.Principal
	// needsArguments is whether each call must be judged by itself. If not, all have the fates in always.
	needsArguments bool
	always         fates
}

// A change is the difference between two configurations.
type change struct {
	tenants [viewCount]*snapshot.Snapshot
	now     time.Time
	tools   map[toolName]*affectedTool
	// unapprovable remembers the answers of tooFewApprovers, each of which takes a pass over all people.
	unapprovable map[string]bool
}

func newChange(from, to *snapshot.Snapshot, now time.Time) *change {
	c := &change{
		tenants: [viewCount]*snapshot.Snapshot{from, to, from, to}, now: now,
		tools: map[toolName]*affectedTool{}, unapprovable: map[string]bool{},
	}
	samePeople := sameItems(from.Users, to.Users) && sameItems(from.Agents, to.Agents) &&
		sameItems(from.Groups, to.Groups)
	for _, server := range from.Servers {
		for _, old := range from.Server(server.Name).Pinned() {
			tool := to.Server(server.Name).Tool(old.Name)
			same := sameGate(old, tool)
			if same && samePeople {
				continue
			}
			name := toolName{server.Name, old.Name}
			c.tools[name] = &affectedTool{toolName: name, sameGate: same, observed: tool != nil && tool.Observed()}
		}
	}
	return c
}

// sameItems reports whether two lists have the same items, in any order.
func sameItems[T config.Item](a, b []T) bool {
	byID := map[string]T{}
	for _, item := range a {
		byID[item.Stored().ID] = item
	}
	differs := func(item T) bool { return !reflect.DeepEqual(item, byID[item.Stored().ID]) }
	return len(a) == len(b) && !slices.ContainsFunc(b, differs)
}

// sameGate reports whether a principal's calls are certain to be judged alike for two versions of a tool.
// The later one is nil if the tool is gone.
func sameGate(old, tool *snapshot.Tool) bool {
	return tool != nil && old.Waives == tool.Waives && old.Withheld == tool.Withheld &&
		(old.Server.Server == tool.Server.Server || reflect.DeepEqual(old.Class, tool.Class)) &&
		old.Rules().Same(tool.Rules()) && old.Rules().IfEnforced().Same(tool.Rules().IfEnforced())
}

// filter returns a filter that the records of all affected tools pass. It names a server or a tool if there is only
// one, so that the log's index skips the rest.
func (c *change) filter() audit.Filter {
	servers, tools := map[string]bool{}, map[string]bool{}
	var filter audit.Filter
	for name := range c.tools {
		servers[name.server] = true
		tools[name.tool] = true
		filter = audit.Filter{Server: name.server, Tool: name.tool}
	}
	if len(servers) > 1 {
		filter.Server = ""
	}
	if len(tools) > 1 {
		filter.Tool = ""
	}
	return filter
}

// caller returns what is known of an agent's calls to a tool without their arguments. It is nil if the agent is gone.
func (c *change) caller(tool *affectedTool, agentID string) *caller {
	if tool.callers == nil {
		c.prepare(tool)
	}
	found, known := tool.callers[agentID]
	if !known {
		found = c.newCaller(tool, agentID)
		tool.callers[agentID] = found
	}
	return found
}

// prepare makes a tool's judges. That compiles its schema, so it waits until the tool is known to have calls.
func (c *change) prepare(affected *affectedTool) {
	affected.callers = map[string]*caller{}
	for v := range viewCount {
		tool := c.tenants[v].Server(affected.server).Tool(affected.tool)
		switch {
		case v == v.inForce():
			affected.judges[v] = gateway.NewRejudger(tool)
		case tool != nil && tool.Observed():
			affected.judges[v] = gateway.NewRejudger(tool.IfEnforced())
		default:
			affected.judges[v] = affected.judges[v.inForce()]
		}
	}
}

func (c *change) newCaller(tool *affectedTool, agentID string) *caller {
	present, exists := c.tenants[before].Requester(agentID)
	if !exists {
		return nil
	}
	found := &caller{tool: tool}
	for v := range viewCount {
		principal, stays := c.tenants[v].Requester(agentID)
		if !stays {
			principal = disabled(present) // The calls of an agent that the change removes would have been refused.
		}
		found.principals[v] = principal
		found.needsArguments = found.needsArguments || tool.judges[v].NeedsArguments(principal)
	}
	found.email = found.principals[after].User.Email
	if found.needsArguments {
		// If nothing that decides has changed, the arguments cannot matter, and all fates stay equal.
		found.needsArguments = !tool.sameGate || !reflect.DeepEqual(present, found.principals[after]) ||
			c.changesWhatCanBeApproved(tool.toolName, present.User)
		return found
	}
	for v := range viewCount {
		found.always[v] = c.fate(v, found.principals[v], tool.judges[v].JudgeAny(found.principals[v]))
	}
	return found
}

// disabled returns a principal whose agent is a disabled copy of this one's.
func disabled(principal access.Principal) access.Principal {
	agent := *principal.Agent
	agent.Disabled = true
	principal.Agent = &agent
	return principal
}

// changesWhatCanBeApproved reports whether one of a tool's gates has enough approvers for this requester only before
// the change, or only after it.
func (c *change) changesWhatCanBeApproved(name toolName, requester *config.User) bool {
	rules := c.tenants[before].Server(name.server).Tool(name.tool).Rules()
	return slices.ContainsFunc(slices.Concat(rules.Gates(), rules.IfEnforced().Gates()), func(gate policy.Verdict) bool {
		return c.tooFewApprovers(before, requester, gate) != c.tooFewApprovers(after, requester, gate)
	})
}

// judge returns the fates of a call with these arguments.
func (c *change) judge(ctx context.Context, from *caller, arguments []byte) (fates, error) {
	var judged fates
	for v := range viewCount {
		if v != v.inForce() && from.tool.judges[v] == from.tool.judges[v.inForce()] {
			judged[v] = judged[v.inForce()]
			continue
		}
		judgement, err := from.tool.judges[v].Judge(ctx, from.principals[v], arguments)
		if err != nil {
			return fates{}, err
		}
		judged[v] = c.fate(v, from.principals[v], judgement)
	}
	return judged, nil
}

func (c *change) fate(v view, principal access.Principal, j snapshot.Judgement) fate {
	switch {
	case j.Outcome == snapshot.Passed:
		return fate{}
	case j.Outcome != snapshot.Held || c.tooFewApprovers(v, principal.User, j.Verdict):
		return fate{refused: true}
	default:
		return fate{held: true, confirmation: j.Verdict.Confirmation(), approvers: audit.Approvers(j.Verdict, principal.User)}
	}
}

// tooFewApprovers reports whether the gateway would refuse to open a request, because it could never be approved.
func (c *change) tooFewApprovers(v view, requester *config.User, verdict policy.Verdict) bool {
	key := fmt.Sprint(v, requester.ID, verdict.Demands)
	impossible, known := c.unapprovable[key]
	if !known {
		quorum := policy.Quorum{Demands: verdict.Demands, RequesterID: requester.ID, OpenedAt: c.now}
		_, impossible = quorum.Impossible(c.tenants[v].Users)
		c.unapprovable[key] = impossible
	}
	return impossible
}
