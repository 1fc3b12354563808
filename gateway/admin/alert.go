package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/notify"
	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file raises the alerts about changes of configuration, and says when the cause of any alert is gone.

// alert queues a notification for admins, if the change is one that they must know of. By is who made it.
func (c Change) alert(ctx context.Context, tx *store.Tx, after *snapshot.Snapshot, by string) error {
	switch {
	case c.pause != nil:
		return c.alertToPause(ctx, tx, after, by)
	case c.Kind == "catalog" && c.Verb == Changed:
		server := after.Server(c.Name)
		return notify.AlertAdmins(ctx, tx, after, notify.Alert{
			Topic: config.ToolChanges,
			Key:   changesKey(server.Server),
			Path:  "/servers/" + c.Name + "/changes",
			Title: "The tools of " + c.Name + " have changed",
			Text:  "What changed is withheld until an admin accepts it: " + c.Note + ".",
		})
	case c.Kind == "referral" && c.Verb == Created:
		return notify.AlertAdmins(ctx, tx, after, referralAlert(after, config.Find(after.Referrals, c.Name)))
	default:
		return nil
	}
}

// referralAlert says who has asked for a change, and who must agree to it.
func referralAlert(tenant *snapshot.Snapshot, r *config.Referral) notify.Alert {
	author := tenant.User(r.AuthorID).DisplayName()
	if token := config.ByID(tenant.APITokens, r.TokenID); token != nil {
		author = fmt.Sprintf("The API token %s of %s", token.Name, author)
	}
	alert := notify.Alert{
		Topic: config.Referrals,
		Key:   r.ID,
		Path:  "/referrals/" + r.ID,
		Title: "A change awaits a second admin",
		Text:  author + " asked for it. It is not made until another admin agrees.",
	}
	if tenant.AnyAdminMayAgree(r) {
		alert.Title = "A change awaits an admin"
		alert.Text = author + " asked for it. It is not made until an admin agrees."
	}
	return alert
}

// changesKey identifies the alert about a server's changed tools. It stays the same until a change is accepted.
func changesKey(server *config.Server) string {
	return server.ID + listingFingerprint(server.Catalog.Pinned)
}

// anomalyLasts is how long an anomaly counts as going on after it was last seen. No event marks its end.
const anomalyLasts = 24 * time.Hour

// AlertCauseRemains reports whether the cause of an alert is still there.
func AlertCauseRemains(tenant *snapshot.Snapshot, alert notify.Alert, raised, now time.Time) bool {
	requester, known := tenant.Requester(alert.AgentID)
	canCall := known && !requester.Agent.Disabled && !requester.User.Disabled
	switch alert.Topic {
	case config.ToolChanges:
		return slices.ContainsFunc(tenant.Servers, func(server *config.Server) bool {
			return strings.HasPrefix(alert.Key, server.ID) && server.AwaitsReview() && changesKey(server) == alert.Key
		})
	case config.Referrals:
		r := config.Find(tenant.Referrals, alert.Key)
		return r != nil && !now.After(r.ExpiresAt())
	case config.Pauses:
		return config.ByID(tenant.Pauses, alert.Key) != nil
	case config.NoApprovers:
		return canCall && lacksApprovers(tenant, requester, alert.Key, now)
	case config.Anomalies:
		return canCall && now.Sub(raised) < anomalyLasts
	default:
		return true
	}
}

// lacksApprovers reports whether too few people could approve some call by the requester to the tool with this key.
func lacksApprovers(tenant *snapshot.Snapshot, requester access.Principal, key string, now time.Time) bool {
	for _, server := range tenant.Servers {
		if !strings.HasPrefix(key, server.ID) {
			continue
		}
		for _, tool := range tenant.Server(server.Name).Pinned() {
			if notify.ToolKey(server.ID, tool.Name) != key || !snapshot.Judge(requester, tool, nil).Listed() {
				continue
			}
			asksNobody := func(d policy.Demand) bool { return !d.Confirmation.Holds() }
			demands := slices.DeleteFunc(tool.Rules().PossibleDemands(), asksNobody)
			quorum := policy.Quorum{Demands: demands, RequesterID: requester.User.ID, OpenedAt: now}
			_, impossible := quorum.Impossible(tenant.Users)
			return impossible
		}
	}
	return false
}
