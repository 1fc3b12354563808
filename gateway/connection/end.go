package connection

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file ends connections: at a person's request, or because the configuration no longer allows them.

// End erases a connection's tokens, and asks its provider to revoke them. People end their own, and admins any.
func (s *Service) End(ctx context.Context, actor access.Actor, serverName, ownerID string) error {
	if ownerID != actor.User.ID && !actor.Can(access.Administer) {
		return fault.New(fault.Forbidden, "Only an admin can end a connection that is shared, or somebody else's.")
	}
	var row store.Connection
	var server *config.Server
	err := s.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) error {
		tenant, err := s.cache.In(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		server = config.Find(tenant.Servers, serverName)
		if server != nil {
			row, err = find(ctx, tx.Queries, tenant.ID, server, ownerID)
			if err != nil {
				return err
			}
		}
		if row.ID == "" {
			return fault.New(fault.NotFound, "There is no such connection.")
		}
		row.Generation = math.MaxInt64 // End it even if a refresh has raised its generation.
		if State(row.State) == Connected {
			err = s.eraseTokens(ctx, tx, audit.ByActor("", actor), row, Ended, "")
		} else if State(row.State) == Lapsed {
			err = record(tx, audit.ByActor("", actor), string(Ended), tenant, row, "")
		}
		if err != nil {
			return err
		}
		if err := tx.MarkConnectionEnded(ctx, row.TenantID, row.ServerID, row.ID); err != nil {
			return fmt.Errorf("marking a connection as ended: %w", err)
		}
		return nil
	})
	if err != nil || State(row.State) != Connected {
		return err
	}
	if err := s.revokeAtProvider(context.WithoutCancel(ctx), server, row); err != nil {
		s.log.WarnContext(ctx, "an ended connection's token was erased, but not revoked", "server", serverName, "error", err)
	}
	return nil
}

// revokeAtProvider asks the provider to revoke a connection's refresh token, or else its access token.
func (s *Service) revokeAtProvider(ctx context.Context, server *config.Server, row store.Connection) error {
	stored, err := s.secretsOf(row)
	if err != nil {
		return fmt.Errorf("decrypting the tokens: %w", err)
	}
	return withCurrentSettings(stored.Flow, server).Revoke(ctx, cmp.Or(stored.Refresh, stored.Access))
}

// eraseTokens erases a connection's tokens, gives it the state Lapsed or Ended, and records that. It does nothing if
// the connection has been refreshed or replaced since the row was read.
func (s *Service) eraseTokens(
	ctx context.Context,
	tx *store.Tx,
	author audit.Event,
	row store.Connection,
	state State,
	reason string,
) error {
	closed, err := tx.CloseConnection(ctx, store.CloseConnectionParams{
		TenantID:   row.TenantID,
		ServerID:   row.ServerID,
		ID:         row.ID,
		Generation: row.Generation,
		State:      string(state),
		Reason:     reason,
		Sealed:     []byte{0},
	})
	if err != nil {
		return fmt.Errorf("erasing the tokens of a connection: %w", err)
	}
	if closed == 0 {
		return nil
	}
	tenant, err := advanceVersion(ctx, s.cache, tx, row.TenantID)
	if err != nil {
		return err
	}
	return record(tx, author, string(state), tenant, row, reason)
}

// Reconcile deletes the connections that a new configuration no longer allows. Call it in
// the transaction that changes the configuration, so that undoing the change does not bring them back.
func Reconcile(ctx context.Context, tx *store.Tx, author audit.Event, before, after *snapshot.Snapshot) error {
	rows, err := tx.ListConnections(ctx, after.ID)
	if err != nil {
		return fmt.Errorf("listing connections: %w", err)
	}
	bindings := map[string]string{}
	for _, server := range after.Servers {
		if server.UsesOAuth() {
			bindings[server.ID] = server.ConnectionBinding()
		}
	}
	for _, row := range rows {
		var reason string
		switch {
		case bindings[row.ServerID] != row.Binding:
			reason = "the server was removed, or its URL or OAuth settings changed"
		case row.OwnerID != "" && !access.Can(after.User(row.OwnerID), access.SignedIn):
			reason = "its user was removed or disabled"
		default:
			continue
		}
		if err := tx.DeleteConnection(ctx, row.TenantID, row.ServerID, row.OwnerID); err != nil {
			return fmt.Errorf("deleting a connection: %w", err)
		}
		if State(row.State) == Connected {
			if err := record(tx, author, string(Ended), before, row, reason); err != nil {
				return err
			}
		}
	}
	return tx.DeleteConnectionAttempts(ctx, after.ID, store.Millis(tx.Now))
}
