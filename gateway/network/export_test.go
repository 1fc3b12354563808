package network

import (
	"context"
	"net"
	"time"
)

// This file lets tests change what the proxy settings and the transports depend on.

// SetNameSource replaces the clock and the resolver with which names are located. No lookup may be under way.
func SetNameSource(now func() time.Time, resolver *net.Resolver) {
	names := activeProxy.Load().names
	names.now = now
	names.resolver = resolver
}

// DialWith makes a transport get its direct connections from a function.
func (t *ReusingTransport) DialWith(dial func() net.Conn) {
	original := t.newTransport
	t.newTransport = func() *Transport {
		transport := original()
		transport.direct.DialContext = func(context.Context, string, string) (net.Conn, error) { return dial(), nil }
		return transport
	}
}
