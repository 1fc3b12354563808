package query

import (
	"context"
	"errors"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
	"github.com/countersign-mcp/countersign/gateway/proof"
)

// This file gives out the evidence that can be checked without the gateway: its key, checkpoints and receipts.

// PublicKey returns the key that checks this installation's checkpoints and receipts.
func (s *Service) PublicKey() proof.Key { return s.signer.Key() }

// Checkpoint returns a signed checkpoint of the whole log.
func (s *Service) Checkpoint(ctx context.Context, actor access.Actor) (proof.Checkpoint, error) {
	if err := actor.Need(access.ReadAudit); err != nil {
		return proof.Checkpoint{}, err
	}
	checkpoint, err := s.signer.Sign(ctx, actor.TenantID)
	if err == nil && checkpoint.Seq == 0 {
		return checkpoint, fault.New(fault.NotFound, "The log is empty, so there is nothing to sign.")
	}
	return checkpoint, explainBreak(err)
}

// Receipt returns the receipt for the consent in a record, to those who read the ledger and to its approver.
func (s *Service) Receipt(ctx context.Context, actor access.Actor, seq int64) (proof.Receipt, error) {
	record, err := audit.Get(ctx, s.db, actor.TenantID, seq)
	if err != nil && fault.CodeOf(err) != fault.NotFound {
		return proof.Receipt{}, err
	}
	if !hasReceipt(actor, &record.Event) || record.TenantID != actor.TenantID {
		return proof.Receipt{}, fault.New(fault.NotFound, "Record %d is no consent that you may read.", seq)
	}
	receipt, err := s.signer.Receipt(ctx, record)
	return receipt, explainBreak(err)
}

// hasReceipt reports whether an event is a consent whose receipt the actor may download.
func hasReceipt(actor access.Actor, event *audit.Event) bool {
	if event.Consent == nil {
		return false
	}
	isApprover := actor.Can(access.SignedIn) && event.UserID == actor.User.ID
	return isApprover || actor.Can(access.ReadAudit)
}

// explainBreak turns an error about an altered log into a fault that a person can read. So it does for records that
// were archived while they were being read. Other errors are unchanged.
func explainBreak(err error) error {
	if archived, ok := errors.AsType[audit.ArchivedError](err); ok {
		return fault.New(fault.Conflict, "That cannot be done, because %v.", archived)
	}
	if broken, ok := errors.AsType[*audit.BrokenError](err); ok {
		return fault.New(fault.Conflict, "That cannot be done, because the log does not verify: %v.", broken)
	}
	return err
}
