package form

import (
	"context"
	"maps"
	"net/url"
	"time"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/admin"
	"github.com/countersign-mcp/countersign/gateway/admin/impact"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/views/page"
)

// This file shows an admin the impact of a change before it is made: which requests and grants it revokes,
// and which calls nobody could approve afterwards.

// ImpactSeen is the hidden field that holds the fingerprint of the impact which the page has shown.
const ImpactSeen = page.ImpactField

// ImpactSentences says what a change revokes, and which gates it leaves without approvers.
func ImpactSentences(effects impact.Impact) []string {
	var sentences []string
	if revoked := effects.RevokedWords(); revoked != "" {
		sentences = append(sentences, "This revokes "+revoked+".")
	}
	for _, gate := range impact.Gather(effects.Unapprovable) {
		sentences = append(sentences, messageForForm(gate.Message))
	}
	return sentences
}

// askToConfirm returns a Rejection that shows the form again with its impact. Sending that form makes the change.
func askToConfirm(posted url.Values, effects impact.Impact) *Rejection {
	rejection := &Rejection{Code: fault.Conflict, Values: maps.Clone(posted)}
	rejection.Values.Set(ImpactSeen, effects.Fingerprint())
	sentences := append(ImpactSentences(effects), "Nothing is saved yet. To go ahead, send the form again.")
	for _, sentence := range sentences {
		rejection.Faults = append(rejection.Faults, fault.New(fault.Conflict, "%s", sentence))
	}
	return rejection
}

// DryRun works out what submitting the values would do. It saves nothing, so it does not ask for a step-up.
func (f Form) DryRun(
	ctx context.Context,
	service *admin.Service,
	actor access.Actor,
	now time.Time,
	values url.Values,
) (*admin.Result, error) {
	f.Proposal.DryRun = true
	actor.SteppedUpAt = now
	return f.Submit(ctx, service, actor, values)
}
