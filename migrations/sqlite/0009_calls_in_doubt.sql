-- The writes to an MCP service that have been sent, and whose outcome is not known.
CREATE TABLE calls_in_doubt (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    digest TEXT NOT NULL,
    PRIMARY KEY (session_id, digest)
);
