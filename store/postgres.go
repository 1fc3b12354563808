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
	// installationLock is the key of the advisory lock that a commit in InstallationScope takes exclusively, and that
	// all other commits share. There is one lock for each schema, since each schema is an installation.
	installationLock = `hashtext('countersign'), hashtext(current_schema())`
	// servingLock is the key of the advisory lock that each replica shares for as long as it listens for signals.
	servingLock = `hashtext('countersign serving'), hashtext(current_schema())`

	// writerSettings take the locks away from a replica that freezes while it holds them. The TCP settings do so for
	// one that is cut off in the middle of a pipeline, where the session does not count as idle. The last statement
	// makes our commits wait for the disk on a server where synchronous_commit is off.
	writerSettings = `SET lock_timeout = '45s'; SET idle_in_transaction_session_timeout = '30s';
		SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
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
	var d *database
	connectReader := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SET default_transaction_read_only = on`)
		return err
	})
	connectWriter := stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, writerSettings)
		if err == nil {
			err = d.keyGuard.admit(ctx, conn)
		}
		if err != nil {
			_ = conn.Close(ctx) // The driver would leave it open, with its lock.
		}
		return err
	})
	// A ping would add a round trip. A writer finds a broken connection at BEGIN, and a read is made again.
	neverPing := stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false })
	d = &database{
		writers:  stdlib.OpenDB(*config, connectWriter, neverPing),
		readers:  stdlib.OpenDB(*config, connectReader, neverPing),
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

// migratePostgres brings the schema up to date. It holds installationLock meanwhile, since replicas may start together.
func (d *database) migratePostgres(ctx context.Context, progress Progress) error {
	conn, err := pgx.ConnectConfig(ctx, d.postgres)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	err = takeInstallationLock(ctx, conn, func(limitWait string) error {
		_, err := conn.Exec(ctx, limitWait+`; SELECT pg_advisory_lock(`+installationLock+`)`)
		return err
	})
	if err != nil {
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
