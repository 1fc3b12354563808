-- The archived start of each tenant's log, and the records that are kept from it, with their search index.

-- name: InsertArchive :exec
INSERT INTO archives (tenant_id, last_seq, last_hash, last_at, path, note) VALUES ($1, $2, $3, $4, $5, $6);

-- name: LastArchive :one
SELECT last_seq, last_hash, last_at, note FROM archives WHERE tenant_id = $1 ORDER BY last_seq DESC LIMIT 1;

-- name: ListArchivePaths :many
SELECT path FROM archives WHERE tenant_id = $1 AND last_seq >= $2 ORDER BY last_seq;

-- name: listKeptEvents :many
SELECT seq, record, hash FROM kept_events
WHERE tenant_id = $1 AND seq >= sqlc.arg(first_seq) AND seq <= sqlc.arg(last_seq) ORDER BY seq LIMIT 256;

-- name: NextKeptBlock :one
SELECT block FROM kept_terms WHERE tenant_id = $1 AND facet = $2 AND term = $3 AND block >= $4 ORDER BY block LIMIT 1;

-- name: PreviousKeptBlock :one
SELECT block FROM kept_terms
WHERE tenant_id = $1 AND facet = $2 AND term = $3 AND block <= $4 ORDER BY block DESC LIMIT 1;

-- name: KeptBlockRange :one
SELECT CAST(COALESCE(MIN(block), 0) AS BIGINT) AS first_block, CAST(COALESCE(MAX(block), -1) AS BIGINT) AS last_block
FROM kept_terms WHERE tenant_id = $1 AND facet = $2 AND term >= sqlc.arg(first_term) AND term <= sqlc.arg(last_term);

-- name: NextKeptTerm :one
SELECT term FROM kept_terms WHERE tenant_id = $1 AND facet = $2 AND term > $3 ORDER BY term LIMIT 1;

-- name: ListTenantCallWatermarks :many
SELECT * FROM call_watermarks WHERE tenant_id = $1;

-- name: deleteArchivedRuns :exec
DELETE FROM events WHERE tenant_id = $1 AND seq <= $2;

-- name: deleteArchivedBlocks :exec
DELETE FROM event_blocks WHERE tenant_id = $1 AND block <= $2;

-- A kept record keeps its checkpoint, which is part of its receipt.
-- name: listArchivedCheckpoints :many
SELECT seq FROM checkpoints c
WHERE c.tenant_id = $1 AND c.seq > sqlc.arg(after_seq) AND c.seq < sqlc.arg(before_seq)
    AND NOT EXISTS (SELECT 1 FROM kept_events k WHERE k.tenant_id = $1 AND k.seq = c.seq)
ORDER BY seq LIMIT 512;

-- name: deleteArchivedCheckpoints :exec
DELETE FROM checkpoints
WHERE checkpoints.tenant_id = $1 AND checkpoints.seq >= sqlc.arg(first_seq) AND checkpoints.seq <= sqlc.arg(last_seq)
    AND NOT EXISTS (SELECT 1 FROM kept_events k WHERE k.tenant_id = $1 AND k.seq = checkpoints.seq);

-- name: listTermKeys :many
SELECT facet, term, span FROM term_blocks
WHERE tenant_id = $1
    AND (facet, term, span) > (CAST(sqlc.arg(facet) AS TEXT), CAST(sqlc.arg(term) AS TEXT), CAST(sqlc.arg(span) AS BIGINT))
ORDER BY facet, term, span LIMIT 1024;

-- name: deleteArchivedTerms :exec
DELETE FROM term_blocks
WHERE tenant_id = $1 AND span < sqlc.arg(before_span)
    AND (facet, term, span) >= (
        CAST(sqlc.arg(first_facet) AS TEXT), CAST(sqlc.arg(first_term) AS TEXT), CAST(sqlc.arg(first_span) AS BIGINT))
    AND (facet, term, span) <= (
        CAST(sqlc.arg(last_facet) AS TEXT), CAST(sqlc.arg(last_term) AS TEXT), CAST(sqlc.arg(last_span) AS BIGINT));
