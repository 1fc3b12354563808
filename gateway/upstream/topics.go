package upstream

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// changes is the topic of all that a server sends outside calls, save updates
// of resources. Every other topic is the URI of a resource.
const changes = ""

// listFilters pairs the filters of subscriptions/listen with what they stand for.
var listFilters = []struct{ name, capability, method string }{
	{"toolsListChanged", "tools", wire.NotifyToolsChanged},
	{"promptsListChanged", "prompts", wire.NotifyPromptsChanged},
	{"resourcesListChanged", "resources", wire.NotifyResourcesChanged},
}

const resourceFilter = "resourceSubscriptions"

// errNoStream reports a server that has nothing to send outside calls.
var errNoStream = errors.New("the server offers no stream")

// topic is one subscription at the server, on behalf of all clients of a link who want it.
type topic struct {
	subscribers int
	stop        func()
}

func (l *link) takeTurn(ctx context.Context) error {
	select {
	case l.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *link) endTurn() { <-l.turn }

// setLevel has a handshake server log at level. Where clients share the link,
// the most verbose one decides, and relay filters for the others.
func (l *link) setLevel(ctx context.Context, level string) error {
	if l.version.Stateless() || severity(level) < 0 {
		return nil
	}
	if err := l.takeTurn(ctx); err != nil {
		return err
	}
	defer l.endTurn()
	if !l.private() && l.level != "" && severity(l.level) <= severity(level) {
		return nil
	}
	err := l.chore(ctx, wire.MethodSetLevel, member("level", wire.String(level)))
	if err == nil {
		l.level = level
	}
	return err
}

// subscribe returns once the server is sending a topic. A refusal is a *wire.Error.
func (l *link) subscribe(ctx context.Context, name string) error {
	if err := l.takeTurn(ctx); err != nil {
		return err
	}
	defer l.endTurn()
	if l.topics[name] == nil {
		stop, err := l.startTopic(ctx, name)
		if err != nil {
			return err
		}
		if l.topics == nil {
			l.topics = map[string]*topic{}
		}
		l.topics[name] = &topic{stop: stop}
	}
	l.topics[name].subscribers++
	return nil
}

func (l *link) unsubscribe(name string) {
	if l.takeTurn(l.life) != nil {
		return
	}
	defer l.endTurn()
	if t := l.topics[name]; t != nil {
		if t.subscribers--; t.subscribers == 0 {
			delete(l.topics, name)
			t.stop()
		}
	}
}

// subscribeAll returns the topics that the server agreed to. After an error, none is held.
func (l *link) subscribeAll(ctx context.Context, names []string) (agreed []string, err error) {
	for _, name := range names {
		if err := l.subscribe(ctx, name); err == nil {
			agreed = append(agreed, name)
		} else if ignoreRefusal(err) != nil {
			go l.unsubscribeAll(agreed)
			return nil, err
		}
	}
	return agreed, nil
}

func (l *link) unsubscribeAll(names []string) {
	for _, name := range names {
		l.unsubscribe(name)
	}
}

func (l *link) startTopic(ctx context.Context, name string) (stop func(), err error) {
	switch e, overHTTP := l.transport.(*endpoint); {
	case name != changes && l.version.Stateless():
		return l.feed(ctx, l.listenFor(member(resourceFilter, wire.Array(wire.String(name)))), true)
	case name != changes:
		params := member("uri", wire.String(name))
		// If the server misses the unsubscription, its updates reach no listener.
		return func() { _ = l.chore(l.life, wire.MethodUnsubscribe, params) }, l.chore(ctx, wire.MethodSubscribe, params)
	case l.version.Stateless():
		var filter wire.Object
		for _, f := range listFilters {
			filter = filter.With(f.name, wire.Bool(true))
		}
		return l.feed(ctx, l.listenFor(filter), false)
	case overHTTP:
		return l.feed(ctx, e.listen, false)
	}
	return func() {}, nil // a handshake child sends changes unasked
}

// stream reads one of a server's streams to its end, and calls open once that has begun.
type stream func(ctx context.Context, open func()) error

// feed keeps a stream running until stop is called. If it is required, its
// first start must succeed; if not, a server may be slow to begin it, or have none.
func (l *link) feed(ctx context.Context, read stream, required bool) (stop func(), err error) {
	life, stop := context.WithCancel(l.life)
	started := make(chan error, 1)
	var once sync.Once
	report := func(err error) { once.Do(func() { started <- err }) }
	go func() {
		for failures := 1; ; failures++ {
			began, flowed := time.Now(), false
			err := read(life, func() {
				flowed = true
				report(nil)
			})
			report(err)
			if life.Err() != nil || errors.Is(err, errNoStream) || ignoreRefusal(err) == nil {
				return
			}
			if flowed && l.key == (slotKey{}) {
				l.server.mayHaveChanged() // it may be restarting, and says nothing until the stream is back
			}
			if time.Since(began) > choreTimeout {
				failures = 1
			}
			if !sleep(life, Backoff(failures)) {
				return
			}
		}
	}()

	patience := time.Second
	if required {
		patience = choreTimeout
	}
	select {
	case err = <-started:
	case <-time.After(patience):
		err = timeoutError(patience)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err == nil || !required {
		return stop, nil
	}
	stop()
	if errors.Is(err, errNoStream) {
		err = wire.Errorf(wire.CodeMethodNotFound, "the server does not send updates of this resource")
	}
	return nil, err
}

// listenFor returns the stream of a stateless server's notifications that pass filter.
func (l *link) listenFor(filter wire.Object) stream {
	return func(ctx context.Context, open func()) error {
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		request := l.request(wire.MethodListen, member("notifications", filter.Raw()))
		response, err := l.transport.exchange(ctx, request, nil, func(m *wire.Message) {
			switch {
			case isChange(m):
				l.broadcast(m.WithParams(withMeta(m.Params, m.Params.Object(wire.Meta).Without(wire.MetaSubscriptionID))))
			case m.Method != wire.NotifyAcknowledged:
			case agreesToAny(m.Params.Object("notifications")):
				open()
			default:
				end(errNoStream)
			}
		})
		if refused, ok := errors.AsType[*statusError](err); ok && l.forgotten(ctx, refused) {
			return notSentError{errForgotten}
		} else if ok && refused.response != nil {
			return refused.response.Error
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		case response.Error != nil:
			return response.Error
		}
		return errStreamEnded
	}
}

func agreesToAny(filter wire.Object) bool {
	for _, f := range listFilters {
		if filter.True(f.name) {
			return true
		}
	}
	return len(texts(filter.Get(resourceFilter))) > 0
}
