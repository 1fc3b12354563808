package approval

import (
	"context"
	"errors"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
	"github.com/countersign-mcp/countersign/store"
)

// Reconcile revokes the requests and grants that a new configuration no longer backs. Call it in the
// transaction that changes the configuration, so that undoing the change does not bring them back.
// Before is the configuration that they were last reconciled with.
func Reconcile(ctx context.Context, db *store.Store, tx *store.Tx, before, snap *snapshot.Snapshot) error {
	c := change{records: records{Queries: tx.Queries, keys: db.Keys, snap: snap}, tx: tx, now: tx.Now}
	grants, err := c.ListLiveGrants(ctx, snap.ID, store.Millis(c.now))
	if err != nil {
		return err
	}
	for _, grant := range grants {
		if _, err := c.settleGrant(ctx, grant); err != nil {
			return err
		}
	}
	decided, err := fromRows(c.ListDecidedOpenRequests(ctx, snap.ID))
	if err != nil {
		return err
	}
	if err := c.settleAll(ctx, decided); err != nil {
		return err
	}
	return c.settlePending(ctx, before)
}

func (c change) settleAll(ctx context.Context, requests []*Request) (err error) {
	for i := 0; i < len(requests) && err == nil; i++ {
		err = c.settle(ctx, requests[i])
	}
	return err
}

// settlePending judges one request of each kind, since calls wait meanwhile. It reads the others only if that one cannot speak for them.
func (c change) settlePending(ctx context.Context, before *snapshot.Snapshot) error {
	kinds, err := c.ListPendingKinds(ctx, c.snap.ID)
	if err != nil {
		return err
	}
	settled := map[[3]string]bool{}
	for _, kind := range kinds {
		sample, err := c.request(ctx, kind.SampleID)
		if err != nil {
			return err
		}
		// The older a request, the fewer the people who can be its second pair of eyes.
		sample.CreatedAt = store.Time(kind.FirstCreatedAt)
		family := [3]string{sample.AgentID, sample.serverID, sample.Tool}
		if settled[family] {
			continue
		}
		if c.snap.ReadsArgumentsAs(before, sample.AgentID, sample.Server, sample.Tool) {
			if reason, err := c.lapse(ctx, sample); err != nil {
				return err
			} else if reason == "" {
				continue
			}
		}
		settled[family] = true
		siblings, err := c.siblings(ctx, sample)
		if err != nil {
			return err
		}
		if err := c.settleAll(ctx, siblings); err != nil {
			return err
		}
	}
	return nil
}

// EndAll revokes every grant of a tenant, and ends every request that is open, in a copy of the database that is behind.
// Any of them may have been approved and run since, so each ends as Unknown.
func EndAll(ctx context.Context, db *store.Store, tx *store.Tx, snap *snapshot.Snapshot, reason string) error {
	c := change{records: records{Queries: tx.Queries, keys: db.Keys, snap: snap}, tx: tx, now: tx.Now}
	requests, err := fromRows(c.ListOpenRequests(ctx, snap.ID))
	for i := 0; i < len(requests) && err == nil; i++ {
		err = c.endAs(ctx, requests[i], Unknown, Revoked, reason)
	}
	if err != nil {
		return err
	}
	grants, err := c.ListLiveGrants(ctx, snap.ID, store.Millis(c.now))
	for i := 0; i < len(grants) && err == nil; i++ {
		var origin *Request
		if origin, err = c.request(ctx, grants[i].RequestID); err == nil {
			err = c.revokeGrant(ctx, grants[i], origin, reason)
		}
	}
	return err
}

// lapse returns why the configuration no longer backs a request, or "" if it does. Approval is not
// authorization: this checks access, definition, policy and approvers all over again.
func (db records) lapse(ctx context.Context, r *Request) (string, error) {
	if reason, err := db.rejudge(ctx, r); reason != "" || err != nil {
		return reason, err
	}
	if r.State == Pending {
		if _, impossible := r.Quorum().Impossible(db.snap.Users); impossible {
			return "too few people are left who could approve it", nil
		}
		return "", nil
	}
	if r.GrantID != "" {
		grant, err := db.GetGrant(ctx, r.TenantID, r.GrantID)
		if err != nil || grant.RevokedAt != 0 {
			return grantRevoked, err
		}
		origin, err := db.request(ctx, grant.RequestID)
		if err != nil {
			return "", err
		}
		return db.lapse(ctx, origin)
	}
	decisions, err := db.decisions(ctx, r)
	if err != nil || !r.Quorum().Met(approvals(decisions)) {
		return "somebody who approved it may no longer do so", err
	}
	return "", nil
}

// rejudge returns how the call would be judged otherwise today than when it was held, or "".
func (db records) rejudge(ctx context.Context, r *Request) (string, error) {
	requester, ok := db.snap.Requester(r.AgentID)
	if !ok || requester.User.ID != r.UserID {
		return "its agent was removed, or given to another user", nil
	}
	tool := db.snap.Server(r.Server).Tool(r.Tool)
	var arguments []byte
	if tool != nil && tool.ReadsArguments() {
		var err error
		if arguments, err = db.arguments(ctx, r); arguments == nil {
			return argumentsErased, err
		}
	}
	switch judged := snapshot.Judge(requester, tool, arguments); {
	case judged.Outcome == snapshot.Hidden:
		return "the agent may no longer use this tool", nil
	case judged.Refusal != nil:
		return judged.Refusal.Reason, nil
	case !strings.HasPrefix(r.target, tool.Target()):
		return "the tool's definition, its guardrails or its server's connection has changed", nil
	case !judged.Verdict.Same(r.Verdict):
		return "the policy for this call has changed", nil
	}
	if target, err := db.target(ctx, tool, r.UserID); err != nil || target != r.target {
		return "its server has been connected anew, and not provably as the same account", err
	}
	return "", nil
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

const (
	grantRevoked    = "the grant that approved it was revoked"
	argumentsErased = "its arguments have been erased"
)
