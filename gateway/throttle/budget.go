package throttle

import (
	"context"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Small is the size of a message that costs no more than its connection does, and so needs no turn.
const Small = 32 << 10

// A Budget makes one caller's large messages take turns, so that the memory they hold is bounded
// however many come at once. Each caller has room for two of the largest, or many smaller ones.
type Budget struct {
	// Largest is the size limit of one message.
	Largest int64
	// Single leaves room for only one of the largest, where no turn is held while a peer is awaited.
	Single bool
	rooms  sync.Map // Caller → *semaphore.Weighted
}

// A Caller is an agent at one server's endpoint. A server that stalls then holds up no calls to another.
type Caller struct{ Agent, Endpoint string }

// A Share is what one HTTP request holds of a budget. A nil one holds nothing and never waits.
type Share struct {
	budget *Budget
	caller Caller

	mu     sync.Mutex
	held   int64
	closed bool
}

// Share returns an empty share of the caller's room.
func (b *Budget) Share(caller Caller) *Share { return &Share{budget: b, caller: caller} }

// Agent returns whose share it is, or "" for a nil one.
func (s *Share) Agent() string {
	if s == nil {
		return ""
	}
	return s.caller.Agent
}

func (s *Share) room() *semaphore.Weighted {
	size := s.budget.Largest
	if !s.budget.Single {
		size *= 2
	}
	room, _ := s.budget.rooms.LoadOrStore(s.caller, semaphore.NewWeighted(size))
	return room.(*semaphore.Weighted)
}

// Reserve waits for room for a message. If its size is unknown, or negative, it may be the largest.
// The share's earlier room is given up first, so that no two ever wait for each other.
func (s *Share) Reserve(ctx context.Context, size int64) error {
	if s.Keep(0); s == nil || 0 <= size && size <= Small {
		return nil
	}
	if size < 0 || size > s.budget.Largest {
		size = s.budget.Largest
	}
	if err := s.room().Acquire(ctx, size); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held += size; s.closed {
		s.keep(0)
	}
	return nil
}

// Keep gives back the room that a message has turned out not to need.
func (s *Share) Keep(size int) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keep(int64(size))
	}
}

func (s *Share) keep(size int64) {
	if s.held > size {
		s.room().Release(s.held - size)
		s.held = size
	}
}

// Close gives all back. A call that outlives its HTTP request still waits for its turn, but keeps nothing.
func (s *Share) Close() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
		s.keep(0)
	}
}

type resultKey struct{}

// WithResultShare names the share from which the result of a call under this context takes its room.
func WithResultShare(ctx context.Context, s *Share) context.Context {
	return context.WithValue(ctx, resultKey{}, s)
}

// ResultShare returns the context's share, or nil.
func ResultShare(ctx context.Context) *Share {
	s, _ := ctx.Value(resultKey{}).(*Share)
	return s
}

// A Meter reads messages of unknown size, and waits for room as soon as one proves large.
type Meter struct {
	ctx   context.Context //nolint:containedctx // Read takes none
	from  io.Reader
	share *Share
	read  int
}

// Meter returns a reader whose messages take their room from the share.
func (s *Share) Meter(ctx context.Context, from io.Reader) *Meter {
	return &Meter{ctx: ctx, from: from, share: s}
}

func (m *Meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.read += n; m.read > Small && m.read-n <= Small && err == nil {
		err = m.share.Reserve(m.ctx, -1)
	}
	return n, err
}

// Next says that the last message has been passed on, and that another begins.
func (m *Meter) Next() {
	m.read = 0
	m.share.Keep(0)
}
