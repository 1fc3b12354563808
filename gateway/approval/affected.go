package approval

import (
	"context"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// This file finds the pending requests that a change of configuration may affect. Calls wait while that is done,
// so it judges one request of each pendingKind.

// A siblingGroup is one agent's pending requests for one tool. They can be of several kinds.
type siblingGroup struct {
	// sample is one of them.
	sample *Request
	// count is how many are not due.
	count int
	// revoked is how many of those are of a kind that the change revokes altogether.
	revoked int
	// affected is whether the change may revoke any, or give any another verdict.
	affected bool
	// mixed is whether the change may revoke some of a kind and not others. Each must then be judged to count them.
	mixed bool
}

// affectedGroups returns the groups that the change from an earlier configuration may affect.
func (db records) affectedGroups(
	ctx context.Context, before *snapshot.Snapshot, kinds []*pendingKind,
) ([]*siblingGroup, error) {
	var groups []*siblingGroup
	known := map[[3]string]*siblingGroup{} // by agent, server and tool
	for _, kind := range kinds {
		sample := kind.sample
		key := [3]string{sample.AgentID, sample.serverID, sample.Tool}
		group := known[key]
		if group == nil {
			group = &siblingGroup{sample: sample}
			known[key] = group
			groups = append(groups, group)
		}
		group.count += kind.notDue
		if !db.snap.ReadsArgumentsAs(before, sample.AgentID, sample.Server, sample.Tool) {
			group.affected = true
			group.mixed = true
			continue
		}
		if err := db.judgeKind(ctx, kind, group); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(groups, func(group *siblingGroup) bool { return !group.affected }), nil
}

// judgeKind adds to a group what the change does to one kind, whose arguments make no difference to that.
// The older a request, the fewer the people who can approve it. So the oldest and the newest stand for all.
func (db records) judgeKind(ctx context.Context, kind *pendingKind, group *siblingGroup) error {
	sample := *kind.sample
	sample.CreatedAt = kind.oldest
	verdict, reason, err := db.recheck(ctx, &sample)
	if err != nil {
		return err
	}
	if reason == "" {
		group.affected = group.affected || !verdict.Same(sample.Verdict)
		return nil
	}

	group.affected = true
	sample.CreatedAt = kind.newest
	reason, err = db.revocationReason(ctx, &sample)
	if reason == "" {
		group.mixed = true
	} else {
		group.revoked += kind.notDue
	}
	return err
}

// pendingIn returns the requests of a group, and records that have read their arguments if judging them takes those.
func (db records) pendingIn(ctx context.Context, group *siblingGroup) ([]*Request, records, error) {
	siblings, err := db.siblings(ctx, group.sample)
	if err != nil {
		return nil, db, err
	}
	pending := slices.DeleteFunc(siblings, func(r *Request) bool { return r.State != Pending })
	tool := db.snap.Server(group.sample.Server).Tool(group.sample.Tool)
	if tool != nil && tool.ReadsArguments() {
		db, err = db.withSiblingArguments(ctx, group.sample)
	}
	return pending, db, err
}
