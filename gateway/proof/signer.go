package proof

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"

	"golang.org/x/mod/sumdb/note"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/store"
)

const (
	keyName = "countersign"
	// maxUnsaved is the most checkpoints that are stored in one write. Calls share its commit, so it must be short.
	maxUnsaved = 64
)

// A Signer signs the logs of one installation, and checks them against what it has signed before.
type Signer struct {
	db     *store.Store
	log    *slog.Logger
	signer note.Signer
	key    Key
	// signing has a *sync.Mutex for each tenant.
	signing sync.Map
	// newest has the Checkpoint that Sign last returned for each tenant.
	// It still counts if somebody deletes the stored ones along with the records.
	newest sync.Map
}

// NewSigner returns the installation's Signer. Its key comes from the master key, so the database alone cannot sign.
func NewSigner(db *store.Store, log *slog.Logger) (*Signer, error) {
	private, public, err := note.GenerateKey(bytes.NewReader(db.Keys.DeriveLasting("checkpoints")), keyName)
	if err != nil {
		return nil, fmt.Errorf("deriving the key for checkpoints: %w", err)
	}
	signer, err := note.NewSigner(private)
	return &Signer{db: db, log: log, signer: signer, key: Key(public)}, err
}

// Key returns the installation's public key.
func (s *Signer) Key() Key { return s.key }

// SignAll signs every log that has grown. One tenant's failure does not stop the next.
func (s *Signer) SignAll(ctx context.Context) error {
	tenants, err := s.db.Read.ListTenants(ctx)
	if err != nil {
		return fmt.Errorf("listing the tenants: %w", err)
	}
	var failures []error
	for _, tenant := range tenants {
		if _, err := s.Sign(ctx, tenant.ID); err != nil {
			failures = append(failures, fmt.Errorf("tenant %s: %w", tenant.Name, err))
		}
	}
	return errors.Join(failures...)
}

// Sign returns a checkpoint of a tenant's whole log, or the zero Checkpoint if the log is empty.
// It checks the records since the last checkpoint, and also signs each consent among them.
// If the log does not continue the last checkpoint, the error is an *audit.BrokenError.
func (s *Signer) Sign(ctx context.Context, tenantID string) (Checkpoint, error) {
	return s.sign(ctx, tenantID, true)
}

// signInMemory is Sign for a caller that asks several times a second. It stores only the checkpoints of consents,
// because a row for each call would add much to the size of the log.
func (s *Signer) signInMemory(ctx context.Context, tenantID string) (Checkpoint, error) {
	return s.sign(ctx, tenantID, false)
}

func (s *Signer) sign(ctx context.Context, tenantID string, storeEnd bool) (Checkpoint, error) {
	lock, _ := s.signing.LoadOrStore(tenantID, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	for {
		latest, err := s.signNewRecords(ctx, tenantID, storeEnd)
		if !audit.IsArchived(err) { // Otherwise another process has signed and archived those records meanwhile.
			return latest, err
		}
	}
}

// signNewRecords does the work of sign. The caller holds the tenant's lock.
func (s *Signer) signNewRecords(ctx context.Context, tenantID string, storeEnd bool) (Checkpoint, error) {
	latest, err := s.Confirm(ctx, tenantID)
	if err != nil {
		return Checkpoint{}, err
	}
	var unsaved []audit.Head
	end, err := audit.Walk(ctx, s.db, tenantID, latest.Head, func(at audit.Head, record string) error {
		if isConsent(record) {
			unsaved = append(unsaved, at)
		}
		if len(unsaved) < maxUnsaved {
			return nil
		}
		batch := unsaved
		unsaved = nil
		return s.save(ctx, tenantID, batch)
	})
	if err != nil {
		return Checkpoint{}, err
	}
	if storeEnd {
		latest, err = s.storeEnd(ctx, tenantID, unsaved, end)
	} else if end != latest.Head {
		latest, err = s.signHead(tenantID, end)
		err = errors.Join(err, s.save(ctx, tenantID, unsaved))
	}
	if err != nil {
		return Checkpoint{}, err
	}
	s.newest.Store(tenantID, latest)
	return latest, nil
}

// storeEnd stores the checkpoints of some consents and of the log's end, unless that one is stored already.
func (s *Signer) storeEnd(
	ctx context.Context, tenantID string, consents []audit.Head, end audit.Head,
) (Checkpoint, error) {
	stored, err := s.stored(ctx, tenantID, end.Seq)
	if err != nil || stored.Head == end && len(consents) == 0 {
		return stored, err
	}
	if err := s.save(ctx, tenantID, append(consents, end)); err != nil {
		return Checkpoint{}, err
	}
	// Another process may have signed the same head first, so return what was stored.
	return s.stored(ctx, tenantID, end.Seq)
}

// signHead returns a new checkpoint of a head that has been verified.
func (s *Signer) signHead(tenantID string, head audit.Head) (Checkpoint, error) {
	c := Checkpoint{TenantID: tenantID, Head: head, SignedAt: s.db.Now(), Key: s.key}
	signed, err := note.Sign(&note.Note{Text: c.text()}, s.signer)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("signing a checkpoint: %w", err)
	}
	c.Note = string(signed)
	return c, nil
}

// isConsent looks only at a record's text, to save decoding it. It may also be true for a record that quotes a
// consent, which then gets a checkpoint that it does not need.
func isConsent(record string) bool { return strings.Contains(record, `,"event":"`+audit.Approved+`"`) }

// save signs a checkpoint for each head, and stores them in one transaction.
func (s *Signer) save(ctx context.Context, tenantID string, heads []audit.Head) error {
	if len(heads) == 0 {
		return nil
	}
	notes := make([]string, len(heads))
	for i, head := range heads {
		c, err := s.signHead(tenantID, head)
		if err != nil {
			return err
		}
		notes[i] = c.Note
	}
	return s.db.WriteTenant(ctx, tenantID, func(tx *store.Tx) error {
		for i, head := range heads {
			if err := tx.InsertCheckpoint(ctx, tenantID, head.Seq, notes[i]); err != nil {
				return fmt.Errorf("storing a checkpoint: %w", err)
			}
		}
		return nil
	})
}

// stored returns the last stored checkpoint up to a record, or the zero Checkpoint.
func (s *Signer) stored(ctx context.Context, tenantID string, upTo int64) (Checkpoint, error) {
	row, err := s.db.Read.CheckpointUpTo(ctx, tenantID, upTo)
	if errors.Is(err, store.ErrNotFound) {
		return Checkpoint{}, nil
	}
	if err != nil {
		return Checkpoint{}, fmt.Errorf("reading a checkpoint: %w", err)
	}
	c, err := openCheckpoint(row.Note, s.key)
	if err != nil || c.TenantID != tenantID || c.Seq != row.Seq {
		return Checkpoint{}, &audit.BrokenError{
			Seq:   row.Seq,
			Cause: "has a stored checkpoint that this installation did not sign for it",
		}
	}
	return c, nil
}

// Confirm returns a tenant's latest checkpoint, or the zero Checkpoint, and compares the log with it.
func (s *Signer) Confirm(ctx context.Context, tenantID string) (Checkpoint, error) {
	for {
		latest, err := s.confirmLatest(ctx, tenantID)
		if !errors.As(err, new(ArchivedCheckpointError)) { // Otherwise the log has been archived past it meanwhile.
			return latest, err
		}
	}
}

func (s *Signer) confirmLatest(ctx context.Context, tenantID string) (Checkpoint, error) {
	remembered, _ := s.newest.Load(tenantID)
	start, err := s.Start(ctx, tenantID)
	if err != nil {
		return Checkpoint{}, err
	}
	latest, err := s.stored(ctx, tenantID, math.MaxInt64)
	if err != nil {
		return Checkpoint{}, err
	}
	if c, _ := remembered.(Checkpoint); c.Seq > latest.Seq {
		latest = c
	}
	if latest.Seq < start.Seq {
		// The start is signed, so it counts as a checkpoint.
		return s.signHead(tenantID, start.Head)
	}
	return latest, s.Compare(ctx, latest)
}

// Compare returns an *audit.BrokenError unless the log has the checkpoint's hash at its place.
// If the chain verifies too, every record up to there is as it was when it was signed.
// If only the archive's files can tell, it returns an ArchivedCheckpointError.
func (s *Signer) Compare(ctx context.Context, c Checkpoint) error {
	if same, err := s.matches(ctx, c); same || err != nil {
		return err
	}
	length, err := audit.Length(ctx, s.db, c.TenantID)
	if err != nil {
		return err
	}
	if length < c.Seq {
		return c.cutOff(length)
	}
	// Go back through the earlier checkpoints, to say more exactly which records were changed.
	for {
		earlier, err := s.stored(ctx, c.TenantID, c.Seq-1)
		if err != nil {
			return err
		}
		same, err := s.matches(ctx, earlier)
		if archived, ok := errors.AsType[ArchivedCheckpointError](err); ok {
			return c.rewritten(archived.Through)
		}
		if err != nil {
			return err
		}
		if same {
			return c.rewritten(earlier.Seq)
		}
		c = earlier
	}
}

// matches reports whether the checkpoint's record has the checkpoint's hash. The zero Checkpoint matches every log.
func (s *Signer) matches(ctx context.Context, c Checkpoint) (bool, error) {
	if c.Seq == 0 {
		return true, nil
	}
	hash, archive, err := audit.HashAt(ctx, s.db, c.TenantID, c.Seq)
	if err == nil && hash == nil && c.Seq < archive.Seq {
		return false, ArchivedCheckpointError{Checkpoint: c, Through: archive.Seq}
	}
	return bytes.Equal(hash, c.Hash[:]), err
}

// An ArchivedCheckpointError says that a checkpoint's record is archived, so that the database cannot be compared with
// it. An ArchiveCheck can.
type ArchivedCheckpointError struct {
	Checkpoint Checkpoint
	// Through is the last archived record.
	Through int64
}

func (e ArchivedCheckpointError) Error() string {
	return fmt.Sprintf("%s is of record %d, and the records up to %d are archived",
		e.Checkpoint.name(), e.Checkpoint.Seq, e.Through)
}

// Verified is what Verify found.
type Verified struct {
	Start Start
	// End is how far the chain is good, and Latest is its latest checkpoint.
	End    audit.Head
	Latest Checkpoint
	// Archived are the checkpoints from elsewhere that were not compared, because their records are archived.
	Archived []Checkpoint
}

// Verify checks all of a tenant's log: its start, the records that are kept from before that, its chain, its latest
// checkpoint, those of its checkpoints that were kept elsewhere, and its index.
func (s *Signer) Verify(ctx context.Context, tenantID string, kept ...Checkpoint) (Verified, error) {
	for {
		found, err := s.verifyFromStart(ctx, tenantID, kept)
		if !audit.IsArchived(err) { // Otherwise the start has moved meanwhile.
			return found, err
		}
	}
}

func (s *Signer) verifyFromStart(ctx context.Context, tenantID string, kept []Checkpoint) (found Verified, err error) {
	found.Start, err = s.Start(ctx, tenantID)
	if err != nil {
		return found, err
	}
	if err := s.verifyKept(ctx, found.Start); err != nil {
		return found, err
	}
	// The checkpoint is read first, so that the walk reaches it. The walk's error names a record more exactly.
	latest, confirmErr := s.Confirm(ctx, tenantID)
	found.Latest = latest
	found.End, err = audit.Verify(ctx, s.db, tenantID, found.Start.Head)
	if err != nil {
		return found, err
	}
	if confirmErr != nil {
		return found, confirmErr
	}
	if err := found.Start.checkFollowed(found.End.Seq); err != nil {
		return found, err
	}
	for _, checkpoint := range kept {
		err := s.Compare(ctx, checkpoint)
		archived, isArchived := errors.AsType[ArchivedCheckpointError](err)
		switch {
		case isArchived && archived.Through != found.Start.Seq:
			return found, audit.ArchivedError{After: found.Start.Seq, Through: archived.Through}
		case isArchived:
			found.Archived = append(found.Archived, checkpoint)
		case err != nil:
			return found, err
		}
	}
	return found, audit.VerifyIndex(ctx, s.db, tenantID)
}

// checkpointFor returns the checkpoint that was signed for a consent's record, or the zero Checkpoint.
func (s *Signer) checkpointFor(ctx context.Context, r audit.Record) (Checkpoint, error) {
	c, err := s.stored(ctx, r.TenantID, r.Seq)
	if hex.EncodeToString(c.Hash[:]) != r.Hash {
		return Checkpoint{}, err
	}
	return c, err
}

// Receipt returns the receipt for a consent. It gives an *audit.BrokenError rather than one that would not verify.
func (s *Signer) Receipt(ctx context.Context, r audit.Record) (Receipt, error) {
	c, err := s.checkpointFor(ctx, r)
	if err == nil && c.Seq == 0 { // The consent may be newer than the last checkpoint.
		if _, err := s.Sign(ctx, r.TenantID); err != nil {
			return Receipt{}, err
		}
		c, err = s.checkpointFor(ctx, r)
	}
	if err != nil {
		return Receipt{}, err
	}
	if c.Seq == 0 {
		return Receipt{}, &audit.BrokenError{Seq: r.Seq, Cause: "has lost its checkpoint, or has been rewritten"}
	}
	receipt, err := newReceipt(r.JSON, c)
	if err != nil {
		return Receipt{}, &audit.BrokenError{Seq: r.Seq, Cause: "does not verify: " + err.Error()}
	}
	return receipt, nil
}
