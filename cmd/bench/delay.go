package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// This file makes a server on loopback seem far away.

// A delayProxy forwards TCP connections to a server, and adds a fixed time to each round trip.
type delayProxy struct {
	// address is where clients connect.
	address string
	// connections counts those that were accepted.
	connections atomic.Int64
	// stop closes the listener and every connection.
	stop func()
}

// startDelayProxy listens on loopback, in front of a server's host and port. The caller stops it.
func startDelayProxy(ctx context.Context, server string, roundTrip time.Duration) (*delayProxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	proxy := &delayProxy{address: listener.Addr().String(), stop: stop}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			proxy.connections.Add(1)
			go forwardDelayed(ctx, client, server, roundTrip)
		}
	}()
	return proxy, nil
}

// forwardDelayed serves one client until either side closes. The whole delay is on the way back, because Go's timers
// cannot wait for much less than a millisecond.
func forwardDelayed(ctx context.Context, client net.Conn, address string, roundTrip time.Duration) {
	defer func() { _ = client.Close() }()
	time.Sleep(roundTrip) // TCP's own handshake, which loopback has completed at once
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return // the client sees its connection close
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		_, _ = io.Copy(server, client)
		cancel()
	}()
	for chunk := range readChunks(server) {
		time.Sleep(time.Until(chunk.readAt.Add(roundTrip)))
		if _, err := client.Write(chunk.data); err != nil {
			cancel()
		}
	}
}

// A timedChunk is the result of one read, with its time.
type timedChunk struct {
	data   []byte
	readAt time.Time
}

// readChunks reads ahead of its caller, so that the delays of several chunks overlap as they do on a network. The last
// chunk may be empty: it gives the time at which the reader ended.
func readChunks(from io.Reader) <-chan timedChunk {
	chunks := make(chan timedChunk, 1024)
	go func() {
		defer close(chunks)
		space := make([]byte, 64<<10)
		for {
			n, err := from.Read(space)
			chunks <- timedChunk{data: bytes.Clone(space[:n]), readAt: time.Now()}
			if err != nil {
				return
			}
		}
	}()
	return chunks
}
