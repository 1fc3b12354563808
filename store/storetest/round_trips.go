package storetest

import (
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/countersign-mcp/countersign/store/assert"
)

// This file counts the round trips between a store and PostgreSQL.

// CountRoundTrips makes the stores that the test opens from now on reach PostgreSQL through a proxy on loopback.
// The result counts the messages after which they wait for an answer. The test must not be parallel.
func CountRoundTrips(t testing.TB) *atomic.Int64 {
	t.Helper()
	config := assert.Must(pgconn.ParseConfig(Postgres))
	network, server := pgconn.NetworkAddress(config.Host, config.Port)
	listener := assert.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	direct := Postgres
	t.Cleanup(func() {
		Postgres = direct
		_ = listener.Close()
	})
	proxied := url.URL{
		Scheme: "postgres", User: url.UserPassword(config.User, config.Password), Host: listener.Addr().String(),
		Path: "/" + config.Database, RawQuery: "sslmode=disable",
	}
	Postgres = proxied.String()

	count := new(atomic.Int64)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = client.Close() }()
				database, err := new(net.Dialer).DialContext(t.Context(), network, server)
				if err != nil {
					return // The store sees its connection close.
				}
				defer func() { _ = database.Close() }()
				go func() { _, _ = io.Copy(client, database) }()
				forwardCounting(database, client, count)
			}()
		}
	}()
	return count
}

// forwardCounting copies a client's messages until either side closes. It counts Query, Sync and Flush.
func forwardCounting(database io.Writer, client io.Reader, count *atomic.Int64) {
	const lengthSize = 4
	header := make([]byte, lengthSize) // The first message has no type before its length.
	for {
		if _, err := io.ReadFull(client, header); err != nil {
			return
		}
		kind := header[0]
		if len(header) > lengthSize && (kind == 'Q' || kind == 'S' || kind == 'H') {
			count.Add(1)
		}
		length := int64(binary.BigEndian.Uint32(header[len(header)-lengthSize:]))
		if _, err := database.Write(header); err != nil {
			return
		}
		if _, err := io.CopyN(database, client, length-lengthSize); err != nil {
			return
		}
		header = make([]byte, 1+lengthSize)
	}
}
