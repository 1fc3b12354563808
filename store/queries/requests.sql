-- Requests, their encrypted payloads, and the decisions on them. A request is open while ended_at is 0.
-- A twin is a request for an identical call: it has the same call_hash.

-- name: InsertRequest :exec
INSERT INTO requests (
    tenant_id, id, state, user_id, agent_id, client_id, client_name, session_id, server_id, server_name, tool, risk,
    call_hash, attempt, input_hash, input_summary, input_size, input_digest, guardrails, verdict, target,
    admin_fallback, held, grant_id, twin_id, asked_again, reason, created_at, expires_at, decided_at, claimed_at,
    ended_at, heard_at, waiting_until, waited, chase_at, replica, decided_by, revision, hushed_until, trace_id
) VALUES (
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22,
    $23, $24, $25, $26, $27, $28, $29, $30, $31, $32, $33, $34, $35, $36, $37, $38, $39, $40, $41
);

-- name: GetRequest :one
SELECT * FROM requests WHERE tenant_id = $1 AND id = $2;

-- Changes a request's state only if it is still from_state.
-- name: MoveRequest :execrows
UPDATE requests
SET state = $3, grant_id = $4, reason = $5, expires_at = $6, decided_at = $7, claimed_at = $8, ended_at = $9,
    replica = $10,
    revision = (SELECT COALESCE(MAX(r.revision), 0) + 1 FROM requests AS r WHERE r.tenant_id = $1)
WHERE requests.tenant_id = $1 AND requests.id = $2 AND requests.state = sqlc.arg(from_state);

-- name: SetRequestWaiting :exec
UPDATE requests SET waiting_until = $3,
    revision = (SELECT COALESCE(MAX(r.revision), 0) + 1 FROM requests AS r WHERE r.tenant_id = $1)
WHERE requests.tenant_id = $1 AND requests.id = $2;

-- Records when the agent was told how the request ended.
-- name: SetRequestDelivered :exec
UPDATE requests SET heard_at = $3, waiting_until = 0 WHERE tenant_id = $1 AND id = $2;

-- name: LatestTwin :one
SELECT * FROM requests WHERE tenant_id = $1 AND call_hash = $2 ORDER BY attempt DESC LIMIT 1;

-- The identical calls whose end the agent has not been told.
-- name: ListUndeliveredTwins :many
SELECT * FROM requests WHERE tenant_id = $1 AND call_hash = $2 AND heard_at = 0 ORDER BY attempt;

-- Of the identical calls that were lost or that a person let run, how did the last one end?
-- The bound on claimed_at always holds. It makes SQLite choose the index that leaves out what grants let run.
-- name: LastReviewedTwinState :one
SELECT state FROM requests
WHERE tenant_id = $1 AND call_hash = $2 AND claimed_at >= 0
    AND (state = 'unknown' OR (grant_id = '' AND claimed_at > 0))
ORDER BY CASE WHEN claimed_at > 0 THEN claimed_at ELSE ended_at END DESC, attempt DESC LIMIT 1;

-- name: PendingLoad :one
SELECT COUNT(*) AS requests, CAST(COALESCE(SUM(input_size), 0) AS BIGINT) AS bytes FROM requests
WHERE tenant_id = $1 AND agent_id = $2 AND ended_at = 0 AND state = 'pending';

-- name: ListOpenRequests :many
SELECT * FROM requests WHERE tenant_id = $1 AND ended_at = 0;

-- name: LastRequestRevision :one
SELECT CAST(COALESCE(MAX(revision), 0) AS BIGINT) FROM requests WHERE tenant_id = $1;

-- name: ListRevisedRequests :many
SELECT * FROM requests WHERE tenant_id = $1 AND revision > $2 ORDER BY revision;

-- One agent's open requests for one tool.
-- name: ListOpenSiblings :many
SELECT * FROM requests WHERE tenant_id = $1 AND agent_id = $2 AND server_id = $3 AND tool = $4 AND ended_at = 0;

-- name: CountOpenRequestsOn :one
SELECT COUNT(*) FROM requests WHERE tenant_id = $1 AND agent_id = $2 AND server_id = $3 AND ended_at = 0;

-- This and the next have no limit: requests that fail again and again would fill it, and hide the others.
-- name: ListDueRequests :many
SELECT tenant_id, id FROM requests WHERE ended_at = 0 AND expires_at <= $1;

-- The pending requests for which a notification, a reminder or an escalation is due.
-- name: ListRequestsToRemind :many
SELECT tenant_id, id FROM requests WHERE chase_at > 0 AND state = 'pending' AND chase_at <= $1;

-- Records when the next notification, reminder or escalation is due.
-- name: SetRequestReminder :exec
UPDATE requests SET waited = $3, chase_at = $4,
    revision = (SELECT COALESCE(MAX(r.revision), 0) + 1 FROM requests AS r WHERE r.tenant_id = $1)
WHERE requests.tenant_id = $1 AND requests.id = $2;

-- name: ListOrphanedRequests :many
SELECT * FROM requests WHERE state = 'running' AND replica <> $1 AND replica NOT IN (SELECT id FROM replicas);

-- name: PutPayload :exec
INSERT INTO payloads (tenant_id, request_id, kind, erase_at, sealed) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant_id, request_id, kind) DO UPDATE SET erase_at = excluded.erase_at, sealed = excluded.sealed;

-- name: GetPayload :one
SELECT sealed FROM payloads WHERE tenant_id = $1 AND request_id = $2 AND kind = $3;

-- name: ListTenantsWithDuePayloads :many
SELECT DISTINCT due.tenant_id FROM (
    SELECT tenant_id FROM payloads WHERE erase_at <= $1 ORDER BY erase_at LIMIT 200
) AS due;

-- The empty string makes the database use the index of due payloads, and not read all that the tenant has.
-- name: EraseDuePayloads :exec
DELETE FROM payloads WHERE (tenant_id, request_id, kind) IN (
    SELECT due.tenant_id, due.request_id, due.kind FROM payloads AS due
    WHERE due.tenant_id || '' = CAST(sqlc.arg(tenant_id) AS TEXT) AND due.erase_at <= sqlc.arg(now)
    ORDER BY due.erase_at LIMIT 200
);

-- Somebody who has become a backup since they approved can approve again.
-- name: InsertDecision :exec
INSERT INTO decisions (tenant_id, request_id, user_id, approved, method, validity, limits, created_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (tenant_id, request_id, user_id, approved) DO UPDATE
SET method = excluded.method, validity = excluded.validity, limits = excluded.limits, created_at = excluded.created_at;

-- name: AddRequestDecider :exec
UPDATE requests SET decided_by = decided_by || ' ' || CAST(sqlc.arg(user_id) AS TEXT),
    revision = (SELECT COALESCE(MAX(r.revision), 0) + 1 FROM requests AS r WHERE r.tenant_id = $1)
WHERE requests.tenant_id = $1 AND requests.id = $2;

-- name: ListDecisions :many
SELECT * FROM decisions WHERE tenant_id = $1 AND request_id = $2 ORDER BY created_at;
