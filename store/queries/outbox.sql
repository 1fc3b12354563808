-- name: InsertNotice :exec
INSERT INTO notices (tenant_id, id, channel_id, kind, thread, request_id, agent_id, alert, recipient,
    message_id, created_at, due_at, tried_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13);

-- name: HasNoticeSince :one
SELECT EXISTS (SELECT 1 FROM notices WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND kind = $4
    AND created_at > $5);

-- name: DeleteUntriedNotices :exec
DELETE FROM notices WHERE tenant_id = $1 AND request_id = $2 AND tried_at = 0 AND kind <> 'settled';

-- name: CloseRequestNotices :exec
UPDATE notices SET done_at = $3 WHERE tenant_id = $1 AND request_id = $2 AND done_at = 0 AND kind <> 'settled';

-- name: ListChannelsTold :many
SELECT DISTINCT channel_id, thread FROM notices WHERE tenant_id = $1 AND request_id = $2;

-- name: ListDueChannels :many
SELECT DISTINCT n.tenant_id, n.channel_id FROM notices AS n
LEFT JOIN channel_states AS s ON s.tenant_id = n.tenant_id AND s.channel_id = n.channel_id
WHERE n.done_at = 0 AND n.due_at <= sqlc.arg(now)
    AND COALESCE(s.leased_until, 0) <= sqlc.arg(now) AND COALESCE(s.paused_until, 0) <= sqlc.arg(now);

-- name: NextNotice :one
SELECT * FROM notices WHERE tenant_id = $1 AND channel_id = $2 AND done_at = 0 AND due_at <= $3 ORDER BY due_at LIMIT 1;

-- One notice of each message that is due, whether or not that message has its id yet.
-- name: ListDueMessages :many
SELECT n.* FROM notices AS n WHERE n.tenant_id = $1 AND n.id IN (
    SELECT MIN(d.id) FROM notices AS d WHERE d.tenant_id = $1 AND d.channel_id = $2 AND d.done_at = 0 AND d.due_at <= $3
    GROUP BY d.thread, d.kind, d.message_id
) ORDER BY n.due_at, n.id LIMIT 300;

-- What a channel has said of an agent's requests that no person has decided.
-- name: ListUnansweredMessages :many
SELECT DISTINCT n.message_id, n.thread, n.tried_at, r.state FROM notices AS n
JOIN requests AS r ON r.tenant_id = n.tenant_id AND r.id = n.request_id
WHERE n.tenant_id = $1 AND n.channel_id = $2 AND n.agent_id = $3 AND n.recipient = '' AND n.tried_at > $4
    AND n.kind = $5 AND r.decided_at = 0;

-- name: PostponeThread :exec
UPDATE notices SET due_at = $4 WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND message_id = ''
    AND kind = $5;

-- name: GatherThread :exec
UPDATE notices SET message_id = $5, tried_at = $6
WHERE tenant_id = $1 AND channel_id = $2 AND thread = $3 AND message_id = '' AND kind = $4;

-- name: ListMessageNotices :many
SELECT * FROM notices WHERE tenant_id = $1 AND message_id = $2 ORDER BY created_at, id;

-- name: ThreadAwaitsDecision :one
SELECT EXISTS (
    SELECT 1 FROM notices AS n JOIN requests AS r ON r.tenant_id = n.tenant_id AND r.id = n.request_id
    WHERE n.tenant_id = $1 AND n.channel_id = $2 AND n.thread = $3 AND n.tried_at > 0 AND r.state = 'pending'
);

-- name: WasNotified :one
SELECT EXISTS (
    SELECT 1 FROM notices WHERE tenant_id = $1 AND request_id = $2 AND channel_id = $3 AND kind = $4 AND sent_at > 0
);

-- name: CloseMessage :exec
UPDATE notices SET done_at = $3, sent_at = $4 WHERE tenant_id = $1 AND message_id = $2;

-- name: PostponeMessage :exec
UPDATE notices SET due_at = $3, attempts = attempts + 1 WHERE tenant_id = $1 AND message_id = $2;

-- name: RetryNotices :exec
UPDATE notices SET due_at = $3 WHERE tenant_id = $1 AND channel_id = $2 AND done_at = 0 AND attempts > 0;

-- name: RetryRecipientNotices :exec
UPDATE notices SET due_at = $4 WHERE tenant_id = $1 AND channel_id = $2 AND recipient = $3 AND done_at = 0
    AND attempts > 0;

-- name: DeleteChannelNotices :exec
DELETE FROM notices WHERE tenant_id = $1 AND channel_id = $2;

-- name: PruneNotices :exec
DELETE FROM notices WHERE notices.tenant_id = $1 AND notices.created_at < $2 AND NOT EXISTS (
    SELECT 1 FROM requests AS r WHERE r.tenant_id = notices.tenant_id AND r.id = notices.request_id
    AND r.state = 'pending'
) AND (notices.kind <> 'alert' OR notices.done_at > 0 OR notices.created_at < sqlc.arg(undelivered_before));

-- name: LeaseChannel :execrows
INSERT INTO channel_states (tenant_id, channel_id, holder, leased_until) VALUES ($1, $2, $3, $4)
ON CONFLICT (tenant_id, channel_id) DO UPDATE SET holder = excluded.holder, leased_until = excluded.leased_until
WHERE channel_states.leased_until <= sqlc.arg(now) AND channel_states.paused_until <= sqlc.arg(now);

-- name: SetChannelLease :exec
UPDATE channel_states SET leased_until = $4 WHERE tenant_id = $1 AND channel_id = $2 AND holder = $3;

-- name: PauseChannel :exec
UPDATE channel_states SET paused_until = $3 WHERE tenant_id = $1 AND channel_id = $2;

-- name: NoteChannelDelivery :exec
INSERT INTO channel_states (tenant_id, channel_id, delivered_at) VALUES ($1, $2, $3)
ON CONFLICT (tenant_id, channel_id) DO UPDATE SET delivered_at = excluded.delivered_at, failures = 0;

-- name: NoteChannelFailure :one
INSERT INTO channel_states (tenant_id, channel_id, failed_at, last_error, failures) VALUES ($1, $2, $3, $4, 1)
ON CONFLICT (tenant_id, channel_id) DO UPDATE
SET failed_at = excluded.failed_at, last_error = excluded.last_error, failures = channel_states.failures + 1
RETURNING failures;

-- name: ClearChannelFailures :exec
UPDATE channel_states SET failures = 0 WHERE tenant_id = $1 AND channel_id = $2;

-- name: GetChannelState :one
SELECT * FROM channel_states WHERE tenant_id = $1 AND channel_id = $2;

-- name: DeleteChannelState :exec
DELETE FROM channel_states WHERE tenant_id = $1 AND channel_id = $2;
