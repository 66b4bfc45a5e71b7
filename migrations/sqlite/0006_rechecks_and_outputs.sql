-- `signed_in_until` is when the user's last cookie ends, and `checked_at` when their provider was last asked about them.
-- Nothing admits a user who has `lapsed` but a new sign-in.
ALTER TABLE users ADD COLUMN signed_in_until BIGINT NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN checked_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN lapsed BIGINT NOT NULL DEFAULT 0;
UPDATE users SET signed_in_until = (SELECT COALESCE(MAX(expires_at), 0) FROM browser_sessions);

-- The server that has the lease, which ends with it.
ALTER TABLE credentials ADD COLUMN leased_by TEXT NOT NULL DEFAULT '';

-- The end of a call or a job is marked with its id.
UPDATE events SET mark = 'output:' || COALESCE(body ->> 'call_id', body ->> 'job_id', '')
WHERE CASE WHEN json_valid(body) THEN body ->> 'type' IN ('tool_finished', 'job_finished') END;
