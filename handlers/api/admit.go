package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/throttle"
)

// This file has the steps that every route shares: checking the token and its scope, and the limits.

// The limits of one token, on one replica.
const (
	maxRequestsPerSecond = 50
	maxRequestsAtOnce    = 8
)

const (
	maxJSONBytes = 16 << 10
	bodyTimeout  = 30 * time.Second
	// answerTimeout keeps a client that stops reading from holding its answer in memory.
	answerTimeout = 2 * time.Minute
)

// A handler adds a route to the router and to the OpenAPI document.
type handler func(*API, huma.API, route)

// A caller is who has sent a request. It is in the request's context once the request is admitted.
type caller struct {
	actor  access.Actor
	bearer string
}

type callerKey struct{}

// handle returns the handler that runs do for an admitted request. The types of do describe the route's parameters
// and its answer. Each option may change the route's description further.
func handle[In, Out any](
	do func(context.Context, access.Actor, *In) (*Out, error), options ...func(huma.API, *huma.Operation),
) handler {
	return func(a *API, described huma.API, r route) {
		huma.Register(described, a.operation(described, r, options), func(ctx context.Context, in *In) (*Out, error) {
			actor, err := a.actorOf(ctx, r)
			if err != nil {
				return nil, a.problemOf(ctx, r, err)
			}
			out, err := do(ctx, actor, in)
			if err != nil {
				return nil, a.problemOf(ctx, r, err)
			}
			return out, nil
		})
	}
}

// operation describes a route, and puts admit in front of it.
func (a *API) operation(described huma.API, r route, options []func(huma.API, *huma.Operation)) huma.Operation {
	op := huma.Operation{
		Method:          r.method,
		Path:            r.path,
		OperationID:     r.id,
		Summary:         r.summary,
		Description:     "Needs the scope `" + string(r.scope) + "`.",
		Tags:            []string{string(r.scope)},
		Security:        []map[string][]string{{securityScheme: {string(r.scope)}}},
		Responses:       map[string]*huma.Response{"default": problemResponse(described)},
		MaxBodyBytes:    maxJSONBytes,
		BodyReadTimeout: bodyTimeout,
	}
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		if err := a.admit(ctx, r, next); err != nil {
			_, w := humago.Unwrap(ctx)
			writeProblem(w, a.problemOf(ctx.Context(), r, err))
		}
	}}
	for _, option := range options {
		option(described, &op)
	}
	return op
}

// admit calls next if the request has a token with the route's scope, and is within that token's limits.
// It runs before the body is read.
func (a *API) admit(ctx huma.Context, r route, next func(huma.Context)) error {
	request, w := humago.Unwrap(ctx)
	bearer, err := bearerOf(request)
	if err != nil {
		return err
	}
	actor, err := a.Identity.AuthenticateAPIToken(ctx.Context(), bearer, r.scope)
	if err != nil {
		return err
	}
	throttle.ConfirmCredential(ctx.Context())

	// Each scope has its own limits, so that a script which reads too fast can still stop something.
	limitKey := actor.Token.ID + " " + string(r.scope)
	if !a.rates.Allow(limitKey, maxRequestsPerSecond, a.Query.Now()) {
		return fault.New(fault.Throttled, "A token may send %d requests a second.", maxRequestsPerSecond)
	}
	slot, free := a.slots.Take(throttle.Caller{Agent: limitKey})
	if !free {
		return fault.New(fault.Throttled, "A token may have %d requests under way.", maxRequestsAtOnce)
	}
	defer slot.Release()

	if err := checkQuery(request.URL.RawQuery); err != nil {
		return err
	}
	// Only a connection that is already broken refuses a deadline.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout))
	next(huma.WithValue(ctx, callerKey{}, caller{actor: actor, bearer: bearer}))
	return nil
}

// bearerOf returns the request's token. It is only ever read from the Authorization header.
func bearerOf(r *http.Request) (string, error) {
	headers := r.Header["Authorization"]
	if len(headers) == 1 {
		scheme, bearer, _ := strings.Cut(headers[0], " ")
		if strings.EqualFold(scheme, "Bearer") && strings.TrimSpace(bearer) != "" {
			return strings.TrimSpace(bearer), nil
		}
	}
	return "", fault.New(fault.Unauthenticated, `Send one header "Authorization: Bearer <an API token>".`)
}

// checkQuery refuses the parameters that the router would ignore: those that are malformed, repeated or empty.
// An ignored filter would select too much, and an ignored dryRun would make the change.
func checkQuery(raw string) error {
	parameters, err := url.ParseQuery(raw)
	if err != nil {
		return fault.New(fault.Invalid, "The parameters cannot be read: %v.", err)
	}
	for name, values := range parameters {
		if len(values) > 1 {
			return fault.New(fault.Invalid, "The parameter %.100q is given twice, and takes one value.", name).On(name)
		}
		if strings.TrimSpace(values[0]) == "" {
			return fault.New(fault.Invalid, "The parameter %.100q has no value.", name).On(name)
		}
	}
	return nil
}

// actorOf returns the actor of an admitted request. For a post it checks the token again, because that may have been
// revoked while the body was arriving.
func (a *API) actorOf(ctx context.Context, r route) (access.Actor, error) {
	sender, _ := ctx.Value(callerKey{}).(caller)
	if r.method == get {
		return sender.actor, nil
	}
	return a.Identity.AuthenticateAPIToken(ctx, sender.bearer, r.scope)
}
