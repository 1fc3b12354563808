package proof

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

// This file verifies an export in JSON Lines, with no database.

// maxLine is the most bytes that one record of an export may have.
const maxLine = 64 << 20

// A Kind is what a file appears to be.
type Kind int

// The kinds.
const (
	Unknown Kind = iota
	CheckpointFile
	ReceiptFile
	ExportFile
	// CompressedFile is in zstd, as the files of an archive are.
	CompressedFile
)

// Identify tells what a file is from its start. It also returns a reader for the whole file.
func Identify(file io.Reader) (Kind, io.Reader, error) {
	text := decoded(file)
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return Unknown, nil, err
	}
	start = bytes.TrimSpace(start)
	switch {
	case bytes.HasPrefix(start, []byte(zstdMagic)):
		return CompressedFile, text, nil
	case bytes.HasPrefix(start, []byte(`{"seq":`)):
		return ExportFile, text, nil
	case bytes.HasPrefix(start, []byte("{")):
		return ReceiptFile, text, nil
	case bytes.HasPrefix(start, []byte(checkpointTitle)):
		return CheckpointFile, text, nil
	default:
		return Unknown, text, nil
	}
}

// An ExportCheck says what a JSON Lines export should be. This is not taken from the file itself,
// because a file that has lost records could then claim to be a resumed or filtered export.
// The one exception is a start after archived records, since the installation has signed that.
type ExportCheck struct {
	Pinned Key
	// After is the record that it resumes after.
	After int64
	// Ledger means consents alone, each under its own checkpoint.
	Ledger bool
	// Kept are checkpoints from elsewhere, which it must reach and match. A ledger can match none.
	Kept []Checkpoint
	// Visit, if set, is called for each record that follows the one before. A later line may still fail.
	Visit func(audit.Record) error
}

// A Stretch is the run of records that an export was found to hold.
type Stretch struct {
	Records int64
	// Before is the record before the first. It means nothing for a ledger.
	Before audit.Head
	// AfterArchive is whether the first record has a signed statement that the earlier ones are archived.
	AfterArchive bool
	// Checkpoint is that of the last record.
	Checkpoint Checkpoint
}

// Verify checks an export in constant memory. A bad record is named by an *audit.BrokenError.
func (check ExportCheck) Verify(file io.Reader) (Stretch, error) {
	r := exportReader{ExportCheck: check, head: audit.Head{Seq: check.After}, signed: check.After}
	if err := r.checkKeptAreLater(); err != nil {
		return Stretch{}, err
	}
	lines := bufio.NewScanner(decoded(file))
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		if line := strings.TrimSpace(lines.Text()); line != "" {
			if err := r.read(line); err != nil {
				return Stretch{}, r.orReadError(lines.Err(), err)
			}
		}
	}
	if err := r.orReadError(lines.Err(), nil); err != nil {
		return Stretch{}, err
	}
	for _, kept := range check.Kept {
		if kept.Seq > r.head.Seq {
			// Each download is recorded, so a checkpoint that is taken just after an export is already beyond it.
			broken := kept.cutOff(r.head.Seq)
			broken.Cause += ", or the export is older than that checkpoint"
			return Stretch{}, broken
		}
	}
	if r.Records == 0 || r.Checkpoint.Seq != r.head.Seq {
		return Stretch{}, &audit.BrokenError{
			Seq:   r.head.Seq + 1,
			Cause: "is missing, or the log could not be signed: the export ends without a checkpoint",
		}
	}
	return r.Stretch, nil
}

// An exportReader is the state of Verify between lines.
type exportReader struct {
	ExportCheck
	Stretch
	tenantID string
	head     audit.Head
	// signed is the last record that matched a checkpoint.
	signed int64
	// key is that of the first signed note.
	key Key
}

// orReadError prefers an error in reading the file to another, which may be only about the line that it cut short.
func (r *exportReader) orReadError(readErr, other error) error {
	if readErr != nil {
		return fmt.Errorf("it cannot be read after record %d: %w", r.head.Seq, readErr)
	}
	return other
}

// checkKeptAreLater fails for a checkpoint from elsewhere that ends before the export starts.
func (r *exportReader) checkKeptAreLater() error {
	for _, kept := range r.Kept {
		if kept.Seq < r.After {
			const text = "%s ends at record %d, before this export starts: name the earlier files too"
			return fmt.Errorf(text, kept.name(), kept.Seq)
		}
	}
	return nil
}

// A line is one record of an export, with what the export added to it.
type line struct {
	audit.Record
	// note is its checkpoint, and start is the signed Start that it follows. Either may be empty.
	note, start string
}

// parseLine splits a line into the record, as it was hashed, and the members that the export added after it.
func parseLine(text string) (line, bool) {
	var l line
	var added struct {
		Hash       string `json:"hash"`
		Archived   string `json:"archived"`
		Checkpoint string `json:"checkpoint"`
	}
	cut := strings.LastIndex(text, `,"hash":"`)
	if cut < 0 {
		return l, false
	}
	if json.Unmarshal([]byte("{"+text[cut+1:]), &added, json.RejectUnknownMembers(true)) != nil {
		return l, false
	}
	l.JSON = text[:cut] + "}"
	l.note = added.Checkpoint
	l.start = added.Archived
	err := json.Unmarshal([]byte(l.JSON), &l.Event)
	l.Hash = added.Hash
	return l, err == nil
}

// read checks the next line: its place in the chain, its signatures, and any checkpoint for it.
func (r *exportReader) read(text string) error {
	l, ok := parseLine(text)
	if !ok {
		const cause = "cannot be read: its line was cut short, edited or reformatted"
		return &audit.BrokenError{Seq: r.head.Seq + 1, Cause: cause}
	}
	r.tenantID = cmp.Or(r.tenantID, l.TenantID)
	if l.start != "" {
		if err := r.readStart(l); err != nil {
			return err
		}
	}
	nextInLedger := r.Ledger && l.Seq > r.head.Seq
	firstResumed := r.Records == 0 && r.After > 0
	if nextInLedger || firstResumed {
		// The record before is not in the file, so its hash is taken from this one.
		previous, _ := hex.DecodeString(l.PrevHash) // If this is not a hash, Next fails below.
		copy(r.head.Hash[:], previous)
		if r.Ledger {
			r.head.Seq = l.Seq - 1
			r.signed = l.Seq - 1
		} else if err := r.compare(r.Kept...); err != nil && l.Seq == r.After+1 {
			return err
		}
	}
	if l.Seq <= r.head.Seq && r.Records > 0 {
		return &audit.BrokenError{
			Seq:   l.Seq,
			Cause: fmt.Sprintf("is repeated or out of order: it comes after record %d", r.head.Seq),
		}
	}
	if r.Records == 0 {
		r.Before = r.head
	}
	hash, _ := hex.DecodeString(l.Hash)
	var err error
	r.head, err = r.head.Next(r.tenantID, l.Seq, l.JSON, hash)
	if err != nil {
		return err
	}
	r.Records++
	if err := r.checkSignatures(l); err != nil {
		return &audit.BrokenError{Seq: l.Seq, Cause: "does not verify: " + err.Error()}
	}
	if l.note != "" {
		if err := r.compare(r.Checkpoint); err != nil {
			return err
		}
	}
	if err := r.compare(r.Kept...); err != nil || r.Visit == nil {
		return err
	}
	return r.Visit(l.Record)
}

// readStart checks the signed Start on a line. On the first line of an export that is not resumed, it takes the place
// of After.
func (r *exportReader) readStart(l line) error {
	start, err := openStart(l.start, cmp.Or(r.Pinned, r.key))
	if err != nil {
		return &audit.BrokenError{Seq: l.Seq, Cause: "does not verify: " + err.Error()}
	}
	if start.TenantID != r.tenantID || start.Seq != l.Seq-1 || hex.EncodeToString(start.Hash[:]) != l.PrevHash {
		return &audit.BrokenError{Seq: l.Seq, Cause: "does not follow the archived records that its line names"}
	}
	r.key = start.Key
	if r.Records > 0 {
		return nil
	}
	r.AfterArchive = true
	if r.After > 0 {
		return nil
	}
	r.After = start.Seq
	r.head.Seq = start.Seq
	r.signed = start.Seq
	return r.checkKeptAreLater()
}

// checkSignatures checks the passkey's signature on a line, and its checkpoint's. It stores that checkpoint in r.
func (r *exportReader) checkSignatures(l line) (err error) {
	if r.Ledger || l.Event.Event == audit.Approved {
		if err := checkConsent(&l.Event); err != nil {
			return err
		}
	}
	if l.note == "" && r.Ledger {
		return errors.New("it has no checkpoint")
	}
	if l.note == "" {
		return nil
	}
	// If no key is pinned, every checkpoint must have the key of the first.
	r.Checkpoint, err = openCheckpoint(l.note, cmp.Or(r.Pinned, r.key))
	if err != nil {
		return err
	}
	r.key = r.Checkpoint.Key
	if r.Checkpoint.Seq != l.Seq {
		return fmt.Errorf("it has the checkpoint of record %d", r.Checkpoint.Seq)
	}
	return nil
}

// compare checks that checkpoints belong to this log, and that any for the current record has that record's hash.
func (r *exportReader) compare(checkpoints ...Checkpoint) error {
	for _, c := range checkpoints {
		switch {
		case c.TenantID != r.tenantID:
			return fmt.Errorf("%s is for the tenant %s, and the export is of %s", c.name(), c.TenantID, r.tenantID)
		case r.key != "" && c.Key != r.key:
			return fmt.Errorf("%s is from another installation than the export", c.name())
		case c.Seq != r.head.Seq:
			continue
		case c.Head != r.head:
			return c.rewritten(r.signed)
		default:
			r.signed = c.Seq
		}
	}
	return nil
}
