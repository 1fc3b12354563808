package delivery_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/notify/delivery"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/store/assert"
)

// These tests cover feeds: the channels that carry the whole log.

// A receiver stands in for a SIEM. It checks the signature of each batch, and keeps the records of those it accepts.
type receiver struct {
	*httptest.Server
	f *fixture

	mu sync.Mutex
	// answer gives the status for a batch of some size. While it is nil, every batch is accepted.
	answer  func(size int) int
	ids     []string
	types   []string
	lines   []string
	largest int
}

func (f *fixture) receiver() *receiver {
	r := &receiver{f: f}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body := assert.Must(io.ReadAll(request.Body))
		var batch struct {
			Type string `json:"type"`
			Data struct {
				Records []string `json:"records"`
			} `json:"data"`
		}
		if err := errors.Join(verify(f, request.Header, body), json.Unmarshal(body, &batch)); err != nil {
			f.t.Errorf("a batch cannot be used: %v", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ids = append(r.ids, request.Header.Get("Webhook-Id"))
		status := http.StatusNoContent
		if r.answer != nil {
			status = r.answer(len(body))
		}
		if status == http.StatusNoContent {
			r.types = append(r.types, batch.Type)
			r.lines = append(r.lines, batch.Data.Records...)
			r.largest = max(r.largest, len(body))
		}
		w.WriteHeader(status)
	}))
	f.t.Cleanup(r.Close)
	return r
}

// addFeed adds the channel "siem" as an admin does, and returns its receiver.
func (f *fixture) addFeed(c config.Channel) *receiver {
	r := f.receiver()
	c.Name = "siem"
	c.Type = config.Feed
	c.URL.Value = r.URL + "/log"
	c.AllowPrivate = true
	assert.NoError(f.t, f.change(func(d *admin.Draft) { d.Channels = append(d.Channels, &c) }))
	return r
}

var sharedSecret = config.Channel{Secret: config.Secret{Value: signingSecret}}

func (f *fixture) changeFeed(edit func(*config.Channel)) {
	assert.NoError(f.t, f.change(func(d *admin.Draft) { edit(config.Find(d.Channels, "siem")) }))
}

// feed lets time pass, and then runs the feeds' job as a process that has just started would.
func (f *fixture) feed(wait time.Duration) {
	f.Clock.Advance(wait)
	assert.NoError(f.t, delivery.NewFeeder(f.replica(), f.Signer).Feed(f.t.Context()))
}

// fill adds records of about a kilobyte each.
func (f *fixture) fill(records int) {
	f.Record(slices.Repeat([]audit.Event{{Event: audit.ToolRefused, Reason: strings.Repeat(`"é" `, 150)}}, records)...)
}

func (f *fixture) length() int64 { return assert.Must(audit.Length(f.t.Context(), f.DB, f.ID)) }

func (r *receiver) answers(answer func(size int) int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func always(status int) func(int) int { return func(int) int { return status } }

// hasAllAfter checks that it has every later record once and in order, as an export that verifies.
func (r *receiver) hasAllAfter(seq int64) {
	r.f.t.Helper()
	check := proof.ExportCheck{Pinned: r.f.Signer.Key(), After: seq}
	found, err := check.Verify(strings.NewReader(strings.Join(r.lines, "\n")))
	assert.NoError(r.f.t, err)
	assert.Equal(r.f.t, found.Records, r.f.length()-seq)
}

func TestAFeedCarriesTheWholeLogInBoundedBatches(t *testing.T) {
	f := newFixture(t)
	f.Approve(querytest.Approver, f.Bot.Refund(`{"amount":25}`).ID, 0)
	f.fill(1500)
	r := f.addFeed(sharedSecret)
	assert.Equal(t, f.channel().Feed.Behind, f.length())
	length := f.length()
	f.feed(time.Second)
	r.hasAllAfter(0)
	assert.Equal(t, len(r.ids) > 2 && r.largest < 513<<10, true, "there were several batches, each within the limit")

	batches := len(r.ids)
	f.feed(time.Second)
	assert.Equal(t, len(r.ids), batches, "nothing is sent while nothing is new")
	assert.Equal(t, f.length(), length, "deliveries add nothing to the log")
	assert.Equal(t, *f.channel().Feed, notify.FeedProgress{Cursor: length})

	f.Bot.Refund(`{"amount":26}`)
	f.feed(time.Second)
	r.hasAllAfter(0)
}

func TestAFailedBatchIsRetriedUnchangedAfterABackoff(t *testing.T) {
	f := newFixture(t)
	r := f.addFeed(config.Channel{}) // signed with its key pair
	for i, status := range []int{503, 400, 302} {
		r.answers(always(status))
		f.fill(1)
		length := f.length()
		f.feed(time.Minute)
		f.feed(time.Second)
		assert.Equal(t, len(r.ids), i+1, "it waits before the next attempt")
		assert.Equal(t, f.length(), length, "failures add nothing to the log")
	}
	assert.Contains(t, f.channel().LastError, "302")
	assert.Equal(t, f.channel().Feed.Failing, true)

	r.answers(nil)
	f.feed(time.Minute)
	r.hasAllAfter(0)
	assert.Equal(t, len(slices.Compact(r.ids)), 2, "the retries had one id, and the later records another")
	assert.Equal(t, f.channel().NeedsAttention(), false)
}

func TestABatchWhoseReplyIsLostIsSentAgain(t *testing.T) {
	f := newFixture(t)
	r := f.addFeed(sharedSecret)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	r.answers(func(int) int {
		stop()
		<-stopped
		return http.StatusNoContent
	})
	assert.NoError(t, delivery.NewFeeder(f.replica(), f.Signer).Feed(ctx))
	close(stopped)
	r.answers(nil)
	assert.Equal(t, f.channel().Feed.Cursor, 0)
	f.feed(0)
	assert.Equal(t, int64(len(r.lines)), 2*f.length())
	assert.Equal(t, r.ids[0], r.ids[1])
}

func TestReplicasTakeTurnsAtAFeed(t *testing.T) {
	f := newFixture(t)
	r := f.addFeed(sharedSecret)
	for range 3 {
		f.fill(700)
		var replicas sync.WaitGroup
		for range 4 {
			replicas.Go(func() { f.feed(0) })
		}
		replicas.Wait()
	}
	r.hasAllAfter(0)
}

func TestAFeedSendsLessToAReceiverWithALowerLimit(t *testing.T) {
	f := newFixture(t)
	f.fill(600)
	r := f.addFeed(sharedSecret)
	refusals := 0
	r.answers(func(size int) int {
		if size > 100_000 {
			refusals++
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusNoContent
	})
	f.feed(0)
	r.hasAllAfter(0)
	assert.Equal(t, refusals, 3, "the lower limit is remembered")

	r.answers(always(http.StatusRequestEntityTooLarge))
	f.fill(4)
	f.feed(0)
	assert.Contains(t, f.channel().LastError, "413")
	assert.Equal(t, f.channel().Feed.Behind, 4, "a record that is too large by itself is not skipped")
}

func TestWhereAFeedStarts(t *testing.T) {
	f := newFixture(t)
	f.fill(5)
	before := f.length()
	first := f.addFeed(config.Channel{Secret: sharedSecret.Secret, SkipHistory: true})
	f.feed(0)
	first.hasAllAfter(before)
	assert.Contains(t, first.lines[0], `"event":"channel.created"`)

	// Without history, another receiver gets all that the first did not.
	delivered := f.length()
	f.fill(3)
	second := f.receiver()
	f.changeFeed(func(c *config.Channel) { c.URL.Value = second.URL })
	f.feed(0)
	second.hasAllAfter(delivered)

	second.lines = nil
	f.changeFeed(func(c *config.Channel) { c.SkipHistory = false })
	f.feed(0)
	second.hasAllAfter(0)

	f.changeFeed(func(c *config.Channel) { c.URL.Value += "?token=new" })
	f.feed(0)
	second.hasAllAfter(0)

	third := f.receiver()
	f.changeFeed(func(c *config.Channel) { c.URL.Value = third.URL })
	f.changeFeed(func(c *config.Channel) { c.SkipHistory = true })
	f.feed(0)
	third.hasAllAfter(0)
}

func TestABatchForTheOldReceiverDoesNotCountForTheNew(t *testing.T) {
	f := newFixture(t)
	old := f.addFeed(sharedSecret)
	current := f.receiver()
	old.answers(func(int) int {
		f.changeFeed(func(c *config.Channel) { c.URL.Value = current.URL })
		return http.StatusNoContent
	})
	f.feed(0)
	f.feed(0)
	current.hasAllAfter(0)
}

func TestTheLowestCursorIsThatOfTheSlowestFeed(t *testing.T) {
	f := newFixture(t)
	lowest := func() int64 {
		seq, found, err := notify.LowestFeedCursor(t.Context(), f.DB.Read, f.ID)
		assert.NoError(t, err)
		if !found {
			return -1
		}
		return seq
	}
	assert.Equal(t, lowest(), -1)
	slow := f.addFeed(sharedSecret)
	assert.Equal(t, lowest(), 0)
	f.feed(0)
	delivered := f.length()
	slow.answers(always(503))
	f.changeFeed(func(c *config.Channel) { c.Name = "slow" })
	f.addFeed(sharedSecret)
	f.feed(0)
	assert.Equal(t, lowest(), delivered)
	assert.NoError(t, f.change(func(d *admin.Draft) { d.Channels = []*config.Channel{config.Find(d.Channels, "siem")} }))
	assert.Equal(t, lowest(), f.length()-1)
}

func TestAStuckFeedIsAnIncidentUntilItDelivers(t *testing.T) {
	f := newFixture(t)
	pager := f.pager()
	r := f.addFeed(sharedSecret)
	r.answers(always(http.StatusGone))
	f.feed(0)
	f.feed(9 * time.Minute)
	f.incidents(pager)
	f.feed(time.Minute)
	f.feed(0)
	f.incidents(pager, routingKey)
	assert.Contains(t, pager.got(1), "The log feed siem is stuck", "410 Gone")
	assert.Equal(t, len(r.ids), 1, "410 stops it until an admin acts")

	r.answers(nil)
	siem := config.Find(f.Snapshot().Channels, "siem")
	assert.NoError(t, f.dispatcher.Test(t.Context(), f.As(querytest.Admin), siem.ID))
	f.feed(0)
	assert.Items(t, "types", slices.Compact(r.types), "log.test", "log.records")
	r.hasAllAfter(0)
	f.incidents(pager)
}
