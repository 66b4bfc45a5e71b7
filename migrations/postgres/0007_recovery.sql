-- The server that is still making the session as a copy of another. Nobody sees it until this is empty.
ALTER TABLE sessions ADD COLUMN copying_server TEXT NOT NULL DEFAULT '';
CREATE INDEX unfinished_copies ON sessions (copying_server) WHERE copying_server <> '';

-- An undo that has begun and is not in the log yet. Meanwhile no other session may take the sandbox.
CREATE TABLE open_undos (
    sandbox TEXT PRIMARY KEY REFERENCES sandboxes (name) ON DELETE CASCADE,
    session_id TEXT NOT NULL UNIQUE,
    call_id TEXT NOT NULL,
    undo_id TEXT NOT NULL,
    actor TEXT NOT NULL
);

-- What has yet to be deleted from blob storage: a blob's key, or a session's id for all of its blobs.
CREATE TABLE discarded_blobs (
    name TEXT PRIMARY KEY
);

-- Which sandbox service each of a server's pools uses, as JSON. Empty until the server has reached them.
ALTER TABLE servers ADD COLUMN service_ids TEXT NOT NULL DEFAULT '';
