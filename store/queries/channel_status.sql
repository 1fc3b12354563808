-- How the deliveries of all of a tenant's configured channels have gone. People's devices are left out.

-- name: ListChannelStates :many
SELECT s.* FROM channel_states AS s
WHERE s.tenant_id = $1
    AND s.channel_id IN (SELECT i.id FROM config_items AS i WHERE i.tenant_id = $1 AND i.kind = 'channel');

-- name: CountOpenNoticesByChannel :many
SELECT n.channel_id, COUNT(*) AS queued, COUNT(CASE WHEN n.due_at > sqlc.arg(after) THEN 1 END) AS due_after
FROM notices AS n
WHERE n.tenant_id = $1 AND n.done_at = 0
    AND n.channel_id IN (SELECT i.id FROM config_items AS i WHERE i.tenant_id = $1 AND i.kind = 'channel')
GROUP BY n.channel_id;

-- name: ListChannelsWithUnreachedRecipients :many
SELECT DISTINCT channel_id FROM unreached_recipients WHERE tenant_id = $1;
