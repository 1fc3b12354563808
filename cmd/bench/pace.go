package main

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// This file measures calls at an agent's real pace, to a TLS server that is far away.

const (
	paceCalls     = 9
	paceGap       = 6 * time.Second
	paceRoundTrip = 40 * time.Millisecond
)

// pace times calls that are seconds apart, and counts the connections that they take. It does so for a server that
// offers only HTTP/1.1 and for one that prefers HTTP/2, at the same time, since both mostly wait.
func (b *bench) pace(ctx context.Context) error {
	offers := [][]string{{"http/1.1"}, {"h2", "http/1.1"}}
	rows := make([]string, len(offers))
	group, ctx := errgroup.WithContext(ctx)
	for i, offer := range offers {
		group.Go(func() (err error) {
			rows[i], err = b.paceRow(ctx, filepath.Join(b.scratch, fmt.Sprint("pace-", i)), offer)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("\n%d calls, %v apart, to a TLS server %v away\n\n", paceCalls, paceGap, paceRoundTrip)
	fmt.Println("| Server offers | Spoken | New connections | Median ms | Each call, ms |\n|---|---|---|---|---|")
	fmt.Println(strings.Join(rows, "\n"))
	return nil
}

// paceRow measures one installation, in front of a server that offers the given protocols.
func (b *bench) paceRow(ctx context.Context, dir string, offer []string) (string, error) {
	var spoken atomic.Value
	var received atomic.Int64
	tools := stub{tools: stubTools(usual.tools)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "tools/call" {
			spoken.Store(r.Proto)
			received.Add(1)
		}
		tools.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{NextProtos: offer, MinVersion: tls.VersionTLS13}
	server.StartTLS()
	defer server.Close()
	proxy, err := startDelayProxy(ctx, server.Listener.Addr().String(), paceRoundTrip)
	if err != nil {
		return "", err
	}
	in := &installation{binary: b.binary, dir: dir, stub: &process{url: "https://" + proxy.address, stop: proxy.stop}}
	defer in.stop()
	if err := in.trust(server); err != nil {
		return "", err
	}
	if err := in.configure(ctx, usual); err != nil {
		return "", err
	}
	if err := in.serve(ctx); err != nil {
		return "", err
	}

	// The first call also opens the link to the server, so it is not measured.
	agent := in.caller(0, "echo")
	if err := agent.call(ctx); err != nil {
		return "", err
	}
	before := proxy.connections.Load()
	latencies, err := agent.callSlowly(ctx)
	if err != nil {
		return "", err
	}
	if received.Load() != agent.calls.Load() {
		return "", fmt.Errorf("%d calls were made, but the server received %d", agent.calls.Load(), received.Load())
	}
	each := strings.Trim(fmt.Sprintf("%.0f", latencies), "[]")
	return fmt.Sprintf("| %s | %s | %d | %.1f | %s |",
		strings.Join(offer, ", "), spoken.Load(), proxy.connections.Load()-before, median(latencies), each), nil
}

// trust makes the installation's commands accept a server's certificate. macOS and Windows ignore the variable.
func (in *installation) trust(server *httptest.Server) error {
	if err := os.MkdirAll(in.dir, 0o700); err != nil {
		return err
	}
	file := filepath.Join(in.dir, "server.pem")
	in.env = append(in.env, "SSL_CERT_FILE="+file)
	return os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600)
}

// callSlowly makes each call after a pause, and returns their latencies in milliseconds.
func (t *target) callSlowly(ctx context.Context) (latencies []float64, err error) {
	for range paceCalls {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(paceGap):
		}
		sent := time.Now()
		if err := t.call(ctx); err != nil {
			return nil, err
		}
		latencies = append(latencies, milliseconds(time.Since(sent)))
	}
	return latencies, nil
}
