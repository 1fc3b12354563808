-- +goose Up

-- A row of events now holds consecutive records of one commit and one block: seq is the number of the first, record
-- has them with line breaks between, and hash has their hashes one after another. Earlier rows hold one record each.

-- A whole block of records, moved here from events. store/log_block.go describes the format of packed.
CREATE TABLE event_blocks (
    tenant_id TEXT   NOT NULL,
    block     BIGINT NOT NULL,
    prev_hash BYTEA  NOT NULL,
    last_hash BYTEA  NOT NULL,
    packed    BYTEA  NOT NULL,
    PRIMARY KEY (tenant_id, block)
);

-- Which blocks hold a value. Bit n of bits stands for the block span * 63 + n.
CREATE TABLE term_blocks (
    tenant_id TEXT   NOT NULL,
    facet     TEXT   NOT NULL,
    term      TEXT   NOT NULL,
    span      BIGINT NOT NULL,
    bits      BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, facet, term, span)
);

INSERT INTO term_blocks (tenant_id, facet, term, span, bits)
SELECT tenant_id, facet, term, block / 63, CAST(SUM(CAST(1 AS BIGINT) << CAST(block % 63 AS INTEGER)) AS BIGINT)
FROM event_terms GROUP BY tenant_id, facet, term, block / 63;

DROP TABLE event_terms;
