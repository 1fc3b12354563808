package report

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
)

// Chain is how far a tenant's log has been verified.
type Chain struct {
	Verified, Length int64
	// Since is when the first record was checked.
	Since time.Time
	// Signed is the latest checkpoint, if there is one.
	Signed proof.Checkpoint
	Broken *audit.BrokenError
}

const (
	// A log up to this long is verified whole for every page. A longer one is verified
	// from where the last page stopped, for a second at most, and afresh once a day.
	shortLog     = 20_000
	verifyBudget = time.Second
	passLasts    = 24 * time.Hour
)

// A pass is one walk along a tenant's chain.
type pass struct {
	sync.Mutex
	head  audit.Head
	since time.Time
	// reached is the furthest that any pass has come, so a log that has lost its end is noticed.
	reached int64
}

func (s *Service) chain(ctx context.Context, tenantID string) (Chain, error) {
	kept, _ := s.passes.LoadOrStore(tenantID, &pass{})
	p := kept.(*pass)
	p.Lock()
	defer p.Unlock()

	signed, unconfirmed := s.notary.Confirm(ctx, tenantID)
	length, err := audit.Length(ctx, s.db, tenantID)
	if err != nil {
		return Chain{}, err
	}
	if now := s.db.Now(); length <= shortLog || now.Sub(p.since) > passLasts {
		p.head, p.since = audit.Head{}, now
	}
	limited, cancel := context.WithTimeout(ctx, verifyBudget)
	defer cancel()
	p.head, err = audit.Verify(limited, s.db, tenantID, p.head)

	chain := Chain{Verified: p.head.Seq, Length: max(length, p.head.Seq), Since: p.since, Signed: signed}
	switch {
	case errors.As(err, &chain.Broken):
	case err != nil && limited.Err() == nil:
		return chain, err
	case errors.As(unconfirmed, &chain.Broken):
	case unconfirmed != nil:
		return chain, unconfirmed
	case length < p.reached:
		chain.Broken = &audit.BrokenError{Seq: length + 1, Cause: "is missing: the log was longer when it was last checked"}
	}
	p.reached = max(p.reached, p.head.Seq)
	return chain, nil
}
