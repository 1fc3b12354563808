package admin

import (
	"context"
	"fmt"

	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// alert queues what admins must hear of a change.
func (c Change) alert(ctx context.Context, tx *store.Tx, after *snapshot.Snapshot) error {
	switch {
	case c.Kind == "catalog" && c.Verb == Changed:
		server := after.Server(c.Name)
		return notify.Admins(ctx, tx, after, notify.Alert{
			Topic: config.ToolChanges, Key: server.ID + fingerprint(server.Catalog.Pinned), Path: "/servers/" + c.Name + "/changes",
			Title: "The tools of " + c.Name + " have changed", Text: "What changed is withheld until an admin accepts it: " + c.Note + ".",
		})
	case c.Kind == "referral" && c.Verb == Created:
		author := after.User(config.Find(after.Referrals, c.Name).AuthorID)
		return notify.Admins(ctx, tx, after, notify.Alert{
			Topic: config.Referrals, Key: c.Name, Path: "/referrals/" + c.Name,
			Title: "A change awaits a second admin", Text: fmt.Sprintf("%s asked for it. It is not made until another admin agrees.", author.DisplayName()),
		})
	default:
		return nil
	}
}
