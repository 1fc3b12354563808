-- Captured arguments and results, and how much of them each agent has stored.

-- name: InsertCapture :exec
INSERT INTO captures (tenant_id, call_id, part, agent_id, created_at, erase_at, size, omission, sealed, user_id)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10);

-- name: GetCapture :one
SELECT sealed FROM captures WHERE tenant_id = $1 AND call_id = $2 AND part = $3 AND omission = '';

-- Changes no row if the total would pass the ceiling.
-- name: AddCaptureUsage :execrows
INSERT INTO capture_usage (tenant_id, agent_id, part, bytes) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant_id, agent_id, part) DO UPDATE SET bytes = capture_usage.bytes + excluded.bytes
WHERE capture_usage.bytes + excluded.bytes <= sqlc.arg(ceiling);

-- name: SubtractCaptureUsage :exec
UPDATE capture_usage SET bytes = bytes - $4 WHERE tenant_id = $1 AND agent_id = $2 AND part = $3;

-- name: GetCaptureUsage :one
SELECT bytes FROM capture_usage WHERE tenant_id = $1 AND agent_id = $2 AND part = $3;

-- name: ListCaptureUsageOver :many
SELECT * FROM capture_usage WHERE bytes > $1;

-- name: ListLargestCaptures :many
SELECT call_id, size FROM captures WHERE tenant_id = $1 AND agent_id = $2 AND part = $3 AND omission = ''
ORDER BY size DESC, created_at LIMIT 500;

-- name: OmitCapture :exec
UPDATE captures SET omission = $4, sealed = $5 WHERE tenant_id = $1 AND call_id = $2 AND part = $3;

-- name: ListDueCaptures :many
SELECT tenant_id, call_id, part, agent_id, size, omission FROM captures WHERE erase_at <= $1
ORDER BY erase_at LIMIT 500;

-- name: EraseCapture :exec
DELETE FROM captures WHERE tenant_id = $1 AND call_id = $2 AND part = $3;

-- name: EraseTenantCaptures :exec
DELETE FROM captures WHERE tenant_id = $1;

-- name: EraseTenantCaptureUsage :exec
DELETE FROM capture_usage WHERE tenant_id = $1;
