-- logExtent is lastRun, lastBlock and LastArchive in one round trip.
-- name: logExtent :one
SELECT
    CAST(COALESCE((SELECT MAX(seq) FROM events WHERE events.tenant_id = $1), 0) AS BIGINT) AS run_seq,
    (SELECT hash FROM events WHERE events.tenant_id = $1 ORDER BY seq DESC LIMIT 1) AS run_hash,
    CAST(COALESCE(
        (SELECT MAX(block) FROM event_blocks WHERE event_blocks.tenant_id = $1 AND block < 36028797018963967), -1
    ) AS BIGINT) AS last_block,
    CAST(COALESCE((SELECT MAX(last_seq) FROM archives WHERE archives.tenant_id = $1), 0) AS BIGINT) AS last_archived;
