-- name: PutIncident :exec
INSERT INTO incidents (tenant_id, channel_id, thread, destination, sealed, alert, triggered_at, busy_until)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (tenant_id, channel_id, thread, destination) DO UPDATE
SET sealed = excluded.sealed, alert = excluded.alert, triggered_at = excluded.triggered_at,
    busy_until = excluded.busy_until, attempts = 0;

-- name: ListIdleIncidents :many
SELECT * FROM incidents WHERE busy_until <= $1 ORDER BY triggered_at;

-- name: ClaimIncident :execrows
UPDATE incidents SET busy_until = sqlc.arg(until), attempts = attempts + sqlc.arg(tried)
WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND destination = $4 AND busy_until = $5;

-- name: DeleteIncident :exec
DELETE FROM incidents WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND destination = $4;

-- name: DeleteThreadNotices :exec
DELETE FROM notices WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND kind = $4;

-- name: HasOpenNotice :one
SELECT EXISTS (SELECT 1 FROM notices WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND kind = $4
    AND done_at = 0);

-- name: ListThreadRequests :many
SELECT DISTINCT n.request_id, n.agent_id FROM notices AS n JOIN requests AS r ON r.tenant_id = n.tenant_id
    AND r.id = n.request_id
WHERE n.tenant_id = $1 AND n.channel_id = $2 AND n.thread = $3 AND n.tried_at > 0 AND r.state = 'pending';

-- An incident for requests has nothing left to resolve it once their notices are gone.
-- name: PruneIncidents :exec
DELETE FROM incidents WHERE incidents.tenant_id = $1 AND incidents.alert = '' AND incidents.attempts = 0
    AND incidents.triggered_at < $2 AND NOT EXISTS (
    SELECT 1 FROM notices AS n WHERE n.tenant_id = incidents.tenant_id AND n.channel_id = incidents.channel_id
    AND n.thread = incidents.thread
);
