package query_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"testing"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/gatewaytest"
	"github.com/countersign-mcp/countersign/gateway/query"
	"github.com/countersign-mcp/countersign/gateway/query/querytest"
	"github.com/countersign-mcp/countersign/gateway/search"
)

// This file tests that reads stop when their context ends, as it does when the browser leaves.

func TestReadsStopWhenTheirContextEnds(t *testing.T) {
	t.Parallel()
	const requests, tools = 60, 20
	o := querytest.New(t, &url.URL{Scheme: "http", Host: "localhost"})
	var names []string
	for i := range tools {
		names = append(names, fmt.Sprint("tool_", i))
	}
	o.AddServer(&config.Server{Name: "many", Catalog: gatewaytest.Catalog(names...)})
	for i := range requests {
		o.Bot.Call("files", "write_file", fmt.Sprintf(`{"path":"file-%d"}`, i))
	}
	admin := o.As(querytest.Admin)

	t.Run("a search of the inbox", func(t *testing.T) {
		gatewaytest.ExpectStops(t, requests, func(ctx context.Context) error {
			_, err := o.Query.Inbox(ctx, admin, query.InboxQuery{Search: "nowhere"})
			return err
		})
	})
	t.Run("the gate review", func(t *testing.T) {
		gatewaytest.ExpectStops(t, tools, func(ctx context.Context) error {
			_, err := o.Insights.Review(ctx, admin, search.Query{})
			return err
		})
	})
	t.Run("Try a call", func(t *testing.T) {
		gatewaytest.ExpectStops(t, 2, func(ctx context.Context) error {
			_, err := o.Query.Try(ctx, admin, "support-bot", o.Snapshot().Server("files").Tool("write_file").Qualified(), "")
			return err
		})
	})
	t.Run("a search of the log", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := o.Query.Log(ctx, admin, query.LogQuery{Tool: "write_file"}, 0); !errors.Is(err, context.Canceled) {
			t.Errorf("got the error %v", err)
		}
	})
}
