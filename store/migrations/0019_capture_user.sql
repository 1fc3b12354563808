-- +goose Up

-- The person for whom the agent acted, who may read the value beside the admins. Empty for a service agent.
ALTER TABLE captures ADD COLUMN user_id TEXT NOT NULL DEFAULT '';
