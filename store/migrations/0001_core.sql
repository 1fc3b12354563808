-- +goose Up
-- Times are Unix milliseconds, with 0 for "not yet". Durations are milliseconds.

-- One row, about the installation as a whole.
CREATE TABLE installation (
    -- Derived from the key, to tell a wrong one. Empty until the first start.
    key_check  TEXT   NOT NULL,
    -- Where it was last served, for the links that commands print.
    public_url TEXT   NOT NULL,
    -- Counts the commits that had news for other replicas, so that one who missed some can tell.
    signals    BIGINT NOT NULL
);
INSERT INTO installation VALUES ('', '', 0);

-- The processes that serve. One whose count stands still is struck off by the others.
CREATE TABLE replicas (
    id    TEXT   NOT NULL PRIMARY KEY,
    beats BIGINT NOT NULL
);

CREATE TABLE tenants (
    id             TEXT   NOT NULL PRIMARY KEY,
    name           TEXT   NOT NULL UNIQUE,
    -- Salts the hashes of arguments.
    sealed_secret  BYTEA  NOT NULL,
    -- Moves with every change to the tenant's config_items.
    config_version BIGINT NOT NULL,
    created_at     BIGINT NOT NULL,
    -- A deleted tenant keeps its row, so that its log can still be found and verified.
    deleted_at     BIGINT NOT NULL DEFAULT 0
);

-- Configuration is always read whole, so each thing is one sealed JSON document.
CREATE TABLE config_items (
    tenant_id TEXT  NOT NULL REFERENCES tenants (id),
    kind      TEXT  NOT NULL,
    id        TEXT  NOT NULL,
    name      TEXT  NOT NULL,
    sealed    BYTEA NOT NULL,
    PRIMARY KEY (tenant_id, kind, id),
    UNIQUE (tenant_id, kind, name)
);
-- People sign in by address alone, so an address belongs to one tenant.
CREATE UNIQUE INDEX config_items_email ON config_items (name) WHERE kind = 'user';

-- The log. A record is the exact JSON that was hashed. Every call appends two,
-- so the table has no index but its key: searches go through event_terms.
CREATE TABLE events (
    tenant_id TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    record    TEXT   NOT NULL,
    hash      BYTEA  NOT NULL,
    PRIMARY KEY (tenant_id, seq)
);

-- Which blocks of consecutive events hold a value: one row a block, not one an event.
CREATE TABLE event_terms (
    tenant_id TEXT   NOT NULL,
    facet     TEXT   NOT NULL,
    term      TEXT   NOT NULL,
    block     BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, facet, term, block)
);

CREATE TABLE requests (
    tenant_id      TEXT    NOT NULL REFERENCES tenants (id),
    id             TEXT    NOT NULL,
    state          TEXT    NOT NULL,
    user_id        TEXT    NOT NULL,
    agent_id       TEXT    NOT NULL,
    client_id      TEXT    NOT NULL,
    client_name    TEXT    NOT NULL,
    session_id     TEXT    NOT NULL,
    server_id      TEXT    NOT NULL,
    server_name    TEXT    NOT NULL,
    tool           TEXT    NOT NULL,
    risk           TEXT    NOT NULL,
    -- A keyed hash of requester, server, tool and arguments: equal for identical calls.
    call_hash      TEXT    NOT NULL,
    -- Counts the requests that identical calls have opened, from 1.
    attempt        BIGINT  NOT NULL,
    input_hash     TEXT    NOT NULL,
    input_summary  TEXT    NOT NULL,
    input_size     BIGINT  NOT NULL,
    -- The digest that approvers sign. Its salt is erased with the arguments.
    input_digest   TEXT    NOT NULL,
    -- The guardrails that changed the arguments.
    guardrails     TEXT    NOT NULL,
    verdict        TEXT    NOT NULL,
    -- A fingerprint of the tool's definition and the server's target.
    target         TEXT    NOT NULL,
    admin_fallback BOOLEAN NOT NULL,
    -- False if a grant approved it as it opened, so that it never waited for a person.
    held           BOOLEAN NOT NULL,
    grant_id       TEXT    NOT NULL,
    twin_id        TEXT    NOT NULL,
    asked_again    BOOLEAN NOT NULL,
    reason         TEXT    NOT NULL,
    created_at     BIGINT  NOT NULL,
    -- The deadline of the present state: to decide, to use the approval, or to finish.
    expires_at     BIGINT  NOT NULL,
    decided_at     BIGINT  NOT NULL,
    claimed_at     BIGINT  NOT NULL,
    ended_at       BIGINT  NOT NULL,
    heard_at       BIGINT  NOT NULL,
    waiting_until  BIGINT  NOT NULL,
    -- How long it had been pending when it was last chased, and when a reminder or an escalation is next due.
    waited         BIGINT  NOT NULL,
    chase_at       BIGINT  NOT NULL,
    -- The process that last changed its state: for a running request, the one that runs it.
    replica        TEXT    NOT NULL,
    -- Each decision, as a space, the person's id, "@" and the time.
    decided_by     TEXT    NOT NULL,
    -- Rises across the tenant with every change to an open request. Commits take turns, so a reader misses none.
    revision       BIGINT  NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, call_hash, attempt)
);
-- A constant column in a partial index makes the planner prefer it to those that hold all history.
CREATE INDEX requests_open ON requests (tenant_id, ended_at, agent_id, state, input_size) WHERE ended_at = 0;
CREATE INDEX requests_due ON requests (expires_at) WHERE ended_at = 0;
CREATE INDEX requests_to_chase ON requests (chase_at) WHERE chase_at > 0 AND state = 'pending';
CREATE INDEX requests_running ON requests (state, replica) WHERE state = 'running';
CREATE INDEX requests_unheard ON requests (tenant_id, call_hash, heard_at, attempt) WHERE heard_at = 0;
CREATE INDEX requests_reviewed ON requests (tenant_id, call_hash, claimed_at, attempt, state)
    WHERE (state = 'unknown' OR (grant_id = '' AND claimed_at > 0));
CREATE INDEX requests_by_revision ON requests (tenant_id, revision);
CREATE INDEX requests_by_time ON requests (tenant_id, created_at);
CREATE INDEX requests_by_agent ON requests (tenant_id, agent_id, created_at);
CREATE INDEX requests_by_user ON requests (tenant_id, user_id, created_at);

-- A request's arguments and result: sealed, large, and erased in time.
CREATE TABLE payloads (
    tenant_id  TEXT   NOT NULL,
    request_id TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    erase_at   BIGINT NOT NULL,
    sealed     BYTEA  NOT NULL,
    PRIMARY KEY (tenant_id, request_id, kind),
    FOREIGN KEY (tenant_id, request_id) REFERENCES requests (tenant_id, id)
);
CREATE INDEX payloads_due ON payloads (erase_at);

CREATE TABLE decisions (
    tenant_id  TEXT    NOT NULL,
    request_id TEXT    NOT NULL,
    user_id    TEXT    NOT NULL,
    approved   BOOLEAN NOT NULL,
    method     TEXT    NOT NULL,
    validity   BIGINT  NOT NULL,
    -- How the person narrowed a time box, as JSON.
    limits     TEXT    NOT NULL,
    created_at BIGINT  NOT NULL,
    PRIMARY KEY (tenant_id, request_id, user_id, approved),
    FOREIGN KEY (tenant_id, request_id) REFERENCES requests (tenant_id, id)
);

-- A grant takes its demands, approvers and target from the request that it came from.
CREATE TABLE grants (
    tenant_id  TEXT   NOT NULL,
    id         TEXT   NOT NULL,
    request_id TEXT   NOT NULL,
    user_id    TEXT   NOT NULL,
    agent_id   TEXT   NOT NULL,
    server_id  TEXT   NOT NULL,
    tool       TEXT   NOT NULL,
    -- The narrowest of its approvers' limits, as JSON.
    limits     TEXT   NOT NULL,
    -- A keyed hash of the arguments that may not vary. Empty if all may.
    fixed_hash TEXT   NOT NULL,
    uses       BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, request_id),
    FOREIGN KEY (tenant_id, request_id) REFERENCES requests (tenant_id, id)
);
CREATE INDEX grants_by_agent ON grants (tenant_id, agent_id, expires_at);
CREATE INDEX grants_by_expiry ON grants (tenant_id, expires_at);
