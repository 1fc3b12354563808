package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
)

// This file is the MCP client that makes the load. It checks every reply.

// A target is somewhere to send calls of one tool.
type target struct {
	name, url, tool string
	// meta ends the params of each call.
	meta   string
	header http.Header
	client *http.Client
	// calls counts the calls made, and so gives each its id.
	calls atomic.Int64
	// parts, if set, are the targets that take the load instead, each on its share of the connections.
	parts []*target
}

// sessionVersion is spoken to a gateway that does not take 2026-07-28.
const sessionVersion = "2025-11-25"

var transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}

// newTarget returns a target that speaks MCP 2026-07-28. The name is for the printed tables.
func newTarget(name, url, token, tool string) *target {
	t := &target{
		name:   name,
		url:    url,
		tool:   tool,
		client: &http.Client{Transport: transport},
		meta: `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
			`"io.modelcontextprotocol/clientCapabilities":{},` +
			`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`,
		header: http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
		},
	}
	if token != "" {
		t.header.Set("Authorization", "Bearer "+token)
	}
	return t
}

// negotiate falls back on the older handshake if a call fails without it.
func (t *target) negotiate(ctx context.Context) error {
	statelessErr := t.call(ctx)
	if statelessErr == nil {
		return nil
	}
	t.meta = ""
	for _, name := range []string{"Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"} {
		t.header.Del(name)
	}
	const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + sessionVersion +
		`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`
	header, _, err := t.post(ctx, []byte(initialize))
	if err != nil {
		return errors.Join(statelessErr, err)
	}
	t.header.Set("Mcp-Protocol-Version", sessionVersion)
	if session := header.Get("Mcp-Session-Id"); session != "" {
		t.header.Set("Mcp-Session-Id", session)
	}
	if _, _, err := t.post(ctx, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)); err != nil {
		return err
	}
	return t.call(ctx)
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
		t := t
		if len(t.parts) > 0 {
			t = t.parts[i%len(t.parts)]
		}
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
	return t.echo(ctx, id, fmt.Sprint("call number ", id))
}

// echo calls the tool with a text, and checks that the same text comes back.
func (t *target) echo(ctx context.Context, id int64, text string) error {
	r, err := t.send(ctx, id, text)
	if err == nil && r.Content[0].Text != text {
		return fmt.Errorf("wrong reply to call %d: %.500s", id, r.Content[0].Text)
	}
	return err
}

// hold makes a call unlike any other, checks that it was held, and returns its request's id.
func (t *target) hold(ctx context.Context) (string, error) {
	id := t.calls.Add(1)
	r, err := t.send(ctx, id, fmt.Sprint("call number ", id))
	if err == nil && r.Meta.Status != "pending" {
		return "", fmt.Errorf("call %d was not held: %.500s", id, r.Content[0].Text)
	}
	return r.Meta.Request, err
}

// A result is the part of a tool's result that the benchmark reads.
type result struct {
	IsError bool `json:"isError"`
	Content [1]struct {
		Text string `json:"text"`
	} `json:"content"`
	Meta struct {
		Status  string `json:"approval_status"`
		Request string `json:"approval_request_id"`
	} `json:"_meta"`
}

// send calls the tool with a text that needs no escapes, and returns a result that has the call's id and is no error.
func (t *target) send(ctx context.Context, id int64, text string) (result, error) {
	var reply struct {
		ID     int64   `json:"id"`
		Result *result `json:"result"`
	}
	const format = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"text":"%s"}%s}}`
	_, body, err := t.post(ctx, fmt.Appendf(nil, format, id, t.tool, text, t.meta))
	if err != nil {
		return result{}, err
	}
	if json.Unmarshal(body, &reply) != nil || reply.ID != id || reply.Result == nil || reply.Result.IsError {
		return result{}, fmt.Errorf("wrong reply to call %d: %.500s", id, body)
	}
	return *reply.Result, nil
}

// post returns the reply to a message. Of an event stream, that is the last event.
func (t *target) post(ctx context.Context, message []byte) (http.Header, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(message))
	if err != nil {
		return nil, nil, err
	}
	request.Header = t.header
	response, err := t.client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK && response.StatusCode != http.StatusAccepted {
		err = fmt.Errorf("%s: %.500s", response.Status, body)
	}
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		for line := range bytes.Lines(body) {
			if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				body = data
			}
		}
	}
	return response.Header, body, err
}
