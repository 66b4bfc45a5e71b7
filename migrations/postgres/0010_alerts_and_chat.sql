-- What an alert source has sent, and what has not reached a session yet. `body` is masked.
CREATE TABLE deliveries (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source TEXT NOT NULL,
    group_key TEXT NOT NULL,
    size BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    body TEXT NOT NULL
);

CREATE INDEX deliveries_by_source ON deliveries (source, id, group_key, size);

-- One episode of a group of alerts. Where the sender gives them, `sent_at` is its time for its latest word, and `started_at`
-- that at which the newest member began to fire.
-- `queued_at` is 0 unless it waits for an investigation, which begins no sooner. `asked_seq` is the message that began the latest one.
-- `recent_episodes` counts the group's others in the hour before.
CREATE TABLE alerts (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    source TEXT NOT NULL,
    group_key TEXT NOT NULL,
    episode BIGINT NOT NULL,
    title TEXT NOT NULL,
    severity TEXT NOT NULL DEFAULT '',
    urgency BIGINT NOT NULL DEFAULT 0,
    is_firing BIGINT NOT NULL DEFAULT 1,
    count BIGINT NOT NULL DEFAULT 0,
    began_at BIGINT NOT NULL,
    heard_at BIGINT NOT NULL,
    sent_at BIGINT NOT NULL DEFAULT 0,
    started_at BIGINT NOT NULL DEFAULT 0,
    queued_at BIGINT NOT NULL DEFAULT 0,
    queue_cause TEXT NOT NULL DEFAULT '',
    asked_seq BIGINT NOT NULL DEFAULT 0,
    restarts BIGINT NOT NULL DEFAULT 0,
    has_failed BIGINT NOT NULL DEFAULT 0,
    recent_episodes BIGINT NOT NULL,
    claimed_seq BIGINT NOT NULL DEFAULT 0,
    finding TEXT NOT NULL DEFAULT '',
    members TEXT NOT NULL DEFAULT '{}',
    UNIQUE (source, group_key, episode)
);

CREATE INDEX queued_alerts ON alerts (source) WHERE queued_at > 0;

-- Where a session is told of. `destination` is `slack:CHANNEL` or `webhook:SOURCE`.
-- `ts` names the first message of a Slack thread, once there is one.
CREATE TABLE threads (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    destination TEXT NOT NULL,
    ts TEXT NOT NULL
);

CREATE UNIQUE INDEX threads_by_place ON threads (destination, ts) WHERE ts <> '';

-- What has yet to be sent. It is the events from `first_seq` to `seq`, or a `reply` to a Slack message, or with neither an
-- alert's status. `is_in_doubt` is set while it is not known whether an attempt has arrived.
-- `can_wait` is 1 for a thread's first status, and 2 for a new count.
CREATE TABLE outbox (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    destination TEXT NOT NULL,
    session_id TEXT REFERENCES sessions (id) ON DELETE CASCADE,
    first_seq BIGINT NOT NULL DEFAULT 0,
    seq BIGINT NOT NULL DEFAULT 0,
    reply TEXT NOT NULL DEFAULT '',
    can_wait BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    is_in_doubt BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL
);

CREATE INDEX outbox_by_destination ON outbox (destination);
CREATE INDEX outbox_by_session ON outbox (session_id);

-- Nothing is sent to a destination before `ends_at`.
CREATE TABLE outbox_pauses (
    destination TEXT PRIMARY KEY,
    ends_at BIGINT NOT NULL
);

-- Messages from Slack. `sealed` is emptied once one is handled, and its name stays for a while so that a retry is known.
CREATE TABLE slack_inbox (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    received_at BIGINT NOT NULL,
    sealed TEXT NOT NULL
);

CREATE INDEX unhandled_slack_messages ON slack_inbox (id) WHERE sealed <> '';

-- `account` is `TEAM/USER`, and `channel` holds that user's direct messages with the app.
CREATE TABLE slack_links (
    account TEXT PRIMARY KEY,
    user_id TEXT NOT NULL UNIQUE REFERENCES users (id) ON DELETE CASCADE,
    channel TEXT NOT NULL
);

-- `used_by` is the account that has sent the code.
CREATE TABLE slack_codes (
    user_id TEXT PRIMARY KEY REFERENCES users (id) ON DELETE CASCADE,
    hash TEXT NOT NULL UNIQUE,
    expires_at BIGINT NOT NULL,
    used_by TEXT NOT NULL
);

ALTER TABLE api_tokens ADD COLUMN is_mcp_only BIGINT NOT NULL DEFAULT 0;
