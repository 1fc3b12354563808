package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests take the log out of a running gateway: with audit export --follow, and with a feed.

// follow starts audit export --follow, and returns the process and its standard output.
func (in *installation) follow(flags ...string) (*process, *transcript) {
	printed := &transcript{}
	args := append([]string{"audit", "export", "--follow"}, flags...)
	return in.startWith(func(cmd *exec.Cmd) { cmd.Stdout = printed }, args...), printed
}

// exits waits for a process to end by itself, and checks its exit code.
func (p *process) exits(code int) {
	p.t.Helper()
	select {
	case <-p.ended:
		assert.Equal(p.t, p.cmd.ProcessState.ExitCode(), code, "the exit code")
	case <-time.After(patience):
		p.t.Fatal("the program is still running")
	}
}

// A siem keeps the records that a feed posts to it, without those that it has already.
type siem struct {
	*httptest.Server
	down  atomic.Bool
	mu    sync.Mutex
	lines []string
}

func (in *installation) addSIEM() *siem {
	s := &siem{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch struct {
			Data struct {
				Records []string `json:"records"`
			} `json:"data"`
		}
		if s.down.Load() || json.UnmarshalRead(r.Body, &batch) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, line := range batch.Data.Records {
			if strings.HasPrefix(line, fmt.Sprintf(`{"seq":%d,`, len(s.lines)+1)) {
				s.lines = append(s.lines, line)
			}
		}
	}))
	in.t.Cleanup(s.Close)
	in.apply(`channels: [{name: siem, type: feed, url: "` + s.URL + `"}]`)
	return s
}

// holdsTheLogOf waits until it has as many records as the log, and verifies them.
func (s *siem) holdsTheLogOf(in *installation) {
	in.t.Helper()
	length := len(in.log())
	var lines []string
	eventually(in.t, "the feed has caught up", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		lines = slices.Clone(s.lines)
		return len(lines) >= length && strings.Contains(lines[len(lines)-1], `"checkpoint":`)
	})
	key := strings.TrimSpace(in.run("audit", "key"))
	in.run("audit", "verify", "--public-key", key, in.write("fed.jsonl", strings.Join(lines, "\n")))
}

func TestAFollowedExportHasEveryRecordOnce(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	csv, printed := o.follow("--after", "2")
	ledger, consents := o.follow("--ledger", "--format", "jsonl")
	bot := o.agent("support-bot")
	o.enrol(controller).approve(bot.call("refund", `{"amount":25}`).is("pending"), "once").accepted()
	o.crash()
	o.agent("support-bot").call("refund", `{"amount":25}`).is("approved")
	o.process.stop()

	whole := o.run("audit", "export", "--after", "2")
	eventually(t, "the followed export is whole", func() bool { return printed.String() == whole+"\n" })
	eventually(t, "the consent is printed", func() bool { return strings.HasSuffix(consents.String(), "\n") })
	csv.stop()
	ledger.stop()
	assert.Equal(t, csv.output.String()+ledger.output.String(), "", "what they complained of")
	key := strings.TrimSpace(o.run("audit", "key"))
	o.run("audit", "verify", "--ledger", "--public-key", key, o.write("ledger.jsonl", consents.String()))
}

func TestFollowingEndsWithItsReaderAndAtARestore(t *testing.T) {
	t.Parallel()
	in := install(t)
	in.apply(`users: [{email: admin@example.com, role: admin}]`)
	backup := filepath.Join(in.home, "backup")
	in.run("backup", backup)

	r, w, err := os.Pipe()
	assert.NoError(t, err)
	piped := in.startWith(func(cmd *exec.Cmd) { cmd.Stdout = w }, "audit", "export", "--follow")
	assert.NoError(t, w.Close())
	assert.Contains(t, assert.Must(bufio.NewReader(r).ReadString('\n')), "seq,createdAt")
	assert.NoError(t, r.Close())
	piped.exits(0)

	follower, printed := in.follow()
	eventually(t, "the follower has caught up", func() bool { return strings.Contains(printed.String(), "user.") })
	in.run("restore", backup)
	follower.exits(1)
	assert.Contains(t, follower.output.String(), "the log has been replaced")
	in.run("audit", "verify")
}

func TestAFeedMissesNothingAcrossAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "--metrics-listen", "127.0.0.1:0")
	o.url = o.process.await(`url=(http://localhost:\d+)`) // The address of the metrics is printed first.
	metrics := o.process.await(`(http://127\.0\.0\.1:\d+/metrics)`)
	s := o.addSIEM()
	s.holdsTheLogOf(o.installation)

	s.down.Store(true)
	o.agent("support-bot").call("refund", `{"amount":25}`).is("pending")
	eventually(t, "the metrics show the failure", func() bool {
		request := assert.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, metrics, nil))
		scraped := send(t, http.DefaultClient, request).is(http.StatusOK)
		return strings.Contains(scraped, `countersign_feed_failing{channel="siem",tenant="default"} 1`) &&
			!strings.Contains(scraped, `countersign_feed_behind_records{channel="siem",tenant="default"} 0`)
	})
	o.crash()
	s.down.Store(false)
	o.advance(time.Minute)
	s.holdsTheLogOf(o.installation)
}
