package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

// postgres is how to make one more connection to the database.
type postgres struct{ config *pgx.ConnConfig }

const (
	// The commits of all replicas take turns, as they do in SQLite. So no chain can fork, and what a
	// transaction has read stays true until it commits. The lock is per schema, since each is an installation.
	turn = `hashtext('countersign'), hashtext(current_schema())`

	// A replica that freezes in its turn loses it, and a server that is set not to wait for its disk waits for ours.
	writerSettings = `SET lock_timeout = '45s'; SET idle_in_transaction_session_timeout = '30s';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

	postgresReaders = 8
)

func parsePostgres(address string) (*pgx.ConnConfig, error) {
	if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return nil, errors.New("the database must be a URL such as postgres://user@host/countersign")
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, errors.New("the database's URL is not valid: a password's special characters must be escaped, as in %40 for @") // pgx's error may quote it
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	return config, nil
}

func openPostgres(ctx context.Context, address string) (*database, error) {
	config, err := parsePostgres(address)
	if err != nil {
		return nil, err
	}
	connect := func(settings string) stdlib.OptionOpenDB {
		return stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, settings)
			return err
		})
	}
	d := &database{
		writers:  stdlib.OpenDB(*config, connect(writerSettings)),
		readers:  stdlib.OpenDB(*config, connect(`SET default_transaction_read_only = on`)),
		begin:    `BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(` + turn + `)`,
		postgres: &postgres{config},
	}
	d.readers.SetMaxOpenConns(postgresReaders)
	d.readers.SetMaxIdleConns(postgresReaders)
	if err := d.migratePostgres(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("database %s on %s: %w", config.Database, config.Host, err), d.close())
	}
	return d, nil
}

// outagePatience is long enough for a database's restart or failover.
const outagePatience = 30 * time.Second

// WriteOutcome is Write for the end of a call that has been sent, which nobody can report a second time.
// It waits for a database that is away. It still runs do at most once, since a commit that failed may have been made.
func (s *Store) WriteOutcome(ctx context.Context, do func(*Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	for limit := time.Now().Add(outagePatience); ; time.Sleep(beatEvery / 4) {
		began := false
		err := s.Write(ctx, func(tx *Tx) error {
			began = true
			return do(tx)
		})
		if began || s.postgres == nil || errors.Is(err, ErrClosed) || time.Now().After(limit) {
			return err
		}
	}
}

// migratePostgres takes a turn of its own, since replicas start together.
func (d *database) migratePostgres(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, d.postgres.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(`+turn+`)`); err != nil {
		return err
	}
	return migrate(ctx, d.writers, goose.DialectPostgres, postgresAppendOnly)
}

// postgresAppendOnly leaves a trigger that exists alone: replacing it would wait for every reader of the log.
const postgresAppendOnly = `DO $$ BEGIN
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = '%[1]s'::regclass AND tgname = 'append_only') THEN
	CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''the log is append-only''; END';
	CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %[1]s EXECUTE FUNCTION refuse_change();
END IF; END $$`
