package query

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/listing"
)

// This file tells each person of the pauses that concern them.

// A Pause stops the calls to one server, or to all if Server is "".
type Pause struct {
	Server, Reason, By string
	Since              time.Time
	// Removed is whether the tenant has no such server any more.
	Removed bool
	// Fingerprint changes whenever the pause does.
	Fingerprint string
}

// Pauses returns the pauses that a person may know of, the tenant's own first. Everybody may know of that one.
func (s *Service) Pauses(ctx context.Context, actor access.Actor) ([]Pause, error) {
	rd, err := s.open(ctx, actor, access.SignedIn)
	if err != nil {
		return nil, err
	}
	var pauses []Pause
	for _, p := range rd.snap.Pauses {
		removed := p.Server != "" && rd.snap.Server(p.Server) == nil
		known := p.Server == "" || actor.Can(access.ReadAudit)
		if removed {
			known = actor.Can(access.Administer) // It stops nobody's calls, and only an admin can end it.
		} else if !known {
			known, err = rd.dealsWith(ctx, p.Server)
			if err != nil {
				return nil, err
			}
		}
		if known {
			pauses = append(pauses, Pause{p.Server, p.Reason, p.By, p.Since, removed, config.Fingerprint(p)})
		}
	}
	return pauses, nil
}

// dealsWith reports whether an agent of the person can use a server, they are named to approve its calls, or they can
// see one of its open requests.
func (rd *reading) dealsWith(ctx context.Context, name string) (bool, error) {
	user := rd.actor.User
	server := rd.snap.Server(name)
	for _, agent := range rd.snap.Agents {
		if agent.UserID != user.ID {
			continue
		}
		requester, ok := rd.snap.Requester(agent.ID)
		if ok && (listing.View{Principal: requester, Server: server}).Shared() {
			return true, nil
		}
	}
	named := slices.Clone(server.Approvers)
	for _, p := range rd.snap.Policies {
		if p.Server == name {
			named = slices.Concat(named, p.Approvers, p.Backups)
		}
	}
	if slices.ContainsFunc(named, func(a config.Approver) bool { return a.Includes(user, "") }) {
		return true, nil
	}
	open, err := rd.approvals.Open(ctx, rd.snap.ID)
	seen := func(r *approval.Request) bool { return r.Server == name && r.VisibleTo(user) }
	return slices.ContainsFunc(open, seen), err
}
