-- What a request's page needs to know about all of one agent's pending requests for one tool, in one query each.

-- Those for whose call there is also another request.
-- name: ListSiblingsWithTwins :many
SELECT r.id FROM requests AS r
WHERE r.tenant_id = $1 AND r.agent_id = $2 AND r.server_id = $3 AND r.tool = $4 AND r.ended_at = 0
    AND r.state = 'pending' AND EXISTS (
    SELECT 1 FROM requests AS twin WHERE twin.tenant_id = r.tenant_id AND twin.call_hash = r.call_hash AND twin.id <> r.id
);

-- The arguments of those that are no larger than 16 KiB.
-- name: ListSmallSiblingArguments :many
SELECT p.request_id, p.sealed FROM requests AS r CROSS JOIN payloads AS p
WHERE r.tenant_id = $1 AND r.agent_id = $2 AND r.server_id = $3 AND r.tool = $4 AND r.ended_at = 0
    AND r.state = 'pending' AND r.input_size <= 16384
    AND p.tenant_id = r.tenant_id AND p.request_id = r.id AND p.kind = 'arguments';
