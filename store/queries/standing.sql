-- Pending requests of one kind differ only in their arguments and their age.
-- name: ListPendingKinds :many
SELECT CAST(MIN(id) AS TEXT) AS sample_id, CAST(MIN(created_at) AS BIGINT) AS first_created_at FROM requests
WHERE tenant_id = $1 AND ended_at = 0 AND state = 'pending'
GROUP BY agent_id, user_id, server_id, server_name, tool, target, verdict;

-- name: ListDecidedOpenRequests :many
SELECT * FROM requests WHERE tenant_id = $1 AND ended_at = 0 AND state <> 'pending';
