package store

import (
	"cmp"
	"context"
	"fmt"
)

// This file makes the database itself refuse to change the log, or to delete what is not stored in another place.

// An AppendOnlyTable is a table whose rows may only be added, apart from the exceptions that it names.
type AppendOnlyTable struct {
	Name string
	// mayDelete and mayUpdate are SQL conditions on the rows OLD and NEW. An empty one never holds.
	// A change to either takes effect with the next migration.
	mayDelete, mayUpdate string
}

// AppendOnly are the tables of the log.
var AppendOnly = []AppendOnlyTable{
	{
		Name: "events",
		mayDelete: `EXISTS (SELECT 1 FROM event_blocks WHERE tenant_id = OLD.tenant_id AND block = OLD.seq / 256)
			OR OLD.seq / 256 < ` + archivedBlocks,
	},
	{Name: "event_blocks", mayDelete: `OLD.block < ` + archivedBlocks},
	{
		Name:      "term_blocks",
		mayDelete: `OLD.span < ` + archivedBlocks + ` / 63`,
		mayUpdate: `(NEW.tenant_id, NEW.facet, NEW.term, NEW.span) = (OLD.tenant_id, OLD.facet, OLD.term, OLD.span)
			AND (NEW.bits & OLD.bits) = OLD.bits`,
	},
	{
		Name: "checkpoints",
		mayDelete: `OLD.seq < ` + lastArchived + `
			AND NOT EXISTS (SELECT 1 FROM kept_events WHERE tenant_id = OLD.tenant_id AND seq = OLD.seq)`,
	},
	{Name: "archives"},
	{Name: "kept_events"},
	{Name: "kept_terms"},
}

// These are the last archived record of the row's tenant, and how many whole blocks end there or before.
const (
	lastArchived   = `(SELECT COALESCE(MAX(last_seq), 0) FROM archives WHERE tenant_id = OLD.tenant_id)`
	archivedBlocks = `((` + lastArchived + ` + 1) / 256)`
)

// The two databases write triggers differently. In these formats, %[1]s is the table, %[2]s is the condition for
// deleting, and %[3]s is the one for updating.
const (
	sqliteGuard = `
CREATE TRIGGER IF NOT EXISTS %[1]s_no_delete BEFORE DELETE ON %[1]s WHEN (%[2]s) IS NOT TRUE ` + sqliteRefuse + `
CREATE TRIGGER IF NOT EXISTS %[1]s_no_update BEFORE UPDATE ON %[1]s WHEN (%[3]s) IS NOT TRUE ` + sqliteRefuse
	sqliteRefuse  = `BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;`
	sqliteUnguard = `DROP TRIGGER IF EXISTS %[1]s_no_delete; DROP TRIGGER IF EXISTS %[1]s_no_update`

	// postgresGuard keeps triggers that exist, because replacing them would wait for every reader of the log.
	postgresGuard = `DO $$ BEGIN
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = '%[1]s'::regclass AND tgname = 'append_only') THEN
	CREATE OR REPLACE FUNCTION guard_%[1]s() RETURNS trigger LANGUAGE plpgsql AS $guard$ BEGIN
		IF TG_OP = 'DELETE' AND (%[2]s) THEN RETURN OLD; END IF;
		IF TG_OP = 'UPDATE' AND (%[3]s) THEN RETURN NEW; END IF;
		RAISE 'the log is append-only';
	END $guard$;
	DROP TRIGGER IF EXISTS no_truncate ON %[1]s;
	CREATE TRIGGER no_truncate BEFORE TRUNCATE ON %[1]s EXECUTE FUNCTION guard_%[1]s();
	CREATE TRIGGER append_only BEFORE UPDATE OR DELETE ON %[1]s FOR EACH ROW EXECUTE FUNCTION guard_%[1]s();
END IF; END $$`
	postgresUnguard = `DROP TRIGGER IF EXISTS append_only ON %[1]s`
)

// guard adds the triggers that are missing.
func (d *database) guard(ctx context.Context) error {
	format := sqliteGuard
	if d.postgres != nil {
		format = postgresGuard
	}
	for _, table := range AppendOnly {
		statements := fmt.Sprintf(format, table.Name, cmp.Or(table.mayDelete, "FALSE"), cmp.Or(table.mayUpdate, "FALSE"))
		if _, err := d.writers.ExecContext(ctx, statements); err != nil {
			return fmt.Errorf("making %s append-only: %w", table.Name, err)
		}
	}
	return nil
}

// unguard removes the triggers, so that guard can add those of a newer format.
func (d *database) unguard(ctx context.Context) error {
	format := sqliteUnguard
	if d.postgres != nil {
		format = postgresUnguard
	}
	for _, table := range AppendOnly {
		if _, err := d.writers.ExecContext(ctx, fmt.Sprintf(format, table.Name)); err != nil {
			return fmt.Errorf("removing the triggers of %s: %w", table.Name, err)
		}
	}
	return nil
}
