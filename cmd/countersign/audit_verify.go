package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/countersign-mcp/countersign/gateway/audit"
	"github.com/countersign-mcp/countersign/gateway/proof"
	"github.com/countersign-mcp/countersign/gateway/snapshot"
)

// auditVerifyCommand checks the logs in the data folder or, if files are named, a receipt, an export or an
// archive.
//
//nolint:lll // a struct tag cannot be wrapped
type auditVerifyCommand struct {
	Files      []string     `arg:"" optional:"" name:"file" help:"A receipt, a JSON Lines export, - for standard input, or an archive's folder or files in order. They are checked with no data folder."`
	Archive    []string     `placeholder:"DIR" sep:"none" env:"-" help:"Also check the archive in this folder, and that it joins on to the log in the data folder."`
	Checkpoint []string     `placeholder:"FILE" sep:"none" xor:"reach" help:"A checkpoint or receipt that was kept elsewhere. The log or export must still hold all that it covers."`
	PublicKey  *string      `placeholder:"KEY" help:"The installation's public key, or a file that holds it."`
	After      recordNumber `placeholder:"SEQ" help:"The export resumes, or the archive begins, after this record."`
	Ledger     bool         `xor:"reach" help:"The export is of the ledger."`
	Tenant     string       `placeholder:"NAME" help:"Check only this tenant's log in the data folder."`
}

func (c *auditVerifyCommand) Validate() error {
	switch {
	case len(c.Files) == 0 && (c.After > 0 && len(c.Archive) == 0 || c.Ledger):
		return errors.New("--after and --ledger describe an export: name its file")
	case len(c.Files) > 0 && len(c.Archive) > 0:
		return errors.New("--archive is for checking the data folder. To check an archive without that, name only its folder")
	case c.namesSeveralFiles() && (c.Ledger || slices.Contains(c.Files, "-")):
		return errors.New("an export of the ledger, or standard input, must be the only file")
	default:
		return nil
	}
}

func (c *auditVerifyCommand) namesSeveralFiles() bool {
	return len(c.Files) > 1 || len(c.Files) == 1 && isFolder(c.Files[0])
}

func (c *auditVerifyCommand) Run(ctx context.Context, g *globals) error {
	pinned, err := c.pinnedKey()
	if err != nil {
		return fmt.Errorf("--public-key: %w", err)
	}
	if c.namesSeveralFiles() {
		return c.verifyArchives(ctx, g, pinned)
	}
	if len(c.Files) == 1 {
		return c.verifyFile(ctx, g, pinned)
	}
	return g.withExisting(ctx, func(in *installation) error { return c.verifyFolder(ctx, g.stdout, in, pinned) })
}

// pinnedKey returns the key that --public-key holds or names the file of, or "" if the flag is not given.
func (c *auditVerifyCommand) pinnedKey() (proof.Key, error) {
	if c.PublicKey == nil {
		return "", nil
	}
	key, keyErr := proof.ReadKey(strings.NewReader(*c.PublicKey))
	if keyErr == nil {
		return key, nil
	}
	file, err := os.Open(*c.PublicKey)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no file has that name, and %w", keyErr)
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	return proof.ReadKey(file)
}

// keptCheckpoints reads the files given with --checkpoint, and checks their signatures.
func (c *auditVerifyCommand) keptCheckpoints(pinned proof.Key) ([]proof.Checkpoint, error) {
	kept := make([]proof.Checkpoint, len(c.Checkpoint))
	for i, name := range c.Checkpoint {
		file, err := os.Open(name) //nolint:gosec // the user's own argument
		if err != nil {
			return nil, fmt.Errorf("--checkpoint: %w", err)
		}
		kept[i], err = proof.ReadCheckpoint(file, pinned)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%s does not verify: %w", name, err)
		}
	}
	return kept, nil
}

// verifyFolder checks the log of each tenant, or of the one in --tenant. It goes on after a log that fails.
func (c *auditVerifyCommand) verifyFolder(ctx context.Context, w io.Writer, in *installation, pinned proof.Key) error {
	if pinned != "" && pinned != in.signer.Key() {
		return fmt.Errorf("the data folder is another installation's: its key is %s, not %s", in.signer.Key(), pinned)
	}
	kept, err := c.keptCheckpoints(in.signer.Key())
	if err != nil {
		return err
	}
	tenants, err := in.cache.All(ctx)
	if err != nil {
		return err
	}
	several := len(tenants) > 1
	if c.Tenant != "" || len(tenants) == 0 {
		tenant, err := in.tenant(ctx, c.Tenant)
		if err != nil {
			return err
		}
		tenants = []*snapshot.Snapshot{tenant}
	}
	var failures []error
	keptOf := map[string][]proof.Checkpoint{}
	for i, checkpoint := range kept {
		keptOf[checkpoint.TenantID] = append(keptOf[checkpoint.TenantID], checkpoint)
		if !slices.ContainsFunc(tenants, func(t *snapshot.Snapshot) bool { return t.ID == checkpoint.TenantID }) {
			failures = append(failures, fmt.Errorf("%s is for the tenant %s, which is missing or was not asked for",
				c.Checkpoint[i], checkpoint.TenantID))
		}
	}
	archives, err := describeArchives(c.Archive)
	if err != nil {
		return err
	}
	for _, files := range archives {
		isKnown := slices.ContainsFunc(tenants, func(t *snapshot.Snapshot) bool { return t.ID == files[0].TenantID })
		if !isKnown && c.Tenant == "" {
			failures = append(failures, fmt.Errorf("%s is of the tenant %s, which is missing", files[0].Path, files[0].TenantID))
		}
	}
	for _, tenant := range tenants {
		log := "the log"
		if several {
			log += " of " + tenant.Name
		}
		found, err := in.signer.Verify(ctx, tenant.ID, keptOf[tenant.ID]...)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s does not verify: %w", log, err))
			continue
		}
		printLog(w, log, found)
		if err := c.verifyJoin(ctx, w, in, found, archives); err != nil {
			failures = append(failures, fmt.Errorf("the archive of %s cannot be verified: %w", log, err))
			continue
		}
		printKept(w, keptOf[tenant.ID], "records could have been cut off together with their checkpoints")
	}
	return errors.Join(failures...)
}

// printLog says what a log in the data folder was found to hold.
func printLog(w io.Writer, name string, log proof.Verified) {
	start := log.Start
	fmt.Fprintf(w, "Verified %s: %s, ending in hash %x\n", name, counted(log.End.Seq-start.Seq, "record"), log.End.Hash)
	if start.Seq > 0 {
		fmt.Fprintf(w, "It starts at record %d. The installation has signed that the earlier ones, to %s, are archived.\n",
			start.Seq+1, start.Until.Format(time.RFC3339))
		fmt.Fprintf(w, "Verified those of them that stay in the database, such as consents: %s.\n",
			counted(start.Kept.Count, "record"))
	}
	if log.Latest.Seq > 0 {
		fmt.Fprintf(w, "It matches its latest stored checkpoint: %s.\n", describeCheckpoint(log.Latest))
	}
}

// verifyFile checks a receipt or an export. It prints what the file proves only if all of it verifies.
func (c *auditVerifyCommand) verifyFile(ctx context.Context, g *globals, pinned proof.Key) error {
	kept, err := c.keptCheckpoints(pinned)
	if err != nil {
		return err
	}
	name, from := "standard input", g.stdin
	if c.Files[0] != "-" {
		file, err := os.Open(c.Files[0])
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		name, from = c.Files[0], g.progress.Reader("verifying the file", file, info.Size())
	}
	source := interruptible(ctx, from)
	defer source.Close()
	kind, text, err := proof.Identify(source)
	var report strings.Builder
	var signer proof.Key
	switch {
	case err != nil:
		return err
	case kind == proof.ExportFile:
		signer, err = c.verifyExport(&report, text, pinned, kept)
	case kind == proof.CompressedFile:
		signer, err = c.verifyCompressed(&report, text, pinned, kept)
	case kind == proof.CheckpointFile:
		return fmt.Errorf("%s is a checkpoint: give it with --checkpoint, to check the log or an export against it", name)
	case kind == proof.Unknown:
		return fmt.Errorf("%s is neither a receipt nor an export with records in JSON Lines; "+
			"a CSV export cannot be verified", name)
	case len(kept) > 0:
		return errors.New("only the log can link a receipt to another checkpoint: " +
			"verify the log or an export, and give both with --checkpoint")
	default:
		signer, err = verifyReceipt(&report, text, pinned)
	}
	if err != nil {
		return fmt.Errorf("%s does not verify: %w", name, err)
	}
	return printVerified(g.stdout, name, pinned, signer, report.String())
}

// printVerified prints a report on files that verify, under a heading that says whether their signer was checked.
func printVerified(w io.Writer, name string, pinned, signer proof.Key, report string) error {
	heading := fmt.Sprintf("Verified %s. It is signed by the public key that you gave.\n\n", name)
	if pinned == "" {
		heading = fmt.Sprintf("%s is consistent, but WHO SIGNED IT IS NOT CHECKED: "+
			"no public key was given, and anybody can make such a file.\n"+
			"Get the key from the installation (countersign audit key) and give it with --public-key. "+
			"The file names this one:\n  %s\n\n", name, signer)
	}
	_, err := io.WriteString(w, visible(heading+report))
	return err
}

// verifyCompressed is verifyExport for one file of an archive.
func (c *auditVerifyCommand) verifyCompressed(
	w io.Writer, file io.Reader, pinned proof.Key, kept []proof.Checkpoint,
) (proof.Key, error) {
	text, err := proof.Decompressed(file)
	if err != nil {
		return "", err
	}
	defer text.Close()
	return c.verifyExport(w, text, pinned, kept)
}

// verifyExport checks an export, writes what it proves to w, and returns the key that signed it.
func (c *auditVerifyCommand) verifyExport(
	w io.Writer,
	file io.Reader,
	pinned proof.Key,
	kept []proof.Checkpoint,
) (proof.Key, error) {
	found, err := proof.ExportCheck{Pinned: pinned, After: int64(c.After), Ledger: c.Ledger, Kept: kept}.Verify(file)
	if broken, ok := errors.AsType[*audit.BrokenError](err); ok && broken.Gap && !c.Ledger {
		return "", fmt.Errorf("%w\nA resumed export needs --after, and one of the ledger --ledger. "+
			"Any other filter leaves gaps, and cannot be verified", err)
	}
	if err != nil {
		return "", err
	}
	end := found.Checkpoint
	if c.Ledger {
		fmt.Fprintf(w, "It holds %s of the tenant %s, each under its own checkpoint.\n",
			counted(found.Records, "consent"), end.TenantID)
		fmt.Fprintln(w, "It does not prove that no consent was left out: only an export of the whole log does.")
		return end.Key, nil
	}
	printStretch(w, found, "", kept)
	return end.Key, nil
}

// printStretch says which records an export or an archive holds. Where says in how many files, or is empty.
func printStretch(w io.Writer, found proof.Stretch, where string, kept []proof.Checkpoint) {
	end := found.Checkpoint
	fmt.Fprintf(w, "It holds records %d to %d of the tenant %s%s, ending in hash %x\n",
		found.Before.Seq+1, end.Seq, end.TenantID, where, end.Hash)
	if found.AfterArchive {
		fmt.Fprintln(w, "The installation has signed that the earlier records are archived. Their files were not checked.")
	}
	fmt.Fprintf(w, "It matches its own checkpoint: %s.\n", describeCheckpoint(end))
	printKept(w, kept, "the log could have had later records")
}

// verifyReceipt checks a receipt, writes what it proves to w, and returns the key that signed it.
func verifyReceipt(w io.Writer, file io.Reader, pinned proof.Key) (proof.Key, error) {
	r, err := proof.ReadReceipt(file, pinned)
	if err != nil {
		return "", err
	}
	// A name is quoted, so that it cannot pass for a line of this report.
	fact := func(label, format string, values ...any) {
		fmt.Fprintf(w, "  %-10s %s\n", label, fmt.Sprintf(format, values...))
	}
	c := r.Consent
	fact("Consent", "%s, to the request %s", c.ID, r.ConfirmationID)
	fact("Approver", "%q (%s), at %s", r.UserName, r.UserID, r.CreatedAt.Format(time.RFC3339))
	fact("Call", "%q on %q, by %q for %q", r.Tool, r.Server, r.AgentName, c.RequesterUserName)
	fact("Validity", "%s, until %s", c.Validity, c.ExpiresAt.Format(time.RFC3339))
	if !r.Limits.IsZero() {
		fact("Limits", "%s", r.Limits)
	}
	fact("Method", "%s", c.Method)
	if c.Passkey != nil {
		fact("Passkey", "%s, at %q", c.Passkey.Fingerprint(), c.Passkey.Origin)
	}
	fact("Log", "the tenant %s, %s", r.TenantID, describeCheckpoint(r.Checkpoint))
	proves := "It proves"
	if pinned == "" {
		proves = "If that key is the installation's, it proves"
	}
	fmt.Fprintf(w, "\n%s:\n  - %s\n", proves, strings.Join(proof.Proves(c.Method), "\n  - "))
	fmt.Fprintf(w, "It does not prove:\n  - %s\n", strings.Join(proof.DoesNotProve(c.Method), "\n  - "))
	return r.Checkpoint.Key, nil
}

func describeCheckpoint(c proof.Checkpoint) string {
	return fmt.Sprintf("record %d, signed %s", c.Seq, c.SignedAt.Format(time.RFC3339))
}

// printKept lists the checkpoints that were matched. If none was given, it says what could otherwise have happened.
func printKept(w io.Writer, kept []proof.Checkpoint, otherwise string) {
	for _, c := range kept {
		fmt.Fprintf(w, "It matches the checkpoint that you kept: %s.\n", describeCheckpoint(c))
	}
	if len(kept) == 0 {
		fmt.Fprintf(w, "No checkpoint from elsewhere was given (--checkpoint), so %s.\n", otherwise)
	}
}
