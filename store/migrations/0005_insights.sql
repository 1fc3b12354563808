-- +goose Up
-- Everything here is derived from the log, and changes only together with its tenant's cursor.

CREATE TABLE insight_cursors (
    tenant_id TEXT   NOT NULL PRIMARY KEY,
    -- The last record that has been counted.
    seq       BIGINT NOT NULL
);

-- A series is the running totals of a tenant, a policy, a tool, or a tool under a policy.
CREATE TABLE insight_series (
    tenant_id TEXT   NOT NULL,
    kind      TEXT   NOT NULL,
    server    TEXT   NOT NULL,
    tool      TEXT   NOT NULL,
    policy    TEXT   NOT NULL,
    -- The start of the last hour in which they moved.
    hour_at   BIGINT NOT NULL,
    tally     BYTEA  NOT NULL,
    PRIMARY KEY (tenant_id, kind, server, tool, policy)
);

-- A series' totals as they stood before an hour in which they moved. Any period is then one subtraction.
CREATE TABLE insight_marks (
    tenant_id TEXT    NOT NULL,
    kind      TEXT    NOT NULL,
    server    TEXT    NOT NULL,
    tool      TEXT    NOT NULL,
    policy    TEXT    NOT NULL,
    hour_at   BIGINT  NOT NULL,
    -- Only the first mark of a day is kept for good.
    opens_day BOOLEAN NOT NULL,
    tally     BYTEA   NOT NULL,
    PRIMARY KEY (tenant_id, kind, server, tool, policy, hour_at)
);
CREATE INDEX insight_marks_hourly ON insight_marks (tenant_id, hour_at) WHERE NOT opens_day;

-- What is usual for an agent, as JSON.
CREATE TABLE insight_habits (
    tenant_id TEXT NOT NULL,
    agent_id  TEXT NOT NULL,
    habits    TEXT NOT NULL,
    PRIMARY KEY (tenant_id, agent_id)
);

CREATE TABLE anomalies (
    tenant_id  TEXT   NOT NULL,
    -- The record of the call that raised it.
    seq        BIGINT NOT NULL,
    kind       TEXT   NOT NULL,
    agent_id   TEXT   NOT NULL,
    agent_name TEXT   NOT NULL,
    detail     TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, seq, kind)
);
CREATE INDEX anomalies_by_time ON anomalies (tenant_id, created_at);
CREATE INDEX anomalies_by_agent ON anomalies (tenant_id, agent_id, created_at);
