-- Feeds: the channels that carry a tenant's whole log.

-- name: StartFeed :exec
INSERT INTO feeds (tenant_id, channel_id, delivered_seq) VALUES ($1, $2, $3)
ON CONFLICT (tenant_id, channel_id) DO UPDATE
SET delivered_seq = excluded.delivered_seq, batch_seq = 0, batch_bytes = 0;

-- name: DeleteFeed :exec
DELETE FROM feeds WHERE tenant_id = $1 AND channel_id = $2;

-- name: GetFeed :one
SELECT * FROM feeds WHERE tenant_id = $1 AND channel_id = $2;

-- Every feed of the installation, with the times until which another process or a backoff holds it.
-- name: ListFeeds :many
SELECT sqlc.embed(feeds),
    CAST(COALESCE(s.leased_until, 0) AS BIGINT) AS leased_until,
    CAST(COALESCE(s.paused_until, 0) AS BIGINT) AS paused_until
FROM feeds LEFT JOIN channel_states AS s ON s.tenant_id = feeds.tenant_id AND s.channel_id = feeds.channel_id;

-- name: LowestFeedCursor :one
SELECT delivered_seq FROM feeds WHERE tenant_id = $1 ORDER BY delivered_seq LIMIT 1;

-- name: SetFeedBatch :exec
UPDATE feeds SET batch_seq = $3, batch_bytes = $4 WHERE tenant_id = $1 AND channel_id = $2;

-- Moves the cursor only if it is still where the batch began.
-- name: AdvanceFeed :exec
UPDATE feeds SET delivered_seq = sqlc.arg(last_seq), batch_seq = 0, alert_at = 0
WHERE tenant_id = $1 AND channel_id = $2 AND delivered_seq = sqlc.arg(after_seq);

-- Sets the time of the next alert only if that is still what was read.
-- name: SetFeedAlert :execrows
UPDATE feeds SET alert_at = sqlc.arg(next_at)
WHERE tenant_id = $1 AND channel_id = $2 AND alert_at = sqlc.arg(read_at);
