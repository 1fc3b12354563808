-- +goose Up

-- One row for each file that the start of a tenant's log has been moved to. The log starts after the highest last_seq.
CREATE TABLE archives (
    tenant_id TEXT   NOT NULL,
    last_seq  BIGINT NOT NULL,
    last_hash BYTEA  NOT NULL,
    -- The latest time of any record up to last_seq.
    last_at   BIGINT NOT NULL,
    -- Where the file was written. It may have been moved since.
    path      TEXT   NOT NULL,
    -- The installation's signed statement of the tenant, the three columns after it, and the kept records up to here.
    note      TEXT   NOT NULL,
    PRIMARY KEY (tenant_id, last_seq)
);

-- The records that stay when their part of the log is archived, such as consents.
CREATE TABLE kept_events (
    tenant_id TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    record    TEXT   NOT NULL,
    hash      BYTEA  NOT NULL,
    PRIMARY KEY (tenant_id, seq)
);

-- The search index of kept_events: the blocks in which a kept record has each term.
CREATE TABLE kept_terms (
    tenant_id TEXT   NOT NULL,
    facet     TEXT   NOT NULL,
    term      TEXT   NOT NULL,
    block     BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, facet, term, block)
);
