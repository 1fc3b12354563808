// Package upstream calls MCP servers over Streamable HTTP and stdio. MCP has two eras: the older one opens a session
// with a handshake, and the newer one is stateless. A caller sends a request in its own era and gets the response in
// that era, whichever one the server speaks.
//
// These are the main types:
//
//   - A Pool holds all connections to all servers.
//   - A link is one negotiated HTTP session (an endpoint) or one running stdio process (a child).
//   - A slot holds one link at a time, and replaces it when it is lost. Callers that must not share
//     state at a server get different slots.
//   - A lease keeps a slot's link open while it is in use.
//   - A Conn is one caller's handle on its slot.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/throttle"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file has the options, errors and small helpers that the whole package uses.

// ErrNotSent marks the error of a request that certainly did not run. After any
// other error the outcome is unknown, and the request must not be sent again.
var ErrNotSent = errors.New("the request was not sent")

// notSentError wraps an error so that it matches ErrNotSent. Its text is that of the cause.
type notSentError struct{ error }

func (notSentError) Is(target error) bool { return target == ErrNotSent }
func (e notSentError) Unwrap() error      { return e.error }

// tooLargeError reports a server's message that is too large. Its value is the limit in bytes.
type tooLargeError int

func (limit tooLargeError) Error() string {
	return fmt.Sprintf("the server's result is larger than the limit of %s", config.Size(int64(limit)))
}

// timeoutError reports a server that did not answer. Its value is how long the gateway waited.
type timeoutError time.Duration

func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

func (d timeoutError) Error() string {
	return fmt.Sprintf("the server did not answer within %s", time.Duration(d))
}

// withTimeout is context.WithTimeout with a timeoutError as the cause.
func withTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d, timeoutError(d))
}

// These are the causes with which a link ends.
var (
	errClosed    = errors.New("the gateway is shutting down")
	errDropped   = errors.New("the connection to the server was closed")
	errForgotten = errors.New("the server has forgotten its session")
)

// ownMessageTimeout bounds a message that the gateway sends for its own purposes.
const ownMessageTimeout = 10 * time.Second

// Options configure a Pool. A limit of zero stands for the default one.
type Options struct {
	DataDir     string           // is hidden from children, and no command may be given a folder that contains it
	Hidden      []string         // other files and folders to hide from children
	Version     string           // the gateway's own, as told to servers
	Now         func() time.Time // the clock for idleness and health
	MaxResult   int              // bytes in one message from a server
	MaxChildren int              // requesters' own stdio children, over all servers
	Idle        time.Duration    // how long an unused session or child is kept
	Logger      *slog.Logger

	// InUse reports whether the requester has an open request on the server.
	// If so, its child is kept however idle: the approved call may need its state.
	InUse func(ctx context.Context, tenant, serverID, requester string) bool
	// Credential returns the account that a user's agents call a server behind OAuth
	// with. With no user, it is the one that the server's catalog is read with.
	Credential func(ctx context.Context, tenant string, server *config.Server, user string) (Credential, error)
	// ExplainNoSignIn returns the error for a call to a server that asks for a token, but has no OAuth settings.
	// It matches ErrUnconnected.
	ExplainNoSignIn func(*config.Server) error
}

// Caller is who a connection is for. It holds no credential, so none can reach a server.
type Caller struct {
	Tenant       string
	Requester    string
	User         string
	Session      string // the client's MCP session, if it has one
	Version      wire.Version
	Capabilities wire.Raw
	Info         wire.Raw // the client's account of itself
	// CallsOnly is set if the client never listens outside calls, so a server's requests can reach it only during one.
	CallsOnly bool
}

// Sink receives a server's notifications and requests as they come. It gets
// one at a time, and none after the call that passed it has returned.
type Sink = func(*wire.Message)

// transport carries messages to one server.
type transport interface {
	// exchange sends a request and returns its response. When ctx ends first, it
	// cancels the request at the server. A nil sink marks a request of the gateway's own.
	exchange(ctx context.Context, request *wire.Message, mirrored []wire.ParamHeader, sink Sink) (*wire.Message, error)
	// send delivers a notification or a response.
	send(ctx context.Context, m *wire.Message) error
	// close ends the session or process, and returns when it is gone.
	close()
}

var retryBackoff = throttle.Backoff{First: 250 * time.Millisecond, Longest: 30 * time.Second}

// Backoff returns the pause before a server is tried again, after the given number of failures in a row.
func Backoff(failures int) time.Duration { return retryBackoff.Doubled(failures - 1) }

// cancellation returns the notification that cancels the request with the given id.
func cancellation(id wire.Raw) *wire.Message {
	return &wire.Message{Method: wire.NotifyCancelled, Params: objectWith("requestId", id)}
}

// objectWith returns a JSON object with one member.
func objectWith(name string, value wire.Raw) wire.Object {
	return wire.Object{{Name: name, Value: value}}
}

// stringsIn returns the strings of a JSON array, and skips its other items.
func stringsIn(array wire.Raw) (list []string) {
	items, _ := wire.ParseArray(array)
	for _, item := range items {
		if text, ok := wire.Unquote(item); ok {
			list = append(list, text)
		}
	}
	return list
}
