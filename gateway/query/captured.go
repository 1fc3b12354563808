package query

import (
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds the servers whose capture a person must be told of.

// A CapturedServer is a server that keeps the arguments and results of its calls.
type CapturedServer struct {
	Name    string
	KeptFor config.Duration
}

// Captured returns the servers with capture that an agent of this person can reach, or could be given.
func (s *Service) Captured(ctx context.Context, actor access.Actor) ([]CapturedServer, error) {
	rd, err := s.open(ctx, actor, access.SignedIn)
	if err != nil {
		return nil, err
	}
	principals := []access.Principal{
		{User: actor.User, UserScopes: rd.snap.ScopesOf(actor.User), Agent: &config.Agent{Scopes: []string{"*"}}},
	}
	for _, agent := range rd.snap.Agents {
		if agent.UserID == actor.User.ID && agent.Role != "" { // A service agent can reach more than its owner.
			principals = append(principals, access.Principal{User: actor.User, Agent: agent})
		}
	}
	return capturedServers(rd.snap, principals...), nil
}

// capturedFor returns the servers with capture that an agent can reach.
func capturedFor(tenant *snapshot.Snapshot, agentID string) []CapturedServer {
	requester, exists := tenant.Requester(agentID)
	if !exists {
		return nil
	}
	return capturedServers(tenant, requester)
}

// capturedServers returns the servers with capture on which any of the principals can use anything.
func capturedServers(tenant *snapshot.Snapshot, principals ...access.Principal) []CapturedServer {
	var captured []CapturedServer
	for _, configured := range tenant.Servers {
		server := tenant.Server(configured.Name)
		reaches := func(p access.Principal) bool {
			reachesTool := func(tool *snapshot.Tool) bool { return p.Reach(tool.Risk, tool.Scopes...) == nil }
			return p.Reach(config.Low, server.ReadScope()) == nil || slices.ContainsFunc(server.Pinned(), reachesTool)
		}
		if server.Capture > 0 && slices.ContainsFunc(principals, reaches) {
			captured = append(captured, CapturedServer{Name: server.Name, KeptFor: server.Capture})
		}
	}
	return captured
}
