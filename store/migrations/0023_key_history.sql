-- +goose Up
-- What the installation keeps from its earlier keys, as JSON. NULL until the key is first rotated.
ALTER TABLE installation ADD COLUMN sealed_key_history BYTEA;
