-- What is looked up about the records of the log as they are read.

-- name: GetRequestOutcome :one
SELECT state, reason, claimed_at, expires_at FROM requests WHERE tenant_id = $1 AND id = $2;

-- name: ListConfigItemIDs :many
SELECT id FROM config_items WHERE tenant_id = $1 AND kind = $2;
