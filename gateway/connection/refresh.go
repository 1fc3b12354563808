package connection

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection/provider"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/store"
)

// This file refreshes a connection's access token, in only one process at a time.

// A provider may take a refresh token's second use for theft, and end the connection. So whoever refreshes
// first takes a lease in the database, which outlasts the request, and all others wait for what it stores.
const (
	leaseLifetime = 2 * provider.Timeout
	leasePoll     = 100 * time.Millisecond
)

//nolint:gosec // this is a message, and no credential
const noRefreshToken = "its token has expired, and the authorization server gave no refresh token"

// refreshBackoff is how long calls fail at once after a failed refresh, so that they do not each wait for a provider
// that is down. The provider may ask for longer.
var refreshBackoff = throttle.Backoff{First: 5 * time.Second, Longest: time.Minute}

// A setback is a refresh that failed and will be tried again. It is stored, so that every process waits.
type setback struct {
	// Cause may be shown to agents.
	Cause string `json:"cause"`
	// Count is how many refreshes in a row have failed.
	Count int `json:"count"`
	// RetryAt is by the store's SteadyNow.
	RetryAt time.Time `json:"retryAt"`
}

// renew reads the stored access token and returns it, after a refresh if one is due. It reads again after each step,
// because other processes change the connection too. The caller must hold c.lock.
func (c *credential) renew(ctx context.Context) (string, error) {
	s := c.service
	for {
		tenant, err := s.cache.Current(ctx, c.tenantID)
		if err != nil {
			return "", s.hideInternalError(ctx, err)
		}
		var row store.Connection
		server := config.ByID(tenant.Servers, c.server.ID)
		if server != nil {
			row, err = find(ctx, s.db.Read, c.tenantID, server, c.ownerID)
			if err != nil {
				return "", s.hideInternalError(ctx, err)
			}
		}
		if State(row.State) == Lapsed && row.Reason != noRefreshToken {
			return "", grantRefusedError{s.notConnected(c.server, Lapsed)}
		}
		if State(row.State) != Connected {
			return "", s.notConnected(c.server, State(row.State))
		}
		if row.ID != c.id {
			return "", errors.New("the server has just been connected anew")
		}
		stored, err := s.secretsOf(row)
		if err != nil {
			return "", s.hideInternalError(ctx, err)
		}
		c.cached.Store(&cachedTokens{secrets: stored, version: tenant.Version})

		now := s.db.Now()
		pause := stored.Setback.RetryAt.Sub(s.db.SteadyNow())
		switch {
		case c.usable(stored.Access, stored.StaleAt):
			return stored.Access, nil
		case stored.Refresh == "":
			err = c.markLapsed(ctx, row, noRefreshToken)
		case pause > 0 && c.usable(stored.Access, stored.DeadAt):
			// A refresh has just failed, but the old token has not expired yet.
			return stored.Access, nil
		case pause > 0:
			return "", fmt.Errorf("its token could not be refreshed: %s; the gateway asks again for a call after %s",
				stored.Setback.Cause, max(pause.Round(time.Second), time.Second))
		case row.LeasedUntil > store.Millis(now): // Another process is refreshing it.
			select {
			case <-time.After(leasePoll):
			case <-ctx.Done():
				return "", context.Cause(ctx)
			}
		default:
			// The refresh goes on if the caller leaves, or the new refresh token would be lost.
			var token string
			token, err = c.refresh(context.WithoutCancel(ctx), server, row, stored)
			if token != "" {
				return token, nil
			}
		}
		if err != nil {
			return "", s.hideInternalError(ctx, err)
		}
	}
}

// refresh returns a new access token if this process gets the lease and the provider issues one. Otherwise it returns
// "", and leaves any failure in the stored row. It only returns errors of the database.
func (c *credential) refresh(
	ctx context.Context,
	server *config.Server,
	row store.Connection,
	stored secrets,
) (token string, err error) {
	s := c.service
	var leased, until int64
	err = s.db.WriteTenant(ctx, row.TenantID, func(tx *store.Tx) (err error) {
		until = store.Millis(tx.Now.Add(leaseLifetime))
		leased, err = tx.LeaseConnection(ctx, store.LeaseConnectionParams{
			TenantID:   row.TenantID,
			ServerID:   row.ServerID,
			ID:         row.ID,
			Generation: row.Generation,
			Now:        store.Millis(tx.Now),
			Until:      until,
		})
		return err
	})
	if err != nil {
		return "", fmt.Errorf("taking the lease for a refresh: %w", err)
	}
	if leased == 0 {
		return "", nil
	}

	asked := s.db.Now()
	tokens, err := withCurrentSettings(stored.Flow, server).Refresh(ctx, stored.Refresh)
	if needsReconnecting(err, server) {
		return "", c.markLapsed(ctx, row, err.Error())
	}
	if err != nil {
		s.log.WarnContext(ctx, "cannot refresh a connection's token", "server", server.Name, "error", err)
		stored.Setback = s.setbackAfter(stored.Setback, server, err)
		return "", s.db.WriteTenant(ctx, row.TenantID, func(tx *store.Tx) error {
			return tx.ReleaseConnection(ctx, store.ReleaseConnectionParams{
				TenantID:    row.TenantID,
				ServerID:    row.ServerID,
				ID:          row.ID,
				LeasedUntil: until,
				Sealed:      s.seal(stored, sealContext(row)...),
			})
		})
	}

	stored.setTokens(tokens, asked)
	var renewed int64
	err = s.db.WriteTenant(ctx, row.TenantID, func(tx *store.Tx) error {
		tenant, err := s.cache.In(ctx, tx, row.TenantID)
		if err != nil {
			return err
		}
		renewed, err = tx.RenewConnection(ctx, store.RenewConnectionParams{
			TenantID:   row.TenantID,
			ServerID:   row.ServerID,
			ID:         row.ID,
			Generation: row.Generation,
			Sealed:     s.seal(stored, sealContext(row)...),
		})
		if err != nil || renewed == 0 {
			return err
		}
		tx.AfterCommit(func() {
			c.cached.Store(&cachedTokens{secrets: stored, version: tenant.Version})
			c.refused.Store(nil) // a provider may issue the same token again
		})
		return record(tx, audit.Event{}, "refreshed", tenant, row, "")
	})
	if err != nil {
		return "", fmt.Errorf("storing refreshed tokens: %w", err)
	}
	if renewed == 0 { // The connection was ended or replaced meanwhile.
		return "", nil
	}
	return stored.Access, nil
}

// setbackAfter returns the setback that follows an earlier one, which may be zero, when a refresh fails.
func (s *Service) setbackAfter(earlier setback, server *config.Server, failure error) setback {
	pause := refreshBackoff.Doubled(earlier.Count)
	if busy, ok := errors.AsType[*provider.BusyError](failure); ok {
		pause = max(pause, busy.RetryAfter)
	}
	cause := strings.ToValidUTF8(failure.Error(), "")
	if _, refused := errors.AsType[*provider.RefusedError](failure); refused {
		cause += fmt.Sprintf(" (if that lasts, the server must be connected again at %s)", s.address(Path(server.Name)))
	}
	return setback{Cause: cause, Count: earlier.Count + 1, RetryAt: s.db.SteadyNow().Add(pause)}
}

// needsReconnecting reports whether a refresh failed in a way that only connecting again can fix. Providers invent
// codes for their rate limits and outages, so a code that is not known erases nothing.
func needsReconnecting(err error, server *config.Server) bool {
	refused, ok := errors.AsType[*provider.RefusedError](err)
	if !ok {
		return false
	}
	switch refused.Code {
	case "invalid_grant", "invalid_request", "invalid_scope", "invalid_target", "invalid_token", "unsupported_grant_type",
		"access_denied", "expired_token", "interaction_required", "login_required", "consent_required",
		"bad_refresh_token", "invalid_refresh_token", "token_revoked": // GitHub's and Slack's
		return true
	case "invalid_client", "unauthorized_client":
		return server.OAuth.ClientID == "" // An admin can correct a client that they entered.
	default:
		return false
	}
}

// markLapsed erases the tokens of a connection that can no longer be refreshed.
func (c *credential) markLapsed(ctx context.Context, row store.Connection, reason string) error {
	return c.service.db.WriteTenant(ctx, row.TenantID, func(tx *store.Tx) error {
		return c.service.eraseTokens(ctx, tx, audit.Event{}, row, Lapsed, reason)
	})
}
