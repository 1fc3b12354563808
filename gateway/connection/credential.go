package connection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/store"
)

// This file gives the pool of upstream servers the access token for a call. Tokens are kept in memory, and read again
// when the version of the configuration changes.

// A lookupKey says which connection is wanted: an owner's, or with catalog set, the one with which the server's tools
// are read.
type lookupKey struct {
	tenantID, serverID, ownerID string
	catalog                     bool
}

// A lookupResult is what was found for a key under one version of the configuration. It has no credential unless its
// state is Connected.
type lookupResult struct {
	version    int64
	state      State
	credential *credential
}

// A credential is one connection's tokens in this process. It implements upstream.Credential.
type credential struct {
	service               *Service
	tenantID, ownerID, id string
	// server is as it was when the credential was made. Its id, name and URL cannot change while the connection lasts.
	server *config.Server

	cached  atomic.Pointer[cachedTokens]
	refused atomic.Pointer[string] // the access token that the server last turned down

	// lock is a mutex that a caller can stop waiting for. It is held while the database or the provider is asked.
	lock chan struct{}
}

// cachedTokens are a connection's tokens as they were read under one version of the configuration.
type cachedTokens struct {
	secrets
	version int64
}

// Credential returns the connection that a user's agents call a server with, or with no user, the one that its
// catalog is read with. It reads the database once for each version of the configuration.
func (s *Service) Credential(
	ctx context.Context,
	tenantID string,
	server *config.Server,
	userID string,
) (upstream.Credential, error) {
	key := lookupKey{
		tenantID: tenantID,
		serverID: server.ID,
		ownerID:  server.ConnectionOwner(userID),
		catalog:  userID == "" && server.OAuth.Connect == config.PerUser,
	}
	s.mu.Lock()
	result, known := s.lookups[key]
	s.mu.Unlock()
	if !known || result.version != s.cache.Version(tenantID) {
		var err error
		result, err = s.lookUp(ctx, key)
		if err != nil {
			return nil, s.hideInternalError(ctx, err)
		}
	}
	// The caller's settings may be older than the connection, and name another address.
	if result.credential == nil || result.credential.server.URL != server.URL ||
		result.credential.server.OAuth.Connect != server.OAuth.Connect {
		return nil, s.notConnected(server, result.state)
	}
	return result.credential, nil
}

// lookUp reads a connection from the database, and caches the result.
func (s *Service) lookUp(ctx context.Context, key lookupKey) (lookupResult, error) {
	tenant, err := s.cache.Current(ctx, key.tenantID)
	if err != nil {
		return lookupResult{}, err
	}
	var row store.Connection
	server := config.ByID(tenant.Servers, key.serverID)
	switch {
	case server == nil:
	case key.catalog:
		row, err = catalogConnection(ctx, s.db.Read, tenant, server)
	default:
		row, err = find(ctx, s.db.Read, tenant.ID, server, key.ownerID)
	}
	if err != nil {
		return lookupResult{}, err
	}
	result := lookupResult{version: tenant.Version, state: State(row.State)}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The pool keeps a session for as long as it is given the same credential.
	if result.state == Connected {
		result.credential = s.lookups[key].credential
		if result.credential == nil || result.credential.id != row.ID {
			result.credential = &credential{
				service:  s,
				tenantID: tenant.ID,
				ownerID:  row.OwnerID,
				id:       row.ID,
				server:   server,
				lock:     make(chan struct{}, 1),
			}
		}
	}
	s.lookups[key] = result
	return result, nil
}

// An unconnectedError is an error that goes away once somebody connects the server. It matches
// upstream.ErrUnconnected.
type unconnectedError struct{ error }

func (unconnectedError) Is(target error) bool { return target == upstream.ErrUnconnected }

// Explain returns an error for an agent that states the problem, and who must connect the server where.
func (c *credential) Explain(problem string) error { return c.service.explain(c.server, problem) }

func (s *Service) explain(server *config.Server, problem string) error {
	who := "your user must connect their own account"
	if server.OAuth.Connect == config.ForAll {
		who = "an admin of the gateway must connect it"
	}
	return unconnectedError{fmt.Errorf("%s; %s at %s before it can be called", problem, who, s.address(Path(server.Name)))}
}

// ExplainNoSignIn returns the error for an agent whose server asks for a token, but has no OAuth settings.
func (s *Service) ExplainNoSignIn(server *config.Server) error {
	const format = "the server asks for a sign-in, and none is set up; an admin of the gateway must do that at %s"
	return unconnectedError{fmt.Errorf(format, s.address(Path(server.Name)))}
}

// A grantRefusedError is the error of a connection whose provider has refused its refresh token. It also matches
// upstream.ErrGrantRefused.
type grantRefusedError struct{ error }

func (grantRefusedError) Is(target error) bool { return target == upstream.ErrGrantRefused }
func (e grantRefusedError) Unwrap() error      { return e.error }

// notConnected returns the error for an agent whose server has no live connection.
func (s *Service) notConnected(server *config.Server, state State) error {
	if state == Lapsed || state == Ended {
		return s.explain(server, "the connection to the server has "+string(state))
	}
	return s.explain(server, "the server needs a sign-in")
}

// hideInternalError logs an internal error, and returns one whose text an agent may see.
func (s *Service) hideInternalError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.log.ErrorContext(ctx, "cannot read or write a connection", "error", err)
	return errors.New("the gateway could not read or write its record of the connection")
}

// Token returns an access token that is not about to expire. While it has one, it reads only memory.
func (c *credential) Token(ctx context.Context) (string, error) {
	if token := c.cachedToken(); token != "" {
		return token, nil
	}
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	// Another caller may have renewed it while this one waited.
	if token := c.cachedToken(); token != "" {
		return token, nil
	}
	return c.renew(ctx)
}

// cachedToken returns the access token in memory, or "" if that is out of date or due for a refresh.
func (c *credential) cachedToken() string {
	cached := c.cached.Load()
	if cached == nil || cached.version != c.service.cache.Version(c.tenantID) || !c.usable(cached.Access, cached.StaleAt) {
		return ""
	}
	return cached.Access
}

// usable reports whether the server has not refused a token, and its deadline has not passed. A zero deadline never
// passes.
func (c *credential) usable(token string, deadline time.Time) bool {
	refused := c.refused.Load()
	return (refused == nil || *refused != token) && (deadline.IsZero() || c.service.db.Now().Before(deadline))
}

// Refused notes that the server refused a token, so that it is replaced before the next use. A late refusal of an
// older token changes nothing.
func (c *credential) Refused(token string) {
	if cached := c.cached.Load(); cached != nil && cached.Access == token {
		c.refused.Store(&token)
	}
}

// Ended reports whether the connection is known to be gone.
func (c *credential) Ended(ctx context.Context) bool {
	if cached := c.cached.Load(); cached != nil && cached.version == c.service.cache.Version(c.tenantID) {
		return false
	}
	row, err := c.service.db.Read.GetConnection(ctx, c.tenantID, c.server.ID, c.ownerID)
	return errors.Is(err, store.ErrNotFound) || err == nil && (row.ID != c.id || State(row.State) != Connected)
}

// maxWantedScopes limits the stored list of wanted scopes, in bytes.
const maxWantedScopes = 2000

// Wants stores scopes that the server said a token lacks. They are asked for when the person connects again.
func (c *credential) Wants(ctx context.Context, scopes []string) {
	err := c.service.db.WriteTenant(ctx, c.tenantID, func(tx *store.Tx) error {
		row, err := tx.GetConnection(ctx, c.tenantID, c.server.ID, c.ownerID)
		if err != nil {
			return err
		}
		all := slices.Concat(strings.Fields(row.WantedScopes), scopes)
		slices.Sort(all)
		wanted := strings.Join(slices.Compact(all), " ")
		if len(wanted) > maxWantedScopes {
			return nil
		}
		return tx.SetWantedScopes(ctx, c.tenantID, c.server.ID, c.id, wanted)
	})
	if err != nil {
		c.service.log.WarnContext(ctx, "cannot note the scopes that a server wants", "server", c.server.Name, "error", err)
	}
}
