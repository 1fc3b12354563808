// Package proof lets the log be checked by somebody who does not trust its database.
//
// A record's hash covers every record before it, so a signed hash, a checkpoint, fixes the log up to there.
// Each consent gets a checkpoint of its own. Its receipt is the two together, whatever the log's length.
//
// When the oldest records are archived, a signed Start takes their place.
//
// A Signer makes proofs from the database. ReadCheckpoint, ReadReceipt, ExportCheck and ArchiveCheck need no database.
package proof

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/countersign-mcp/countersign/gateway/audit"
)

const (
	checkpointTitle  = "Countersign checkpoint v1"
	checkpointLayout = checkpointTitle + "\ntenant %s\nrecords %d\nhash %x\nsigned %s\nkey %s\n"

	// maxSmallFile bounds a key, a checkpoint or a receipt.
	maxSmallFile = 1 << 20
)

// A Key is an installation's public key, in the format of note.NewVerifier.
// Where a Key is called pinned, a proof must be signed by it. If it is empty, any key is accepted.
type Key string

// ReadKey reads a Key as it was saved or pasted.
func ReadKey(r io.Reader) (Key, error) {
	text, err := readSmall(r)
	if err != nil {
		return "", err
	}
	if _, err := note.NewVerifier(text); err != nil {
		return "", errors.New("it is not a public key, which is one line that starts with " + keyName + "+")
	}
	return Key(text), nil
}

// A Checkpoint is an installation's signed statement that a tenant's log had a certain hash at a certain record.
type Checkpoint struct {
	TenantID string
	audit.Head
	SignedAt time.Time
	Key      Key
	// Note is all of the above, with the signature.
	Note string
}

// text returns the part of the note that is signed.
func (c Checkpoint) text() string {
	return fmt.Sprintf(checkpointLayout, c.TenantID, c.Seq, c.Hash, c.SignedAt.UTC().Format(time.RFC3339), c.Key)
}

// ReadCheckpoint reads a checkpoint that was kept in a file, or that of a receipt, and checks its signature.
func ReadCheckpoint(r io.Reader, pinned Key) (Checkpoint, error) {
	text, err := readSmall(r)
	if err != nil {
		return Checkpoint{}, err
	}
	if strings.HasPrefix(text, "{") {
		receipt, err := ReadReceipt(strings.NewReader(text), pinned)
		return receipt.Checkpoint, err
	}
	// Mail and editors change the space around lines, and none of it means anything.
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		line = strings.Join(strings.Fields(line), " ")
		if line != "" {
			lines = append(lines, line)
		}
	}
	// The last line is the signature, which follows an empty line.
	last := max(len(lines)-1, 0)
	body := strings.Join(lines[:last], "\n")
	signature := strings.Join(lines[last:], "")
	return openCheckpoint(body+"\n\n"+signature+"\n", pinned)
}

// openCheckpoint checks a note against the key that it names, which must be the pinned one if there is one.
func openCheckpoint(signed string, pinned Key) (Checkpoint, error) {
	if !strings.HasPrefix(signed, checkpointTitle+"\n") {
		return Checkpoint{}, fmt.Errorf("a checkpoint starts with the line %q, and this does not", checkpointTitle)
	}
	c := Checkpoint{Note: signed}
	var hash []byte
	var at string
	_, scanErr := fmt.Sscanf(signed, checkpointLayout, &c.TenantID, &c.Seq, &hash, &at, &c.Key)
	copy(c.Hash[:], hash)
	c.SignedAt, _ = time.Parse(time.RFC3339, at) // the text is compared below
	verifier, err := note.NewVerifier(string(c.Key))
	if scanErr != nil || err != nil {
		return Checkpoint{}, errors.New("the checkpoint is incomplete or has been altered")
	}
	if pinned != "" && c.Key != pinned {
		return Checkpoint{}, fmt.Errorf("the checkpoint is from another installation: its key is %s, not %s", c.Key, pinned)
	}
	if !isSigned(c.Note, c.text(), verifier) {
		return Checkpoint{}, errors.New("the checkpoint has been altered: it does not match its signature")
	}
	return c, nil
}

// isSigned reports whether a note is exactly a text with one valid signature.
// The note format alone would also accept further lines, and other spellings of the signature.
func isSigned(signed, text string, verifier note.Verifier) bool {
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return false
	}
	signature, err := base64.StdEncoding.DecodeString(opened.Sigs[0].Base64)
	if err != nil {
		return false
	}
	return signed == fmt.Sprintf("%s\n— %s %s\n", text, verifier.Name(), base64.StdEncoding.EncodeToString(signature))
}

// cutOff is the error for a log that ends before the checkpoint.
func (c Checkpoint) cutOff(length int64) *audit.BrokenError {
	return &audit.BrokenError{
		Seq:   length + 1,
		Cause: fmt.Sprintf("is missing: the end was cut off, since %s covers %d records", c.name(), c.Seq),
	}
}

// rewritten is the error for a chain that leads to another hash than the checkpoint's.
// The chain is known to be right up to the record good.
func (c Checkpoint) rewritten(good int64) *audit.BrokenError {
	cause := "has been rewritten: it does not match " + c.name()
	if good+1 < c.Seq {
		cause = fmt.Sprintf("or a later one, up to %d, has been rewritten: they do not match %s", c.Seq, c.name())
	}
	return &audit.BrokenError{Seq: min(good+1, c.Seq), Cause: cause}
}

func (c Checkpoint) name() string { return "the checkpoint of " + c.SignedAt.Format(time.RFC3339) }

// decoded reads a text file with or without a byte order mark.
func decoded(r io.Reader) *bufio.Reader {
	return bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
}

// readSmall reads a text file of at most maxSmallFile bytes, and trims the space around it.
func readSmall(r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(decoded(r), maxSmallFile+1))
	if len(text) > maxSmallFile {
		return "", errors.New("it is over 1 MiB, which no key, checkpoint or receipt is")
	}
	return strings.TrimSpace(string(text)), err
}
