// Package catalog reads how servers describe themselves and their tools, and
// keeps reading, so that a changed definition is noticed.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// Limits on one server's catalogue, which is kept in the configuration and in memory.
const (
	maxTools    = 10_000
	maxBytes    = 16 << 20
	readTimeout = time.Minute
)

// Read returns all that a server lists, less the tools that the gateway cannot call.
// The server need not be configured yet. The error for a child that fails includes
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

func read(ctx context.Context, server *upstream.Inspection) (config.Listing, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, fmt.Errorf("the server did not list its tools within %s", readTimeout))
	defer cancel()
	greeting, err := server.Greeting()
	if err != nil {
		return config.Listing{}, err
	}
	listing := config.Listing{Info: greeting.Info.Clone(), Capabilities: greeting.Capabilities.Clone(), Instructions: strings.ToValidUTF8(greeting.Instructions, "\uFFFD")}
	for _, raw := range []wire.Raw{listing.Info, listing.Capabilities} {
		if raw != nil && !raw.IsValid() {
			return config.Listing{}, errors.New("the server describes itself in broken Unicode")
		}
	}
	capabilities, _ := wire.ParseObject(listing.Capabilities)
	listing.Tools, err = readTools(ctx, server)
	// Some servers have tools without saying so, which is why they are asked regardless.
	if _, refused := errors.AsType[*wire.Error](err); err != nil && (!refused || capabilities.Get("tools") != nil) {
		return config.Listing{}, fmt.Errorf("listing tools: %w", err)
	}
	return listing, nil
}

func readTools(ctx context.Context, server *upstream.Inspection) (tools []config.Definition, err error) {
	names, cursors, size := map[string]bool{}, map[string]bool{}, 0
	for params := (wire.Object{}); ; {
		page, err := server.Call(ctx, wire.MethodListTools, params)
		if err != nil {
			return nil, err
		}
		items, err := wire.ParseArray(page.Get("tools"))
		if err != nil && string(page.Get("tools")) != "null" {
			return nil, errors.New(`the result has no array of "tools"`)
		}
		for _, item := range items {
			definition, _ := wire.ParseObject(item)
			name := definition.Text("name")
			switch size += len(item); {
			case name == "":
				return nil, errors.New("a tool has no name")
			case names[name]:
				return nil, fmt.Errorf("the tool %.100q is listed twice", name)
			case !item.IsValid():
				return nil, fmt.Errorf("the definition of %.100q holds broken Unicode", name)
			case len(names) == maxTools || size > maxBytes:
				return nil, fmt.Errorf("the catalogue is past the limit of %d tools or %d MiB", maxTools, maxBytes>>20)
			}
			names[name] = true
			if callable(definition) {
				tools = append(tools, config.Definition{Name: name, JSON: item.Clone()})
			}
		}
		cursor := page.Text("nextCursor")
		if cursor == "" {
			return tools, nil
		}
		if cursors[cursor] || len(cursors) == maxTools {
			return nil, errors.New("the pages never end")
		}
		cursors[cursor] = true
		params = params.With("cursor", page.Get("nextCursor"))
	}
}

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// callable reports whether a tool needs no task, whose result would be fetched
// around the call path, and no argument in a header that HTTP cannot carry.
func callable(definition wire.Object) bool {
	seen := map[string]bool{}
	for _, mirrored := range wire.ParamHeaders(definition.Get("inputSchema")) {
		if seen[mirrored.Header] || !headerName.MatchString(mirrored.Header) {
			return false
		}
		seen[mirrored.Header] = true
	}
	return definition.Object("execution").Text("taskSupport") != "required"
}
