package query

import (
	"context"
	"fmt"
	"io"

	"github.com/countersign-mcp/countersign/gateway/access"
	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
)

// This file authorizes, records and writes a download of the log or the ledger.

// Exported is the event of a download of the log or the ledger.
const Exported = "audit.exported"

// Export writes the records that a query selects to w. Exporting all of them needs a recent step-up.
// Nothing is written until the download has been authorized and recorded in the log. An error after that can leave
// part of the export in w.
func (s *Service) Export(
	ctx context.Context,
	actor access.Actor,
	query LogQuery,
	format proof.Format,
	w io.Writer,
) error {
	rd, err := s.open(ctx, actor, access.ReadAudit)
	if err != nil {
		return err
	}
	known, err := rd.logChoices(ctx)
	if err != nil {
		return err
	}
	filter, _, err := rd.logFilter(ctx, query, known)
	if err != nil {
		return err
	}

	whole := audit.Filter{Annotate: filter.Annotate}
	event := audit.ByActor(Exported, actor)
	event.Subject = "the log"
	if query.Ledger {
		whole.Event = audit.Approved
		event.Subject = "the ledger"
	}
	isFull, err := rd.selectsAll(ctx, filter, whole)
	if err != nil {
		return explainBreak(err)
	}
	if isFull {
		if err := actor.NeedFresh(access.ReadAudit, rd.now); err != nil {
			return err
		}
	} else {
		event.Subject = "part of " + event.Subject
	}
	if err := s.signer.CanResume(ctx, actor.TenantID, filter); err != nil {
		return err
	}
	if err := s.db.WriteTenant(ctx, event.TenantID, audit.Prepare(event)); err != nil {
		return fmt.Errorf("recording the export: %w", err)
	}

	export := proof.Export{TenantID: actor.TenantID, Filter: filter, Ledger: query.Ledger, Format: format}
	return explainBreak(s.signer.Export(ctx, w, export))
}

// selectsAll reports whether filter selects every record that whole does. It looks at the records, so that a filter
// that leaves nothing out, such as a very early start date, does not avoid the step-up.
func (rd *reading) selectsAll(ctx context.Context, filter, whole audit.Filter) (bool, error) {
	if !filter.SameTerms(whole) {
		return false, nil
	}
	for _, order := range []audit.Order{audit.NewestFirst, audit.OldestFirst} {
		for record, err := range audit.Search(ctx, rd.db, rd.snap.ID, whole, order) {
			if err != nil || !filter.Keeps(&record.Event) {
				return false, err
			}
			// If the newest and the oldest record are within the dates, so are all between them.
			// Only a filter on a column or a history needs every record read, and once is enough.
			if order == audit.NewestFirst || len(filter.Cells) == 0 && filter.Only == nil {
				break
			}
		}
	}
	return true, nil
}
