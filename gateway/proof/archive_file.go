package proof

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

// This file writes and reads one file of an archive. It is an export in JSON Lines, compressed with zstd.

const (
	// ArchiveSuffix ends the name of each file of an archive.
	ArchiveSuffix = ".jsonl.zst"
	// zstdMagic is how a file in zstd begins.
	zstdMagic = "\x28\xb5\x2f\xfd"
	// maxWindow bounds the memory that a compressed file can make its reader use. It is the zstd program's default.
	maxWindow = 128 << 20
)

// ArchiveName returns the name of the file that begins with a record. It does not say where the file ends, so two
// files in one folder cannot begin at the same record.
func ArchiveName(tenantID string, first int64) string {
	return fmt.Sprintf("%s-%012d%s", tenantID, first, ArchiveSuffix)
}

// errFileComplete ends the walk of WriteArchive.
var errFileComplete = errors.New("the file has its last record")

// WriteArchive writes the records after a start, up to an end that Trace has verified, and signs that end.
// It calls progress with the number of each record.
func (s *Signer) WriteArchive(
	ctx context.Context, w io.Writer, start Start, end audit.Head, progress func(seq int64),
) error {
	checkpoint, err := s.signHead(start.TenantID, end)
	if err != nil {
		return err
	}
	out, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	reached, err := audit.Walk(ctx, s.db, start.TenantID, start.Head, func(at audit.Head, record string) error {
		signed := ""
		if at.Seq == end.Seq {
			signed = checkpoint.Note
		}
		line := exportLine(record, hex.EncodeToString(at.Hash[:]), startNote(start.Archive, at.Seq), signed)
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
		progress(at.Seq)
		if at.Seq == end.Seq {
			return errFileComplete
		}
		return nil
	})
	if err != nil && !errors.Is(err, errFileComplete) {
		return err
	}
	if reached != end {
		return checkpoint.rewritten(start.Seq)
	}
	return out.Close()
}

// Trace verifies a log from its start to its latest checkpoint, and the records that are kept from before the start.
// It calls visit for each record on the way. What visit was given is verified only if Trace returns nil.
func (s *Signer) Trace(
	ctx context.Context, start Start, latest Checkpoint, visit func(at audit.Head, record string) error,
) error {
	if err := s.verifyKept(ctx, start); err != nil {
		return err
	}
	isMatched := latest.Head == start.Head
	end, err := audit.Walk(ctx, s.db, start.TenantID, start.Head, func(at audit.Head, record string) error {
		if at.Seq > latest.Seq {
			return nil
		}
		isMatched = at == latest.Head
		return visit(at, record)
	})
	switch {
	case err != nil || isMatched:
		return err
	case end.Seq < latest.Seq:
		return latest.cutOff(end.Seq)
	default:
		return latest.rewritten(start.Seq)
	}
}

// Decompressed returns the text of a file in zstd. Close it to free its memory.
func Decompressed(file io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}
