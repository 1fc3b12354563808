package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// maxQuestions bounds the requests that one client may leave unanswered. The oldest gives way.
const maxQuestions = 256

// ErrNoQuestion reports an answer to something that no server has asked this client.
var ErrNoQuestion = errors.New("no server awaits an answer with this id")

// session is what is remembered of a handshake client. Pool.mu guards it.
type session struct {
	questions   []question
	preferences map[string]*preferences // by server id
}

// question is a server's request that awaits a client's answer.
type question struct {
	link     *link
	serverID wire.Raw
	clientID wire.Raw // unique over all servers, and not to be guessed
	token    wire.Raw // the server's progress token, for which the client is given clientID
}

func (c Caller) sessionKey() string {
	if c.Session != "" {
		return c.Session
	}
	return "\x00" + c.Tenant + "\x00" + c.Requester
}

func (p *Pool) sessionFor(caller Caller) *session {
	s := p.sessions[caller.sessionKey()]
	if s == nil {
		s = &session{preferences: map[string]*preferences{}}
		p.sessions[caller.sessionKey()] = s
	}
	return s
}

// remember notes a server's request, and returns it under the id that the client will answer.
func (c *Conn) remember(l *link, request *wire.Message) *wire.Message {
	q := question{link: l, serverID: request.ID.Clone(), clientID: wire.String(rand.Text())}
	if meta := request.Params.Object(wire.Meta); meta.Get(wire.MetaProgressToken) != nil {
		q.token = meta.Get(wire.MetaProgressToken).Clone()
		request = request.WithParams(withMeta(request.Params, meta.With(wire.MetaProgressToken, q.clientID)))
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	s := c.pool.sessionFor(c.caller)
	s.questions = append(s.questions[max(len(s.questions)+1-maxQuestions, 0):], q)
	return request.WithID(q.clientID)
}

// withdraw returns a server's cancellation of its request as the client should see it, or nil.
func (c *Conn) withdraw(l *link, cancelled *wire.Message) *wire.Message {
	q, ok := c.pool.takeQuestion(c.caller, func(q question) bool {
		return q.link == l && bytes.Equal(q.serverID, cancelled.Params.Get("requestId"))
	})
	if !ok {
		return nil
	}
	return cancelled.WithParams(cancelled.Params.With("requestId", q.clientID))
}

func (p *Pool) takeQuestion(caller Caller, match func(question) bool) (question, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[caller.sessionKey()]; s != nil {
		if i := slices.IndexFunc(s.questions, match); i >= 0 {
			q := s.questions[i]
			s.questions = slices.Delete(s.questions, i, i+1)
			return q, true
		}
	}
	return question{}, false
}

// Answer takes a client's response, or its progress towards one, to the server that asked for it.
func (p *Pool) Answer(ctx context.Context, caller Caller, m *wire.Message) error {
	ctx, cancel := withTimeout(ctx, choreTimeout)
	defer cancel()
	if m.Method == wire.NotifyProgress {
		if q, ok := p.questionWithToken(caller, m.Params.Get(wire.MetaProgressToken)); ok {
			return q.link.transport.send(ctx, m.WithParams(m.Params.With(wire.MetaProgressToken, q.token)))
		}
	} else if q, ok := p.takeQuestion(caller, func(q question) bool { return bytes.Equal(q.clientID, m.ID) }); ok {
		return q.link.transport.send(ctx, m.WithID(q.serverID))
	}
	return ErrNoQuestion
}

func (p *Pool) questionWithToken(caller Caller, token wire.Raw) (question, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[caller.sessionKey()]; s != nil {
		for _, q := range s.questions {
			if q.token != nil && bytes.Equal(q.clientID, token) {
				return q, true
			}
		}
	}
	return question{}, false
}

// Notify tells the servers that a client is connected to, and that may know its
// roots, that those have changed. No other notification of a client's is passed on.
func (p *Pool) Notify(caller Caller, notification *wire.Message) {
	if notification.Method != wire.NotifyRootsChanged {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, variants := range p.servers {
		for _, srv := range variants {
			s := srv.slots[p.conn(srv.config, caller).key]
			if s == nil || !isClosed(s.attempt.done) {
				continue
			}
			if l := s.attempt.link; l != nil && !l.version.Stateless() && l.declared.Get("roots") != nil {
				l.post(notification)
			}
		}
	}
}

// EndSession ends what servers keep for a client's session. Calls under way finish first.
func (p *Pool) EndSession(id string) {
	if id == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, variants := range p.servers {
		for _, srv := range variants {
			if s := srv.slots[slotKey{session: id}]; s != nil {
				s.retire()
			}
		}
	}
	if s := p.sessions[id]; s != nil {
		delete(p.sessions, id)
		for _, q := range s.questions {
			q.link.post(&wire.Message{ID: q.serverID, Error: wire.Errorf(wire.CodeInternal, "the client has left")})
		}
		for _, prefs := range s.preferences {
			go prefs.abandon()
		}
	}
}
