-- What is looked up about the records of the log as they are read.

-- name: ListRequestOutcomes :many
SELECT id, state, reason, claimed_at, expires_at FROM requests
WHERE tenant_id = $1 AND id IN (SELECT key FROM json_each(sqlc.arg(ids)));

-- name: ListConfigItemIDs :many
SELECT id FROM config_items WHERE tenant_id = $1 AND kind = $2;
