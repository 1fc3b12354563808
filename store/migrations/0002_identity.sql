-- +goose Up
-- How people prove who they are. The people themselves are in config_items.

CREATE TABLE passwords (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    user_id   TEXT NOT NULL,
    hash      TEXT NOT NULL,
    PRIMARY KEY (tenant_id, user_id)
);

CREATE TABLE authenticator_apps (
    tenant_id     TEXT   NOT NULL REFERENCES tenants (id),
    user_id       TEXT   NOT NULL,
    sealed_secret BYTEA  NOT NULL,
    -- The last 30-second step whose code was used.
    spent_step    BIGINT NOT NULL,
    created_at    BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, user_id)
);

CREATE TABLE passkeys (
    tenant_id     TEXT   NOT NULL REFERENCES tenants (id),
    user_id       TEXT   NOT NULL,
    id            TEXT   NOT NULL,
    -- The device's own id for it. Sign-in starts from this alone.
    credential_id BYTEA  NOT NULL UNIQUE,
    name          TEXT   NOT NULL,
    -- The public key and flags, as JSON. Sealed, so that writing to the database cannot plant a passkey.
    sealed        BYTEA  NOT NULL,
    sign_count    BIGINT NOT NULL,
    created_at    BIGINT NOT NULL,
    used_at       BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, user_id, id)
);

-- A code is deleted as it is used.
CREATE TABLE recovery_codes (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    user_id   TEXT NOT NULL,
    hash      TEXT NOT NULL,
    PRIMARY KEY (tenant_id, user_id, hash)
);

-- A passkey challenge is stored only once it is answered, so asking for one costs no write.
CREATE TABLE spent_challenges (
    tenant_id  TEXT   NOT NULL REFERENCES tenants (id),
    nonce      BYTEA  NOT NULL PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- Signed-in browsers.
CREATE TABLE browsers (
    tenant_id     TEXT   NOT NULL REFERENCES tenants (id),
    user_id       TEXT   NOT NULL,
    id            TEXT   NOT NULL,
    token_hash    TEXT   NOT NULL UNIQUE,
    name          TEXT   NOT NULL,
    created_at    BIGINT NOT NULL,
    seen_at       BIGINT NOT NULL,
    stepped_up_at BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, user_id, id)
);

-- One-time links. The set-up link's user_id is the id that a new account would get.
CREATE TABLE invitations (
    tenant_id    TEXT    NOT NULL REFERENCES tenants (id),
    user_id      TEXT    NOT NULL,
    token_hash   TEXT    NOT NULL UNIQUE,
    is_setup     BOOLEAN NOT NULL,
    -- Whether the console showed it to an admin, who could use it themselves.
    by_admin     BOOLEAN NOT NULL,
    -- The password and authenticator secret that await their first code.
    sealed_draft BYTEA,
    expires_at   BIGINT  NOT NULL,
    PRIMARY KEY (tenant_id, user_id)
);

-- Wrong guesses in a row. Addresses that nobody has are counted too, with an empty tenant_id.
CREATE TABLE wrong_guesses (
    tenant_id TEXT   NOT NULL,
    target    TEXT   NOT NULL,
    total     BIGINT NOT NULL,
    last_at   BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, target)
);
