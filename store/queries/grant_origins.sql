-- What belongs to the requests whose approval made the live grants. Each query reads it for all of them at once.

-- name: ListGrantOrigins :many
SELECT r.* FROM requests AS r
WHERE r.tenant_id = $1 AND r.id IN (
    SELECT g.request_id FROM grants AS g
    WHERE g.tenant_id = $1 AND g.expires_at > sqlc.arg(now) AND g.revoked_at = 0 AND NOT g.expired);

-- name: ListGrantOriginDecisions :many
SELECT d.* FROM decisions AS d
WHERE d.tenant_id = $1 AND d.request_id IN (
    SELECT g.request_id FROM grants AS g
    WHERE g.tenant_id = $1 AND g.expires_at > sqlc.arg(now) AND g.revoked_at = 0 AND NOT g.expired)
ORDER BY d.request_id, d.created_at;

-- name: ListGrantOriginPayloads :many
SELECT p.request_id, p.sealed FROM payloads AS p
WHERE p.tenant_id = $1 AND p.kind = $2 AND p.request_id IN (
    SELECT g.request_id FROM grants AS g
    WHERE g.tenant_id = $1 AND g.expires_at > sqlc.arg(now) AND g.revoked_at = 0 AND NOT g.expired);
