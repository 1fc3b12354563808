// Package catalog reads how servers describe themselves and their tools, and
// keeps reading, so that a changed definition is noticed.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file reads one server's catalog once.

// Limits on one server's catalog, which is kept in the configuration and in memory.
const (
	maxTools    = 10_000
	maxPages    = maxTools + 1
	maxBytes    = 16 << 20
	readTimeout = time.Minute
)

// Read returns all that a server lists. Each tool that the gateway cannot use is left out, with the reason.
// The server need not be configured yet. If it is a child process and fails, the error includes
// its last lines of output, which are for an admin and not for an agent.
func Read(ctx context.Context, pool *upstream.Pool, server *config.Server) (listing config.Listing, err error) {
	err = pool.Try(ctx, server, func(inspection *upstream.Inspection) (err error) {
		listing, err = read(ctx, inspection)
		return err
	})
	return listing, err
}

// ReadConnected is Read for a configured server, which may be behind OAuth.
func ReadConnected(ctx context.Context, pool *upstream.Pool, s Watched) (config.Listing, error) {
	inspection, err := pool.Inspect(ctx, s.Tenant, s.Server)
	if err != nil {
		return config.Listing{}, err
	}
	defer inspection.Close()
	return read(ctx, inspection)
}

// read returns what a server says of itself on connecting, and its tools.
func read(ctx context.Context, server *upstream.Inspection) (config.Listing, error) {
	tooSlow := fmt.Errorf("the server did not list its tools within %s", readTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, tooSlow)
	defer cancel()
	greeting, err := server.Greeting()
	if err != nil {
		return config.Listing{}, err
	}
	listing := config.Listing{
		Info:         greeting.Info.Clone(),
		Capabilities: greeting.Capabilities.Clone(),
		Instructions: strings.ToValidUTF8(greeting.Instructions, "\uFFFD"),
	}
	if !listing.Info.IsValid() {
		listing.Info = nil // it holds only the server's name and version
	}
	if listing.Capabilities != nil && !listing.Capabilities.IsValid() {
		return config.Listing{}, errors.New("the server's capabilities hold broken Unicode")
	}
	capabilities, _ := wire.ParseObject(listing.Capabilities)
	list, err := listTools(ctx, server)
	// Some servers have tools without saying so, which is why all are asked. One that claims none may refuse.
	_, refused := errors.AsType[*wire.Error](err)
	hasNoTools := refused && capabilities.Get("tools") == nil
	if err != nil && !hasNoTools {
		return config.Listing{}, fmt.Errorf("listing tools: %w", err)
	}
	listing.Tools, listing.LeftOut, listing.Notes = classifyTools(list)
	return listing, nil
}
