-- Who has opened or dismissed a session that is shared with them.
CREATE TABLE seen_shares (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    user_id TEXT NOT NULL,
    PRIMARY KEY (session_id, user_id)
);

-- The index knows an event by a number. An event's own rowid would not do, because a backup may renumber those.
CREATE TABLE indexed_events (
    id INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    UNIQUE (session_id, seq)
);

CREATE VIRTUAL TABLE event_words USING fts5 (
    words, content = '', columnsize = 0, detail = none, tokenize = 'unicode61 remove_diacritics 0'
);

-- A deleted session's words must leave the file.
INSERT INTO event_words (event_words, rank) VALUES ('secure-delete', 1);

INSERT INTO indexed_events (session_id, seq) SELECT session_id, seq FROM events WHERE words <> '';
INSERT INTO event_words (rowid, words) SELECT id, words FROM indexed_events JOIN events USING (session_id, seq) ORDER BY id;

CREATE TRIGGER index_event AFTER INSERT ON events WHEN new.words <> '' BEGIN
    INSERT INTO indexed_events (session_id, seq) VALUES (new.session_id, new.seq);
    INSERT INTO event_words (rowid, words) VALUES (last_insert_rowid(), new.words);
END;

CREATE TRIGGER unindex_event BEFORE DELETE ON indexed_events BEGIN
    INSERT INTO event_words (event_words, rowid, words)
        SELECT 'delete', old.id, words FROM events WHERE session_id = old.session_id AND seq = old.seq;
END;

CREATE TRIGGER unindex_session BEFORE DELETE ON sessions BEGIN
    DELETE FROM indexed_events WHERE session_id = old.id;
END;

-- A session's overview has its latest mark.
UPDATE events SET mark = 'marked' WHERE session_id IN (SELECT session_id FROM marks) AND body LIKE '%"type":"report_marked"%';
