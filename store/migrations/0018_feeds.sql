-- +goose Up

-- How far each feed has come through its tenant's log. Its lease, backoff and last error are in channel_states.
CREATE TABLE feeds (
    tenant_id     TEXT   NOT NULL REFERENCES tenants (id),
    channel_id    TEXT   NOT NULL,
    -- The cursor. The feed has no more need of this record, or of any before it.
    delivered_seq BIGINT NOT NULL,
    -- The last record of the batch that is being tried, so that each retry has the same records. 0 if there is none.
    batch_seq     BIGINT NOT NULL DEFAULT 0,
    -- A lower limit on a batch's size, after the receiver has refused one as too large. 0 for the usual limit.
    batch_bytes   BIGINT NOT NULL DEFAULT 0,
    -- When admins are next told that the feed is stuck. 0 unless its latest batch failed.
    alert_at      BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, channel_id)
);
