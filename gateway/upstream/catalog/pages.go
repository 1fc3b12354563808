package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/upstream"
	"github.com/countersign-mcp/countersign/gateway/wire"
)

// This file reads the pages of a server's tools.

// A toolList is the items of every page of a server's tools.
type toolList struct {
	items []wire.Raw
	size  int
	// loops is whether the reading stopped at a cursor or a page that had come before.
	loops bool
}

// listTools reads pages until the last, or until they repeat.
func listTools(ctx context.Context, server *upstream.Inspection) (toolList, error) {
	var list toolList
	seenCursors, seenPages := map[string]bool{}, map[string]bool{}
	params := wire.Object{}
	for range maxPages {
		page, err := server.Call(ctx, wire.MethodListTools, params)
		if refusesEmptyCursor(params, err) {
			return list, nil
		}
		if err != nil {
			return toolList{}, err
		}
		items, err := wire.ParseArray(page.Get("tools"))
		if err != nil && string(page.Get("tools")) != "null" {
			return toolList{}, errors.New(`the result has no array of "tools"`)
		}
		fingerprint := config.Fingerprint([]byte(page.Get("tools")))
		if len(items) > 0 && seenPages[fingerprint] {
			list.loops = true
			return list, nil
		}
		seenPages[fingerprint] = true
		if err := list.add(items); err != nil {
			return toolList{}, err
		}

		cursor, more := upstream.NextCursor(page, server.Version())
		list.loops = more && seenCursors[cursor]
		if !more || list.loops {
			return list, nil
		}
		seenCursors[cursor] = true
		params = params.With("cursor", page.Get("nextCursor"))
	}
	return toolList{}, errors.New("the pages never end")
}

// refusesEmptyCursor reports whether a server has called its own empty cursor invalid. It then meant it as the end.
func refusesEmptyCursor(params wire.Object, err error) bool {
	refusal, refused := errors.AsType[*wire.Error](err)
	return refused && refusal.Code == wire.CodeInvalidParams && string(params.Get("cursor")) == `""`
}

// add adds the items of one page. It fails past the limits of a catalog.
func (l *toolList) add(items []wire.Raw) error {
	for _, item := range items {
		l.size += len(item)
		if len(l.items) == maxTools || l.size > maxBytes {
			return fmt.Errorf("the catalog is past the limit of %d tools or %d MiB", maxTools, maxBytes>>20)
		}
		l.items = append(l.items, item.Clone())
	}
	return nil
}
