package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// This file connects to PostgreSQL, and holds the SQL that only PostgreSQL needs.

const (
	// commitLock is the key of the advisory lock that every commit takes, so that the commits of all replicas run one
	// at a time, as they do in SQLite. Then no log can fork, and what a transaction has read stays true until it
	// commits. There is one lock for each schema, since each schema is an installation.
	commitLock = `hashtext('countersign'), hashtext(current_schema())`
	// servingLock is the key of the advisory lock that each replica shares for as long as it listens for signals.
	servingLock = `hashtext('countersign serving'), hashtext(current_schema())`

	// writerSettings take commitLock away from a replica that freezes while it holds it. They also make our commits
	// wait for the disk on a server where synchronous_commit is off.
	writerSettings = `SET lock_timeout = '45s'; SET idle_in_transaction_session_timeout = '30s';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

	// postgresReaders is the size of the pool of read-only connections.
	postgresReaders = 8
)

// openPostgres connects to the database at a URL, and brings its schema up to date.
func openPostgres(ctx context.Context, address string, progress Progress) (*database, error) {
	d, err := connectPostgres(ctx, address)
	if err != nil {
		return nil, err
	}
	if err := d.migratePostgres(ctx, progress); err != nil {
		return nil, errors.Join(atPostgres(d.postgres, err), d.close())
	}
	return d, nil
}

// connectPostgres sets up the pools for the database at a URL. They connect when they are first used.
func connectPostgres(ctx context.Context, address string) (*database, error) {
	config, err := parsePostgres(address)
	if err != nil {
		return nil, err
	}
	// The pools change the settings of their sessions, so an unfit pooler is refused before they connect.
	trial, err := connectSession(ctx, config)
	if err != nil {
		return nil, atPostgres(config, err)
	}
	_ = trial.Close(ctx)
	connect := func(settings string) stdlib.OptionOpenDB {
		return stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, settings)
			return err
		})
	}
	// By default pgx does not check a connection that was used in the last second.
	// After a quick restart of the database, each such connection would fail one read.
	checkFirst := stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true })
	d := &database{
		writers:  stdlib.OpenDB(*config, connect(writerSettings)),
		readers:  stdlib.OpenDB(*config, connect(`SET default_transaction_read_only = on`), checkFirst),
		begin:    `BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(` + commitLock + `)`,
		postgres: config,
	}
	d.readers.SetMaxOpenConns(postgresReaders)
	d.readers.SetMaxIdleConns(postgresReaders)
	return d, nil
}

// keepReplicasOff locks a database that is about to be filled, and fails if a replica is serving it.
// What that replica has in memory would not match the new data.
func keepReplicasOff(ctx context.Context, address string) (unlock func(), err error) {
	config, err := parsePostgres(address)
	if err != nil {
		return nil, err
	}
	conn, err := connectSession(ctx, config)
	if err != nil {
		return nil, atPostgres(config, err)
	}
	unlock = func() { _ = conn.Close(ctx) }
	var locked bool
	// If the schema does not exist, the answer is NULL. That passes here, and migrating reports it.
	err = conn.QueryRow(ctx, `SELECT pg_try_advisory_lock(`+servingLock+`) IS NOT FALSE`).Scan(&locked)
	if err == nil && !locked {
		err = errors.New("a replica is serving it: stop every one first")
	}
	if err != nil {
		unlock()
		return nil, atPostgres(config, err)
	}
	return unlock, nil
}

// migratePostgres brings the schema up to date. It holds commitLock meanwhile, since replicas may start together.
func (d *database) migratePostgres(ctx context.Context, progress Progress) error {
	conn, err := pgx.ConnectConfig(ctx, d.postgres)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(`+commitLock+`)`); err != nil {
		return err
	}
	if err := refuseForeign(ctx, conn); err != nil {
		return err
	}
	return d.migrate(ctx, progress)
}

// refuseForeign fails if the schema has no installation but has another program's tables. That program's table of
// migrations may have the same name as ours. The tables of extensions are allowed, and so is the table of migrations
// that a failed first start has left.
func refuseForeign(ctx context.Context, conn *pgx.Conn) error {
	var table string
	err := conn.QueryRow(ctx, `SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
		WHERE nspname = current_schema() AND relkind IN ('r', 'p') AND relname <> 'goose_db_version'
		AND to_regclass('installation') IS NULL
		AND NOT EXISTS (SELECT FROM pg_depend
			WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e')
		ORDER BY relname LIMIT 1`).Scan(&table)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("it has another program's tables, such as %q: give Countersign an empty database or schema", table)
}
