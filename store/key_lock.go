package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// This file makes sure that nobody writes with a key that has been rotated away. Whoever may write shares a lock, and
// checks the key only after taking it. A rotation needs that lock alone.

const (
	// keyLockFile is that lock for SQLite. A process holds it for as long as its store is open.
	keyLockFile = "key.lock"
	// keyLock is that lock for PostgreSQL. Each connection that writes holds it.
	keyLock = `hashtext('countersign key'), hashtext(current_schema())`
	// lockNotAvailable is PostgreSQL's code for a wait that has reached lock_timeout.
	lockNotAvailable = "55P03"
)

// ErrKeyRotated means that the key was rotated while this process had no connection to the database.
var ErrKeyRotated = errors.New("the key has been rotated since this process started: " +
	"put the new " + KeyFile + " in its data folder, and start it again")

var errKeyInUse = errors.New("another countersign has this installation open, and would go on using the old key: " +
	"stop every serve, and let every other command end")

// OpenAlone is Open for a store whose key is to be rotated. It fails if the installation is being served.
func OpenAlone(ctx context.Context, at Location, systemClock func() time.Time) (*Store, error) {
	at.alone = true
	return Open(ctx, at, systemClock)
}

// lockAndLoadKeys sets s.Keys, and keeps them from being rotated by another process until the store is closed.
func (s *Store) lockAndLoadKeys(ctx context.Context, at Location) (err error) {
	s.alone = at.alone
	switch {
	case at.Postgres == "":
		s.unlockKey, err = lockKeyFile(s.Dir, at.alone)
	case at.alone:
		s.unlockKey, err = keepReplicasOff(ctx, at.Postgres)
	}
	if err != nil {
		return err
	}
	s.Keys, err = loadKeys(ctx, s.Dir, New(s.writers))
	if err != nil {
		return err
	}
	s.keyGuard.expect(s.Keys)
	return nil
}

// lockKeyFile takes the lock of a SQLite installation, shared or alone.
func lockKeyFile(dir string, alone bool) (unlock func(), err error) {
	lock := flock.New(filepath.Join(dir, keyLockFile))
	try, refusal := lock.TryRLock, errors.New("the key is being rotated: try again when that has ended")
	if alone {
		try, refusal = lock.TryLock, errKeyInUse
	}
	locked, err := try()
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	if !locked {
		return nil, refusal
	}
	return handOver(lock)
}

// A keyGuard admits PostgreSQL connections that write. One that is lost releases the lock, so the next must look at the
// key again.
type keyGuard struct {
	// check is that of the process's key. It is nil until the key is known.
	check atomic.Pointer[string]
}

func (g *keyGuard) expect(keys *Keys) {
	check := keys.check()
	g.check.Store(&check)
}

// admit takes the shared lock on a new connection, and fails unless the database still has the process's key.
func (g *keyGuard) admit(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock_shared(`+keyLock+`)`); err != nil {
		return fmt.Errorf("waiting for a rotation of the key to end: %w", err)
	}
	expected := g.check.Load()
	if expected == nil {
		return nil
	}
	var stored string
	if err := conn.QueryRow(ctx, `SELECT key_check FROM installation`).Scan(&stored); err != nil {
		return err
	}
	if stored != *expected {
		return ErrKeyRotated
	}
	return nil
}

// lockKeyAlone takes PostgreSQL's lock until the end of a transaction. The short wait is for connections that have just
// been closed, and whose sessions have not yet ended.
func lockKeyAlone(ctx context.Context, tx DBTX) error {
	if _, err := tx.ExecContext(ctx, `SET LOCAL lock_timeout = '2s'`); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(`+keyLock+`)`)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == lockNotAvailable {
		return errKeyInUse
	}
	return err
}
