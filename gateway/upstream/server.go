package upstream

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/network"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file keeps the health of each server, and removes secrets from what a server says.

// State is whether a server answered when it was last needed.
type State string

// The states of a server.
const (
	Untried State = "untried"
	Up      State = "up"
	Down    State = "down"
)

// Health is what is known of a server. Its texts are the server's own, with the configured secrets removed.
type Health struct {
	State     State
	Since     time.Time    // when State began
	Version   wire.Version // of the latest connection
	LastError string       // kept after the server recovers
	Stderr    []string     // the last lines that its children wrote, oldest first
	// Unreadable is why its catalog could not be read at the last try. Each call is then checked first.
	Unreadable string
}

const (
	stderrLines     = 50
	stderrLineBytes = 1000
	// shortestSecret is the length below which a value is not hidden, since it would match ordinary words.
	shortestSecret = 6
)

// server is the state of one configured server, over all its links.
type server struct {
	pool    *Pool
	config  *config.Server
	log     *slog.Logger
	secrets *strings.Replacer
	slots   map[slotKey]*slot // guarded by Pool.mu
	changed chan struct{}     // holds a token when the tools may have changed
	up      atomic.Bool       // a copy of whether the state is Up, so that a call needs no lock

	// mayProbe is whether the server has spoken the latest handshake version or a later one. An older server is sent
	// server/discover only if it refuses the handshake, because an unknown method can stop it. With the Python SDK
	// 1.9.1 a child hangs, and an HTTP server without sessions fails for all its clients until it is restarted.
	mayProbe atomic.Bool

	freshness freshness

	// answersOnStream is set once the server has left a response to its standalone stream. answersProbed is set once
	// a ping has been sent to find that out.
	answersOnStream, answersProbed atomic.Bool

	// Only Pool.Try sets these. Nobody else waits for its server, so opening ends when its caller gives up.
	stopOpening <-chan struct{}
	wrote       func(line string)

	mu       sync.Mutex
	health   Health
	failures int       // in a row
	retryAt  time.Time // when a command that keeps failing may be started again
}

func newServer(p *Pool, cfg *config.Server) *server {
	return &server{
		pool:    p,
		config:  cfg,
		log:     p.options.Logger.With("server", cfg.Name),
		secrets: redactor(cfg),
		slots:   map[slotKey]*slot{},
		changed: make(chan struct{}, 1),
		health:  Health{State: Untried},
	}
}

// runsCommand reports whether the server is a stdio server.
func (s *server) runsCommand() bool { return len(s.config.Command) > 0 }

// shared reports whether the server is a stdio server with one child for all callers.
func (s *server) shared() bool { return s.runsCommand() && s.config.Shared }

// Health reports on a server as it is now configured, without contacting it.
func (p *Pool) Health(cfg *config.Server) Health {
	p.mu.Lock()
	s := p.find(cfg)
	p.mu.Unlock()
	if s == nil {
		return Health{State: Untried}
	}
	return s.report()
}

// report returns a copy of the server's health.
func (s *server) report() Health {
	s.mu.Lock()
	defer s.mu.Unlock()
	health := s.health
	health.Stderr = slices.Clone(health.Stderr)
	health.Unreadable = s.freshness.lastFailure()
	return health
}

// markOpened notes that a link has been opened with the given version.
func (s *server) markOpened(version wire.Version) {
	s.mu.Lock()
	s.health.Version = version
	s.mu.Unlock()
	s.markUp()
}

// markUp notes that the server has answered.
func (s *server) markUp() {
	if s.up.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.health.State == Down {
		s.log.Info("server is up again")
		s.toolsMayHaveChanged()
	}
	s.failures = 0
	s.setState(Up)
}

// markDown notes that the server has failed.
func (s *server) markDown(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.health.State != Down {
		s.log.Warn("server is down", "error", err)
		s.toolsMayHaveChanged()
	}
	s.failures++
	s.retryAt = s.pool.options.Now().Add(Backoff(s.failures))
	s.health.LastError = err.Error()
	s.setState(Down)
}

// setState changes the server's state. The caller holds s.mu.
func (s *server) setState(state State) {
	s.up.Store(state == Up)
	if s.health.State != state {
		s.health.State = state
		s.health.Since = s.pool.options.Now()
	}
}

// checkBackoff returns an error while a command that keeps failing must not be started again. Without it, every call
// would start the command.
func (s *server) checkBackoff() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	wait := s.retryAt.Sub(s.pool.options.Now())
	// A wait that is longer than the pause means that the clock was set back.
	if s.failures > 2 && wait > 0 && wait <= Backoff(s.failures) {
		return fmt.Errorf("%s; the next try is in %s", s.health.LastError, wait.Truncate(time.Second)+time.Second)
	}
	return nil
}

// toolsMayHaveChanged marks the catalog as out of date, and wakes its reader.
func (s *server) toolsMayHaveChanged() {
	// The sign is counted before the reader is woken, so that the read which follows covers it.
	s.freshness.update(func() { s.freshness.signs++ })
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// keepLine adds a line of a child's output to the server's health.
func (s *server) keepLine(line []byte) {
	text := s.sanitize(string(escapeCodes.ReplaceAll(line, nil)))
	if text == "" {
		return
	}
	if s.wrote != nil {
		s.wrote(text)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health.Stderr = append(s.health.Stderr[max(len(s.health.Stderr)+1-stderrLines, 0):], text)
}

// takeLines returns the lines that have been kept, and forgets them.
func (s *server) takeLines() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines = s.health.Stderr
	s.health.Stderr = nil
	return lines
}

// sanitize makes a server's text fit to keep and to show: without secrets, not too long, and valid UTF-8.
func (s *server) sanitize(text string) string {
	text = strings.TrimRight(s.secrets.Replace(text), " \t\r\n")
	if len(text) > stderrLineBytes {
		text = text[:stderrLineBytes] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// redactor hides the proxy's credentials and the configured values that may be credentials, since servers echo them.
func redactor(cfg *config.Server) *strings.Replacer {
	values := network.ProxySecrets(os.Getenv)
	for _, header := range cfg.Headers {
		values = append(values, strings.Fields(strings.TrimPrefix(header.Value, "Bearer "))...)
	}
	for _, variable := range cfg.Env {
		values = append(values, strings.Split(variable.Value, "\n")...)
	}
	for _, word := range cfg.Command {
		if word.Template != "" {
			_, afterFlag, _ := strings.Cut(word.Value, "=")
			values = append(values, word.Value, afterFlag)
		}
	}
	if u, err := url.Parse(cfg.URL.Value); err == nil {
		password, _ := u.User.Password()
		values = append(values, password, u.RawQuery, u.Path)
		for _, list := range u.Query() {
			values = append(values, list...)
		}
	}
	// Longest first, so that no value is cut short by one that it starts with.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		if len(value) >= shortestSecret {
			pairs = append(pairs, value, "[hidden]")
		}
	}
	return strings.NewReplacer(pairs...)
}
