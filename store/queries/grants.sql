-- Grants, which let later calls run under an earlier approval. A live one has neither expired nor been revoked.

-- name: InsertGrant :exec
INSERT INTO grants (tenant_id, id, request_id, user_id, agent_id, server_id, tool, limits, fixed_hash, uses,
    created_at, expires_at, revoked_at, expired)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14);

-- name: GetGrant :one
SELECT * FROM grants WHERE tenant_id = $1 AND id = $2;

-- name: ListLiveGrants :many
SELECT * FROM grants
WHERE tenant_id = $1 AND expires_at > sqlc.arg(now) AND revoked_at = 0 AND NOT expired ORDER BY expires_at;

-- name: ListLiveGrantsOfAgent :many
SELECT * FROM grants
WHERE tenant_id = $1 AND agent_id = $2 AND expires_at > sqlc.arg(now) AND revoked_at = 0 AND NOT expired
ORDER BY expires_at;

-- name: CountGrantUse :execrows
UPDATE grants SET uses = uses + 1 WHERE tenant_id = $1 AND id = $2 AND uses = $3;

-- name: RevokeGrant :exec
UPDATE grants SET revoked_at = $3 WHERE tenant_id = $1 AND id = $2;

-- name: ListTenantsWithDueGrants :many
SELECT DISTINCT due.tenant_id FROM (
    SELECT tenant_id FROM grants WHERE NOT expired AND expires_at <= $1 ORDER BY expires_at LIMIT 10000
) AS due;

-- The empty string makes the database use the index of due grants, and not read all that the tenant ever had.
-- name: ExpireDueGrants :exec
UPDATE grants SET expired = TRUE
WHERE tenant_id || '' = CAST(sqlc.arg(tenant_id) AS TEXT) AND NOT expired AND expires_at <= sqlc.arg(now);
