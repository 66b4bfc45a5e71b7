-- Empty for a session whose sandbox is its own.
ALTER TABLE sessions ADD COLUMN task TEXT NOT NULL DEFAULT '';

-- A persistent sandbox. While a session has it, it has a row in `sandboxes` too.
CREATE TABLE tasks (
    owner_id TEXT NOT NULL REFERENCES users (id),
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    sandbox TEXT NOT NULL UNIQUE,
    pool TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    last_used_at BIGINT NOT NULL,
    PRIMARY KEY (owner_id, project, name)
);

-- Which of a session's attachments a task's sandbox has had, so that resuming does not overwrite edits to them.
CREATE TABLE task_visits (
    sandbox TEXT NOT NULL REFERENCES tasks (sandbox) ON DELETE CASCADE,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    attachments_version BIGINT NOT NULL,
    PRIMARY KEY (session_id, sandbox)
);

-- Until then no other session may take it, although its own has no open turn.
ALTER TABLE sandboxes ADD COLUMN reserved_until BIGINT NOT NULL DEFAULT 0;
