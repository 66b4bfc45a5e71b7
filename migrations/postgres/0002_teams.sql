-- `words` is text in lower case, for search. The server fills it in for sessions that lack `is_indexed`.
ALTER TABLE sessions ADD COLUMN words TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN is_indexed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_by_activity ON sessions (updated_at, id);

-- `mark` finds the few events that matter however long ago they were.
ALTER TABLE events ADD COLUMN words TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN mark TEXT NOT NULL DEFAULT '';
CREATE INDEX events_by_mark ON events (session_id, mark, seq) WHERE mark <> '';

CREATE TABLE open_approvals (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    approval_id TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, approval_id)
);

-- `image` is the media type of a picture, and otherwise empty.
ALTER TABLE attachments ADD COLUMN image TEXT NOT NULL DEFAULT '';

-- What /workspace/out holds, and the pictures that it held. `stamp` is how the sandbox last listed the file.
CREATE TABLE saved_files (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    path TEXT NOT NULL,
    size BIGINT NOT NULL,
    digest TEXT NOT NULL,
    image TEXT NOT NULL,
    stamp TEXT NOT NULL,
    is_current BIGINT NOT NULL,
    saved_at BIGINT NOT NULL,
    PRIMARY KEY (session_id, id)
);

-- `audience` is `user:ID` or `group:NAME`.
CREATE TABLE shares (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    audience TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (session_id, audience)
);

CREATE INDEX shares_by_audience ON shares (audience);

CREATE TABLE api_tokens (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    last_used_at BIGINT NOT NULL DEFAULT 0
);

CREATE INDEX api_tokens_by_user ON api_tokens (user_id);

-- It refers to nothing, so that it outlives sessions and users.
CREATE TABLE audit (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    actor TEXT NOT NULL,
    session_id TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL
);

CREATE INDEX audit_by_time ON audit (at);
