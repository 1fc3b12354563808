-- +goose Up

-- The arguments and results that are kept for a server with capture.
CREATE TABLE captures (
    tenant_id  TEXT   NOT NULL REFERENCES tenants (id),
    -- The callId in the log, or the id of the call's request.
    call_id    TEXT   NOT NULL,
    -- 'arguments' or 'result'.
    part       TEXT   NOT NULL,
    agent_id   TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    erase_at   BIGINT NOT NULL,
    -- The size of the value, even if it is not kept.
    size       BIGINT NOT NULL,
    -- Why the value is not kept. If this is empty, sealed holds the value.
    omission   TEXT   NOT NULL,
    sealed     BYTEA  NOT NULL,
    PRIMARY KEY (tenant_id, call_id, part)
);
CREATE INDEX captures_due ON captures (erase_at);
CREATE INDEX captures_by_size ON captures (tenant_id, agent_id, part, size DESC, created_at) WHERE omission = '';

-- The total size of the values that are kept in captures, for each agent's quotas.
CREATE TABLE capture_usage (
    tenant_id TEXT   NOT NULL REFERENCES tenants (id),
    agent_id  TEXT   NOT NULL,
    part      TEXT   NOT NULL,
    bytes     BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, agent_id, part)
);
