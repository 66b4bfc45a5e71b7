-- What a person has last said of a report. `cause` is the true one, or empty.
CREATE TABLE marks (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    report_seq BIGINT NOT NULL,
    is_right BIGINT NOT NULL,
    cause TEXT NOT NULL,
    model TEXT NOT NULL,
    marked_at BIGINT NOT NULL,
    PRIMARY KEY (session_id, report_seq)
);
