package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file answers the token endpoint and the revocation endpoint.

// tokens is the answer of the token endpoint.
type tokens struct {
	Access    string `json:"access_token"`
	Type      string `json:"token_type"`
	ExpiresIn int64  `json:"expires_in"`
	Refresh   string `json:"refresh_token,omitzero"`
	// Scope is the agent's, whatever was asked for.
	Scope string `json:"scope,omitzero"`
}

// issue returns an answer with a new access token for the config.Token that t names, and no refresh token.
func (s *Service) issue(t ticket, agent *config.Agent, audience string) *tokens {
	access := ticket{
		TenantID: t.TenantID,
		TokenID:  t.TokenID,
		Expires:  s.db.SteadyNow().Add(accessLifetime).Unix(),
		Audience: audience,
	}
	return &tokens{
		Access:    accessToken.seal(s.db.Keys, access),
		Type:      "Bearer",
		ExpiresIn: int64(accessLifetime / time.Second),
		Scope:     strings.Join(agent.Scopes, " "),
	}
}

var validVerifier = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)

// grant answers a request to the token endpoint, which came from the given address.
func (s *Service) grant(ctx context.Context, params url.Values, from string) (*tokens, error) {
	audience, problem := s.audience(params)
	if problem != nil {
		return nil, problem
	}
	switch params.Get("grant_type") {
	case "authorization_code":
		t, ok := authorizationCode.open(s.db.Keys, params.Get("code"))
		digest := sha256.Sum256([]byte(params.Get("code_verifier")))
		switch {
		case !ok || t.expired(s.db.SteadyNow()):
			return nil, refuse(invalidGrant, "the code is unknown or has expired")
		case !validVerifier.MatchString(params.Get("code_verifier")):
			return nil, refuse(invalidGrant, "the code_verifier must be 43 to 128 letters, digits and - . _ ~")
		case base64.RawURLEncoding.EncodeToString(digest[:]) != t.Challenge:
			return nil, refuse(invalidGrant, "the code_verifier does not match the code_challenge")
		}
		return s.exchange(ctx, t, params, audience, from)
	case "refresh_token":
		t, ok := refreshToken.open(s.db.Keys, params.Get("refresh_token"))
		if !ok {
			return nil, refuse(invalidGrant, "the refresh token is unknown")
		}
		return s.exchange(ctx, t, params, audience, from)
	case "client_credentials":
		return s.grantClientCredentials(ctx, params, audience)
	default:
		return nil, refuse("unsupported_grant_type",
			"grant_type must be authorization_code, refresh_token or client_credentials")
	}
}

// clientIDOf returns the id of the client that sent a request, in the form in which authorizations store it.
func (s *Service) clientIDOf(params url.Values) (string, *Error) {
	id := strings.TrimSpace(params.Get("client_id"))
	if m, ok := s.registered(id); ok {
		return m.ClientID, nil
	}
	if id == "" || strings.HasPrefix(id, config.RegisteredClient) {
		return "", refuse(invalidClient, "the client_id is missing, or was not registered here")
	}
	return id, nil
}

// exchange trades a code or a refresh token for new tokens. Using one again after its grace period revokes the
// authorization. A request that is wrong in any other way uses up nothing and revokes nothing.
func (s *Service) exchange(ctx context.Context, t ticket, params url.Values, audience, from string) (*tokens, error) {
	clientID, problem := s.clientIDOf(params)
	if problem != nil {
		return nil, problem
	}
	var answer *tokens
	// The transaction that revokes an authorization must commit, so this refusal is not returned from inside it.
	var ended *Error
	err := s.db.WriteTenant(ctx, t.TenantID, func(tx *store.Tx) error {
		tenant, err := s.cache.In(ctx, tx, t.TenantID)
		if err != nil {
			return err
		}
		token := config.ByID(tenant.Tokens, t.TokenID)
		switch {
		case token == nil:
			return refuse(invalidGrant, "the authorization has been revoked")
		case token.OAuth.ClientID != clientID:
			return refuse(invalidGrant, "it was issued to another client")
		case t.Generation == 0 && cmp.Or(params.Get("redirect_uri"), token.OAuth.RedirectURI) != token.OAuth.RedirectURI:
			return refuse(invalidGrant, "the redirect_uri is not the one that the code was sent to")
		case token.OAuth.Audience != "" && audience != "" && audience != token.OAuth.Audience:
			return refuse(invalidTarget, "the authorization is for %s%s alone", s.issuer, token.OAuth.Audience)
		}
		local := runsLocally(token.OAuth)
		rotated, err := rotate(ctx, tx, t, local)
		if err != nil {
			return err
		}
		if rotated.endCause != "" {
			ended = refuse(invalidGrant, "%s, so the authorization has been revoked", rotated.endCause)
			return s.admin.EndAuthorization(ctx, tx, t.TenantID, t.TokenID, rotated.endCause)
		}
		next := ticket{TenantID: t.TenantID, TokenID: t.TokenID, Generation: rotated.generation}
		if local {
			next.Address = from
			next.ReuseLogged, err = s.logSignsOfCopying(tx, tenant, t, rotated, from)
			if err != nil {
				return err
			}
		}
		answer = s.issue(t, tenant.Agent(token.AgentID), cmp.Or(token.OAuth.Audience, audience))
		answer.Refresh = refreshToken.seal(s.db.Keys, next)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if ended != nil {
		return nil, ended
	}
	return answer, nil
}

// grantClientCredentials gives an access token to a service agent. The agent's name is the client id, and one of its
// tokens is the client secret.
func (s *Service) grantClientCredentials(ctx context.Context, params url.Values, audience string) (*tokens, error) {
	tenant, principal, err := s.cache.Authenticate(ctx, strings.TrimSpace(params.Get("client_secret")))
	if err == nil {
		// Authenticate may use an old snapshot, and no transaction follows that would notice.
		tenant, err = s.cache.Current(ctx, tenant.ID)
	}
	if err != nil && fault.CodeOf(err) != fault.Unauthenticated {
		return nil, err
	}
	known := err == nil
	if known {
		principal, known = tenant.Principal(principal.TokenID)
	}
	switch {
	case !known || !strings.EqualFold(strings.TrimSpace(params.Get("client_id")), principal.Agent.Name):
		return nil, refuse(invalidClient, "client_id must be a service agent's name, and client_secret one of its tokens")
	case principal.Agent.Disabled || principal.User.Disabled:
		return nil, refuse(invalidClient, "the agent or its owner is disabled")
	case principal.Agent.Role == "":
		return nil, refuse(unauthorizedClient,
			"this agent acts for a person: only one with a service role can use client credentials")
	}
	now := s.db.Now()
	if err := principal.CheckExpiry(now); err != nil {
		return nil, refuse(invalidClient, "%v", err)
	}
	answer := s.issue(ticket{TenantID: tenant.ID, TokenID: principal.TokenID}, principal.Agent, audience)
	if !principal.Expires.IsZero() {
		// A client may take 0 to mean that the access token does not expire.
		secondsLeft := max(1, int64(principal.Expires.Sub(now)/time.Second))
		answer.ExpiresIn = min(answer.ExpiresIn, secondsLeft)
	}
	return answer, nil
}

// revoke ends the authorization of an access or refresh token, at its client's request. An unknown token is not an
// error (RFC 7009).
func (s *Service) revoke(ctx context.Context, params url.Values) error {
	text := params.Get("token")
	if text == "" {
		return refuse(invalidRequest, "the parameter token is missing")
	}
	t, ok := refreshToken.open(s.db.Keys, text)
	if !ok {
		t, ok = accessToken.open(s.db.Keys, text)
	}
	if !ok {
		return nil
	}
	tenant, err := s.cache.Current(ctx, t.TenantID)
	if err != nil {
		return err
	}
	clientID, problem := s.clientIDOf(params)
	token := config.ByID(tenant.Tokens, t.TokenID)
	switch {
	case token == nil:
		return nil
	case token.OAuth == nil:
		return refuse("unsupported_token_type",
			"a service agent's access token ends when it expires, or when its secret is revoked in the console")
	case problem != nil:
		return problem
	case token.OAuth.ClientID != clientID:
		return refuse(invalidGrant, "it was issued to another client")
	}
	return s.db.WriteTenant(ctx, t.TenantID, func(tx *store.Tx) error {
		return s.admin.EndAuthorization(ctx, tx, t.TenantID, t.TokenID, "its client revoked it")
	})
}
