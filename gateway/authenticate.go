package gateway

import (
	"context"
	"net/http"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/oauth"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file finds out who is calling, and checks that again whenever the configuration changes during the exchange.

// checkOrigin refuses a request from a web page whose origin is not allowed.
func (x *exchange) checkOrigin() error {
	if x.origins.Admit(x.request, x.reply.Header()) {
		return nil
	}
	return &refusal{
		event:  eventAuthRefused,
		cause:  "the web origin is not allowed",
		status: http.StatusForbidden,
		rpc: wire.Errorf(
			wire.CodeInvalidRequest,
			"pages from the origin %.200q may not call this gateway",
			x.request.Header.Get("Origin"),
		),
	}
}

// authenticate resolves the principal from the credential alone.
func (x *exchange) authenticate(ctx context.Context) error {
	credentials := x.request.Header["Authorization"]
	if len(credentials) == 0 {
		return x.unauthenticated(
			`no token was sent: sign in by OAuth, or add the header "Authorization: Bearer <the agent's token>"`,
		)
	}
	scheme, bearer, _ := strings.Cut(credentials[0], " ")
	bearer = strings.TrimSpace(bearer)
	if len(credentials) > 1 || !strings.EqualFold(scheme, "Bearer") || bearer == "" {
		return x.unauthenticated(`there must be one Authorization header, and it must read "Bearer <the agent's token>"`)
	}
	snap, principal, err := oauth.Authenticate(ctx, x.opts.DB, x.opts.Cache, bearer, x.endpoint)
	if fault.CodeOf(err) == fault.Unauthenticated {
		x.snap = snap
		x.principal = principal
		return x.unauthenticated(err.Error())
	}
	if err != nil {
		return err
	}
	if err := x.setPrincipal(snap, principal); err != nil {
		return err
	}
	throttle.ConfirmCredential(ctx)
	return nil
}

// refresh authenticates again under the latest configuration, and reports whether the configuration had changed.
func (x *exchange) refresh(ctx context.Context) (changed bool, err error) {
	snap, err := x.opts.Cache.Current(ctx, x.snap.ID)
	if err != nil || snap.SameAs(x.snap) {
		return false, err
	}
	principal, ok := snap.Principal(x.principal.TokenID)
	if !ok {
		return true, x.unauthenticated(snapshot.ErrUnknownToken.Message)
	}
	principal.OnlyServer = x.principal.OnlyServer
	principal.LimitExpiry(x.principal.Expires)
	return true, x.setPrincipal(snap, principal)
}

// checkSnapshotCurrent returns snapshot.ErrStale if the configuration has changed since the exchange was
// authenticated. It is for answers that write nothing, since a write makes this check in its own transaction.
func (x *exchange) checkSnapshotCurrent(ctx context.Context) error {
	snap, err := x.opts.Cache.Current(ctx, x.snap.ID)
	if err == nil && !snap.SameAs(x.snap) {
		return snapshot.ErrStale
	}
	return err
}

// preferRevocation returns err, unless the credential has been revoked meanwhile, which is the more useful answer.
func (x *exchange) preferRevocation(ctx context.Context, err error) error {
	// A body that could not be read has ended the context, although its client may still be listening.
	if _, revoked := x.refresh(context.WithoutCancel(ctx)); revoked != nil {
		return revoked
	}
	return err
}

// setPrincipal stores who is calling, and under which configuration. It refuses a disabled agent or user.
func (x *exchange) setPrincipal(snap *snapshot.Snapshot, principal access.Principal) error {
	x.snap = snap
	x.principal = principal
	x.server = snap.Server(x.endpoint)
	switch {
	case principal.Agent.Disabled:
		return x.unauthenticated("the token's agent is disabled")
	case principal.User.Disabled:
		return x.unauthenticated("the user of the token's agent is disabled")
	}
	return nil
}

// unauthenticated returns a 401 refusal, and sets the header that tells a client how to sign in by OAuth.
func (x *exchange) unauthenticated(cause string) error {
	metadataURL := oauth.MetadataURL(x.opts.PublicURL, x.request.URL)
	challenge := `Bearer realm="countersign", resource_metadata="` + metadataURL + `"`
	if len(x.request.Header["Authorization"]) > 0 {
		challenge += `, error="invalid_token"`
	}
	x.reply.Header().Set("WWW-Authenticate", challenge)
	return &refusal{
		event:  eventAuthRefused,
		cause:  cause,
		status: http.StatusUnauthorized,
		rpc:    wire.Errorf(wire.CodeInvalidRequest, "%s", cause),
	}
}
