package upstream

import (
	"sync"

	"github.com/countersign-mcp/countersign/gateway/wire"
)

// maxBacklog bounds, in bytes, what may wait for one slow client.
const maxBacklog = 16 << 20

// mailbox passes messages from a server's reader to one client without ever
// making the reader wait, so that a slow client holds up nobody else.
type mailbox struct {
	ready chan struct{} // holds a token while messages wait

	mu       sync.Mutex
	messages []*wire.Message
	size     int
}

func newMailbox() *mailbox { return &mailbox{ready: make(chan struct{}, 1)} }

// put adds m, unless the client is too far behind.
func (b *mailbox) put(m *wire.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size > maxBacklog {
		return
	}
	b.messages = append(b.messages, m)
	b.size += 256
	for _, param := range m.Params {
		b.size += len(param.Value)
	}
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

func (b *mailbox) drain(sink Sink) {
	b.mu.Lock()
	messages := b.messages
	b.messages, b.size = nil, 0
	b.mu.Unlock()
	for _, m := range messages {
		sink(m)
	}
}
