package approval

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/policy"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// This file checks open requests and live grants against the configuration, and revokes those that it no longer
// allows.

// Reconcile revokes the requests and grants that a new configuration no longer allows. Call it in the
// transaction that changes the configuration, so that undoing the change does not bring them back.
// Before is the configuration that they were last reconciled with.
func Reconcile(ctx context.Context, db *store.Store, tx *store.Tx, before, snap *snapshot.Snapshot) error {
	c := change{records: records{Queries: tx.Queries, keys: db.Keys, snap: snap}, tx: tx, now: tx.Now}
	if err := c.recheckLiveGrants(ctx); err != nil {
		return err
	}
	decided, err := FromRows(c.ListDecidedOpenRequests(ctx, snap.ID))
	if err != nil {
		return err
	}
	if err := c.settleAll(ctx, decided); err != nil {
		return err
	}
	kinds, err := c.storedKinds(ctx, c.now)
	if err != nil {
		return err
	}
	groups, err := c.affectedGroups(ctx, before, kinds)
	if err != nil {
		return err
	}
	for _, group := range groups {
		pending, withArguments, err := c.pendingIn(ctx, group)
		if err != nil {
			return err
		}
		ofGroup := c
		ofGroup.records = withArguments
		if err := ofGroup.settleAll(ctx, pending); err != nil {
			return err
		}
	}
	return nil
}

func (c change) settleAll(ctx context.Context, requests []*Request) error {
	for _, r := range requests {
		if err := c.settle(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// recheckLiveGrants revokes the grants that the configuration no longer allows.
func (c change) recheckLiveGrants(ctx context.Context) error {
	grants, origins, err := c.liveGrants(ctx, c.now)
	if err != nil {
		return err
	}
	// All are checked before any is revoked, since origins does not see what a revocation writes.
	var lost []store.Grant
	for _, grant := range grants {
		origin, err := origins.request(ctx, grant.RequestID)
		if err != nil {
			return err
		}
		reason, err := origins.revocationReason(ctx, origin)
		if err != nil {
			return err
		}
		if reason != "" {
			lost = append(lost, grant)
		}
	}
	for _, grant := range lost {
		if _, err := c.recheckGrant(ctx, grant); err != nil {
			return err
		}
	}
	return nil
}

// EndAll revokes every grant of a tenant and ends every open request, in a database that was restored from a backup.
// Any request may have been approved and run since the backup was made, so each ends as Unknown.
func EndAll(ctx context.Context, db *store.Store, tx *store.Tx, snap *snapshot.Snapshot, reason string) error {
	c := change{records: records{Queries: tx.Queries, keys: db.Keys, snap: snap}, tx: tx, now: tx.Now}
	requests, err := FromRows(c.ListOpenRequests(ctx, snap.ID))
	if err != nil {
		return err
	}
	for _, r := range requests {
		if err := c.endAs(ctx, r, Unknown, Revoked, reason); err != nil {
			return err
		}
	}
	grants, err := c.ListLiveGrants(ctx, snap.ID, store.Millis(c.now))
	if err != nil {
		return fmt.Errorf("listing the live grants: %w", err)
	}
	for _, grant := range grants {
		origin, err := c.request(ctx, grant.RequestID)
		if err != nil {
			return err
		}
		if err := c.revokeGrant(ctx, grant, origin, reason); err != nil {
			return err
		}
	}
	return nil
}

// revocationReason returns why the configuration no longer allows a request, or "" if it still does.
func (db records) revocationReason(ctx context.Context, r *Request) (string, error) {
	_, reason, err := db.recheck(ctx, r)
	return reason, err
}

// recheck checks a request's access, tool definition, policy and approvers again, because an approval does not
// replace any of those. It returns the reason to revoke the request. If there is none, it returns the current
// verdict, which may name more people.
func (db records) recheck(ctx context.Context, r *Request) (verdict policy.Verdict, reason string, err error) {
	verdict, reason, err = db.rejudge(ctx, r)
	if reason != "" || err != nil {
		return verdict, reason, err
	}
	if r.State != Pending {
		reason, err = db.recheckApproval(ctx, r)
		return verdict, reason, err
	}
	quorum := r.Quorum()
	quorum.Demands = verdict.Demands
	if _, impossible := quorum.Impossible(db.snap.Users); impossible {
		return verdict, "too few people are left who could approve it", nil
	}
	return verdict, "", nil
}

// recheckApproval returns why the decisions or the grant that approved a request no longer do, or "".
func (db records) recheckApproval(ctx context.Context, r *Request) (string, error) {
	if r.GrantID != "" {
		grant, err := db.GetGrant(ctx, r.TenantID, r.GrantID)
		if err != nil || grant.RevokedAt != 0 {
			return grantRevoked, err
		}
		origin, err := db.request(ctx, grant.RequestID)
		if err != nil {
			return "", err
		}
		return db.revocationReason(ctx, origin)
	}
	decisions, err := db.decisions(ctx, r)
	if err != nil || !r.Quorum().Met(approvals(decisions)) {
		return "somebody who approved it may no longer do so", err
	}
	return "", nil
}

// rejudge judges the call again. It returns the current verdict, or the reason to revoke the request if the
// judgement has changed. Added approvers or backups do not count as a change.
func (db records) rejudge(ctx context.Context, r *Request) (policy.Verdict, string, error) {
	var none policy.Verdict
	requester, ok := db.snap.Requester(r.AgentID)
	if !ok || requester.User.ID != r.UserID {
		return none, "its agent was removed, or given to another user", nil
	}
	tool := db.snap.Server(r.Server).Tool(r.Tool)
	var arguments []byte
	if tool != nil && tool.ReadsArguments() {
		var err error
		arguments, err = db.arguments(ctx, r)
		if arguments == nil {
			return none, argumentsErased, err
		}
	}
	// On an observed server the verdict is still the one that asks for approval, so requests and grants stay.
	judged := snapshot.JudgeInForce(requester, tool, arguments, r.Verdict.Disagreement)
	switch {
	case judged.Outcome == snapshot.Hidden:
		return none, "the agent may no longer use this tool", nil
	case judged.Refusal != nil:
		return none, judged.Refusal.Reason, nil
	case !strings.HasPrefix(r.target, tool.Target()):
		return none, "the tool's definition, its guardrails or its server's connection has changed", nil
	case !judged.Verdict.Extends(r.Verdict):
		return none, "the policy for this call has changed", nil
	}
	target, err := db.target(ctx, tool, r.UserID)
	if err != nil || target != r.target {
		return none, "its server has been connected anew, and not provably as the same account", err
	}
	return judged.Verdict, "", nil
}

// target is what an approval is for: the tool's own target and, behind OAuth, the account that the call runs as.
func (db records) target(ctx context.Context, tool *snapshot.Tool, userID string) (string, error) {
	if !tool.Server.UsesOAuth() {
		return tool.Target(), nil
	}
	connection, err := db.GetConnection(ctx, db.snap.ID, tool.Server.ID, tool.Server.ConnectionOwner(userID))
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return tool.Target() + " as " + connection.Account, err
}

// Reasons for revoking a request that several checks give.
const (
	grantRevoked    = "the grant that approved it was revoked"
	argumentsErased = "its arguments have been erased"
)
