package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
	"github.com/countersign-mcp/countersign/store"
)

// This file serves the long-lived streams that carry notifications which belong to no call.

const keepAliveEvery = 25 * time.Second

// A stream is a reply that stays open. It lasts longer than the judgement that opened it, so it is judged again at
// each change of configuration, and it ends when its access token expires.
type stream struct {
	*exchange
	changed <-chan struct{}
	// open is whether the gateway may send messages of its own yet.
	open bool
	// watched are the lists that the client wants to be notified about, with a fingerprint of each as it last was.
	watched map[list]string
	// tag is the params of the gateway's own notifications.
	tag wire.Object
	// awaitsUnpause is whether it has not connected to its server because of a pause.
	awaitsUnpause bool
}

// A list is something that a change of configuration can change for a caller.
type list string

var lists = []list{"tools", "prompts", "resources"}

// filter is the list's key in what a listener asks for.
func (l list) filter() string { return string(l) + "ListChanged" }

// fingerprint returns a value that changes whenever the list changes for this caller.
func (s *stream) fingerprint(l list) string {
	if l == "tools" {
		return config.Fingerprint([]byte(s.view().Tools()))
	}
	reach := s.view().Reach(string(l))
	if reach != "" && s.serverPause() != nil {
		return "paused" // The list is empty meanwhile.
	}
	return reach
}

// mayConnect reports whether the stream may connect to its server now. A stream that is connected when a pause begins
// stays so, in order to keep its subscriptions.
func (s *stream) mayConnect() bool {
	shared := s.upstreamState().shared
	s.awaitsUnpause = shared && s.serverPause() != nil
	return shared && !s.awaitsUnpause
}

// watch starts to watch the wanted lists for changes.
func (s *stream) watch(wanted func(list) bool) {
	for _, l := range lists {
		if wanted(l) {
			s.watched[l] = s.fingerprint(l)
		}
	}
}

// upstreamState is what a stream's connection to its server depends on. If it changes, the connection is closed.
type upstreamState struct {
	serverID, target, prompts, resources string
	shared                               bool
}

// Why a stream stopped relaying from its server.
var (
	errUpstreamChanged = errors.New("the server, or the caller's access to it, has changed")
	errStreamOver      = errors.New("the stream may not go on")
)

// serveSessionStream serves the GET stream of a handshake session. It stays open while the
// server is down or replaced, since clients give up after a few broken streams.
func (x *exchange) serveSessionStream(ctx context.Context) (*wire.Message, error) {
	s, stop, err := x.openStream(ctx)
	if err != nil {
		return nil, err
	}
	defer stop()
	ctx, done := x.session.Listen(ctx)
	defer done()
	s.open = true
	s.watch(func(list) bool { return true })
	x.reply.KeepAlive()

	for failures := 0; ; failures++ {
		server := x.server
		caller := x.caller()
		mayConnect := s.mayConnect()
		err := s.relayFrom(ctx, func(ctx context.Context, sink upstream.Sink) error {
			if !mayConnect {
				<-ctx.Done()
				return nil
			}
			if failures > 0 {
				select {
				case <-time.After(upstream.Backoff(failures)):
				case <-ctx.Done():
					return nil
				}
			}
			conn, err := x.opts.Pool.Connect(ctx, server.Server, caller)
			if err != nil {
				return err
			}
			return conn.Listen(ctx, sink)
		})
		if errors.Is(err, errStreamOver) {
			return nil, nil
		}
		if errors.Is(err, errUpstreamChanged) {
			failures = 0
		}
	}
}

// listen serves subscriptions/listen. If the server or the caller's access changes, the stream ends normally, and
// the client opens another.
func (x *exchange) listen(ctx context.Context) (*wire.Message, error) {
	filter := x.message.Params.Object("notifications")
	if filter == nil {
		return nil, malformed(wire.Errorf(wire.CodeInvalidParams, `%s needs the object "notifications"`, wire.MethodListen))
	}
	if filter.Get(tasksFilter) != nil && !x.takesTasks() {
		return nil, tasksUndeclared()
	}
	filter = filter.Without(tasksFilter) // the acknowledgment then tells the client to poll
	slot, err := x.takeSlot()
	if err != nil {
		return nil, err
	}
	defer slot.Release()
	s, stop, err := x.openStream(ctx)
	if err != nil {
		return nil, err
	}
	defer stop()
	s.tag = wire.Object{{Name: wire.Meta, Value: wire.Object{{Name: wire.MetaSubscriptionID, Value: x.message.ID}}.Raw()}}
	s.watch(func(l list) bool { return filter.True(l.filter()) })
	server := x.server
	caller := x.caller()
	mayConnect := s.mayConnect()
	if x.view().MayRead() {
		filter = x.view().Subscribable(filter)
	} else {
		filter = filter.Only(list("tools").filter())
	}
	request := x.message.WithParams(x.message.Params.With("notifications", filter.Raw()))

	var response *wire.Message
	err = s.relayFrom(ctx, func(ctx context.Context, sink upstream.Sink) error {
		if !mayConnect {
			sink(&wire.Message{Method: wire.NotifyAcknowledged, Params: s.tag})
			<-ctx.Done()
			return nil
		}
		conn, err := x.opts.Pool.Connect(ctx, server.Server, caller)
		if err == nil {
			response, err = conn.Call(ctx, request, sink)
		}
		return err
	})
	switch {
	case s.open:
		return x.result(s.tag), nil
	case response != nil:
		return response, nil
	default:
		return x.noAnswerError(err), nil
	}
}

// tasksFilter is the key with which a listener asks for notifications about tasks. The gateway sends none.
const tasksFilter = "taskIds"

// openStream records the start of a stream, and starts to watch the configuration. Call stop when the stream ends.
func (x *exchange) openStream(ctx context.Context) (s *stream, stop func(), err error) {
	if !x.reply.CanStream() {
		return nil, nil, malformed(wire.Errorf(wire.CodeInvalidRequest,
			"the Accept header must include text/event-stream")).withStatus(http.StatusNotAcceptable)
	}
	changed, stop := x.opts.DB.Watch(store.ConfigTopic)
	if err := x.recordLocalAction(ctx, eventStreamOpened); err != nil {
		stop()
		return nil, nil, err
	}
	return &stream{exchange: x, changed: changed, watched: map[list]string{}}, stop, nil
}

// relayFrom passes on the server's messages until source returns, the upstreamState changes or the stream is over.
// Source runs on a goroutine of its own, so it must not use the fields that refresh sets.
func (s *stream) relayFrom(ctx context.Context, source func(context.Context, upstream.Sink) error) error {
	ctx, cancel := context.WithCancel(ctx)
	received := make(chan *wire.Message)
	ended := make(chan error, 1)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		ended <- source(ctx, func(m *wire.Message) {
			select {
			case received <- m:
			case <-ctx.Done():
			}
		})
	})

	before := s.upstreamState()
	ticker := time.NewTicker(keepAliveEvery)
	defer ticker.Stop()
	for !s.expired() {
		var changed <-chan struct{}
		var quiet <-chan time.Time
		if s.open {
			changed = s.changed
			quiet = ticker.C
		}
		select {
		case <-s.expiry():
			return errStreamOver
		case m := <-received:
			s.passOn(ctx, m)
		case <-quiet:
			s.reply.KeepAlive()
		case <-changed:
			if err := s.applyConfigChange(ctx, before); err != nil {
				return err
			}
		case err := <-ended:
			if ctx.Err() != nil {
				return errStreamOver
			}
			return err
		case <-s.draining:
			return errStreamOver
		}
	}
	return errStreamOver
}

// passOn gives the client a message from the server, unless the client may get none now.
func (s *stream) passOn(ctx context.Context, m *wire.Message) {
	switch {
	case m.Method == wire.NotifyAcknowledged:
		s.passToClient(ctx, s.server, s.acknowledge(m))
	case s.serverPause() != nil:
		if m.IsRequest() {
			s.decline(ctx, m, "an admin of the gateway has paused this server")
		}
	case !s.expired() && !s.principal.Lapse.Begun(s.opts.DB.Now()):
		s.passToClient(ctx, s.server, m)
	}
}

// expired reports whether the access token has expired. It asks the clock, because a timer stops while the machine
// sleeps.
func (s *stream) expired() bool {
	return !s.principal.Expires.IsZero() && !s.opts.DB.Now().Before(s.principal.Expires)
}

// expiry returns a channel that receives when the access token expires, or nil if it never does.
func (s *stream) expiry() <-chan time.Time {
	if s.principal.Expires.IsZero() {
		return nil
	}
	return time.After(s.principal.Expires.Sub(s.opts.DB.Now()))
}

// acknowledge adds the lists that the gateway watches to a server's acknowledgment, and marks the stream as open. It
// returns any other message unchanged.
func (s *stream) acknowledge(m *wire.Message) *wire.Message {
	if m.Method != wire.NotifyAcknowledged {
		return m
	}
	s.open = true
	agreed := m.Params.Object("notifications")
	for _, l := range lists {
		if s.watched[l] != "" {
			agreed = agreed.With(l.filter(), wire.Bool(true))
		}
	}
	return m.WithParams(m.Params.With("notifications", agreed.Raw()))
}

// applyConfigChange authenticates again, and notifies the client of each watched list that has changed.
// It returns errStreamOver or errUpstreamChanged if relaying must stop.
func (s *stream) applyConfigChange(ctx context.Context, before upstreamState) error {
	changed, err := s.refresh(ctx)
	if err != nil || s.expired() || s.server == nil && s.endpoint != "" {
		return errStreamOver
	}
	if !changed {
		return nil
	}
	for l, last := range s.watched {
		s.watched[l] = s.fingerprint(l)
		if s.watched[l] != last {
			s.reply.Send(&wire.Message{Method: "notifications/" + string(l) + "/list_changed", Params: s.tag})
		}
	}
	if s.upstreamState() != before || s.awaitsUnpause && s.serverPause() == nil {
		return errUpstreamChanged
	}
	return nil
}

func (s *stream) upstreamState() upstreamState {
	if s.server == nil {
		return upstreamState{} // on the endpoint of all servers, a stream tells only of changes to the listing
	}
	return upstreamState{
		serverID:  s.server.ID,
		target:    s.server.Target(),
		prompts:   s.view().Reach("prompts"),
		resources: s.view().Reach("resources"),
		shared:    s.view().Shared(),
	}
}
