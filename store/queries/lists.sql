-- Reads for the console's lists and filters.

-- name: ListRequestsBefore :many
SELECT * FROM requests
WHERE tenant_id = $1 AND created_at <= sqlc.arg(created_at) AND (created_at < sqlc.arg(created_at) OR id < sqlc.arg(id))
ORDER BY created_at DESC, id DESC LIMIT 200;

-- name: ListUserRequestsBefore :many
SELECT * FROM requests
WHERE tenant_id = $1 AND user_id = $2
    AND created_at <= sqlc.arg(created_at) AND (created_at < sqlc.arg(created_at) OR id < sqlc.arg(id))
ORDER BY created_at DESC, id DESC LIMIT 200;

-- name: ListAgentRequests :many
SELECT * FROM requests WHERE tenant_id = $1 AND agent_id = $2 AND created_at <= $3 ORDER BY created_at DESC LIMIT 200;

-- name: HasDecisions :one
SELECT EXISTS (SELECT 1 FROM decisions WHERE tenant_id = $1);
