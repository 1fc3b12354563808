package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file disables a person, and says what that has ended.

// ErrNoUser is the answer for a person who is not in the actor's tenant.
var ErrNoUser = fault.New(fault.NotFound, "There is no such person. They may have been removed.")

// A DisabledUser says what DisableUser has ended, and what is left for an admin to do. It holds no secret.
type DisabledUser struct {
	Email string `json:"email"`
	// Already is whether the person was disabled before.
	Already bool        `json:"already"`
	Ended   EndedAccess `json:"ended"`
	// Agents names their agents, whose calls are now refused. It includes the service agents that they own.
	Agents []string `json:"agents"`
	// SharedConnections names the servers that all agents still call with an account that this person connected.
	SharedConnections []string `json:"sharedConnections"`
	// Unapprovable has a sentence for each gate that nobody can approve any more.
	Unapprovable []string `json:"unapprovable"`
}

// EndedAccess counts what ended when a person was disabled.
type EndedAccess struct {
	Sessions int `json:"sessions"`
	// Devices are those that got their notifications.
	Devices int `json:"devices"`
	// Links is 1 if they had an unused link to enrol or to recover their account.
	Links int `json:"links"`
	// Tokens are bearer tokens, and Authorizations are their consents to OAuth clients.
	Tokens         int `json:"tokens"`
	Authorizations int `json:"authorizations"`
	APITokens      int `json:"apiTokens"`
	// Connections are their own accounts at servers behind OAuth.
	Connections int `json:"connections"`
	// Requests and Grants are those of their agents, and those that depended on their approval.
	Requests int `json:"requests"`
	Grants   int `json:"grants"`
	// Referrals are their changes that awaited a second admin.
	Referrals int `json:"referrals"`
}

// DisableUser ends all access of a person and their agents. It needs no step-up, since it only takes away.
// Enabling the person again brings none of it back.
func (s *Service) DisableUser(ctx context.Context, actor access.Actor, userID string) (*DisabledUser, error) {
	var report *DisabledUser
	result, err := s.Apply(ctx, actor, &Proposal{
		urgent: true, reportsImpact: true,
		beforeEdit: func(tx *store.Tx, d *Draft) (err error) {
			report, err = describeAccess(ctx, tx, d, userID)
			return err
		},
		Edit: func(d *Draft) {
			config.ByID(d.Users, userID).Disabled = true
			// Disabling removes tokens by itself, but not those that were made for a person who was disabled already.
			d.Tokens = slices.DeleteFunc(d.Tokens, func(token *config.Token) bool {
				return d.Stored.Agent(token.AgentID).UserID == userID
			})
		},
	})
	if err != nil {
		return nil, err
	}
	report.addResult(result)
	return report, nil
}

// describeAccess starts the report with what a person has outside the configuration, before it is ended.
func describeAccess(ctx context.Context, tx *store.Tx, d *Draft, userID string) (*DisabledUser, error) {
	user := d.Stored.User(userID)
	if user == nil {
		return nil, ErrNoUser
	}
	report := &DisabledUser{Email: user.Email, Already: user.Disabled, Agents: config.Names(AgentsOf(d.Tenant, userID))}

	browsers, err := tx.ListBrowsers(ctx, d.ID, userID)
	if err != nil {
		return nil, fmt.Errorf("listing a person's sessions: %w", err)
	}
	report.Ended.Sessions = len(browsers)

	devices, err := tx.ListUserDevices(ctx, d.ID, userID)
	if err != nil {
		return nil, fmt.Errorf("listing a person's devices: %w", err)
	}
	report.Ended.Devices = len(devices)

	_, err = tx.GetInvitation(ctx, d.ID, userID, store.Millis(tx.Now))
	if err == nil {
		report.Ended.Links = 1
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("reading a person's link: %w", err)
	}

	connections, err := tx.ListConnections(ctx, d.ID)
	if err != nil {
		return nil, fmt.Errorf("listing connections: %w", err)
	}
	for _, row := range connections {
		server := config.ByID(d.Servers, row.ServerID)
		if server == nil || connection.State(row.State) != connection.Connected {
			continue
		}
		if row.OwnerID == userID {
			report.Ended.Connections++
		} else if row.OwnerID == "" && row.MadeBy == userID {
			report.SharedConnections = append(report.SharedConnections, server.Name)
		}
	}
	return report, nil
}

// addResult completes the report with what the change removed and revoked.
func (r *DisabledUser) addResult(result *Result) {
	for _, change := range result.saved {
		switch item := change.Before.(type) {
		case *config.Token:
			if item.OAuth != nil {
				r.Ended.Authorizations++
			} else {
				r.Ended.Tokens++
			}
		case *config.APIToken:
			r.Ended.APITokens++
		case *config.Referral:
			r.Ended.Referrals++
		}
	}
	r.Ended.Requests = result.Impact.Revoked.Requests
	r.Ended.Grants = result.Impact.Revoked.Grants
	for _, gate := range impact.Gather(result.Impact.Unapprovable) {
		r.Unapprovable = append(r.Unapprovable, gate.String())
	}
}
