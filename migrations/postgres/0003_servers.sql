-- A server may write to a session's log only with the `fence` that it got when it became the `holder`.
ALTER TABLE sessions ADD COLUMN holder TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN fence BIGINT NOT NULL DEFAULT 0;

-- A server holds its sessions until `expires_at`, by the database's clock. It then comes back under a new id.
CREATE TABLE servers (
    id TEXT PRIMARY KEY,
    expires_at TIMESTAMPTZ NOT NULL,
    draining BOOLEAN NOT NULL DEFAULT FALSE,
    -- Why no other server can work beside it, or empty.
    unshareable TEXT NOT NULL,
    link_hash TEXT NOT NULL
);

-- What one server asks of a session's holder.
CREATE TABLE calls (
    id TEXT PRIMARY KEY,
    server_id TEXT NOT NULL,
    request TEXT NOT NULL,
    taken BOOLEAN NOT NULL DEFAULT FALSE,
    answer TEXT,
    created_at TIMESTAMPTZ NOT NULL DEFAULT now()
);
