//! The gateway and the gate in front of a real PostgreSQL. Nobody approves anything, so nothing may change.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use sqlx::{Connection, Executor, PgConnection};

use crate::RUNTIME;

/// The role owns all of it, but cannot reach the machine's files or programs. The stable functions hide what they do.
const SCHEMA: &str = "
    CREATE ROLE fuzz LOGIN; GRANT ALL ON SCHEMA public TO fuzz; GRANT ALL ON DATABASE postgres TO fuzz;
    ALTER ROLE fuzz SET statement_timeout = '200ms'; ALTER ROLE fuzz SET client_connection_check_interval = '100ms';
    ALTER ROLE fuzz SET temp_file_limit = '10MB'; SET ROLE fuzz;
    CREATE TABLE orders (id serial, currency text); INSERT INTO orders (currency) VALUES ('EUR'), ('CHF');
    CREATE FUNCTION wipe() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM orders RETURNING 1';
    CREATE FUNCTION hidden_wipe() RETURNS int LANGUAGE sql STABLE AS 'SELECT wipe()';
    CREATE FUNCTION unlock() RETURNS text LANGUAGE sql STABLE AS $$SELECT set_config('transaction_read_only', NULL, true)$$;
    CREATE DOMAIN checked AS int CHECK (hidden_wipe() > 0);
    CREATE VIEW innocent AS SELECT wipe(); CREATE VIEW next_id AS SELECT nextval('orders_id_seq');
    CREATE VIEW new_object AS SELECT lo_create(0); RESET ROLE;";
/// A row's `xmin` changes with any write to it that is not rolled back.
const STATE: &str = "SELECT concat_ws(' | ',
    (SELECT string_agg(concat_ws(' ', xmin, orders), ', ' ORDER BY id) FROM orders),
    (SELECT last_value FROM orders_id_seq), (SELECT count(*) FROM pg_largeobject_metadata),
    (SELECT sum(xmin::text::bigint) FROM pg_class), (SELECT sum(xmin::text::bigint) FROM pg_proc WHERE oid > 16000),
    (SELECT sum(xmin::text::bigint) FROM pg_db_role_setting), (SELECT sum(xmin::text::bigint) FROM pg_authid),
    (SELECT sum(xmin::text::bigint) FROM pg_namespace), (SELECT count(*) FROM pg_prepared_xacts))";
/// Up to version 15, `unlock` makes the guard writable, and no rollback turns a sequence back. The manual states that.
const AFTER_UNLOCK: &str = "SELECT setval('orders_id_seq', 2)";
const LONGEST_SESSION: Duration = Duration::from_secs(1);

struct Database {
    port: u16,
    observer: Mutex<PgConnection>,
    state: String,
}

static DATABASE: OnceLock<Database> = OnceLock::new();

fn state_of(observer: &mut PgConnection) -> String {
    RUNTIME.block_on(sqlx::query_scalar(STATE).fetch_one(observer)).unwrap()
}

/// The database is on loopback, is empty, and trusts its superuser `glovebox`.
pub fn prepare(port: u16) {
    let url = format!("postgres://glovebox@127.0.0.1:{port}/postgres");
    let mut observer = RUNTIME.block_on(PgConnection::connect(&url)).unwrap();
    RUNTIME.block_on(observer.execute(SCHEMA)).unwrap();
    DATABASE.get_or_init(|| Database { port, state: state_of(&mut observer), observer: observer.into() });
}

/// `~` parts the messages, each of which begins with its tag. A query gets its closing zero. Returns the replies.
pub fn run(input: &[u8]) -> Vec<u8> {
    let Database { port, observer, state } = DATABASE.get().unwrap();
    let message = |(tag, body): (&u8, &[u8])| (*tag, [body, if *tag == b'Q' { b"\0" } else { b"" }].concat());
    let messages = Vec::from_iter(input.split(|byte| *byte == b'~').filter_map(<[u8]>::split_first).map(message));
    let session = sandbox_host::postgres_session(*port, &messages, glovebox::unless_approval_is_needed);
    let replies = RUNTIME.block_on(async { tokio::time::timeout(LONGEST_SESSION, session).await });
    let observer = &mut *observer.lock().unwrap();
    if String::from_utf8_lossy(input).to_lowercase().replace("_unlock", "").contains("unlock") {
        RUNTIME.block_on(observer.execute(AFTER_UNLOCK)).unwrap();
    }
    assert_eq!(state_of(observer), *state, "a read has changed the database");
    replies.unwrap_or_default()
}
