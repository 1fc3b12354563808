package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// This file replaces the master key. The order of the steps makes that safe at any crash:
//
//  1. One transaction encrypts every value again, and names the new key as the database's.
//  2. Before that commits, the new key is durable in a file of its own.
//  3. After it commits, the key is moved into KeyFile. If the process dies first, the next Open does that.
//  4. The database's files are rewritten, so that they keep nothing that the old key opens.

// A Rotation says how to replace the key.
type Rotation struct {
	// To is the new key. If it is nil, a random one is made.
	To *Keys
	// KeepUnreadable leaves a value that cannot be decrypted as it is. Otherwise such a value stops the rotation.
	KeepUnreadable bool
	// Record runs at the end of the rotation's transaction. The store's Keys are then the new ones.
	Record func(*Tx) error

	// step is runStep, except in tests.
	step stepRunner
}

// A stepRunner runs one step that changes what is stored.
type stepRunner func(name string, do func() error) error

// runStep adds a step's name to its error.
func runStep(name string, do func() error) error {
	if err := do(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Rotated is what a rotation has done.
type Rotated struct {
	// Old and New are the fingerprints of the keys.
	Old, New string
	// Values is how many were encrypted again.
	Values int64
	// Unreadable are the values that the old key did not open.
	Unreadable Unreadable
	// KeyPath is the file that has the new key. It is not KeyFile if that is read-only.
	KeyPath string
	// OldKeyPath is the file in which the old key has been kept, or "".
	OldKeyPath string
	// OldCopies are the folders in which a restore or a move has set data aside. They are as they were.
	OldCopies []string
}

// Unreadable counts values that cannot be decrypted, and names the first few.
type Unreadable struct {
	Count int64
	Rows  []string
}

const maxNamedRows = 20

func (u *Unreadable) add(row string) {
	u.Count++
	if len(u.Rows) < maxNamedRows {
		u.Rows = append(u.Rows, row)
	}
}

// String has an indented line for each named row.
func (u Unreadable) String() string {
	text := "  " + strings.Join(u.Rows, "\n  ")
	if more := u.Count - int64(len(u.Rows)); more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return text
}

var (
	// ErrUnreadable means that a rotation was undone because of values that cannot be decrypted.
	ErrUnreadable = errors.New("the key does not decrypt these values, so they were damaged or altered")
	// ErrKeyReadOnly means that a random key was not made, because KeyFile could not have taken it.
	ErrKeyReadOnly = errors.New(KeyFile + " is read-only")
)

// RotateKey replaces the master key, and encrypts every stored value again. It ends all browser sessions.
// The store must come from OpenAlone, and have no other user meanwhile. After an error it must be closed.
// Whether it fails or the process dies, the data is whole, under the old key or the new one, and Open finds that key.
func (s *Store) RotateKey(ctx context.Context, r Rotation) (Rotated, error) {
	if r.step == nil {
		r.step = runStep
	}
	next, err := s.nextKeys(r.To)
	if err != nil {
		return Rotated{}, err
	}
	done := Rotated{Old: s.Keys.Fingerprint(), New: next.Fingerprint()}
	if err := s.commitRotation(ctx, r, next, &done); err != nil {
		return Rotated{}, err
	}
	if err := s.finishRotation(ctx, r.step, &done); err != nil {
		return Rotated{}, fmt.Errorf("the data has the new key %s and is whole, but the rotation did not finish: %w. "+
			"Rotate again, so that nothing under the old key is left", done.New, err)
	}
	return done, nil
}

// nextKeys returns the keys that a rotation leads to, unless that rotation must not be made.
func (s *Store) nextKeys(to *Keys) (*Keys, error) {
	switch {
	case !s.alone:
		return nil, errors.New("the store was not opened alone")
	case to == nil:
		// The only copy of a random key would be in a folder that may not outlast this process, as in a container.
		file, err := openWritable(filepath.Join(s.Dir, KeyFile), os.O_WRONLY)
		if err != nil {
			return nil, fmt.Errorf("%w (%w)", ErrKeyReadOnly, err)
		}
		return s.Keys.successor(randomKey()), file.Close()
	case to.check() == s.Keys.check():
		return nil, fmt.Errorf("the key %s is the one in use already: give another", to.Fingerprint())
	case s.Keys.Replaces(to):
		return nil, fmt.Errorf("the key %s has been replaced before: give a new one", to.Fingerprint())
	}
	next := s.Keys.successor(to.master)
	// A restored backup takes the key of later data, which may have retired keys that the backup never had.
	next.history.Retired = append(next.history.Retired, to.history.Retired...)
	slices.Sort(next.history.Retired)
	next.history.Retired = slices.Compact(next.history.Retired)
	return next, nil
}

// commitRotation takes the first two steps, and gives the store the new keys.
func (s *Store) commitRotation(ctx context.Context, r Rotation, next *Keys, done *Rotated) error {
	old := *s.Keys
	mayHaveCommitted := false
	transaction := func(tx *Tx, direct DBTX) error {
		err := r.step("encrypting the data again", func() error { return s.encryptAgain(ctx, direct, next, done) })
		if err != nil {
			return err
		}
		if done.Unreadable.Count > 0 && !r.KeepUnreadable {
			return fmt.Errorf("%w:\n%s", ErrUnreadable, done.Unreadable)
		}
		*s.Keys = *next
		err = r.step("recording the rotation", func() error { return r.Record(tx) })
		if err != nil {
			return err
		}
		err = r.step("writing the new key", func() (err error) {
			done.KeyPath, err = saveKey(s.Dir, newKeyPrefix, next)
			return err
		})
		mayHaveCommitted = err == nil
		return err
	}
	err := r.step("committing", func() error {
		return s.Write(ctx, func(tx *Tx) error { return tx.asWholeCommit(transaction) })
	})
	if err == nil {
		s.keyGuard.expect(next)
		return nil
	}
	*s.Keys = old
	if mayHaveCommitted {
		return fmt.Errorf("the data is whole, but may have either key: %w. Keep %s, and rotate again", err, done.KeyPath)
	}
	return fmt.Errorf("the key was not rotated, and nothing has changed: %w", err)
}

// encryptAgain changes all in the database that depends on the key.
func (s *Store) encryptAgain(ctx context.Context, tx DBTX, next *Keys, done *Rotated) error {
	if s.postgres != nil {
		if err := lockKeyAlone(ctx, tx); err != nil {
			return err
		}
	}
	var total int64
	for _, column := range sealedColumns {
		count, err := countRows(ctx, s.readers, column.rowsWithValue())
		if err != nil {
			return fmt.Errorf("counting the values in %s: %w", column.table, err)
		}
		total += count
	}
	passed := s.Progress.counter("encrypting the data again", total)
	for _, column := range sealedColumns {
		err := s.rewrite(ctx, tx, column, func(v storedValue) any {
			passed(1)
			plain, err := s.Keys.Open(v.value, v.place...)
			if err != nil {
				done.Unreadable.add(column.describe(v))
				return nil
			}
			done.Values++
			return next.Seal(plain, v.place...)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", column.table, err)
		}
	}
	hashKey := next.history.HashKeys[len(next.history.HashKeys)-1]
	err := s.rewrite(ctx, tx, recoveryHashes, func(v storedValue) any { return hashAgain(hashKey, string(v.value)) })
	if err != nil {
		return fmt.Errorf("%s: %w", recoveryHashes.table, err)
	}
	history, err := json.Marshal(next.history)
	if err != nil {
		return err
	}
	for _, change := range []statement{
		{`DELETE FROM browsers`, nil}, // The key of their cookies changes.
		{`UPDATE submissions SET sealed_answer = NULL WHERE sealed_answer IS NOT NULL`, nil},
		{`UPDATE installation SET key_check = $1, sealed_key_history = $2`,
			[]any{next.check(), next.Seal(history, keyHistoryPlace)}},
	} {
		if _, err := tx.ExecContext(ctx, change.sql, change.args...); err != nil {
			return fmt.Errorf("%s: %w", change.sql, err)
		}
	}
	return nil
}

// finishRotation takes the last two steps.
func (s *Store) finishRotation(ctx context.Context, step stepRunner, done *Rotated) error {
	installed, err := installKey(s.Dir, s.Keys, step)
	if err != nil {
		return err
	}
	if installed {
		done.KeyPath = filepath.Join(s.Dir, KeyFile)
	}
	err = step("removing the files of interrupted rotations", func() error { return s.removeUnusedKeys(done.Old) })
	if err != nil {
		return err
	}
	if path := filepath.Join(s.Dir, oldKeyPrefix+done.Old); sizeOf(path) > 0 {
		done.OldKeyPath = path
	}
	for _, name := range slices.Concat(namesWithPrefix(s.Dir, replacedPrefix), namesWithPrefix(s.Dir, movedPrefix)) {
		done.OldCopies = append(done.OldCopies, filepath.Join(s.Dir, name))
	}
	const erasing = "erasing what the old key opens"
	return step(erasing, func() error {
		return s.Progress.during(erasing, func() error { return s.eraseOldValues(ctx) })
	})
}

// removeUnusedKeys removes the new keys that no rotation was committed to. The key that has just been replaced may
// still be in such a file too, if KeyFile is read-only. That one is kept.
func (s *Store) removeUnusedKeys(old string) error {
	var unused []string
	for _, name := range namesWithPrefix(s.Dir, newKeyPrefix) {
		switch strings.TrimPrefix(name, newKeyPrefix) {
		case s.Keys.Fingerprint():
		case old:
			if err := os.Rename(filepath.Join(s.Dir, name), filepath.Join(s.Dir, oldKeyPrefix+old)); err != nil {
				return err
			}
		default:
			unused = append(unused, name)
		}
	}
	return removeFiles(s.Dir, append(unused, namesWithPrefix(s.Dir, newFileDraftPrefix)...))
}

// eraseOldValues rewrites the database's files, whose unused parts may still hold values under the old key.
func (s *Store) eraseOldValues(ctx context.Context) error {
	if s.postgres != nil {
		tables := []string{"installation", "submissions", recoveryHashes.table}
		for _, column := range sealedColumns {
			tables = append(tables, column.table)
		}
		// ANALYZE replaces the samples of values that the planner keeps.
		_, err := s.writers.ExecContext(ctx, `VACUUM (FULL, ANALYZE) `+strings.Join(tables, ", "))
		return err
	}
	// secure_delete is not enough: when SQLite moves a row to another page, it may leave a copy behind.
	emptied, err := s.rewriteFile(ctx)
	if err == nil && !emptied {
		return errors.New("another program is reading the database")
	}
	return err
}

// asWholeCommit runs a job that changes many rows. It gives do a connection that sets no savepoint, within which SQLite
// would keep a copy of every changed page in memory. Those changes cannot be undone alone, so if the job fails in any
// way, even by a panic, the whole commit fails.
func (tx *Tx) asWholeCommit(do func(*Tx, DBTX) error) error {
	err := callRecovering(func(tx *Tx) error { return do(tx, tx.writer.held) }, tx)
	err = cmp.Or(err, tx.failed)
	if err != nil {
		tx.writer.failure = err
	}
	return err
}
