-- A call watermark is a position in a tenant's log from which a replica's unfinished calls are looked for after a
-- crash. It is orphaned when its replica is no longer listed.

-- name: putCallWatermark :exec
INSERT INTO call_watermarks (replica, tenant_id, seq) VALUES ($1, $2, $3)
ON CONFLICT (replica, tenant_id) DO UPDATE SET seq = excluded.seq;

-- name: ListOrphanedCallWatermarks :many
SELECT * FROM call_watermarks WHERE replica <> $1 AND replica NOT IN (SELECT id FROM replicas);

-- name: DeleteOrphanedCallWatermark :execrows
DELETE FROM call_watermarks
WHERE replica = $1 AND tenant_id = $2 AND seq = $3 AND replica NOT IN (SELECT id FROM replicas);
