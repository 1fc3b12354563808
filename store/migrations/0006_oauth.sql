-- +goose Up
-- When an OAuth authorization's latest refresh tokens were issued. The authorization is a token in
-- config_items, and its refresh tokens are sealed and name their generation, so nothing here is secret.

CREATE TABLE refresh_generations (
    tenant_id  TEXT   NOT NULL REFERENCES tenants (id),
    token_id   TEXT   NOT NULL,
    generation BIGINT NOT NULL,
    issued_at  BIGINT NOT NULL,
    PRIMARY KEY (tenant_id, token_id, generation)
);
