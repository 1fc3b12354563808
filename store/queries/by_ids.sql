-- Reads for all the rows of a page at once. What json_each is given comes from IDs.

-- name: ListRequestsByID :many
SELECT * FROM requests WHERE tenant_id = $1 AND id IN (SELECT key FROM json_each(sqlc.arg(ids)));

-- name: ListDecisionsOfRequests :many
SELECT * FROM decisions WHERE tenant_id = $1 AND request_id IN (SELECT key FROM json_each(sqlc.arg(ids)))
ORDER BY created_at;

-- name: ListOriginsOfGrants :many
SELECT id, request_id FROM grants WHERE tenant_id = $1 AND id IN (SELECT key FROM json_each(sqlc.arg(ids)));

-- name: ListPayloadsOfRequests :many
SELECT request_id, sealed FROM payloads
WHERE tenant_id = $1 AND kind = $2 AND request_id IN (SELECT key FROM json_each(sqlc.arg(ids)));

-- name: ListPayloadsOfKinds :many
SELECT kind, sealed FROM payloads
WHERE tenant_id = $1 AND request_id = $2 AND kind IN (SELECT key FROM json_each(sqlc.arg(kinds)));

-- name: ListRequestsWithPayload :many
SELECT request_id FROM payloads
WHERE tenant_id = $1 AND kind = $2 AND request_id IN (SELECT key FROM json_each(sqlc.arg(ids)));

-- name: DescribeCaptures :many
SELECT call_id, part, size, omission, erase_at, user_id FROM captures
WHERE tenant_id = $1 AND call_id IN (SELECT key FROM json_each(sqlc.arg(ids)));

-- name: ListFactors :many
SELECT CAST(person.key AS TEXT) AS user_id,
    EXISTS (SELECT 1 FROM passkeys k WHERE k.tenant_id = $1 AND k.user_id = person.key) AS passkey,
    EXISTS (SELECT 1 FROM authenticator_apps a WHERE a.tenant_id = $1 AND a.user_id = person.key) AS app,
    EXISTS (SELECT 1 FROM passwords p WHERE p.tenant_id = $1 AND p.user_id = person.key AND p.hash <> '') AS password
FROM json_each(sqlc.arg(ids)) AS person;

-- name: ListInvitationEnds :many
SELECT user_id, expires_at FROM invitations
WHERE tenant_id = $1 AND expires_at > $2 AND user_id IN (SELECT key FROM json_each(sqlc.arg(ids)));
