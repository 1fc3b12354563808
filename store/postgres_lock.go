package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// This file takes the installation's lock exclusively, which needs all other commits to have ended.
//
// While somebody waits for that lock, PostgreSQL makes all later commits wait too. One stalled tenant would then stall
// the rest. So the first attempt is short, and the next is made only when the commits that were in its way have ended.
// Each attempt waits twice as long as the one before, because a busy tenant's commits may all be slow.

const (
	// firstExclusiveWait and longestExclusiveWait bound how long one attempt makes the other commits wait.
	firstExclusiveWait   = 200 * time.Millisecond
	longestExclusiveWait = 10 * time.Second
	// checkHoldersEvery is how often to look whether the commits that were in the way have ended.
	checkHoldersEvery = 100 * time.Millisecond

	// listLockHolders gives the ids of the transactions that have installationLock.
	listLockHolders = `SELECT virtualtransaction FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND (classid::int, objid::int) = (` + installationLock + `)
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
)

// takeInstallationLock repeats an attempt on conn, for as long as it times out and ctx lasts.
// The attempt is given a statement that limits its wait, and must leave no transaction open if it fails.
func takeInstallationLock(ctx context.Context, conn *pgx.Conn, attempt func(limitWait string) error) error {
	for wait := firstExclusiveWait; ; wait = min(2*wait, longestExclusiveWait) {
		err := attempt(fmt.Sprintf(`SET LOCAL lock_timeout = %d`, wait.Milliseconds()))
		refusal, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || refusal.Code != lockNotAvailable {
			return err
		}
		if err := waitForLockHolders(ctx, conn); err != nil {
			return fmt.Errorf("waiting for other commits to end: %w", err)
		}
	}
}

// waitForLockHolders returns when the transactions that have installationLock now have ended. It delays no commit.
func waitForLockHolders(ctx context.Context, conn *pgx.Conn) error {
	awaited, err := lockHolders(ctx, conn)
	if err != nil {
		return err
	}
	for len(awaited) > 0 {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(checkHoldersEvery):
		}
		holders, err := lockHolders(ctx, conn)
		if err != nil {
			return err
		}
		awaited = slices.DeleteFunc(awaited, func(id string) bool { return !slices.Contains(holders, id) })
	}
	return nil
}

func lockHolders(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	rows, err := conn.Query(ctx, listLockHolders)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
