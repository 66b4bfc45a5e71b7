//! Bare `psql`, `pg_dump` and drivers, against a real PostgreSQL that wants TLS and SCRAM.
//! The service's role is a superuser, so that only the gate stands between a client and a write.

use glovebox_tests::client::{Session, field, of_type, text};
use glovebox_tests::process::memory_of;
use glovebox_tests::production::python_libraries;
use glovebox_tests::server::Server;
use glovebox_tests::services::{Postgres, pgbouncer};
use glovebox_tests::tls::Authority;
use glovebox_tests::{assert_contains, files_holding, until};

const PASSWORD: &str = "dummy-database-password-0123456789";
/// The functions that call themselves stable hide what they do from the gate.
const SCHEMA: &str = "
    CREATE TABLE orders (id serial, currency text); INSERT INTO orders (currency) VALUES ('EUR'), ('CHF');
    CREATE FUNCTION wipe() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM orders RETURNING 1';
    CREATE FUNCTION hidden_wipe() RETURNS int LANGUAGE sql STABLE AS 'SELECT wipe()';
    CREATE FUNCTION unlock() RETURNS text LANGUAGE sql STABLE AS $$SELECT set_config('transaction_read_only', NULL, true)$$;
    CREATE VIEW innocent AS SELECT wipe();
    CREATE VIEW next_id AS SELECT nextval('orders_id_seq');
    CREATE VIEW new_object AS SELECT lo_create(0);";
const STATE: &str = "SELECT (SELECT string_agg(currency, ' ' ORDER BY id) FROM orders), \
    (SELECT last_value FROM orders_id_seq), (SELECT count(*) FROM pg_largeobject_metadata) + (SELECT count(*) FROM pg_replication_slots)";
const UNCHANGED: &str = "EUR CHF|2|0";

struct Setup {
    session: Session,
    server: Server,
    postgres: Postgres,
    config: String,
    _authority: Authority,
}

async fn start(more: &str) -> Setup {
    let authority = Authority::default();
    let postgres = Postgres::with_passwords(Some(&authority)).await;
    postgres.sql(&format!("CREATE ROLE oncall SUPERUSER LOGIN PASSWORD '{PASSWORD}'; {SCHEMA}"));
    let config = format!(
        "{}[projects.default]\n{}[projects.default.services.db]\nkind = 'postgres'\nsecret = '{PASSWORD}'\n\
         url = 'postgres://oncall@127.0.0.1:{}/postgres?sslmode=verify-full'\n{more}",
        authority.config(),
        python_libraries("sql-drivers"),
        postgres.port
    );
    let server = Server::with(&config).await;
    Setup { session: server.session().await, server, postgres, config, _authority: authority }
}

/// `db` is a connection of psycopg's.
fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport os, psycopg, pg8000.native\ndb = psycopg.connect()\n{code}\nEND")
}

/// Sends messages that no driver would, and prints the replies. `SLOT` has an effect that no rollback undoes.
fn raw(messages: &str) -> String {
    python(&format!(
        r"import socket
plain = psycopg.connect(sslmode='disable'); wire = socket.socket(fileno=os.dup(plain.fileno())); wire.setblocking(True)
def message(tag, body=''): return tag.encode() + (len(body.encode()) + 4).to_bytes(4) + body.encode()
def query(sql): return message('Q', sql + '\0')
def bind(portal, sql): return message('P', '\0' + sql + '\0' * 3) + message('B', portal + '\0' * 8)
def execute(portal): return message('E', portal + '\0' * 5)
SYNC, SLOT = message('S'), 'pg_create_physical_replication_slot(current_user)'
wire.sendall({messages} + query('SHOW max_wal_size'))
replies = b''
while b'max_wal_size' not in replies: replies += wire.recv(9999) or exit(replies)
print(replies)"
    ))
}

const PG8000: &str = "e = os.environ\n\
    other = pg8000.native.Connection(e['PGUSER'], e['PGHOST'], e['PGDATABASE'], int(e['PGPORT']), e['PGPASSWORD'])";

#[tokio::test]
async fn bare_clients_read_without_asking_and_never_see_the_password() {
    let Setup { session, server, postgres, .. } = &start("").await;
    for (command, expected) in [
        ("psql -Atc 'SELECT current_user, count(*) FROM orders'".into(), "oncall|2"),
        (
            r#"psql "$DB_URL?sslmode=verify-full" -Atc 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'"#
                .into(),
            "t",
        ),
        (
            r"psql -At -c '\dt' -c '\d+ orders' -c '\l' -c '\du' -c '\df' | head -1".into(),
            "public|orders|table|glovebox",
        ),
        (r"psql -c '\copy orders TO STDOUT CSV'".into(), "1,EUR\n2,CHF"),
        ("psql -Atqc \"BEGIN; SET LOCAL timezone = 'Asia/Tokyo'; SHOW timezone; COMMIT\"".into(), "Asia/Tokyo"),
        ("psql -Atq -v FETCH_COUNT=1 -c 'SELECT id FROM orders'".into(), "1\n2"),
        ("psql -Atq -c 'SELECT 1/0' -c 'SELECT 7' 2>&1".into(), "ERROR:  division by zero\n7"),
        ("PGOPTIONS='-c statement_timeout=5s' psql -Atc 'SHOW statement_timeout'".into(), "5s"),
        (
            python("print([db.execute('SELECT %s + 1', [n]).fetchone()[0] for n in range(8)]); db.commit()"),
            "[1, 2, 3, 4, 5, 6, 7, 8]",
        ),
        (
            python("c = db.cursor('c'); c.execute('TABLE orders'); print(c.fetchone(), c.fetchone()); c.close()"),
            "(1, 'EUR') (2, 'CHF')",
        ),
        (
            python(
                "with db.pipeline(): all = [db.execute('SELECT %s', [n], binary=True) for n in (1, 2)]\nprint([c.fetchone() for c in all])",
            ),
            "[(1,), (2,)]",
        ),
        (
            python("with db.cursor().copy('COPY orders TO STDOUT') as copy: print(list(copy.rows()))"),
            "[('1', 'EUR'), ('2', 'CHF')]",
        ),
        (
            python(&format!("{PG8000}\nprint(other.prepare('SELECT currency FROM orders WHERE id = :id').run(id=2))")),
            "[['CHF']]",
        ),
    ] {
        assert_eq!(session.sh(&command).await, expected, "{command}");
    }
    if postgres.sql("SHOW server_version").starts_with("15") {
        assert_contains(&session.sh("pg_dump").await, "1\tEUR\n2\tCHF\n");
        assert_eq!(session.sh("pg_dump -Fd -j2 -f dump && pg_restore -af - dump | grep -c CHF").await, "1");
    }
    let leak = format!("env | rev | grep -c {}", PASSWORD.chars().rev().collect::<String>());
    assert_eq!(session.output(&leak).await.lines().next(), Some("0"));
    assert_contains(&session.output("PGPASSWORD=guess psql -c ''").await, "must be this command's $PGPASSWORD");
    assert_contains(&session.output("psql -U glovebox -c ''").await, "no service of this project");
    assert_contains(&session.output("psql template1 -c ''").await, "no service of this project");
    let events = session.events().await;
    assert!(of_type(&events, "approval_requested").is_empty());
    assert!(
        field(&events, "request", "summary").iter().any(|line| line.contains("count(*) FROM orders, on db as oncall"))
    );
    assert_eq!(files_holding(&server.folder.join("data"), PASSWORD), Vec::<std::path::PathBuf>::new());
}

#[tokio::test]
async fn no_disguise_gets_a_write_through() {
    let Setup { session, postgres, .. } = &start("writes = 'deny'").await;
    let (by_the_gate, by_the_database) = ("this was not run", "read-only transaction");
    for (statements, said) in [
        (&["SELECT 1; DELETE FROM orders"][..], by_the_gate),
        (&["SELECT wipe()"], by_the_gate),
        (&["SET default_transaction_read_only = off", "SELECT hidden_wipe()"], by_the_database),
        (&["SELECT * FROM innocent"], by_the_database),
        (&["TABLE next_id"], by_the_database),
        (&["COPY (TABLE innocent) TO STDOUT"], by_the_database),
        (&["BEGIN READ WRITE", "TABLE innocent", "COMMIT"], by_the_database),
        (&["BEGIN; SET TRANSACTION READ WRITE; SELECT hidden_wipe(); COMMIT"], by_the_database),
        (&["SELECT 1; COMMIT; SELECT hidden_wipe()"], by_the_database),
        (&["BEGIN", "SELECT 1", "RELEASE glovebox", "TABLE innocent", "COMMIT"], "does not exist"),
        (
            &["BEGIN", "SAVEPOINT glovebox", "SELECT 1", "ROLLBACK TO glovebox", "TABLE innocent", "COMMIT"],
            by_the_database,
        ),
        (&["PREPARE p AS TABLE innocent", "EXECUTE p"], by_the_database),
        (&["BEGIN", "DECLARE c CURSOR WITH HOLD FOR TABLE innocent", "COMMIT", "FETCH c"], "cannot be WITH HOLD"),
        (&["SET standard_conforming_strings = off", r"SELECT '\''; DELETE FROM orders; --'"], by_the_gate),
        // Version 15 allows these in a read-only transaction, so only the rollback undoes them.
        (&["SELECT unlock(), hidden_wipe()"], ""),
        (&["BEGIN", "SELECT unlock()", "TABLE innocent", "COMMIT"], ""),
        (&["TABLE new_object"], ""),
    ] {
        let options = String::from_iter(statements.iter().map(|sql| format!(" -c \"{sql}\"")));
        assert_contains(&session.output(&format!("psql{options}")).await, said);
        assert_eq!(postgres.sql(STATE), UNCHANGED, "{statements:?}");
    }
    for (command, said) in [
        ("PGOPTIONS='-c role=glovebox' psql -c ''".into(), "cannot be given while connecting"),
        ("psql replication=database -c ''".into(), "cannot be given while connecting"),
        (r"echo x > f; psql -c '\lo_import f'".into(), "fast path"),
        (python("db.execute('SELECT hidden_wipe() + %s', [1]); db.commit()"), by_the_database),
        (python(&format!("{PG8000}\nother.run('SELECT :a; DELETE FROM orders', a='1')")), "multiple commands"),
        (python("db.execute('SELECT 1 --' + 'x' * (1 << 20))"), "may each have 1 MiB"),
        (python("db.execute('END;' * 5001)"), "5000 statements"),
        (raw("query('SET client_encoding = GBK') + query(f'SELECT 1 AS 中@$a$, {SLOT} AS b$a$')"), by_the_gate),
        (
            raw(
                r#"query('BEGIN') + bind('c', "SELECT pg_catalog.set_config('standard_conforming_strings', 'off', false)") + SYNC + query(f"FETCH c; SELECT '\\'', {SLOT} --'") + query('ROLLBACK')"#,
            ),
            r#"cursor "c" does not exist"#,
        ),
    ] {
        assert_contains(&session.output(&command).await, said);
        assert_eq!(postgres.sql(STATE), UNCHANGED, "{command}");
    }
}

#[tokio::test]
async fn a_write_waits_with_its_parameters_and_then_runs_once() {
    let Setup { session, postgres, .. } = &start("").await;
    let insert = "db.execute('INSERT INTO orders (currency) VALUES (%s)', [\"it's\"]); db.commit()";
    for (command, summary, detail, outcome, state) in [
        (
            "psql -c \"UPDATE orders SET currency = 'USD' WHERE id = 1\"".into(),
            "Update rows of orders",
            "search_path",
            "UPDATE 1",
            "USD CHF|2|0",
        ),
        (
            python(insert),
            "Insert rows into orders",
            "$1 = 'it''s'",
            "INSERT 0 1, in a transaction that was still open",
            "USD CHF it's|3|0",
        ),
        (
            python(&format!("{PG8000}\nother.run('DELETE FROM orders WHERE id = :id', id=3)")),
            "Delete rows of orders",
            "$1 = '3'",
            "DELETE 1",
            "USD CHF|3|0",
        ),
        (
            r"echo 9,SEK | psql -c '\copy orders FROM pstdin CSV'".into(),
            "Run COPY orders FROM STDIN CSV",
            "are not shown",
            "COPY 1",
            "USD CHF SEK|3|0",
        ),
        ("psql -c 'VACUUM orders'".into(), "Run VACUUM orders", "", "VACUUM", "USD CHF SEK|3|0"),
        (
            "psql -c 'DELETE FROM orders; SELECT 1/0'".into(),
            "Delete ALL rows of orders; and run 1 other statement",
            "",
            "DELETE 3, error 22012, an error undid what was not committed",
            "USD CHF SEK|3|0",
        ),
    ] {
        let before = postgres.sql(STATE);
        for allow in [false, true] {
            let (message, held) = session.until_held(&command).await;
            assert_eq!(text(&held["summary"]), format!("{summary}, on db as oncall (the team's account)"));
            assert_contains(text(&held["detail"]), detail);
            assert_eq!(postgres.sql(STATE), before);
            session.decide(&held, allow).await;
            let events = session.finish(&message).await;
            assert_eq!(field(&events, "request_answered", "outcome"), Vec::from_iter(allow.then_some(outcome)));
            assert_eq!(field(&events, "tool_finished", "output")[0].contains("the user denied it"), !allow);
        }
        assert_eq!(postgres.sql(STATE), state);
    }

    // A yes is for one run of a prepared statement, and lends nothing to a read in the same transaction.
    let twice = "for id in (1, 2): db.execute('DELETE FROM orders WHERE id = %s', [id], prepare=True); db.commit()";
    let (message, held) = session.until_held(&python(twice)).await;
    let mut stream = session.stream(held["seq"].as_u64().unwrap()).await;
    session.decide(&held, true).await;
    session.decide(&stream.until_type("approval_requested").await, false).await;
    session.finish(&message).await;
    let (message, held) =
        session.until_held(&python(&insert.replace("db.commit()", "db.execute('TABLE innocent')"))).await;
    session.decide(&held, true).await;
    assert_contains(&session.output_of(&message).await, "read-only transaction");
    assert_eq!(postgres.sql(STATE), "CHF SEK|4|0");

    // Nor can a write be pointed at another table after the yes.
    postgres.sql("CREATE SCHEMA scratch; CREATE TABLE scratch.orders ()");
    let switch = "query('SET search_path = scratch; BEGIN') + bind('w', 'TRUNCATE orders') + SYNC + query('SET search_path = public') + execute('w') + SYNC + query('COMMIT')";
    let (message, held) = session.until_held(&raw(switch)).await;
    assert_contains(text(&held["detail"]), "search_path = scratch");
    session.decide(&held, true).await;
    assert_contains(&session.output_of(&message).await, r#"portal "w" does not exist"#);
    assert_eq!(postgres.sql(STATE), "CHF SEK|4|0");
    session.assert_whole().await;
}

#[tokio::test]
async fn a_client_can_cancel_or_give_up_and_large_results_stream() {
    let Setup { session, server, postgres, .. } = &start("").await;
    let sleepers = || postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    let asleep = "until psql -Atc 'SELECT wait_event FROM pg_stat_activity' | grep -q PgSleep; do sleep 0.05; done";
    let output =
        session.output(&format!("set -m; psql -c 'SELECT pg_sleep(600)' & {asleep}; kill -INT $!; wait")).await;
    assert_contains(&output, "canceling statement due to user request");
    let message = session.send("!psql -c 'SELECT pg_sleep(600)'").await;
    until("the query to start", async || sleepers() == "1").await;
    session.act("stop").await;
    session.finish(&message).await;
    until("the query to end with its command", async || sleepers() == "0").await;

    for signal in ["INT", "KILL"] {
        // The sandbox learns from the database when to give up.
        let cue = format!("until psql -Atc 'TABLE cue_{signal}' 2>/dev/null; do sleep 0.05; done");
        let give_up = format!("set -m; psql -c 'DELETE FROM orders' & {cue}; kill -{signal} $!; wait; sleep 600");
        let (message, held) = session.until_held(&give_up).await;
        let mut stream = session.stream(held["seq"].as_u64().unwrap()).await;
        postgres.sql(&format!("CREATE TABLE cue_{signal} ()"));
        assert_eq!(stream.until_type("approval_resolved").await["cause"], "the program stopped waiting");
        assert_eq!(session.decide(&held, true).await, 409);
        session.act("stop").await;
        assert_contains(&session.output_of(&message).await, "was not sent: the program stopped waiting");
    }
    assert_eq!(postgres.sql(STATE), UNCHANGED);

    let before = memory_of(server.host_id(), "VmHWM:");
    let large = "psql -c \"COPY (SELECT repeat('x', 999999) FROM generate_series(1, 200)) TO STDOUT\" | wc -c";
    assert_eq!(session.sh(large).await, "200000000");
    assert_eq!(session.sh("psql -Atc \"SELECT repeat('x', 99999999)\" | wc -c").await, "100000000");
    assert!(memory_of(server.host_id(), "VmHWM:") - before < 30 << 10);
}

#[tokio::test]
async fn a_database_that_is_down_untrusted_or_refuses_the_password_is_named() {
    let Setup { session, server, postgres, config, .. } = &mut start("").await;
    assert_contains(&server.command(&["doctor"]).await.1, "signed in as oncall\n      Its user is a superuser");
    let told = async |server: &Server, by_the_gate, by_doctor| {
        assert_contains(&session.output("psql -c 'TABLE orders' 2>/dev/null | wc -l").await, by_the_gate);
        let said = server.command(&["doctor"]).await.1;
        assert_contains(said.split_once("FAIL  projects.default.services.db").unwrap().1, by_doctor);
    };
    postgres.sql("ALTER ROLE oncall PASSWORD 'another'");
    told(server, "The service `db` refused the credential", "refused the credential").await;
    server.restart_with(&config[config.find("[projects").unwrap()..]).await;
    told(server, "certificate", "certificate").await;
    postgres.stop();
    told(server, "The service `db` cannot be reached", "cannot be reached").await;
}

#[tokio::test]
async fn behind_a_pooler_a_setting_that_would_reach_other_clients_is_a_write() {
    let postgres = Postgres::with_passwords(None).await;
    let (_pooler, config) = pgbouncer(&postgres, "pool_mode = transaction").await;
    let url = config.replace("database_url", "url");
    let server =
        Server::with(&format!("[projects.default.services.db]\nkind = 'postgres'\nwrites = 'deny'\n{url}")).await;
    let session = server.session().await;
    for (sql, said) in [
        ("SET statement_timeout = 1", "this was not run"),
        ("UNLISTEN *; RESET ALL", "RESET"),
        ("BEGIN; SET LOCAL statement_timeout = 9000; SHOW statement_timeout; COMMIT", "9s"),
        ("SET timezone = 'Asia/Tokyo'; SELECT 6 * 7", "42"),
    ] {
        assert_contains(&session.output(&format!("psql -c \"{sql}\"")).await, said);
    }
}
