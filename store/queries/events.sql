-- The log. Its newest records are in events, where a row is a run of records. The rest are in event_blocks.

-- name: insertRun :exec
INSERT INTO events (tenant_id, seq, record, hash) VALUES ($1, $2, $3, $4);

-- name: lastRun :one
SELECT seq, hash FROM events WHERE tenant_id = $1 ORDER BY seq DESC LIMIT 1;

-- name: listRuns :many
SELECT seq, record, hash FROM events
WHERE events.tenant_id = $1 AND events.seq <= sqlc.arg(last_seq) AND events.seq >= COALESCE(
    (SELECT MAX(earlier.seq) FROM events earlier WHERE earlier.tenant_id = $1 AND earlier.seq <= sqlc.arg(first_seq)), 0)
ORDER BY seq;

-- name: nextRun :one
SELECT seq FROM events WHERE tenant_id = $1 AND seq >= $2 ORDER BY seq LIMIT 1;

-- name: deletePackedRuns :exec
DELETE FROM events
WHERE events.tenant_id = $1 AND seq >= sqlc.arg(first_seq) AND seq <= sqlc.arg(last_seq)
    AND EXISTS (SELECT 1 FROM event_blocks WHERE event_blocks.tenant_id = $1 AND block = seq / 256);

-- lastBlock passes over a block whose number is too high for its records to have numbers.
-- name: lastBlock :one
SELECT block, last_hash FROM event_blocks WHERE tenant_id = $1 AND block < 36028797018963967 ORDER BY block DESC LIMIT 1;

-- name: listBlocks :many
SELECT * FROM event_blocks
WHERE tenant_id = $1 AND block >= sqlc.arg(first_block) AND block <= sqlc.arg(last_block) ORDER BY block;

-- name: nextBlock :one
SELECT block FROM event_blocks WHERE tenant_id = $1 AND block >= $2 ORDER BY block LIMIT 1;

-- listUnpackedRuns gives, for each tenant, the first and the last run after the last packed block, or zeros.
-- name: listUnpackedRuns :many
SELECT
    tenants.id AS tenant_id,
    CAST(COALESCE((SELECT MIN(seq) FROM events WHERE events.tenant_id = tenants.id AND seq >= 256 * COALESCE(
        (SELECT MAX(block) + 1 FROM event_blocks WHERE event_blocks.tenant_id = tenants.id), 0)), 0) AS BIGINT) AS first_seq,
    CAST(COALESCE((SELECT MAX(seq) FROM events WHERE events.tenant_id = tenants.id), 0) AS BIGINT) AS last_seq
FROM tenants ORDER BY created_at, name;
