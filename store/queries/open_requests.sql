-- Queries for bringing open requests up to date with a changed configuration.

-- One request of each kind. Pending requests of one kind differ only in their arguments and their age.
-- name: ListPendingKinds :many
SELECT CAST(MIN(id) AS TEXT) AS sample_id, CAST(MIN(created_at) AS BIGINT) AS first_created_at,
    CAST(MAX(created_at) AS BIGINT) AS last_created_at, COUNT(CASE WHEN expires_at > $2 THEN 1 END) AS not_due
FROM requests
WHERE tenant_id = $1 AND ended_at = 0 AND state = 'pending'
GROUP BY agent_id, user_id, server_id, server_name, tool, target, verdict;

-- name: ListDecidedOpenRequests :many
SELECT * FROM requests WHERE tenant_id = $1 AND ended_at = 0 AND state <> 'pending';

-- name: ExtendRequest :exec
UPDATE requests SET verdict = $3, decided_by = $4, waited = $5, chase_at = $6,
    revision = (SELECT COALESCE(MAX(r.revision), 0) + 1 FROM requests AS r WHERE r.tenant_id = $1)
WHERE requests.tenant_id = $1 AND requests.id = $2;
