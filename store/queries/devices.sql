-- Devices, and their part of the outbox. The id of a device starts with "dev".

-- name: InsertDevice :exec
INSERT INTO devices (tenant_id, id, user_id, name, cookie_hash, browser_id, sealed_subscription, endpoint_hash,
    created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: GetDevice :one
SELECT * FROM devices WHERE tenant_id = $1 AND id = $2;

-- name: FindDevice :one
SELECT * FROM devices WHERE cookie_hash = $1;

-- name: ListUserDevices :many
SELECT * FROM devices WHERE tenant_id = $1 AND user_id = $2 ORDER BY created_at, id;

-- name: ListPushDevices :many
SELECT id, user_id FROM devices WHERE tenant_id = $1 AND endpoint_hash <> '';

-- name: SetDeviceBrowser :exec
UPDATE devices SET browser_id = $3 WHERE tenant_id = $1 AND id = $2;

-- name: DeleteDevice :one
DELETE FROM devices WHERE tenant_id = $1 AND user_id = $2 AND id = $3 RETURNING name;

-- name: DeleteSameDevices :exec
DELETE FROM devices WHERE cookie_hash = $1 OR (endpoint_hash = $2 AND endpoint_hash <> '');

-- name: DeleteBrowserDevices :exec
DELETE FROM devices WHERE tenant_id = $1 AND user_id = $2 AND browser_id = $3;

-- name: DeleteOtherBrowsersDevices :exec
DELETE FROM devices WHERE tenant_id = $1 AND user_id = $2 AND browser_id <> $3;

-- name: DeleteDevicesWithoutBrowser :exec
DELETE FROM devices WHERE devices.tenant_id = $1 AND devices.user_id = $2 AND NOT EXISTS (
    SELECT 1 FROM browsers AS b
    WHERE b.tenant_id = devices.tenant_id AND b.user_id = devices.user_id AND b.id = devices.browser_id
);

-- name: PruneDeviceStates :exec
DELETE FROM channel_states WHERE channel_states.tenant_id = $1 AND channel_id LIKE 'dev%' AND NOT EXISTS (
    SELECT 1 FROM devices AS d WHERE d.tenant_id = channel_states.tenant_id AND d.id = channel_states.channel_id
);

-- How many pushes since a time were about requests that no person has decided, and when the last of them was.
-- name: CountUnansweredPushes :one
SELECT COUNT(DISTINCT n.message_id) AS pushes, CAST(COALESCE(MAX(n.tried_at), 0) AS BIGINT) AS last_at
FROM notices AS n JOIN requests AS r ON r.tenant_id = n.tenant_id AND r.id = n.request_id
WHERE n.tenant_id = $1 AND n.channel_id = $2 AND n.tried_at > $3 AND n.kind <> 'settled' AND r.decided_at = 0;

-- name: DeviceAwaitsDecision :one
SELECT EXISTS (
    SELECT 1 FROM notices AS n JOIN requests AS r ON r.tenant_id = n.tenant_id AND r.id = n.request_id
    WHERE n.tenant_id = $1 AND n.channel_id = $2 AND n.tried_at > 0 AND n.kind <> 'settled' AND r.state = 'pending'
);

-- name: DeviceWasTold :one
SELECT EXISTS (
    SELECT 1 FROM notices WHERE tenant_id = $1 AND request_id = $2 AND channel_id = $3 AND tried_at > 0
    AND kind <> 'settled'
);

-- name: PostponeDeviceNotices :exec
UPDATE notices SET due_at = $3
WHERE tenant_id = $1 AND channel_id = $2 AND done_at = 0 AND message_id = '' AND kind <> 'settled' AND due_at < $3;

-- name: GatherDeviceNotices :exec
UPDATE notices SET message_id = $3, tried_at = $4 WHERE tenant_id = $1 AND channel_id = $2 AND done_at = 0;

-- name: LastEndedInMessage :one
SELECT request_id FROM notices WHERE tenant_id = $1 AND message_id = $2 AND kind = 'settled'
ORDER BY created_at DESC, id LIMIT 1;

-- What a push says of requests that no push has said before.
-- name: ListFirstPushed :many
SELECT DISTINCT n.kind, r.id, r.agent_id, r.server_name, r.tool, r.risk, r.trace_id
FROM notices AS n JOIN requests AS r ON r.tenant_id = n.tenant_id AND r.id = n.request_id
WHERE n.tenant_id = $1 AND n.message_id = $2 AND n.kind <> 'settled' AND NOT EXISTS (
    SELECT 1 FROM notices AS sent WHERE sent.tenant_id = n.tenant_id AND sent.request_id = n.request_id
    AND sent.kind = n.kind AND sent.sent_at > 0 AND sent.channel_id LIKE 'dev%'
);

-- name: DeleteDeviceRequestNotices :many
DELETE FROM notices WHERE tenant_id = $1 AND request_id = $2 AND channel_id = $3 RETURNING tried_at;
