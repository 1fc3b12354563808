-- +goose Up

-- An account at a server behind OAuth. A row outlives its tokens, since approvals are tied to its account.
CREATE TABLE connections (
    tenant_id     TEXT   NOT NULL REFERENCES tenants (id),
    server_id     TEXT   NOT NULL,
    -- The user whose agents call with it. Empty if all do.
    owner_id      TEXT   NOT NULL,
    -- New each time that somebody connects.
    id            TEXT   NOT NULL,
    -- A fingerprint of the server's address and OAuth settings.
    binding       TEXT   NOT NULL,
    -- Equal for two connections only if they are known to act as the same account.
    account       TEXT   NOT NULL,
    account_name  TEXT   NOT NULL,
    made_by       TEXT   NOT NULL,
    made_at       BIGINT NOT NULL,
    state         TEXT   NOT NULL,
    reason        TEXT   NOT NULL,
    -- Who disconnected it last, if anybody has.
    ended_by      TEXT   NOT NULL,
    scopes        TEXT   NOT NULL,
    -- Further scopes that the server has asked for since.
    wanted_scopes TEXT   NOT NULL,
    -- The tokens, and how to refresh them. Empty unless the state is connected.
    sealed        BYTEA  NOT NULL,
    -- Counts refreshes. Only the holder of the lease may make the next.
    generation    BIGINT NOT NULL,
    leased_until  BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, server_id, owner_id)
);

-- A person's latest visit to a server's authorization server, until they come back.
CREATE TABLE connection_attempts (
    tenant_id  TEXT   NOT NULL REFERENCES tenants (id),
    user_id    TEXT   NOT NULL,
    server_id  TEXT   NOT NULL,
    -- A hash of the state and of the browser's session.
    state_hash TEXT   NOT NULL,
    binding    TEXT   NOT NULL,
    sealed     BYTEA  NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, user_id, server_id)
);
