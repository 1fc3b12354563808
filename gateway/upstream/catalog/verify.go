package catalog

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
)

// This file checks one tool against its pinned definition, for a call made while the catalog may be out of date.

// verifyTool is the upstream.ToolCheck. It lists the tools over the caller's own connection, which may work when the
// watcher's does not.
func verifyTool(ctx context.Context, server *upstream.Inspection, pinned config.Definition, pin config.Pin) error {
	list, err := listTools(ctx, server)
	if err != nil {
		return fmt.Errorf("the server's tools cannot be read, so this one may have changed: %w", err)
	}
	usable, _, _ := classifyTools(list)
	for _, tool := range usable {
		if tool.Name == pinned.Name && pin.Same(pinned, tool) {
			return nil
		}
	}
	return upstream.ErrToolChanged
}
