package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/store"
)

// This file is the part of audit verify that checks the files of an archive: alone, or against the data folder.

// isFolder reports whether a path names a folder. Any error shows when the path is opened.
func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// describeArchives lists the files that some paths name, and gives those of each tenant in that order.
func describeArchives(paths []string) (byTenant [][]proof.ArchiveFile, err error) {
	for _, path := range paths {
		names := []string{path}
		if isFolder(path) {
			names, err = proof.ListArchive(path)
			if err != nil {
				return nil, err
			}
		}
		for _, name := range names {
			file, err := proof.DescribeArchiveFile(name)
			if err != nil {
				return nil, err
			}
			i := indexOfTenant(byTenant, file.TenantID)
			if i < 0 {
				i = len(byTenant)
				byTenant = append(byTenant, nil)
			}
			byTenant[i] = append(byTenant[i], file)
		}
	}
	return byTenant, nil
}

func indexOfTenant(byTenant [][]proof.ArchiveFile, tenantID string) int {
	return slices.IndexFunc(byTenant, func(files []proof.ArchiveFile) bool { return files[0].TenantID == tenantID })
}

// checkArchive runs a check on one tenant's files, and shows its progress.
func checkArchive(
	ctx context.Context, progress store.Progress, check proof.ArchiveCheck, files []proof.ArchiveFile,
) (proof.Stretch, error) {
	check.Progress = func(done int64) { progress.Report("verifying the archive", done, int64(len(files))) }
	defer check.Progress(int64(len(files)))
	found, err := check.Verify(ctx, files)
	if errors.Is(err, proof.ErrLateStart) {
		return found, fmt.Errorf("%w\nIf the earlier files are kept elsewhere, name them too, or give --after %d",
			err, files[0].First-1)
	}
	return found, err
}

// verifyArchives checks several files or folders with no data folder. It prints only if all of them verify.
func (c *auditVerifyCommand) verifyArchives(ctx context.Context, g *globals, pinned proof.Key) error {
	kept, err := c.keptCheckpoints(pinned)
	if err != nil {
		return err
	}
	byTenant, err := describeArchives(c.Files)
	if err != nil {
		return err
	}
	for i, checkpoint := range kept {
		if indexOfTenant(byTenant, checkpoint.TenantID) < 0 {
			return fmt.Errorf("%s is for the tenant %s, and no file is", c.Checkpoint[i], checkpoint.TenantID)
		}
	}
	var report strings.Builder
	signer := pinned
	for _, files := range byTenant {
		check := proof.ArchiveCheck{Pinned: signer, After: int64(c.After)}
		check.Kept = slices.DeleteFunc(slices.Clone(kept), func(k proof.Checkpoint) bool {
			return k.TenantID != files[0].TenantID
		})
		found, err := checkArchive(ctx, g.progress, check, files)
		if err != nil {
			return err
		}
		signer = cmp.Or(signer, found.Checkpoint.Key)
		printStretch(&report, found, " in "+counted(len(files), "file"), check.Kept)
	}
	return printVerified(g.stdout, strings.Join(c.Files, ", "), pinned, signer, report.String())
}

// verifyJoin checks that a tenant's files verify, and end where its log starts. Without --archive it does so only for
// checkpoints of archived records, and looks for the files where they were written.
func (c *auditVerifyCommand) verifyJoin(
	ctx context.Context, w io.Writer, in *installation, log proof.Verified, named [][]proof.ArchiveFile,
) error {
	start := log.Start
	check := proof.ArchiveCheck{Pinned: in.signer.Key(), After: int64(c.After), Kept: log.Archived}
	var files []proof.ArchiveFile
	i := indexOfTenant(named, start.TenantID)
	switch {
	case i >= 0:
		files = named[i]
	case start.Seq == 0:
		return nil
	case len(c.Archive) > 0:
		return fmt.Errorf("a file is missing: --archive has none with records 1 to %d of the tenant %s",
			start.Seq, start.TenantID)
	case len(log.Archived) == 0:
		fmt.Fprintln(w, "The files of the archived records were not checked: name their folder with --archive.")
		return nil
	default:
		var err error
		files, err = filesAsWritten(ctx, in, log)
		if err != nil {
			return err
		}
		check.After = files[0].First - 1
	}
	found, err := checkArchive(ctx, in.db.Progress, check, files)
	if err != nil {
		return err
	}
	last := files[len(files)-1]
	if found.Checkpoint.Seq < start.Seq {
		return fmt.Errorf("a file is missing: %s, with records from %d. %s is the last, and the log starts at record %d",
			proof.ArchiveName(start.TenantID, found.Checkpoint.Seq+1), found.Checkpoint.Seq+1, last.Path, start.Seq+1)
	}
	// The files go past the start if a run was killed, or if an earlier backup has been restored.
	if err := in.signer.Compare(ctx, found.Checkpoint); err != nil {
		return fmt.Errorf("%s does not join on to the log, as after a restore it may not: %w", last.Path, err)
	}
	fmt.Fprintf(w, "Verified the archive: records %d to %d in %s. It joins on to the log.\n",
		found.Before.Seq+1, found.Checkpoint.Seq, counted(len(files), "file"))
	return nil
}

// filesAsWritten returns the files from that of the oldest archived checkpoint on, from where they were written.
func filesAsWritten(ctx context.Context, in *installation, log proof.Verified) ([]proof.ArchiveFile, error) {
	oldest := slices.MinFunc(log.Archived, func(a, b proof.Checkpoint) int { return cmp.Compare(a.Seq, b.Seq) })
	paths, err := in.db.Read.ListArchivePaths(ctx, oldest.TenantID, oldest.Seq)
	if err != nil {
		return nil, fmt.Errorf("listing the archive's files: %w", err)
	}
	files := make([]proof.ArchiveFile, len(paths))
	for i, path := range paths {
		files[i], err = proof.DescribeArchiveFile(path)
		if err != nil {
			return nil, fmt.Errorf("%w, so only the archive's files can be compared with it. "+
				"Name their folder with --archive: %w",
				proof.ArchivedCheckpointError{Checkpoint: oldest, Through: log.Start.Seq}, err)
		}
	}
	return files, nil
}
