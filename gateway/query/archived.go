package query

import (
	"context"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/fault"
)

// This file tells pages that what they show reaches into the archived part of the log.

// An ArchiveCoverage says how many of the archived records that match a search the search still finds.
type ArchiveCoverage int

// The values of ArchiveCoverage.
const (
	FindsNoArchived ArchiveCoverage = iota
	// FindsKeptOfRequest is for the records of one request, of which the approvals and the outcome are kept.
	FindsKeptOfRequest
	FindsAllArchived
)

func archiveCoverage(filter audit.Filter) ArchiveCoverage {
	switch {
	case !filter.ReadsKept():
		return FindsNoArchived
	case audit.AlwaysKept(filter.Event) || filter.Only != nil: // Only lists the records of a history.
		return FindsAllArchived
	default:
		return FindsKeptOfRequest
	}
}

// archiveSince returns the archived part of the log if it has records from a time or later, and else the zero Archive.
func (rd *reading) archiveSince(ctx context.Context, since time.Time) (audit.Archive, error) {
	archive, err := audit.ArchiveOf(ctx, rd.db.Read, rd.snap.ID)
	if !archive.Reaches(since) {
		return audit.Archive{}, err
	}
	return archive, nil
}

// noCall returns the fault for a call that a transcript cannot show. It is the same whatever the reason, so that it
// says nothing of other people's calls.
func (rd *reading) noCall(ctx context.Context) error {
	archive, err := audit.ArchiveOf(ctx, rd.db.Read, rd.snap.ID)
	if err != nil {
		return err
	}
	if archive.Seq == 0 {
		return errNoCall
	}
	const text = "There is no such call, it is not one that you may see, or it has been archived. %s"
	return fault.New(fault.NotFound, text, archive.Describe(time.UTC))
}
