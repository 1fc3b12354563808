-- The one row that describes the installation, and the replicas that serve it.

-- name: GetInstallation :one
SELECT * FROM installation;

-- name: adoptKey :exec
UPDATE installation SET key_check = $1 WHERE key_check = '';

-- name: setPublicURL :exec
UPDATE installation SET public_url = $1;

-- name: beat :exec
INSERT INTO replicas (id, beats) VALUES ($1, 0) ON CONFLICT (id) DO UPDATE SET beats = replicas.beats + 1;

-- name: listReplicas :many
SELECT * FROM replicas;

-- name: forgetReplica :exec
DELETE FROM replicas WHERE id = $1;

-- name: forgetReplicas :exec
DELETE FROM replicas;

-- name: getKeyHistory :one
SELECT sealed_key_history FROM installation;
