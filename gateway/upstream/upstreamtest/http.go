package upstreamtest

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file runs test servers over HTTP, and lets a test intercept their requests.

// A Request is what a Site was sent. Its message is empty if it had no body.
type Request struct {
	*wire.Message
	HTTP *http.Request
}

// A Script answers the requests that it wants to, and reports whether it did.
type Script func(http.ResponseWriter, Request) bool

// A Site is an MCP server on a loopback port that remembers what it was sent.
type Site struct {
	Config *config.Server

	http     *httptest.Server
	mu       sync.Mutex
	handler  http.Handler
	peer     *peer
	script   Script
	requests []Request
}

// Serve starts an SDK server that speaks only the given versions.
func Serve(t testing.TB, versions ...wire.Version) *Site {
	s := listen(t)
	s.Restart(versions...)
	t.Cleanup(s.endSessions)
	return s
}

// ServeRaw starts a server of one version that uses no SDK, and echoes the params of each request.
func ServeRaw(t testing.TB, version wire.Version) *Site {
	s := listen(t)
	s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, err := wire.Parse(body)
		switch {
		case err != nil:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case !m.IsRequest():
			w.WriteHeader(http.StatusAccepted)
		default:
			if !version.Stateless() {
				w.Header().Set(wire.HeaderSession, "raw")
			}
			Reply(w, http.StatusOK, string(rawAnswer(version, m).Encode()))
		}
	})
	return s
}

// listen starts a Site that has no handler yet.
func listen(t testing.TB) *Site {
	s := new(Site)
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	s.Config = &config.Server{
		Meta:         config.Meta{ID: rand.Text()},
		Name:         "site",
		URL:          config.Secret{Value: s.http.URL},
		AllowPrivate: true,
	}
	t.Cleanup(s.Close)
	return s
}

// serve records a request, and gives it to the script and then to the server.
func (s *Site) serve(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodOptions {
		return // a probe of an idle connection, which comes whenever a test runs slowly
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{new(wire.Message), r}
	if m, err := wire.Parse(body); err == nil {
		request.Message = m
	}
	s.mu.Lock()
	s.requests = append(s.requests, request)
	script := s.script
	handler := s.handler
	s.mu.Unlock()
	if script == nil || !script(w, request) {
		handler.ServeHTTP(w, r)
	}
}

// Script lets a script see each request before the server does. Nil removes the script.
func (s *Site) Script(script Script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

// On sets a script that answers every request of one method.
func (s *Site) On(method string, answer func(http.ResponseWriter, Request)) {
	s.Script(func(w http.ResponseWriter, r Request) bool {
		if r.Method == method {
			answer(w, r)
		}
		return r.Method == method
	})
}

// Restart replaces the SDK server with one that knows no session, and ends the old one's streams.
func (s *Site) Restart(versions ...wire.Version) {
	p := newPeer(versionStrings(versions))
	handler := mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return p.Server },
		&mcp.StreamableHTTPOptions{
			Stateless: slices.ContainsFunc(versions, wire.Version.Stateless), PropagateRequestCancellation: true,
		},
	)
	s.mu.Lock()
	old := s.peer
	s.peer = p
	s.handler = handler
	s.mu.Unlock()
	old.endSessions()
}

// current returns the SDK server that is now running.
func (s *Site) current() *peer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peer
}

func (s *Site) endSessions() { s.current().endSessions() }

// endSessions stops the peer's calls and closes its sessions. A nil peer has none.
func (p *peer) endSessions() {
	if p == nil {
		return
	}
	close(p.stopped)
	for session := range p.Sessions() {
		go func() { _ = session.Close() }() // it waits for calls under way
	}
}

// Describe changes the description of the SDK server's tool "repeat".
func (s *Site) Describe(description string) { s.current().describe(description) }

// Sessions counts the SDK server's sessions.
func (s *Site) Sessions() int { return len(slices.Collect(s.current().Sessions())) }

// Received returns the requests of one method so far.
func (s *Site) Received(method string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return r.Method != method })
}

// Cut cuts every connection.
func (s *Site) Cut() { s.http.CloseClientConnections() }

// Close stops listening, and cuts every connection.
func (s *Site) Close() { _ = s.http.Config.Close() }

// Reply writes a JSON body.
func Reply(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// Result is the response to r with the given result.
func (r Request) Result(result string) string {
	return `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"result":` + result + `}`
}

// Refusal is the response to r with an error.
func (r Request) Refusal(code int, message string) string {
	return string((&wire.Message{ID: r.ID, Error: &wire.Error{Code: code, Message: message}}).Encode())
}

// versionStrings converts versions for the SDK.
func versionStrings(versions []wire.Version) (list []string) {
	for _, version := range versions {
		list = append(list, string(version))
	}
	return list
}

// Patience is how long a test waits for what should happen at once.
const Patience = 30 * time.Second

// Eventually waits for something that happens in another goroutine or process.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for !happened() {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}
