//go:build postgres

package archive_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-mcp/countersign/store/assert"
	"github.com/countersign-mcp/countersign/store/storetest"
)

// Nobody can use a table while PostgreSQL rewrites it, in any tenant.
func TestOnlyTablesWithSpaceToGiveBackAreRewritten(t *testing.T) {
	f := newFixture(t)
	conn := assert.Must(pgx.Connect(t.Context(), storetest.Location(t, f.DB.Dir).Postgres))
	defer conn.Close(t.Context())
	// A table gets a new file when it is rewritten.
	const query = `SELECT pg_table_size('events'), concat_ws(' ', pg_relation_filenode('checkpoints'),
		pg_relation_filenode('kept_events'), pg_relation_filenode('kept_terms'), pg_relation_filenode('archives'))`
	measure := func() (sizeOfEvents int64, otherFiles string) {
		assert.NoError(t, conn.QueryRow(t.Context(), query).Scan(&sizeOfEvents, &otherFiles))
		return sizeOfEvents, otherFiles
	}
	// Autovacuum would have the table's lock at times, and the table would then be passed over.
	const noAutovacuum = `ALTER TABLE events SET (autovacuum_enabled = off, toast.autovacuum_enabled = off)`
	assert.Must(conn.Exec(t.Context(), noAutovacuum))
	f.consent("req_1")
	f.calls(10_000)
	size, files := measure()
	assert.Equal(t, size > 1<<20, true, "packing has left free space")

	assert.Must(f.try(f.DB.Now().Add(time.Hour)))
	size, filesAfter := measure()
	assert.Equal(t, size < 1<<19, true, "that space has been given back")
	assert.Equal(t, filesAfter, files, "the files of the tables with little free space")
}
