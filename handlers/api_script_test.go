package handlers_test

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/access"
	configure "github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/handlers/api"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This file has the client with which the tests of this package use the API.

// A script sends requests to the API.
type script struct {
	site   *site
	header http.Header
}

// scriptWith returns a script that sends a bearer value, or nothing if that is empty.
func (s *site) scriptWith(bearer string) *script {
	c := &script{site: s, header: http.Header{}}
	if bearer != "" {
		c.header.Set("Authorization", "Bearer "+bearer)
	}
	return c
}

// apiToken creates a token that lasts a day, as a command would. Without scopes, it has all.
func (s *site) apiToken(name, email string, scopes ...config.APIScope) string {
	s.t.Helper()
	if len(scopes) == 0 {
		scopes = config.APIScopes
	}
	wanted := configure.NewAPIToken{Name: name, Admin: email, Scopes: scopes, Life: config.Duration(24 * time.Hour)}
	bearer, err := s.Admin.CreateAPIToken(s.t.Context(), access.Command(s.ID, "root"), wanted)
	assert.NoError(s.t, err)
	return bearer
}

// script returns a script with a new token of the first admin.
func (s *site) script(name string, scopes ...config.APIScope) *script {
	s.t.Helper()
	return s.scriptWith(s.apiToken(name, admin, scopes...))
}

func (c *script) get(path string) reply { return c.send(http.MethodGet, api.Prefix+path, "") }

func (c *script) post(path, body string) reply { return c.send(http.MethodPost, api.Prefix+path, body) }

// send first moves the clock far enough for the rate limit to allow one more request.
func (c *script) send(method, path, body string) reply {
	c.site.Clock.Advance(20 * time.Millisecond)
	return c.sendNow(method, path, strings.NewReader(body))
}

func (c *script) sendNow(method, path string, body io.Reader) reply {
	s := c.site
	r := assert.Must(http.NewRequestWithContext(s.t.Context(), method, s.listener.URL+path, body))
	r.Header = c.header.Clone()
	response, err := s.listener.Client().Do(r)
	assert.NoError(s.t, err)
	defer response.Body.Close()
	return reply{s.t, response.StatusCode, response.Header, string(assert.Must(io.ReadAll(response.Body)))}
}

// apply sends a file, checks the outcome, and returns the report.
func (c *script) apply(parameters, file, outcome string) api.Applied {
	c.site.t.Helper()
	status := http.StatusOK
	if outcome == "pending" {
		status = http.StatusAccepted
	}
	r := c.post("/apply"+parameters, file)
	applied := bodyOf[api.Applied](r, status)
	if applied.Outcome != outcome {
		c.site.t.Fatalf("the outcome is not %s: %s", outcome, r.body)
	}
	return applied
}

// bodyOf checks the status of a reply, and decodes its JSON.
func bodyOf[T any](r reply, status int) (value T) {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("got status %d, want %d: %.600s", r.status, status, r.body)
	}
	assert.NoError(r.t, json.Unmarshal([]byte(r.body), &value))
	return value
}

// isProblem checks that a reply is an error in the documented shape, and that it has each of some texts.
func (r reply) isProblem(status int, texts ...string) {
	r.t.Helper()
	problem := bodyOf[struct {
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}](r, status)
	assert.Equal(r.t, r.header.Get("Content-Type"), "application/problem+json")
	if problem.Status != status || problem.Title != http.StatusText(status) || problem.Detail == "" {
		r.t.Errorf("the error has another shape: %s", r.body)
	}
	assert.Contains(r.t, r.body, texts...)
}

// isDone checks that a reply reports success and has no body.
func (r reply) isDone() {
	r.t.Helper()
	if r.status != http.StatusNoContent {
		r.t.Fatalf("got status %d, want 204: %.600s", r.status, r.body)
	}
}

// eventsByToken returns the names of the events that an API token has caused, and checks that each names its admin.
func (s *site) eventsByToken(name, adminName string) (names []string) {
	s.t.Helper()
	for _, event := range s.Events(audit.Filter{}) {
		if event.APIToken == name {
			assert.Equal(s.t, event.UserName, adminName, event.Event)
			assert.Equal(s.t, strings.HasPrefix(event.TokenID, "api_"), true, event.Event)
			names = append(names, event.Event)
		}
	}
	return names
}
