package connection

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/listing"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file describes connections to people, without their tokens.

// mayKnowOf reports whether a server is behind OAuth, and a user may know of it: they are an admin, or one of their
// agents can use it.
func mayKnowOf(tenant *snapshot.Snapshot, user *config.User, server *config.Server) bool {
	if !server.UsesOAuth() || !access.Can(user, access.SignedIn) {
		return false
	}
	return access.Can(user, access.Administer) || slices.ContainsFunc(tenant.Agents, func(agent *config.Agent) bool {
		if agent.UserID != user.ID {
			return false
		}
		requester, ok := tenant.Requester(agent.ID)
		return ok && listing.View{Principal: requester, Snapshot: tenant, Server: tenant.Server(server.Name)}.Shared()
	})
}

// A Status is a connection as people see it. It holds no secret.
type Status struct {
	Server string
	Shared bool
	// OwnerID, Owner and OwnerEmail are empty for a shared one.
	OwnerID, Owner, OwnerEmail string
	// State is empty if it was never made.
	State State
	// Reason says why its state is Lapsed.
	Reason string
	// Account is the provider's name for it, if that is known.
	Account string
	// Scopes were asked for. WantedScopes are those that the server has since said it lacks.
	Scopes, WantedScopes string
	MadeBy               string
	MadeAt               time.Time
	// Connectable is whether the person who asks may connect the server.
	Connectable bool
	// NeedsSecondAdmin means that connecting another account than the last one waits for a second admin.
	NeedsSecondAdmin bool
	// Provider is the address that its RedirectURI is made of, if the server's settings have that.
	Provider string
}

func statusOf(tenant *snapshot.Snapshot, server *config.Server, row store.Connection) Status {
	name := func(id string) string {
		if user := tenant.User(id); user != nil {
			return user.DisplayName()
		}
		return ""
	}
	return Status{
		Server:           server.Name,
		Shared:           server.OAuth.Connect == config.ForAll,
		OwnerID:          row.OwnerID,
		Owner:            name(row.OwnerID),
		OwnerEmail:       cmp.Or(tenant.User(row.OwnerID), &config.User{}).Email,
		State:            State(row.State),
		Reason:           row.Reason,
		Account:          row.AccountName,
		Scopes:           row.Scopes,
		WantedScopes:     row.WantedScopes,
		MadeBy:           name(row.MadeBy),
		MadeAt:           store.Time(row.MadeAt),
		NeedsSecondAdmin: needsSecondAdmin(tenant, server),
		Provider:         providerAddress(server, server.OAuth.Issuer),
	}
}

// Of returns the connection that a person's agents use at each server, whether it has been made or not.
func Of(
	ctx context.Context,
	db *store.Queries,
	tenant *snapshot.Snapshot,
	actor access.Actor,
) (all []Status, err error) {
	for _, server := range tenant.Servers {
		if !server.UsesOAuth() {
			continue
		}
		row, err := find(ctx, db, tenant.ID, server, server.ConnectionOwner(actor.User.ID))
		if err != nil {
			return nil, err
		}
		// Somebody who has lost the server can still end their connection to it.
		if mayKnowOf(tenant, actor.User, server) || row.OwnerID != "" && State(row.State) == Connected {
			status := statusOf(tenant, server, row)
			status.Connectable = checkMayConnect(tenant, actor, server) == nil
			all = append(all, status)
		}
	}
	return all, nil
}

// Others returns, to an admin, the live connections that other people have to a server.
func Others(
	ctx context.Context,
	db *store.Queries,
	tenant *snapshot.Snapshot,
	actor access.Actor,
	server *config.Server,
) (all []Status, err error) {
	if !actor.Can(access.Administer) {
		return nil, nil
	}
	rows, err := db.ListConnectionsTo(ctx, tenant.ID, server.ID)
	if err != nil {
		return nil, fmt.Errorf("listing the connections to a server: %w", err)
	}
	for _, row := range rows {
		if row.OwnerID != "" && row.OwnerID != actor.User.ID && State(row.State) == Connected {
			all = append(all, statusOf(tenant, server, row))
		}
	}
	return all, nil
}

// AwaitsAdmin reports whether a server's tools cannot be read until an admin connects it.
func AwaitsAdmin(
	ctx context.Context,
	db *store.Queries,
	tenant *snapshot.Snapshot,
	server *config.Server,
) (bool, error) {
	if !server.UsesOAuth() {
		return false, nil
	}
	row, err := catalogConnection(ctx, db, tenant, server)
	return row.ID == "", err
}
