-- The destinations to which the owner has allowed connections that the gate cannot read.
CREATE TABLE allowed_connections (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    url TEXT NOT NULL,
    PRIMARY KEY (session_id, url)
);

-- Changes under /workspace, each set in a blob with the same id. The next sandbox gets those that are current.
-- The others could not be restored, and stay to be downloaded.
CREATE TABLE kept_changes (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    count BIGINT NOT NULL,
    size BIGINT NOT NULL,
    attachments_version BIGINT NOT NULL,
    kept_at BIGINT NOT NULL,
    is_current BIGINT NOT NULL,
    PRIMARY KEY (session_id, id)
);
