-- A server may write to a session's log only with the `fence` that it got when it became the `holder`.
ALTER TABLE sessions ADD COLUMN holder TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN fence BIGINT NOT NULL DEFAULT 0;
