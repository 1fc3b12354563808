package api

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/views"
	"github.com/countersign-mcp/countersign/web"
)

// This file turns every error into one shape, which is the problem details of RFC 9457.

const problemType = "application/problem+json"

// problemResponse describes the answer for any error.
func problemResponse(described huma.API) *huma.Response {
	schema := described.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[huma.ErrorModel](), true, "")
	return &huma.Response{
		Description: "An error: 401 for the token, 403 for its scope, 404 for an id, 409 if things have moved on, " +
			"413, 415 or 422 for the input, and 429 for a limit.",
		Content: map[string]*huma.MediaType{problemType: {Schema: schema}},
	}
}

// problemOf returns what the caller is told of an error. It logs an unexpected one, and hides its text.
func (a *API) problemOf(ctx context.Context, r route, err error) error {
	if _, ok := errors.AsType[huma.StatusError](err); ok {
		return err
	}
	// Apply answers for its own referrals. One from another route means that the thing has not been stopped.
	if referred, ok := errors.AsType[admin.ReferredError](err); ok {
		err = fault.New(fault.Conflict, "Nothing has changed yet. This would loosen a gate, "+
			"so a second admin must agree to it at %s", a.link(views.ReferralURL(referred.ID)))
	}
	failure, ok := errors.AsType[*fault.Error](err)
	if !ok {
		if ctx.Err() == nil {
			a.Log.ErrorContext(ctx, "API request failed", "method", r.method, "route", r.path, "error", err)
		}
		failure = fault.New(fault.Internal,
			"The cause is in the server's log. Check whether the action took effect before you repeat it.")
	}
	var details []error
	if failure.Field != "" {
		details = append(details, &huma.ErrorDetail{Location: failure.Field, Message: failure.Message})
	}
	problem := huma.NewError(web.StatusOf(failure.Code), failure.Message, details...)
	switch failure.Code {
	case fault.Unauthenticated:
		return huma.ErrorWithHeaders(problem, http.Header{"Www-Authenticate": {`Bearer realm="countersign-api"`}})
	case fault.Throttled:
		return huma.ErrorWithHeaders(problem, http.Header{"Retry-After": {"1"}})
	default:
		return problem
	}
}

// writeProblem answers with an error from problemOf or huma.NewError, for a request that has reached no handler.
func writeProblem(w http.ResponseWriter, err error) {
	if withHeaders, ok := errors.AsType[huma.HeadersError](err); ok {
		maps.Copy(w.Header(), withHeaders.GetHeaders())
	}
	problem, _ := errors.AsType[huma.StatusError](err)
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(problem.GetStatus())
	_ = format.Marshal(w, problem) // An error means that the client has gone.
}

// link returns the URL of a page of the console.
func (a *API) link(path string) string { return a.PublicURL.JoinPath(path).String() }
