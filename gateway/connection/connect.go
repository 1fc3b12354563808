package connection

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/connection/provider"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file makes a connection. Begin sends a person to the authorization server, Finish takes their answer, and Keep
// stores the result.

// attemptLifetime is how long a person has at the authorization server.
const attemptLifetime = 15 * time.Minute

var errNoServer = fault.New(fault.NotFound, "There is no server of this name that you could connect.")

// checkMayConnect returns an error unless the actor may connect the server, which may be nil.
func checkMayConnect(tenant *snapshot.Snapshot, actor access.Actor, server *config.Server) error {
	user := tenant.User(actor.User.ID)
	switch {
	case server == nil || !mayKnowOf(tenant, user, server):
		return errNoServer
	case server.OAuth.Connect == config.ForAll && !access.Can(user, access.Administer):
		return fault.New(fault.Forbidden, "Only an admin can connect this server, since every agent then uses that account.")
	default:
		return nil
	}
}

// Begin returns the address at which a person lets the gateway use their account. Browser is a secret that only their
// browser session has, and the same one must be passed to Finish.
func (s *Service) Begin(ctx context.Context, actor access.Actor, browser, serverName string) (*url.URL, error) {
	tenant, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return nil, err
	}
	server := config.Find(tenant.Servers, serverName)
	if err := checkMayConnect(tenant, actor, server); err != nil {
		return nil, err
	}
	if err := actor.NeedFresh(access.SignedIn, s.db.Now()); err != nil {
		return nil, err
	}
	rows, err := s.db.Read.ListConnectionsTo(ctx, tenant.ID, server.ID)
	if err != nil {
		return nil, fmt.Errorf("listing the connections to a server: %w", err)
	}
	flow, err := s.prepare(ctx, server, actor.User.ID, rows)
	if err != nil {
		return nil, s.recordFailure(ctx, actor, tenant, server, err)
	}
	state := rand.Text()
	hash := stateHash(state, browser)
	binding := server.ConnectionBinding()
	err = s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
		return tx.PutConnectionAttempt(ctx, store.PutConnectionAttemptParams{
			TenantID:  tenant.ID,
			UserID:    actor.User.ID,
			ServerID:  server.ID,
			StateHash: hash,
			Binding:   binding,
			Sealed:    s.seal(flow, tenant.ID, "connection attempt", hash, binding),
			ExpiresAt: store.Millis(tx.Now.Add(attemptLifetime)),
		})
	})
	if err != nil {
		return nil, fmt.Errorf("storing an attempt to connect: %w", err)
	}
	return flow.AuthorizationURL(state), nil
}

// stateHash identifies an attempt. It includes the browser's secret, so that no other browser can finish the attempt.
func stateHash(state, browser string) string { return config.HashToken(browser + " " + state) }

// prepare finds the server's provider, the scopes to ask for, and the client to ask as. The rows are the server's
// existing connections.
func (s *Service) prepare(
	ctx context.Context,
	server *config.Server,
	userID string,
	rows []store.Connection,
) (*provider.Flow, error) {
	p, err := provider.Discover(ctx, server)
	if err != nil {
		return nil, err
	}
	redirect := s.RedirectURI(providerAddress(server, p.Metadata.Issuer))
	flow := &provider.Flow{Provider: *p, Redirect: redirect.String(), Verifier: rand.Text() + rand.Text()}
	flow.Scopes = strings.Fields(server.OAuth.Scopes)
	if len(flow.Scopes) == 0 {
		// No admin has fixed the scopes, so also ask for those that the earlier connection had or lacked.
		var earlier store.Connection
		for _, row := range rows {
			if row.OwnerID == server.ConnectionOwner(userID) {
				earlier = row
				break
			}
		}
		flow.Scopes = p.UsualScopes(strings.Fields(earlier.Scopes + " " + earlier.WantedScopes))
	}
	switch {
	case server.OAuth.ClientID != "":
		flow.Client.ID = server.OAuth.ClientID
	case p.TakesDocument(s.address(DocumentPath)):
		flow.Client.ID = s.Document().ID
		flow.Redirect = s.address(CallbackPath).String()
	default:
		flow.Client = s.reusableClient(flow, rows)
		if flow.Client.ID == "" {
			flow.Client, err = p.Register(ctx, provider.Describe(redirect), flow.Scopes)
		}
	}
	if errors.Is(err, provider.ErrNoRegistration) {
		err = fmt.Errorf(
			"%w. An admin must register one there with the redirect URI %s, and enter its id in the server's settings",
			err,
			redirect,
		)
	}
	return flow, err
}

// reusableClient returns a registered client that fits the flow and that a live connection uses, or else the zero
// Client. An unused one is not trusted: the provider may have forgotten it, and would only say so to the person's
// browser.
func (s *Service) reusableClient(flow *provider.Flow, rows []store.Connection) provider.Client {
	for _, row := range slices.Backward(rows) {
		stored, err := s.secretsOf(row)
		if err != nil {
			continue
		}
		known := stored.Flow
		fits := known.Provider.Metadata.Issuer == flow.Provider.Metadata.Issuer &&
			known.Redirect == flow.Redirect && slices.Equal(known.Scopes, flow.Scopes)
		inUse := stored.StaleAt.IsZero() || s.db.Now().Before(stored.StaleAt)
		if fits && inUse && known.Client.SecretExpiresAt == 0 {
			return known.Client
		}
	}
	return provider.Client{}
}

// recordFailure logs an event that says why a person could not connect, and returns the error to show them.
func (s *Service) recordFailure(
	ctx context.Context,
	actor access.Actor,
	tenant *snapshot.Snapshot,
	server *config.Server,
	cause error,
) error {
	row := store.Connection{ServerID: server.ID, OwnerID: server.ConnectionOwner(actor.User.ID)}
	err := s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
		return record(tx, audit.ByActor("", actor), "failed", tenant, row, cause.Error())
	})
	if err != nil {
		return fmt.Errorf("recording a failure to connect: %w", err)
	}
	return fault.New(fault.Invalid, "Nothing was connected: %v.", cause)
}

var errNoAttempt = fault.New(
	fault.Conflict,
	"Nothing was connected: this sign-in was begun in another browser, has been used, or took too long. Start it again.",
)

// Finish completes a connection, given the address that the person's browser came back to. It returns the server's
// name whenever that is known, even with an error. If the connection must wait for a second admin, the error is an
// UnagreedError.
func (s *Service) Finish(
	ctx context.Context,
	actor access.Actor,
	browser string,
	back *url.URL,
) (serverName string, err error) {
	attempt, err := s.takeAttempt(ctx, actor, stateHash(back.Query().Get("state"), browser))
	if err != nil {
		return "", err
	}
	tenant, err := s.cache.Current(ctx, actor.TenantID)
	if err != nil {
		return "", err
	}
	server, err := attemptedServer(tenant, actor, attempt.ServerID, attempt.Binding)
	if err != nil {
		return "", err
	}
	var stored secrets
	err = s.open(attempt.Sealed, &stored.Flow, tenant.ID, "connection attempt", attempt.StateHash, attempt.Binding)
	if err != nil {
		return "", fmt.Errorf("decrypting an attempt to connect: %w", err)
	}
	asked := s.db.Now()
	tokens, err := withCurrentSettings(stored.Flow, server).Redeem(ctx, back)
	if err != nil {
		return server.Name, s.recordFailure(ctx, actor, tenant, server, err)
	}
	stored.Flow.Verifier = ""
	stored.setTokens(tokens, asked)
	made := s.newConnection(tenant.ID, server, actor.User.ID, stored, tokens.Account())
	return server.Name, s.db.WriteTenant(ctx, tenant.ID, func(tx *store.Tx) error {
		tenant, err := s.cache.In(ctx, tx, actor.TenantID)
		if err != nil {
			return err
		}
		earlier, err := find(ctx, tx.Queries, tenant.ID, server, made.OwnerID)
		if err != nil {
			return err
		}
		if needsSecondAdmin(tenant, server) && earlier.Account != made.Account {
			return UnagreedError{made}
		}
		return Keep(ctx, s.db, s.cache, tx, actor, made)
	})
}

// takeAttempt deletes and returns the attempt that Begin stored, so that each can be finished only once.
func (s *Service) takeAttempt(ctx context.Context, actor access.Actor, hash string) (store.ConnectionAttempt, error) {
	var attempt store.ConnectionAttempt
	err := s.db.WriteTenant(ctx, actor.TenantID, func(tx *store.Tx) (err error) {
		attempt, err = tx.TakeConnectionAttempt(ctx, actor.TenantID, actor.User.ID, hash)
		return err
	})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return attempt, errNoAttempt
	case err != nil:
		return attempt, fmt.Errorf("reading an attempt to connect: %w", err)
	case attempt.ExpiresAt <= store.Millis(s.db.Now()):
		return attempt, errNoAttempt
	}
	return attempt, nil
}

// An UnagreedError holds a connection that has not been stored, because a second admin must agree to it first. Package
// admin can ask for that.
type UnagreedError struct{ *config.Connection }

func (UnagreedError) Error() string { return "the connection needs a second admin" }

// needsSecondAdmin reports whether one admin alone may not choose a server's account. A shared account decides whom
// every agent's calls act as, just as the server's headers do.
func needsSecondAdmin(tenant *snapshot.Snapshot, server *config.Server) bool {
	return tenant.Settings.SecondAdmin && server.OAuth.Connect == config.ForAll
}

// attemptedServer returns the server that an attempt was begun for. It fails if the settings have changed since, or if
// the person may no longer connect it.
func attemptedServer(tenant *snapshot.Snapshot, actor access.Actor, serverID, binding string) (*config.Server, error) {
	server := config.ByID(tenant.Servers, serverID)
	if server != nil && server.ConnectionBinding() != binding {
		return nil, fault.New(fault.Conflict, "Nothing was connected: the server's settings changed meanwhile. Start again.")
	}
	return server, checkMayConnect(tenant, actor, server)
}

// newConnection returns a connection with its secrets encrypted, ready for Keep.
func (s *Service) newConnection(
	tenantID string,
	server *config.Server,
	userID string,
	stored secrets,
	account provider.Account,
) *config.Connection {
	made := &config.Connection{
		ID:          store.NewID("con"),
		ServerID:    server.ID,
		OwnerID:     server.ConnectionOwner(userID),
		Binding:     server.ConnectionBinding(),
		Issuer:      stored.Flow.Provider.Metadata.Issuer,
		Scopes:      strings.Join(stored.Flow.Scopes, " "),
		AccountName: audit.Clip(cmp.Or(account.Email, account.Username, account.Subject), 200),
	}
	// An account that is not known is never taken for an earlier one.
	made.Account = made.ID
	if account.Subject != "" {
		made.Account = config.Fingerprint(
			made.Issuer,
			account.Subject,
			[]byte(account.Organization),
			[]byte(account.Directory),
		)
	}
	made.Sealed = s.seal(stored, sealContext(rowOf(tenantID, made))...)
	return made
}

// rowOf returns the fields of a connection that sealContext and record need.
func rowOf(tenantID string, c *config.Connection) store.Connection {
	return store.Connection{
		TenantID:    tenantID,
		ServerID:    c.ServerID,
		OwnerID:     c.OwnerID,
		ID:          c.ID,
		Binding:     c.Binding,
		AccountName: c.AccountName,
	}
}

// Keep stores the connection that the actor made, and revokes what was approved for another account. If a second admin
// must agree, the caller must have checked that.
func Keep(
	ctx context.Context,
	db *store.Store,
	cache *snapshot.Cache,
	tx *store.Tx,
	actor access.Actor,
	c *config.Connection,
) error {
	tenant, err := advanceVersion(ctx, cache, tx, actor.TenantID)
	if err != nil {
		return err
	}
	if _, err := attemptedServer(tenant, actor, c.ServerID, c.Binding); err != nil {
		return err
	}
	err = tx.PutConnection(ctx, store.PutConnectionParams{
		TenantID:    tenant.ID,
		ServerID:    c.ServerID,
		OwnerID:     c.OwnerID,
		ID:          c.ID,
		Binding:     c.Binding,
		Account:     c.Account,
		AccountName: c.AccountName,
		MadeBy:      actor.User.ID,
		MadeAt:      store.Millis(tx.Now),
		Scopes:      c.Scopes,
		Sealed:      c.Sealed,
	})
	if err != nil {
		return fmt.Errorf("storing a connection: %w", err)
	}
	reason := "at " + c.Issuer + ", asking for " + cmp.Or(c.Scopes, "its default scopes")
	if err := record(tx, audit.ByActor("", actor), "made", tenant, rowOf(tenant.ID, c), reason); err != nil {
		return err
	}
	return approval.Reconcile(ctx, db, tx, tenant, tenant)
}
