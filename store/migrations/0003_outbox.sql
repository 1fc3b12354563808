-- +goose Up

-- The outbox: one thing for one channel to tell. It holds no argument value and no secret.
CREATE TABLE notices (
    tenant_id  TEXT   NOT NULL REFERENCES tenants (id),
    id         TEXT   NOT NULL,
    channel_id TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    -- Equal for sibling requests, and for alerts about one thing. Those of a kind go out as one message.
    thread     TEXT   NOT NULL,
    -- A notice has either a request and its agent, or an alert as JSON.
    request_id TEXT   NOT NULL,
    agent_id   TEXT   NOT NULL,
    alert      TEXT   NOT NULL,
    -- Mail is copied for each address, so that one failing address neither stops nor repeats the others.
    recipient  TEXT   NOT NULL,
    -- Set when it is first tried, and the same for each retry.
    message_id TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    due_at     BIGINT NOT NULL,
    tried_at   BIGINT NOT NULL,
    attempts   BIGINT NOT NULL DEFAULT 0,
    sent_at    BIGINT NOT NULL DEFAULT 0,
    -- It was sent, copied, or is no longer true.
    done_at    BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX notices_open ON notices (tenant_id, channel_id, done_at, due_at) WHERE done_at = 0;
CREATE INDEX notices_by_request ON notices (tenant_id, request_id, channel_id, thread);
CREATE INDEX notices_by_thread ON notices (tenant_id, channel_id, thread, message_id);
CREATE INDEX notices_by_message ON notices (tenant_id, message_id);
CREATE INDEX notices_by_agent ON notices (tenant_id, channel_id, agent_id, recipient, tried_at);

-- Whoever holds a channel's lease sends its notices, one message at a time, so that
-- processes which share the database keep to a service's rate and to the order of events.
CREATE TABLE channel_states (
    tenant_id    TEXT   NOT NULL REFERENCES tenants (id),
    channel_id   TEXT   NOT NULL,
    holder       TEXT   NOT NULL DEFAULT '',
    leased_until BIGINT NOT NULL DEFAULT 0,
    paused_until BIGINT NOT NULL DEFAULT 0,
    -- Counts the failures since the last delivery.
    failures     BIGINT NOT NULL DEFAULT 0,
    last_error   TEXT   NOT NULL DEFAULT '',
    failed_at    BIGINT NOT NULL DEFAULT 0,
    delivered_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, channel_id)
);
