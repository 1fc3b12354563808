package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/config"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/store"
)

// This file limits the disk space that one agent's payloads can take.
//
// An agent can end its requests without any person: it withdraws them, lets them expire, or runs them under a grant.
// So each agent has a quota for what such requests leave in the database, and the sweep erases what is over it.
// The payloads of a request that a person approved or denied are never erased early.

// ErasedEarly is the event for payloads that were erased because their agent was over its quota.
const ErasedEarly = "approval.erased_early"

const (
	// smallPayload is the size up to which a payload does not count.
	// It takes about as much space as its request's row and audit records, which are kept anyway.
	smallPayload = 4 << 10
	// checksPerQuota is how often the quota is checked while an agent stores that many bytes.
	// A check reads all of the agent's large payloads' sizes, which is too slow to do for each call.
	checksPerQuota = 32
	// erasedPerCommit keeps a commit short, since calls wait for it.
	erasedPerCommit = 16
)

// A payloadClass has a quota of its own, so that a flood of one class cannot erase another. Its value is for the log.
type payloadClass string

const (
	unsentArguments payloadClass = "arguments of calls that nobody decided"
	grantArguments  payloadClass = "arguments of calls that ran under a grant"
	grantResults    payloadClass = "results of calls that ran under a grant"
)

type undecidedPayload = store.ListUndecidedPayloadsRow

// classOf returns the class of a payload. An attachment has the class of its request's arguments.
func classOf(p undecidedPayload) payloadClass {
	switch {
	case p.Kind == replyPayload || p.Kind == roundPayload:
		return grantResults
	case p.ClaimedAt != 0:
		return grantArguments
	default:
		return unsentArguments
	}
}

// countTowardQuota notes a payload that has just been stored.
func (c change) countTowardQuota(ctx context.Context, r *Request, kind string, size int64) error {
	if size <= smallPayload {
		return nil
	}
	err := c.PutLargePayload(ctx, store.PutLargePayloadParams{
		TenantID: r.TenantID, RequestID: r.ID, Kind: kind, AgentID: r.AgentID, Size: size,
	})
	if err != nil {
		return fmt.Errorf("noting a large payload: %w", err)
	}
	return c.AddPayloadGrowth(ctx, r.TenantID, r.AgentID, size)
}

// checkLargeArguments refuses a large call when its agent has too many arguments stored that may not be erased.
func (s *Service) checkLargeArguments(ctx context.Context, c change, r *Request) error {
	if r.InputSize <= smallPayload {
		return nil
	}
	limit := s.limits.PendingBytes
	if r.Held {
		denied, err := c.DeniedBytes(ctx, r.TenantID, r.AgentID)
		if err != nil || denied < limit {
			return err
		}
		return fault.New(fault.Throttled, "the stored arguments of this agent's denied calls have reached their limit "+
			"of %s, so only calls of up to %s can be held", config.Size(limit), config.Size(smallPayload))
	}
	unsent, err := c.UnsentBytes(ctx, r.TenantID, r.AgentID)
	if err != nil || unsent == 0 || unsent+r.InputSize <= limit {
		return err
	}
	return fault.New(fault.Throttled, "this agent's approved calls that have not run would pass their limit of %s: "+
		"repeat or withdraw them first", config.Size(limit))
}

// enforceQuotas erases what is over the quota of each agent that has stored much since it was last checked.
func (s *Service) enforceQuotas(ctx context.Context) error {
	agents, err := s.db.Read.ListPayloadGrowth(ctx, s.limits.PendingBytes/checksPerQuota)
	if err != nil {
		return fmt.Errorf("listing the agents whose quota is to be checked: %w", err)
	}
	var failed failures
	for _, agent := range agents {
		failed.add("checking the quota of "+agent.AgentID, s.enforceQuota(ctx, agent))
	}
	return failed.err()
}

// enforceQuota erases one agent's payloads that are over its quota, in several short transactions.
func (s *Service) enforceQuota(ctx context.Context, agent store.PayloadGrowth) error {
	// An ended request cannot be decided any more, so this list stays true outside a transaction.
	payloads, err := s.db.Read.ListUndecidedPayloads(ctx, agent.TenantID, agent.AgentID)
	if err != nil {
		return fmt.Errorf("listing the agent's payloads: %w", err)
	}
	for _, class := range []payloadClass{unsentArguments, grantArguments, grantResults} {
		for batch := range slices.Chunk(s.overQuota(class, payloads), erasedPerCommit) {
			err := s.write(ctx, agent.TenantID, func(c change) error {
				return c.eraseEarly(ctx, agent.AgentID, class, batch)
			})
			if err != nil {
				return err
			}
		}
	}
	return s.db.WriteTenant(ctx, agent.TenantID, func(tx *store.Tx) error {
		return tx.SubtractPayloadGrowth(ctx, agent.TenantID, agent.AgentID, agent.Bytes)
	})
}

// overQuota returns the payloads of one class that must go for the rest to fit.
// The largest arguments go first, so that a few huge calls cannot erase many ordinary ones.
// The oldest results go first, because the agent may still come for the newest.
func (s *Service) overQuota(class payloadClass, all []undecidedPayload) []undecidedPayload {
	payloads := slices.DeleteFunc(slices.Clone(all), func(p undecidedPayload) bool { return classOf(p) != class })
	remaining := s.limits.PendingBytes
	if class == grantResults {
		remaining = max(remaining, s.limits.ResultBytes)
	}
	slices.SortFunc(payloads, func(a, b undecidedPayload) int {
		if class != grantResults && a.Size != b.Size {
			return cmp.Compare(a.Size, b.Size)
		}
		return cmp.Or(cmp.Compare(b.EndedAt, a.EndedAt), cmp.Compare(a.RequestID, b.RequestID))
	})
	for i, p := range payloads {
		remaining -= p.Size
		if remaining < 0 {
			return payloads[i:]
		}
	}
	return nil
}

// eraseEarly erases payloads before their time, and records how many.
func (c change) eraseEarly(ctx context.Context, agentID string, class payloadClass, payloads []undecidedPayload) error {
	e := audit.Event{
		Event: ErasedEarly, TenantID: c.snap.ID, AgentID: agentID,
		Subject: string(class), Reason: "the agent has stored more than its quota",
	}
	for _, p := range payloads {
		erased, err := c.ErasePayload(ctx, c.snap.ID, p.RequestID, p.Kind)
		if err != nil {
			return fmt.Errorf("erasing a payload: %w", err)
		}
		e.Count += erased
		if p.Kind != argumentsPayload {
			continue
		}
		if err := c.eraseAttachments(ctx, p.RequestID); err != nil {
			return err
		}
	}
	if e.Count == 0 {
		return nil // Another replica was quicker.
	}
	if agent := c.snap.Agent(agentID); agent != nil {
		e.AgentName = agent.Name
	}
	return c.record(e)
}
