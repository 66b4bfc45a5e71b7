-- Times are milliseconds since 1970, flags are 0 or 1, and JSON is text.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- `epoch` rises with each sign-out, and a cookie of an earlier one is void.
CREATE TABLE users (
    id TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    login TEXT NOT NULL,
    profile TEXT NOT NULL,
    epoch BIGINT NOT NULL DEFAULT 0,
    disabled BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    UNIQUE (issuer, subject)
);

-- Whoever changes a credential first takes its lease, because a refresh token may work only once.
CREATE TABLE credentials (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    sealed BLOB NOT NULL,
    refresh_at BIGINT,
    leased_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (user_id, name)
);

CREATE TABLE browser_sessions (
    id_hash TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE INDEX browser_sessions_by_expiry ON browser_sessions (expires_at);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    owner_id TEXT NOT NULL REFERENCES users (id),
    project TEXT NOT NULL,
    title TEXT NOT NULL,
    model TEXT NOT NULL,
    archived BIGINT NOT NULL DEFAULT 0,
    last_seq BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);

CREATE INDEX sessions_by_owner ON sessions (owner_id, updated_at, id);

-- `body` is the public event. `memo` is what only the model needs to have back.
CREATE TABLE events (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    memo TEXT,
    PRIMARY KEY (session_id, seq)
);

CREATE TABLE open_turns (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    turn_id TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, turn_id)
);

CREATE TABLE idempotency_keys (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, name)
);

-- `version` rises with each upload to the session.
CREATE TABLE attachments (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    blob_key TEXT NOT NULL,
    size BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (session_id, name)
);

-- A row is written before its sandbox is created, so a sandbox without one is an orphan.
CREATE TABLE sandboxes (
    name TEXT PRIMARY KEY,
    session_id TEXT NOT NULL UNIQUE REFERENCES sessions (id) ON DELETE CASCADE,
    pool TEXT NOT NULL,
    state TEXT NOT NULL,
    attachments_version BIGINT NOT NULL DEFAULT 0,
    rolled_back_at TEXT,
    last_used_at BIGINT NOT NULL
);

-- The checkpoint that was taken before a call.
CREATE TABLE steps (
    sandbox TEXT NOT NULL REFERENCES sandboxes (name) ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    checkpoint TEXT NOT NULL,
    label TEXT,
    changed BIGINT NOT NULL DEFAULT 0,
    attachments_version BIGINT NOT NULL,
    PRIMARY KEY (sandbox, call_id)
);

CREATE INDEX steps_in_order ON steps (sandbox, position);

CREATE TABLE open_jobs (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    job_id TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, job_id)
);

-- It outlives a session, so that deleting one does not reset the day's caps. Days count from 1970, in UTC.
CREATE TABLE spending (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    day BIGINT NOT NULL,
    session_id TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    micro_cost BIGINT NOT NULL,
    PRIMARY KEY (user_id, day, session_id)
);

CREATE INDEX spending_by_session ON spending (session_id);

CREATE TABLE memories (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    notes TEXT NOT NULL,
    PRIMARY KEY (user_id, project)
);
