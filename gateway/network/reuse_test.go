package network_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/network/networktest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// This file tests that connections are reused, and that no request is lost or repeated for it.
// Most tests run in memory, on synctest's clock.

const (
	roundTrip = 40 * time.Millisecond
	forever   = 1000 * time.Hour
)

// An ending is how a server gives up an idle connection.
type ending string

const (
	closes   ending = "closes"    // the client hears of it a round trip later
	sends408 ending = "sends 408" // and then closes
	resets   ending = "resets"    // only once something more arrives, as some load balancers do
	ignores  ending = "ignores"   // whatever arrives, as a firewall does
)

// A farServer is a server in memory, with a transport that reaches it. The timeout is as the client sees it: a request
// that is written any later is lost.
type farServer struct {
	t         *testing.T
	transport *network.ReusingTransport
	ending    ending
	// oneAtATime, if it is set, is filled by the connection that is being served.
	oneAtATime chan struct{}
	open       atomic.Int64

	mu      sync.Mutex
	timeout time.Duration
	conns   []net.Conn
	probes  int
	calls   int
	// received counts how often each body has arrived.
	received map[string]int
}

// withServer runs a test on synctest's clock.
func withServer(t *testing.T, timeout time.Duration, e ending, test func(*testing.T, *farServer)) {
	synctest.Test(t, func(t *testing.T) {
		s := &farServer{t: t, timeout: timeout, ending: e, received: map[string]int{}}
		s.transport = network.NewReusingTransport(true, func() *http.Transport {
			return &http.Transport{MaxIdleConnsPerHost: 16}
		})
		s.transport.DialWith(s.accept)
		defer s.transport.CloseIdleConnections()
		test(t, s)
	})
}

func (s *farServer) accept() net.Conn {
	time.Sleep(3 * roundTrip) // the handshakes of TCP and TLS
	client, server := net.Pipe()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, server)
	go s.serve(server, s.timeout)
	return client
}

func (s *farServer) serve(conn net.Conn, timeout time.Duration) {
	s.open.Add(1)
	defer s.open.Add(-1)
	defer conn.Close()
	if s.oneAtATime != nil {
		s.oneAtATime <- struct{}{}
		defer func() { <-s.oneAtATime }()
	}
	reader := bufio.NewReader(conn)
	for {
		_ = conn.SetReadDeadline(time.Now().Add(timeout))
		request, err := http.ReadRequest(reader)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.giveUp(conn)
		}
		if err != nil {
			return
		}
		s.record(request)
		time.Sleep(roundTrip)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
	}
}

// giveUp loses what the client writes, until the client is to learn that the connection has ended.
func (s *farServer) giveUp(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Time{})
	if s.ending == resets {
		_, _ = conn.Read(make([]byte, 4096))
		return
	}
	if s.ending != ignores {
		_ = conn.SetReadDeadline(time.Now().Add(roundTrip))
	}
	_, _ = io.Copy(io.Discard, conn)
	if s.ending == sends408 {
		_, _ = io.WriteString(conn, "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
	}
}

func (s *farServer) record(request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.Method == http.MethodOptions {
		s.probes++
		assert.Equal(s.t, request.Header.Get("Authorization"), "", "a probe's credentials")
	} else {
		s.received[string(body)]++
	}
}

// setTimeout changes the timeout of later connections.
func (s *farServer) setTimeout(timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeout = timeout
}

// restart also closes the present connections.
func (s *farServer) restart(timeout time.Duration) {
	s.setTimeout(timeout)
	s.mu.Lock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.mu.Unlock()
	synctest.Wait()
}

func (s *farServer) connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

// try makes a call unlike any other, and checks that it arrived once if it was answered, and else not at all.
func (s *farServer) try(header string) error {
	s.mu.Lock()
	s.calls++
	body := fmt.Sprint("call ", s.calls)
	s.mu.Unlock()
	err := post(s.t, s.transport, "http://server.test/mcp", header, body)
	s.mu.Lock()
	defer s.mu.Unlock()
	assert.Equal(s.t, s.received[body] == 1, err == nil, fmt.Sprint(body, " arrived ", s.received[body], " times"))
	return err
}

// callAfter makes a call after each gap. All must succeed.
func (s *farServer) callAfter(gaps ...time.Duration) {
	s.t.Helper()
	for _, gap := range gaps {
		time.Sleep(gap)
		if err := s.try("Authorization"); err != nil {
			s.t.Fatalf("after a gap of %v: %v", gap, err)
		}
	}
}

// post sends a body, with one header of the given name.
func post(t *testing.T, transport *network.ReusingTransport, address, header, body string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request := assert.Must(http.NewRequestWithContext(ctx, http.MethodPost, address, nil))
	request.Header.Set(header, "1")
	reply, _, err := transport.Send(request, []byte(body), address)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	_, err = io.ReadAll(reply.Body)
	return err
}

func TestASteadyPaceTakesTwoConnectionsAndOneProbe(t *testing.T) {
	for _, c := range []struct{ gap, timeout time.Duration }{
		{1500 * time.Millisecond, 3 * time.Second},
		{3 * time.Second, 5 * time.Second},
		{6 * time.Second, 10 * time.Second},
		{6 * time.Second, forever},
		{30 * time.Second, 60 * time.Second},
		{50 * time.Second, 75 * time.Second},
		{2 * time.Minute, forever},
	} {
		withServer(t, c.timeout, closes, func(t *testing.T, s *farServer) {
			for range 100 {
				s.callAfter(c.gap)
			}
			assert.Equal(t, s.connections(), 2, fmt.Sprint("connections at ", c))
			assert.Equal(t, s.probes, 1, fmt.Sprint("probes at ", c))
		})
	}
}

func TestAnIrregularPaceTakesFewConnections(t *testing.T) {
	withServer(t, 75*time.Second, closes, func(t *testing.T, s *farServer) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 500 {
			s.callAfter(time.Duration(random.Int64N(int64(45 * time.Second))))
		}
		assert.Equal(t, s.connections() <= 10, true, fmt.Sprint(s.connections(), " connections"))
	})
}

func TestNoCallMeetsTheEndOfAnIdleConnection(t *testing.T) {
	for _, e := range []ending{closes, sends408, resets, ignores} {
		for _, seconds := range []uint16{1, 2, 5, 60, 75, 170, 240} {
			timeout := time.Duration(seconds) * time.Second
			t.Run(fmt.Sprint(e, " after ", timeout), func(t *testing.T) {
				withServer(t, timeout, e, func(t *testing.T, s *farServer) {
					awkward := timeout + roundTrip/2
					s.callAfter(0, awkward, awkward)
					random := rand.New(rand.NewPCG(3, uint64(seconds)))
					for range 100 {
						gap := time.Duration(random.Int64N(int64(timeout)))
						s.callAfter(gap, gap, awkward, timeout-roundTrip)
					}
					assert.Equal(t, s.connections() < s.calls, true, "whether any connection was reused")
				})
			})
		}
	}
}

// burst makes eight calls at once, with a header of the given name.
func (s *farServer) burst(header string) {
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { assert.Equal(s.t, s.try(header), nil, header) })
	}
	calls.Wait()
}

// net/http does not try another connection for a request that has an idempotency key.
func TestAConnectionThatIsTooOldIsPassedOver(t *testing.T) {
	for _, header := range []string{"Authorization", "Idempotency-Key"} {
		withServer(t, 5*time.Second, resets, func(t *testing.T, s *farServer) {
			s.callAfter(0)
			time.Sleep(170 * time.Second) // too long for a probe
			s.burst(header)
			assert.Equal(t, s.connections(), 9, "connections")
		})
	}
}

func TestOnlyOneConnectionOutlivesTheLimit(t *testing.T) {
	withServer(t, forever, closes, func(t *testing.T, s *farServer) {
		s.burst("Authorization")
		assert.Equal(t, s.open.Load(), 8, "after the burst")
		time.Sleep(time.Second)
		assert.Equal(t, s.open.Load(), 1, "after a second")
		time.Sleep(3 * time.Minute)
		assert.Equal(t, s.open.Load(), 0, "after three minutes")
	})
}

func TestTheLimitFallsAsSoonAsAServerClosesEarly(t *testing.T) {
	const gap = 30 * time.Second
	withServer(t, 75*time.Second, closes, func(t *testing.T, s *farServer) {
		s.callAfter(0, gap, gap, gap)
		assert.Equal(t, s.connections(), 2, "connections before")
		time.Sleep(time.Second)
		s.restart(5 * time.Second)
		s.callAfter(0, 5*time.Second+roundTrip/2)
	})
}

func TestAProbeProvesNothingOnceAnotherConnectionHasEndedSooner(t *testing.T) {
	withServer(t, 75*time.Second, closes, func(_ *testing.T, s *farServer) {
		s.callAfter(0)
		s.setTimeout(5 * time.Second) // as when a load balancer has two kinds of server
		s.callAfter(30*time.Second, 30*time.Second, 5*time.Second+roundTrip/2)
	})
}

func TestA408ProvesNothing(t *testing.T) {
	const gap = 6 * time.Second
	const probedAfter = 8875 * time.Millisecond
	withServer(t, probedAfter-roundTrip/2, sends408, func(t *testing.T, s *farServer) {
		s.callAfter(0, gap, gap)
		assert.Equal(t, s.connections(), 3, "connections")
	})
}

func TestTheProofDoesNotCoverAConnectionThatHasHadNoRequest(t *testing.T) {
	withServer(t, forever, resets, func(t *testing.T, s *farServer) {
		s.callAfter(0, 30*time.Second, 30*time.Second)
		s.setTimeout(2 * time.Second)
		// One of two calls dials, but the other's connection is free before the new one is ready.
		var other sync.WaitGroup
		other.Go(func() { assert.Equal(t, s.try("Authorization"), nil) })
		s.callAfter(0)
		other.Wait()
		s.callAfter(5 * time.Second)
		assert.Equal(t, s.connections(), 3, "connections")
	})
}

func TestWhatWasProvenIsForgottenAfterALongPause(t *testing.T) {
	withServer(t, 75*time.Second, closes, func(_ *testing.T, s *farServer) {
		s.callAfter(0, 30*time.Second, 30*time.Second)
		time.Sleep(10 * time.Minute)
		s.restart(5 * time.Second)
		s.callAfter(0, 5*time.Second+roundTrip/2)
	})
}

func TestAPathThatStartsToDropConnectionsLosesOnlyOneCall(t *testing.T) {
	const gap = 30 * time.Second
	withServer(t, 75*time.Second, ignores, func(t *testing.T, s *farServer) {
		s.callAfter(0, gap, gap)
		time.Sleep(time.Minute)
		s.restart(5 * time.Second)
		s.callAfter(0)
		time.Sleep(gap)
		assert.Equal(t, s.try("Authorization") != nil, true, "whether the call failed")
		s.callAfter(gap, gap, gap)
	})
}

func TestAProbeDoesNotBlockAServerThatServesOneConnectionAtATime(t *testing.T) {
	withServer(t, forever, closes, func(t *testing.T, s *farServer) {
		s.oneAtATime = make(chan struct{}, 1)
		s.callAfter(0)
		time.Sleep(2 * time.Minute)
		began := time.Now()
		s.callAfter(0)
		assert.Equal(t, time.Since(began), 4*time.Second+roundTrip)
	})
}

func TestConnectionsAreReusedThroughAProxysTunnel(t *testing.T) {
	server := httptest.NewTLSServer(hello)
	defer server.Close()
	proxy := networktest.Behind(t, server.URL, names)
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	transport := network.NewReusingTransport(false, func() *http.Transport {
		return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	})
	defer transport.CloseIdleConnections()
	const calls = 20
	for range calls {
		assert.NoError(t, post(t, transport, "https://public.example.com", "Authorization", "call"))
	}
	assert.Equal(t, len(proxy.Asked()) < calls/2, true, fmt.Sprint(len(proxy.Asked()), " tunnels"))
	err := post(t, transport, server.URL, "Authorization", "call")
	assert.Equal(t, errors.Is(err, network.ErrPrivate), true, fmt.Sprint(err))
}
