-- Who has opened or dismissed a session that is shared with them.
CREATE TABLE seen_shares (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    user_id TEXT NOT NULL,
    PRIMARY KEY (session_id, user_id)
);

-- Without punctuation, the parser keeps no path or host whole, and so splits words as SQLite does. A vector has at most 1 MB.
CREATE FUNCTION word_vector(words TEXT) RETURNS tsvector LANGUAGE SQL IMMUTABLE PARALLEL SAFE
    AS $$ SELECT strip(to_tsvector('pg_catalog.simple', regexp_replace(left(words, 100000), '[!-/:-@[-`{-~]', ' ', 'g'))) $$;

CREATE INDEX events_by_word ON events USING gin (word_vector(words)) WHERE words <> '';

-- A session's overview has its latest mark.
UPDATE events SET mark = 'marked' WHERE session_id IN (SELECT session_id FROM marks) AND body LIKE '%"type":"report_marked"%';
