BEGIN TRANSACTION;
CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "_sqlx_migrations" VALUES(1,'initial','2026-12-25 08:00:44',1,X'933E5D8A3E873F28FE8D051EE4EDD6E782A83E88EE60B8AD75B0AC830A3618C4602AF2E2C95F081A7DE9C1C0426A4BE9',5377079);
CREATE TABLE attachments (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    blob_key TEXT NOT NULL,
    size BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (session_id, name)
);
INSERT INTO "attachments" VALUES('olk1h9ge6d24jnut','a.log','olk1h9ge6d24jnut/d9641qdu1vj68utn',20,1);
CREATE TABLE browser_sessions (
    id_hash TEXT PRIMARY KEY,
    data TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE credentials (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    sealed BLOB NOT NULL,
    refresh_at BIGINT,
    leased_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (user_id, name)
);
INSERT INTO "credentials" VALUES('5p4unoer726ou98e','personal:key',X'32E99D0A28515197A896C05BBCC49C97CF8C162DDF5D4FA842D0DD8515EA0CBD094AFB39C30D53A91BD036D218AFC3B6D67F2AC65A2688719EF03AC1E85D236B35029FE55D8EFCBEC7F69BC1965B9CDDB9E071B3BA1F73074BD580CFFC2BD340ED3C7C2347A8D08AC480826B5242F3A9D06BD0D9FCE86B2F6717165272A218B6509425D6E760EEAA276D57373BB0722244C05E23E912C4FB65777AFC9381AD85',NULL,0);
CREATE TABLE events (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    memo TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',1,'{"seq":1,"at":"2026-12-25T08:00:45.523Z","type":"user_message","text":"!echo an elsewhere fact","turn_id":"turn_c3tjl1r84bladoe8","actor":"local"}',NULL);
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',2,'{"seq":2,"at":"2026-12-25T08:00:45.564Z","type":"tool_started","call_id":"call_accjegdah0k7n4a5","tool":"bash","input":{"command":"echo an elsewhere fact"},"turn_id":"turn_c3tjl1r84bladoe8","actor":"local"}','{"provider_call_id":""}');
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',3,'{"seq":3,"at":"2026-12-25T08:00:46.813Z","type":"sandbox_created","sources":[],"warnings":[]}',NULL);
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',4,'{"seq":4,"at":"2026-12-25T08:00:46.856Z","type":"tool_finished","call_id":"call_accjegdah0k7n4a5","output":"an elsewhere fact\n","is_error":false,"exit_code":0,"undoable":true,"changes":{"files":[],"truncated":false},"duration_ms":1275,"turn_id":"turn_c3tjl1r84bladoe8"}',NULL);
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',5,'{"seq":5,"at":"2026-12-25T08:00:46.858Z","type":"turn_finished","reason":"done","turn_id":"turn_c3tjl1r84bladoe8"}',NULL);
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',6,'{"seq":6,"at":"2026-12-25T08:00:46.903Z","type":"archived","actor":"local"}',NULL);
INSERT INTO "events" VALUES('f1qp58ps05lnfm74',7,'{"seq":7,"at":"2026-12-25T08:00:46.906Z","type":"sandbox_removed","cause":"archived"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',1,'{"seq":1,"at":"2026-12-25T08:00:46.929Z","type":"attachment_added","name":"a.log","size":20,"actor":"local"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',2,'{"seq":2,"at":"2026-12-25T08:00:46.935Z","type":"user_message","text":"Why is it slow?","turn_id":"turn_fpfb0h2paj6s8i7d","actor":"local"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',3,'{"seq":3,"at":"2026-12-25T08:00:46.949Z","type":"tool_started","call_id":"call_pft80a9jn27ihnnb","tool":"remember","input":{"note":"Pool 7 is small."},"turn_id":"turn_fpfb0h2paj6s8i7d","actor":"local"}','{"reply":{"saw_seq":2},"provider_call_id":"c5"}');
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',4,'{"seq":4,"at":"2026-12-25T08:00:46.952Z","type":"tool_finished","call_id":"call_pft80a9jn27ihnnb","output":"Saved. The user can read and edit the notes.","is_error":false,"duration_ms":1,"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',5,'{"seq":5,"at":"2026-12-25T08:00:46.961Z","type":"tool_started","call_id":"call_p2gusvh259rfckpq","tool":"search_sessions","input":{"text":"elsewhere"},"turn_id":"turn_fpfb0h2paj6s8i7d","actor":"local"}','{"reply":{"saw_seq":4},"provider_call_id":"c4"}');
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',6,'{"seq":6,"at":"2026-12-25T08:00:46.964Z","type":"tool_finished","call_id":"call_p2gusvh259rfckpq","output":"2026-12-25 \"!echo an elsewhere fact\" (session f1qp58ps05lnfm74): an elsewhere fact \n2026-12-25 \"!echo an elsewhere fact\" (session f1qp58ps05lnfm74): !echo an elsewhere fact\n","is_error":false,"duration_ms":1,"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',7,'{"seq":7,"at":"2026-12-25T08:00:46.972Z","type":"tool_started","call_id":"call_n71eb6ugeekj7lqs","tool":"todo","input":{"items":[{"text":"Read the log","status":"doing"}]},"turn_id":"turn_fpfb0h2paj6s8i7d","actor":"local"}','{"reply":{"saw_seq":6},"provider_call_id":"c3"}');
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',8,'{"seq":8,"at":"2026-12-25T08:00:46.974Z","type":"todo","items":[{"text":"Read the log","status":"doing"}],"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',9,'{"seq":9,"at":"2026-12-25T08:00:46.976Z","type":"tool_finished","call_id":"call_n71eb6ugeekj7lqs","output":"0 of 1 done.","is_error":false,"duration_ms":1,"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',10,'{"seq":10,"at":"2026-12-25T08:00:46.984Z","type":"tool_started","call_id":"call_nj5tcjgcn2cck1lo","tool":"bash","input":{"command":"cat attachments/a.log"},"turn_id":"turn_fpfb0h2paj6s8i7d","actor":"local"}','{"reply":{"saw_seq":9},"provider_call_id":"c2"}');
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',11,'{"seq":11,"at":"2026-12-25T08:00:46.992Z","type":"sandbox_created","sources":[],"warnings":[]}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',12,'{"seq":12,"at":"2026-12-25T08:00:47.043Z","type":"tool_finished","call_id":"call_nj5tcjgcn2cck1lo","output":"Überlauf in pool 7\n","is_error":false,"exit_code":0,"undoable":true,"changes":{"files":[],"truncated":false},"duration_ms":57,"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',13,'{"seq":13,"at":"2026-12-25T08:00:47.051Z","type":"tool_started","call_id":"call_ihsauhghld8b555m","tool":"report","input":{"cause":"Pool 7 overflows.","evidence":[{"claim":"The log says so","quote":"Überlauf in pool 7"}]},"turn_id":"turn_fpfb0h2paj6s8i7d","actor":"local"}','{"reply":{"saw_seq":12},"provider_call_id":"c1"}');
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',14,'{"seq":14,"at":"2026-12-25T08:00:47.060Z","type":"report","cause":"Pool 7 overflows.","evidence":[{"claim":"The log says so","quote":"Überlauf in pool 7","call_id":"call_nj5tcjgcn2cck1lo","line":1}],"ruled_out":[],"not_checked":[],"fix":null,"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',15,'{"seq":15,"at":"2026-12-25T08:00:47.061Z","type":"tool_finished","call_id":"call_ihsauhghld8b555m","output":"Accepted, and shown to the user.","is_error":false,"duration_ms":8,"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',16,'{"seq":16,"at":"2026-12-25T08:00:47.068Z","type":"assistant_message","text":"It is pool 7.","item_id":"item_jbu80l1bugc6qvgg","turn_id":"turn_fpfb0h2paj6s8i7d"}','{"reply":{"saw_seq":15}}');
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',17,'{"seq":17,"at":"2026-12-25T08:00:47.070Z","type":"turn_finished","reason":"done","usage":{"input_tokens":13010,"cached_tokens":0,"output_tokens":214},"turn_id":"turn_fpfb0h2paj6s8i7d"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',18,'{"seq":18,"at":"2026-12-25T08:00:47.149Z","type":"archived","actor":"local"}',NULL);
INSERT INTO "events" VALUES('olk1h9ge6d24jnut',19,'{"seq":19,"at":"2026-12-25T08:00:47.152Z","type":"sandbox_removed","cause":"archived"}',NULL);
CREATE TABLE idempotency_keys (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, name)
);
CREATE TABLE memories (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    project TEXT NOT NULL,
    notes TEXT NOT NULL,
    PRIMARY KEY (user_id, project)
);
INSERT INTO "memories" VALUES('5p4unoer726ou98e','default','Pool 7 is small.
');
CREATE TABLE open_jobs (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    job_id TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, job_id)
);
CREATE TABLE open_turns (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    turn_id TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    PRIMARY KEY (session_id, turn_id)
);
CREATE TABLE sandboxes (
    name TEXT PRIMARY KEY,
    session_id TEXT NOT NULL UNIQUE REFERENCES sessions (id) ON DELETE CASCADE,
    pool TEXT NOT NULL,
    state TEXT NOT NULL,
    attachments_version BIGINT NOT NULL DEFAULT 0,
    rolled_back_at TEXT,
    last_used_at BIGINT NOT NULL
);
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    owner_id TEXT NOT NULL REFERENCES users (id),
    project TEXT NOT NULL,
    title TEXT NOT NULL,
    model TEXT NOT NULL,
    archived BIGINT NOT NULL DEFAULT 0,
    last_seq BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
INSERT INTO "sessions" VALUES('f1qp58ps05lnfm74','5p4unoer726ou98e','default','!echo an elsewhere fact','',1,7,1798185645479,1798185646906);
INSERT INTO "sessions" VALUES('olk1h9ge6d24jnut','5p4unoer726ou98e','default','Why is it slow?','',1,19,1798185646921,1798185647152);
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO "settings" VALUES('key_fingerprint','c41fe1cb8450d9a45b5fcff8c1ae52691c74520eaac349bb6cd796942491ca74');
INSERT INTO "settings" VALUES('install','g58kdf6bh25nq47l');
CREATE TABLE spending (
    user_id TEXT NOT NULL REFERENCES users (id) ON DELETE CASCADE,
    day BIGINT NOT NULL,
    session_id TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    micro_cost BIGINT NOT NULL,
    PRIMARY KEY (user_id, day, session_id)
);
INSERT INTO "spending" VALUES('5p4unoer726ou98e',20812,'olk1h9ge6d24jnut',13224,0);
CREATE TABLE steps (
    sandbox TEXT NOT NULL REFERENCES sandboxes (name) ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    checkpoint TEXT NOT NULL,
    label TEXT,
    changed BIGINT NOT NULL DEFAULT 0,
    attachments_version BIGINT NOT NULL,
    PRIMARY KEY (sandbox, call_id)
);
CREATE TABLE users (
    id TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    login TEXT NOT NULL,
    profile TEXT NOT NULL,
    epoch BIGINT NOT NULL DEFAULT 0,
    disabled BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    UNIQUE (issuer, subject)
);
INSERT INTO "users" VALUES('5p4unoer726ou98e','local','local','local','{"subject":"local","name":"local","email":null,"groups":[]}',0,0,1798185645385);
CREATE INDEX browser_sessions_by_expiry ON browser_sessions (expires_at);
CREATE INDEX sessions_by_owner ON sessions (owner_id, updated_at, id);
CREATE INDEX steps_in_order ON steps (sandbox, position);
CREATE INDEX spending_by_session ON spending (session_id);
COMMIT;
