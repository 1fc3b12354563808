-- +goose Up

-- The trace id of the call that opened the request, for the request's later records. Empty if the call had none.
ALTER TABLE requests ADD COLUMN trace_id TEXT NOT NULL DEFAULT '';
