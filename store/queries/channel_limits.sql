-- name: PutUnreachedRecipient :exec
INSERT INTO unreached_recipients (tenant_id, channel_id, recipient, since, cause) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant_id, channel_id, recipient) DO UPDATE SET cause = excluded.cause;

-- name: ListUnreachedRecipients :many
SELECT * FROM unreached_recipients WHERE tenant_id = $1 AND channel_id = $2 ORDER BY recipient;

-- name: DeleteUnreachedRecipient :execrows
DELETE FROM unreached_recipients WHERE tenant_id = $1 AND channel_id = $2 AND recipient = $3;

-- name: DeleteUnreachedRecipients :exec
DELETE FROM unreached_recipients WHERE tenant_id = $1 AND channel_id = $2;

-- name: GetPostQuota :one
SELECT free_at FROM post_quotas WHERE tenant_id = $1 AND destination = $2;

-- name: PutPostQuota :exec
INSERT INTO post_quotas (tenant_id, destination, free_at) VALUES ($1, $2, $3)
ON CONFLICT (tenant_id, destination) DO UPDATE SET free_at = excluded.free_at;

-- name: PrunePostQuotas :exec
DELETE FROM post_quotas WHERE tenant_id = $1 AND free_at < $2;
