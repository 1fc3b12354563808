package oauth

import (
	"context"
	"encoding/base64"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file encrypts and reads the codes and tokens that clients are given, and authenticates a request by its access
// token.

// A ticket is the content of a code, an access token or a refresh token. It is valid only while the config.Token that
// it names exists.
type ticket struct {
	TenantID string `json:"t"`
	TokenID  string `json:"k"`
	// Expires is when a code or an access token ends, in seconds since 1970 by the store's SteadyNow.
	Expires int64 `json:"e,omitzero"`
	// Audience is the path of the one endpoint at which an access token works, or empty for all.
	Audience string `json:"a,omitzero"`
	// Generation counts an authorization's refresh tokens from 1. Its code is generation 0.
	Generation int64 `json:"g,omitzero"`
	// Address is where a local client's refresh token was sent to.
	Address string `json:"f,omitzero"`
	// ReuseLogged is when the log last said that this token's holder shares it, in the same seconds as Expires.
	ReuseLogged int64 `json:"r,omitzero"`
	// Challenge is a code's PKCE challenge.
	Challenge string `json:"c,omitzero"`
}

// A kind is the prefix of a ticket's text. It is also bound into the encryption, so that one kind cannot be used as
// another.
type kind string

const (
	authorizationCode kind = "csc_"
	accessToken       kind = "csa_"
	refreshToken      kind = "csr_"
)

// seal encrypts a ticket, and returns the text that the client is given.
func (k kind) seal(keys *store.Keys, t ticket) string {
	plain, err := json.Marshal(t)
	if err != nil {
		panic(err) // every field is ASCII
	}
	return string(k) + base64.RawURLEncoding.EncodeToString(keys.Seal(plain, "oauth", string(k)))
}

// open decrypts the text of a ticket. It reports false unless the gateway sealed it as this kind. It does not check
// whether the ticket has expired.
func (k kind) open(keys *store.Keys, text string) (t ticket, ok bool) {
	encoded, ok := strings.CutPrefix(text, string(k))
	if !ok {
		return t, false
	}
	sealed, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return t, false
	}
	plain, err := keys.Open(sealed, "oauth", string(k))
	if err != nil {
		return t, false
	}
	err = json.Unmarshal(plain, &t)
	return t, err == nil
}

func (t ticket) expired(now time.Time) bool { return now.Unix() >= t.Expires }

// Authenticate resolves an access token or an agent's own token, for a request to a server's endpoint.
// For a known one it reads only memory. A token that has expired, or is for another endpoint,
// is refused together with its principal, so that the refusal is recorded under their name.
func Authenticate(
	ctx context.Context,
	db *store.Store,
	cache *snapshot.Cache,
	bearer, server string,
) (*snapshot.Snapshot, access.Principal, error) {
	t, ok := accessToken.open(db.Keys, bearer)
	if !ok {
		snap, principal, err := cache.Authenticate(ctx, bearer)
		if err == nil {
			err = principal.CheckExpiry(db.Now())
		}
		return snap, principal, err
	}
	snap, principal, err := cache.Holder(ctx, t.TenantID, t.TokenID)
	if err == nil {
		err = principal.CheckExpiry(db.Now()) // A service agent's access token ends with the token that obtained it.
	}
	principal.LimitExpiry(db.FromSteady(time.Unix(t.Expires, 0)))
	switch {
	case err != nil:
	case t.expired(db.SteadyNow()):
		err = fault.New(fault.Unauthenticated, "the access token has expired: refresh it")
	case t.Audience != "" && t.Audience != endpointPath(server):
		err = fault.New(fault.Unauthenticated, "the access token was issued for %s, and works nowhere else", t.Audience)
	case t.Audience != "":
		principal.OnlyServer = server
	}
	return snap, principal, err
}

// Identify returns the stored token that a bearer token, an access token, a refresh token or a code belongs to, even
// if that has expired. It is for revoking a value that has leaked, and must not be used to let anybody in.
func Identify(
	ctx context.Context, db *store.Store, cache *snapshot.Cache, value string,
) (tenantID, tokenID string, err error) {
	for _, k := range []kind{accessToken, refreshToken, authorizationCode} {
		if t, ok := k.open(db.Keys, value); ok {
			_, principal, err := cache.Holder(ctx, t.TenantID, t.TokenID)
			return principal.TenantID, principal.TokenID, err
		}
	}
	_, principal, err := cache.Authenticate(ctx, value)
	return principal.TenantID, principal.TokenID, err
}

// MetadataURL is where the protected-resource metadata is for the endpoint that a request was sent to.
func MetadataURL(publicURL, request *url.URL) string {
	return network.Origin(publicURL) + resourceMetadataPath + request.EscapedPath()
}
