// Package impact says what a change of configuration does: which gates it loosens (GateDiffs), what needs a second
// admin (FindLoosenings), and which requests and grants it revokes or leaves without an approver (Forecast).
// It also warns of settings that are valid but probably not meant (Review). It changes nothing.
//
// A gate is all that stands between an agent and one tool: its risk, scopes, bound arguments, policies and guardrails.
// A server's prompts and resources together have one gate too.
package impact

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/countersign-mcp/countersign/gateway/approval"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/store"
)

// An Impact is what a change of configuration does to work in progress, and to the calls still to come.
type Impact struct {
	Revoked approval.Revocations
	// Unapprovable are the gates that nobody could approve after the change, but somebody could before it.
	Unapprovable []Warning
}

// Fingerprint identifies the impact, and is empty if there is none. It leaves out how many requests and grants are
// revoked, since agents go on calling while an admin reads those numbers.
func (i Impact) Fingerprint() string {
	if len(i.Revoked.Tools) == 0 && len(i.Unapprovable) == 0 {
		return ""
	}
	gates := make([]string, len(i.Unapprovable))
	for n, gate := range i.Unapprovable {
		gates[n] = gate.String()
	}
	return config.Fingerprint(i.Revoked.Tools, i.Revoked.Requests > 0, i.Revoked.Grants > 0, gates)
}

// RevokedWords says what is revoked, such as "2 open requests and 1 grant, for refund on payments". It may be empty.
func (i Impact) RevokedWords() string {
	var counts []string
	if i.Revoked.Requests > 0 {
		counts = append(counts, english.Plural(i.Revoked.Requests, "open request", ""))
	}
	if i.Revoked.Grants > 0 {
		counts = append(counts, english.Plural(i.Revoked.Grants, "grant", ""))
	}
	if counts == nil {
		return ""
	}
	return strings.Join(counts, " and ") + ", for " + firstFew(i.Revoked.Tools)
}

// Forecast works out the impact of a change. It must run before the change has revoked any request or grant.
func Forecast(
	ctx context.Context, queries *store.Queries, keys *store.Keys, change approval.ConfigChange,
) (Impact, error) {
	revoked, err := approval.Forecast(ctx, queries, keys, change)
	if err != nil {
		return Impact{}, fmt.Errorf("counting what the change revokes: %w", err)
	}
	return Impact{Revoked: revoked, Unapprovable: newlyUnapprovable(change.Before, change.After, change.At)}, nil
}
