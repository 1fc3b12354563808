package proof

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

// This file verifies several files as one log, with no database: those of an archive, and exports of what remains.

// An ArchiveFile is a file with records in JSON Lines, which may be compressed. Its first line says which they are.
type ArchiveFile struct {
	Path     string
	TenantID string
	First    int64
}

// ListArchive returns the files of the archives in a folder, in the order of their names.
func ListArchive(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ArchiveSuffix) && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no file of an archive: their names end in %s", folder, ArchiveSuffix)
	}
	return paths, nil
}

// DescribeArchiveFile reads a file's first line. It verifies nothing.
func DescribeArchiveFile(path string) (ArchiveFile, error) {
	file := ArchiveFile{Path: path}
	err := readRecords(path, func(text io.Reader) error {
		lines := bufio.NewScanner(text)
		lines.Buffer(nil, maxLine)
		lines.Scan()
		first, ok := parseLine(strings.TrimSpace(lines.Text()))
		if !ok {
			return cmp.Or(lines.Err(), errors.New("its first line is not a record of the log"))
		}
		file.TenantID = first.TenantID
		file.First = first.Seq
		return nil
	})
	if err != nil && !errors.As(err, new(*fs.PathError)) {
		return file, fmt.Errorf("%s does not verify: %w", path, err)
	}
	return file, err
}

// readRecords opens a file, and gives its text to read. It decompresses a file that is compressed.
func readRecords(path string, read func(io.Reader) error) error {
	file, err := os.Open(path) //nolint:gosec // the user's own argument
	if err != nil {
		return err
	}
	defer file.Close()
	kind, text, err := Identify(file)
	if err != nil {
		return err
	}
	if kind != CompressedFile {
		return read(text)
	}
	plain, err := Decompressed(text)
	if err != nil {
		return err
	}
	defer plain.Close()
	return read(plain)
}

// VerifyFile is Verify for a file that may be compressed.
func (check ExportCheck) VerifyFile(path string) (found Stretch, err error) {
	err = readRecords(path, func(text io.Reader) error {
		found, err = check.Verify(text)
		return err
	})
	if err != nil {
		return Stretch{}, fmt.Errorf("%s does not verify: %w", path, err)
	}
	return found, nil
}

// An ArchiveCheck says what some files of one tenant's log should be.
type ArchiveCheck struct {
	Pinned Key
	// After is the record before the first file.
	After int64
	// Kept are checkpoints from elsewhere, which the files must reach and match.
	Kept []Checkpoint
	// Progress, if set, is called before each file with the number of those that are done.
	Progress func(done int64)
}

// ErrLateStart is part of the error for files that lack the first records that were asked for.
var ErrLateStart = errors.New("a file is missing")

// Verify checks each file, and that each continues the one before it. It returns the Stretch of them all.
func (check ArchiveCheck) Verify(ctx context.Context, files []ArchiveFile) (Stretch, error) {
	for _, kept := range check.Kept {
		if kept.Seq < check.After {
			return Stretch{}, fmt.Errorf("%s ends at record %d, before these files start", kept.name(), kept.Seq)
		}
	}
	whole := Stretch{Checkpoint: Checkpoint{Head: audit.Head{Seq: check.After}, Key: check.Pinned}}
	for i, file := range files {
		if check.Progress != nil {
			check.Progress(int64(i))
		}
		before := whole.Checkpoint
		if err := checkPlace(files, i, before.Seq); err != nil {
			return Stretch{}, err
		}
		one := ExportCheck{Pinned: before.Key, After: before.Seq, Visit: func(audit.Record) error { return ctx.Err() }}
		for _, kept := range check.Kept {
			inLaterFile := i+1 < len(files) && kept.Seq >= files[i+1].First
			if kept.Seq >= before.Seq && !inLaterFile {
				one.Kept = append(one.Kept, kept)
			}
		}
		found, err := one.VerifyFile(file.Path)
		if err != nil {
			return Stretch{}, err
		}
		if i == 0 {
			whole = found
			continue
		}
		if found.Before != before.Head {
			return Stretch{}, fmt.Errorf("%s does not continue %s: they have different hashes for record %d, "+
				"so they are of different logs, or of one log before and after a restore",
				file.Path, files[i-1].Path, before.Seq)
		}
		whole.Records += found.Records
		whole.Checkpoint = found.Checkpoint
	}
	return whole, nil
}

// checkPlace fails unless the file at an index begins right after a record.
func checkPlace(files []ArchiveFile, i int, after int64) error {
	file := files[i]
	due := slices.IndexFunc(files[i:], func(f ArchiveFile) bool { return f.First == after+1 })
	name := ArchiveName(file.TenantID, after+1)
	switch {
	case due == 0:
		return nil
	case due > 0 && file.First > after:
		return fmt.Errorf("%s is out of order: it begins at record %d, and %s, which comes later, at record %d",
			file.Path, file.First, files[i+due].Path, after+1)
	case file.First > after && i == 0:
		return fmt.Errorf("%w: %s, with records from %d. The first file is %s, which begins at record %d",
			ErrLateStart, name, after+1, file.Path, file.First)
	case file.First > after:
		return fmt.Errorf("a file is missing: %s, with records from %d. %s ends at record %d, and %s begins at record %d",
			name, after+1, files[i-1].Path, after, file.Path, file.First)
	case i == 0:
		return fmt.Errorf("%s begins at record %d, and not after record %d", file.Path, file.First, after)
	default:
		return fmt.Errorf("%s is repeated or out of order: it begins at record %d, and %s before it ends at record %d",
			file.Path, file.First, files[i-1].Path, after)
	}
}
