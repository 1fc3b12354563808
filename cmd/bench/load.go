package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
)

const callFormat = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo","arguments":{"text":%q},"_meta":{` +
	`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
	`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}}}`

// A target is one side of the comparison. Both sides get the same requests.
type target struct {
	url    string
	header http.Header
	client *http.Client
	// calls counts the calls made, and so gives each its id.
	calls atomic.Int64
}

func newTarget(url, token string, connections int) *target {
	return &target{
		url: url + "/mcp/stub",
		header: http.Header{
			"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"echo"},
		},
		client: &http.Client{Transport: &http.Transport{
			MaxIdleConnsPerHost: connections, DisableCompression: true, ResponseHeaderTimeout: time.Minute,
		}},
	}
}

// A sample is what one side did in one round.
type sample struct {
	elapsed   time.Duration
	latencies []time.Duration
}

func (s sample) callsPerSecond() float64 { return float64(len(s.latencies)) / s.elapsed.Seconds() }

func (s sample) medianMicroseconds() float64 {
	return float64(median(s.latencies)) / float64(time.Microsecond)
}

// load keeps one call in flight on each connection for a time. The first wrong reply ends it.
func (t *target) load(ctx context.Context, connections int, length time.Duration) (sample, error) {
	latencies := make([][]time.Duration, connections)
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i := range connections {
		group.Go(func() error {
			for sent := began; sent.Sub(began) < length; {
				sent = time.Now()
				if err := t.call(ctx); err != nil {
					return fmt.Errorf("%s: %w", t.url, err)
				}
				latencies[i] = append(latencies[i], time.Since(sent))
			}
			return nil
		})
	}
	err := group.Wait()
	return sample{time.Since(began), slices.Concat(latencies...)}, err
}

// call makes a call unlike any other, and checks that the reply is the server's answer to it.
func (t *target) call(ctx context.Context) error {
	id := t.calls.Add(1)
	text := fmt.Sprint("call number ", id)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(fmt.Appendf(nil, callFormat, id, text)))
	if err != nil {
		return err
	}
	request.Header = t.header
	response, err := t.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var reply struct {
		ID     int64 `json:"id"`
		Result struct {
			IsError bool `json:"isError"`
			Content [1]struct {
				Text string `json:"text"`
			} `json:"content"`
		} `json:"result"`
	}
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &reply) != nil ||
		reply.ID != id || reply.Result.IsError || reply.Result.Content[0].Text != text {
		return fmt.Errorf("wrong reply to call %d: %s %s", id, response.Status, body)
	}
	return nil
}
