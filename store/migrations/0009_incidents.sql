-- +goose Up

-- What a channel may have opened at PagerDuty, and has not resolved. It outlives a change to the channel, and the channel.
CREATE TABLE incidents (
    tenant_id    TEXT   NOT NULL REFERENCES tenants (id),
    channel_id   TEXT   NOT NULL,
    thread       TEXT   NOT NULL,
    -- A keyed fingerprint of the routing key and URL, which alone can resolve it.
    destination  TEXT   NOT NULL,
    -- The channel as it was.
    sealed       BYTEA  NOT NULL,
    -- As JSON. Empty if the incident is for requests.
    alert        TEXT   NOT NULL,
    triggered_at BIGINT NOT NULL,
    -- Until then, a process may be sending something about it.
    busy_until   BIGINT NOT NULL,
    -- Counts the attempts to resolve it at a destination that the channel has left.
    attempts     BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, channel_id, thread, destination)
);

-- Until then nobody is told of the request, since the same call was denied.
ALTER TABLE requests ADD COLUMN hushed_until BIGINT NOT NULL DEFAULT 0;

ALTER TABLE connections DROP COLUMN ended_by;
