-- +goose Up
-- The installation's signature on the log up to a record: one for each consent, and one a minute.
CREATE TABLE checkpoints (
    tenant_id TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    note      TEXT   NOT NULL,
    PRIMARY KEY (tenant_id, seq)
);
