-- name: GetPassword :one
SELECT hash FROM passwords WHERE tenant_id = $1 AND user_id = $2;

-- name: PutPassword :exec
INSERT INTO passwords (tenant_id, user_id, hash) VALUES ($1, $2, $3)
ON CONFLICT (tenant_id, user_id) DO UPDATE SET hash = excluded.hash;

-- name: DeletePassword :exec
DELETE FROM passwords WHERE tenant_id = $1 AND user_id = $2;

-- name: GetAuthenticatorApp :one
SELECT * FROM authenticator_apps WHERE tenant_id = $1 AND user_id = $2;

-- name: PutAuthenticatorApp :exec
INSERT INTO authenticator_apps (tenant_id, user_id, sealed_secret, spent_step, created_at) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (tenant_id, user_id) DO UPDATE
SET sealed_secret = excluded.sealed_secret, spent_step = excluded.spent_step, created_at = excluded.created_at;

-- name: SpendTOTPStep :execrows
UPDATE authenticator_apps SET spent_step = $4
WHERE tenant_id = $1 AND user_id = $2 AND sealed_secret = $3 AND spent_step < $4;

-- name: DeleteAuthenticatorApp :exec
DELETE FROM authenticator_apps WHERE tenant_id = $1 AND user_id = $2;

-- name: InsertPasskey :execrows
INSERT INTO passkeys (tenant_id, user_id, id, credential_id, name, sealed, sign_count, created_at, used_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 0) ON CONFLICT (credential_id) DO NOTHING;

-- name: FindPasskey :one
SELECT * FROM passkeys WHERE credential_id = $1;

-- name: ListPasskeys :many
SELECT * FROM passkeys WHERE tenant_id = $1 AND user_id = $2 ORDER BY created_at, id;

-- name: UsePasskey :execrows
UPDATE passkeys SET sign_count = $4, sealed = $5, used_at = $6
WHERE tenant_id = $1 AND user_id = $2 AND id = $3 AND (sign_count < $4 OR sign_count = 0);

-- name: RenamePasskey :execrows
UPDATE passkeys SET name = $4 WHERE tenant_id = $1 AND user_id = $2 AND id = $3;

-- name: DeletePasskey :one
DELETE FROM passkeys WHERE tenant_id = $1 AND user_id = $2 AND id = $3 RETURNING name;

-- name: DeletePasskeys :exec
DELETE FROM passkeys WHERE tenant_id = $1 AND user_id = $2;

-- name: SpendChallenge :execrows
INSERT INTO spent_challenges (tenant_id, nonce, expires_at) VALUES ($1, $2, $3) ON CONFLICT (nonce) DO NOTHING;

-- name: IsChallengeSpent :one
SELECT EXISTS (SELECT 1 FROM spent_challenges WHERE nonce = $1);

-- name: SweepChallenges :exec
DELETE FROM spent_challenges WHERE tenant_id = $1 AND expires_at < $2;

-- name: InsertBrowser :exec
INSERT INTO browsers (tenant_id, user_id, id, token_hash, name, created_at, seen_at, stepped_up_at)
VALUES ($1, $2, $3, $4, $5, $6, $6, $7);

-- name: FindBrowser :one
SELECT * FROM browsers WHERE token_hash = $1;

-- name: GetBrowser :one
SELECT * FROM browsers WHERE tenant_id = $1 AND user_id = $2 AND id = $3;

-- name: ListBrowsers :many
SELECT * FROM browsers WHERE tenant_id = $1 AND user_id = $2 ORDER BY seen_at DESC, id;

-- name: SetBrowserSeen :exec
UPDATE browsers SET seen_at = $4 WHERE tenant_id = $1 AND user_id = $2 AND id = $3;

-- name: SetBrowserSteppedUp :exec
UPDATE browsers SET stepped_up_at = $4 WHERE tenant_id = $1 AND user_id = $2 AND id = $3;

-- name: DeleteBrowser :one
DELETE FROM browsers WHERE tenant_id = $1 AND user_id = $2 AND id = $3 RETURNING name;

-- name: DeleteOtherBrowsers :execrows
DELETE FROM browsers WHERE tenant_id = $1 AND user_id = $2 AND id <> $3;

-- name: DeleteSignedOnBrowsers :exec
DELETE FROM browsers WHERE tenant_id = $1 AND user_id = $2 AND stepped_up_at = 0;

-- name: SweepBrowsers :exec
DELETE FROM browsers WHERE tenant_id = $1 AND (seen_at < $2 OR created_at < $3);

-- name: PutInvitation :exec
INSERT INTO invitations (tenant_id, user_id, token_hash, is_setup, by_admin, expires_at) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (tenant_id, user_id) DO UPDATE
SET token_hash = excluded.token_hash, by_admin = excluded.by_admin, expires_at = excluded.expires_at,
    sealed_draft = NULL;

-- name: FindInvitation :one
SELECT * FROM invitations WHERE token_hash = $1 AND expires_at > $2;

-- name: ListInvitationDrafts :many
SELECT * FROM invitations WHERE tenant_id = $1 AND expires_at > $2 AND sealed_draft IS NOT NULL ORDER BY user_id;

-- name: SetInvitationDraft :exec
UPDATE invitations SET sealed_draft = $2 WHERE token_hash = $1;

-- name: DeleteInvitation :exec
DELETE FROM invitations WHERE tenant_id = $1 AND user_id = $2;

-- name: DeleteInvitationsByAdmins :exec
DELETE FROM invitations WHERE tenant_id = $1 AND by_admin;

-- name: DeleteSetupInvitations :exec
DELETE FROM invitations WHERE is_setup;

-- name: SweepInvitations :exec
DELETE FROM invitations WHERE tenant_id = $1 AND expires_at < $2;

-- name: GetWrongGuesses :one
SELECT * FROM wrong_guesses WHERE tenant_id = $1 AND target = $2;

-- name: CountWrongGuess :exec
INSERT INTO wrong_guesses (tenant_id, target, total, last_at) VALUES ($1, $2, 1, $3)
ON CONFLICT (tenant_id, target) DO UPDATE SET total = wrong_guesses.total + 1, last_at = excluded.last_at;

-- name: ForgetWrongGuesses :exec
DELETE FROM wrong_guesses WHERE tenant_id = $1 AND target = $2;

-- name: SweepWrongGuesses :exec
DELETE FROM wrong_guesses WHERE tenant_id = $1 AND last_at < $2;

-- name: GetAddressGuesses :one
SELECT * FROM address_guesses WHERE slot = $1 AND target = $2;

-- name: putAddressGuesses :exec
INSERT INTO address_guesses (slot, target, total, last_at) VALUES ($1, $2, $3, $4)
ON CONFLICT (slot) DO UPDATE SET target = excluded.target, total = excluded.total, last_at = excluded.last_at;

-- name: forgetAddressGuesses :exec
DELETE FROM address_guesses WHERE slot = $1 AND target = $2;

-- name: sweepAddressGuesses :exec
DELETE FROM address_guesses WHERE last_at < $1;

-- name: GetInvitation :one
SELECT * FROM invitations WHERE tenant_id = $1 AND user_id = $2 AND expires_at > $3;

-- name: InsertRecoveryCode :exec
INSERT INTO recovery_codes (tenant_id, user_id, hash) VALUES ($1, $2, $3);

-- name: CountRecoveryCodes :one
SELECT COUNT(*) FROM recovery_codes WHERE tenant_id = $1 AND user_id = $2;

-- name: HasRecoveryCode :one
SELECT EXISTS (SELECT 1 FROM recovery_codes WHERE tenant_id = $1 AND user_id = $2 AND hash = $3);

-- name: SpendRecoveryCode :execrows
DELETE FROM recovery_codes WHERE tenant_id = $1 AND user_id = $2 AND hash = $3;

-- name: DeleteRecoveryCodes :exec
DELETE FROM recovery_codes WHERE tenant_id = $1 AND user_id = $2;
