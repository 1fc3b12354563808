package proof

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

// This file signs and checks where a log starts after archiving. The note has a title of its own, so that somebody who
// can write to the database cannot pass a checkpoint off as one, and so hide the records before it.

const (
	startTitle  = "Countersign archive v1"
	startLayout = startTitle + "\ntenant %s\nrecords %d\nhash %x\nuntil %s\nkept %d %x\nsigned %s\nkey %s\n"
	// untilLayout has milliseconds, as the database does.
	untilLayout = "2006-01-02T15:04:05.000Z"
)

// A Start is an installation's signed statement that it has archived a tenant's log up to a certain record.
// The Start of a whole log has only a TenantID.
type Start struct {
	TenantID string
	audit.Archive
	Kept     KeptSum
	SignedAt time.Time
	Key      Key
}

// A KeptSum stands for all the archived records that stay in the database.
type KeptSum struct {
	Count int64
	// Hash starts as zeros. Each record, oldest first, changes it to SHA-256(Hash || the record's hash).
	Hash [sha256.Size]byte
}

// With returns the sum after one more record, which is given by its hash.
func (k KeptSum) With(hash []byte) KeptSum {
	return KeptSum{Count: k.Count + 1, Hash: sha256.Sum256(slices.Concat(k.Hash[:], hash))}
}

// text returns the part of the note that is signed.
func (s Start) text() string {
	return fmt.Sprintf(startLayout, s.TenantID, s.Seq, s.Hash, s.Until.UTC().Format(untilLayout),
		s.Kept.Count, s.Kept.Hash, s.SignedAt.UTC().Format(time.RFC3339), s.Key)
}

// openStart checks a note against the key that it names, which must be the pinned one if there is one.
func openStart(signed string, pinned Key) (Start, error) {
	s := Start{Archive: audit.Archive{Note: signed}}
	var hash, keptHash []byte
	var until, at string
	_, scanErr := fmt.Sscanf(signed, startLayout,
		&s.TenantID, &s.Seq, &hash, &until, &s.Kept.Count, &keptHash, &at, &s.Key)
	copy(s.Hash[:], hash)
	copy(s.Kept.Hash[:], keptHash)
	// The times need no check of their own, because the whole text is compared below.
	s.Until, _ = time.Parse(untilLayout, until)
	s.SignedAt, _ = time.Parse(time.RFC3339, at)
	verifier, err := note.NewVerifier(string(s.Key))
	if scanErr != nil || err != nil || !isSigned(signed, s.text(), verifier) {
		return Start{}, errors.New("the note of the archived records before it is incomplete or has been altered")
	}
	if pinned != "" && s.Key != pinned {
		return Start{}, fmt.Errorf("it is from another installation: its key is %s, not %s", s.Key, pinned)
	}
	return s, nil
}

// checkFollowed returns an *audit.BrokenError if a log of this length lacks even the record of its own archiving.
func (s Start) checkFollowed(length int64) error {
	if s.Seq > 0 && length <= s.Seq {
		return &audit.BrokenError{Seq: s.Seq + 1, Cause: "is missing: the log has no record after the archived ones"}
	}
	return nil
}

// Start returns where a tenant's log starts. It gives an *audit.BrokenError unless this installation has signed that.
func (s *Signer) Start(ctx context.Context, tenantID string) (Start, error) {
	stored, err := audit.ArchiveOf(ctx, s.db.Read, tenantID)
	if err != nil || stored.Seq == 0 {
		return Start{TenantID: tenantID}, err
	}
	start, err := openStart(stored.Note, s.key)
	if err != nil || start.TenantID != tenantID || start.Head != stored.Head || !start.Until.Equal(stored.Until) {
		const cause = "and those up to %d are marked as archived, but this installation did not sign that"
		return Start{}, &audit.BrokenError{Seq: 1, Cause: fmt.Sprintf(cause, stored.Seq)}
	}
	return start, nil
}

// SignStart signs the start that follows an earlier one. The caller must have verified the records between the two, and
// must have made them durable elsewhere. It fails unless the database has the kept records that the new start counts.
func (s *Signer) SignStart(ctx context.Context, earlier, next Start) (Start, error) {
	if err := s.compareKept(ctx, earlier, next); err != nil {
		return Start{}, err
	}
	next.SignedAt = s.db.Now()
	next.Key = s.key
	signed, err := note.Sign(&note.Note{Text: next.text()}, s.signer)
	if err != nil {
		return Start{}, fmt.Errorf("signing the start of the log: %w", err)
	}
	next.Note = string(signed)
	return next, nil
}

// verifyKept returns an *audit.BrokenError unless the records that are kept from before a start are as it says.
func (s *Signer) verifyKept(ctx context.Context, start Start) error {
	return s.compareKept(ctx, Start{}, start)
}

// compareKept is verifyKept for the records between two starts.
func (s *Signer) compareKept(ctx context.Context, earlier, later Start) error {
	sum := earlier.Kept
	err := audit.EachKept(ctx, s.db, later.TenantID, earlier.Seq, later.Seq, func(row store.ListEventsRow) error {
		sum = sum.With(row.Hash)
		return nil
	})
	if err != nil || sum == later.Kept {
		return err
	}
	const cause = "or a later one, up to %d, was kept when it was archived, and has since been removed, added or " +
		"rewritten: %d were kept, and the database has %d"
	return &audit.BrokenError{Seq: earlier.Seq + 1, Cause: fmt.Sprintf(cause, later.Seq, later.Kept.Count, sum.Count)}
}
