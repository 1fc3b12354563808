package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// This file writes the counts of wrong guesses at addresses. Any address can take over any row, so transactions of all
// scopes write the same rows. If each locked them as it went, tenants would wait for each other, and could deadlock.
// So with PostgreSQL these statements are sent together with COMMIT, under a lock of their own.
//
// All guesses at one address must be made in one scope. A count that was read then stays true until the commit, unless
// it is swept or pushed out, which might as well have happened just after.

const lockAddressGuesses = `SELECT pg_advisory_xact_lock(hashtext('countersign guesses'), hashtext(current_schema()))`

// PutAddressGuesses stores an address's count in a slot. The transaction must not read it back.
func (tx *Tx) PutAddressGuesses(ctx context.Context, slot int64, target string, total, lastAt int64) error {
	return tx.writeAddressGuesses(ctx, putAddressGuesses, slot, target, total, lastAt)
}

// ForgetAddressGuesses empties a slot if it has an address's count. The transaction must not read it back.
func (tx *Tx) ForgetAddressGuesses(ctx context.Context, slot int64, target string) error {
	return tx.writeAddressGuesses(ctx, forgetAddressGuesses, slot, target)
}

// SweepAddressGuesses deletes the counts whose last guess was before a time. The transaction must not read them back.
func (tx *Tx) SweepAddressGuesses(ctx context.Context, before int64) error {
	return tx.writeAddressGuesses(ctx, sweepAddressGuesses, before)
}

func (tx *Tx) writeAddressGuesses(ctx context.Context, query string, args ...any) error {
	if tx.writer.store.postgres == nil {
		_, err := tx.db.ExecContext(ctx, query, args...)
		return err
	}
	tx.addressGuesses = append(tx.addressGuesses, statement{query, args})
	tx.endsCommit = true // A later caller in this commit would read the old count.
	return nil
}

// queueAddressGuesses adds a transaction's changes to the counts, if it has any, to the end of its commit.
func (tx *Tx) queueAddressGuesses(batch *pgx.Batch) {
	if len(tx.addressGuesses) == 0 {
		return
	}
	batch.Queue(lockAddressGuesses)
	for _, s := range tx.addressGuesses {
		batch.Queue(s.sql, storable(s.args)...)
	}
}
