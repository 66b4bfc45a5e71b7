//! Tells reads from writes in SQL. Whatever is in doubt is a write.
//!
//! The gateway runs each read in a read-only transaction, which refuses any change of data that is missed here. So these
//! rules matter most for what such a transaction allows: leaving it, taking locks, and calling functions that act at once.

use std::ops::Range;

use sandbox_protocol::postgres::{Query, Step, StepKind};

use super::classify::Class;
use super::sql_tokens::{Token, tokens};

const MOST_STATEMENTS: usize = 5000;
const QUERIES: &str = "select with values table show explain declare fetch move close prepare execute";
const TRANSACTION_CONTROL: &str = "begin start commit end rollback abort savepoint release";
const SESSION_CLEANING: &str = "deallocate discard unlisten";
/// In a query they begin a write, or `FOR UPDATE`.
pub(super) const WRITING_WORDS: &str = "insert update delete merge into";
const HARMLESS_SETTINGS: &str = "all transaction characteristics time schema names search_path timezone datestyle intervalstyle \
    extra_float_digits bytea_output client_encoding standard_conforming_strings application_name client_min_messages \
    statement_timeout lock_timeout idle_in_transaction_session_timeout transaction_timeout synchronize_seqscans row_security \
    restrict_nonsystem_relation_kind work_mem jit plan_cache_mode random_page_cost max_parallel_workers_per_gather \
    track_io_timing default_transaction_read_only enable_*";
/// Of those, the ones that end with the transaction, or that a pooler keeps apart for each client. Drivers end with `RESET ALL`.
const POOLED_SETTINGS: &str = "all transaction time names timezone datestyle extra_float_digits client_encoding standard_conforming_strings application_name";
/// PostgreSQL calls them volatile only because their result changes.
const HARMLESS_FUNCTIONS: &str = "random random_normal gen_random_uuid clock_timestamp timeofday current_query pg_sleep \
    pg_sleep_for system bernoulli currval lastval lo_get pg_relation_size pg_total_relation_size pg_table_size pg_indexes_size \
    pg_database_size pg_tablespace_size pg_blocking_pids pg_safe_snapshot_blocking_pids pg_lock_status pg_is_in_recovery \
    pg_is_wal_replay_paused pg_current_wal_* pg_last_* pg_stat_get_* pg_control_* pg_xact_status pg_xact_commit_timestamp \
    pg_partition_tree pg_partition_ancestors pg_sequence_last_value pg_get_sequence_data pg_ls_waldir pg_ls_tmpdir \
    pg_stat_statements pg_advisory_unlock_all pg_jit_available pg_get_wal_replay_pause_state pg_current_logfile txid_status \
    pg_stat_clear_snapshot";
/// They run a text as SQL, although they are not volatile.
const RUNNING_FUNCTIONS: &str = "crosstab* connectby xpath_table";
const SECRET_NAMES: &str = "pg_authid pg_shadow pg_user_mapping pg_user_mappings user_mapping_options pg_hba_file_rules primary_conninfo \
    table_to_xml* schema_to_xml* database_to_xml*";
/// pg_dump's, word for word. The first cannot run inside a savepoint, and the second must last.
const DUMP_CONTROL: [&str; 2] = [
    "SELECT pg_catalog.pg_export_snapshot()",
    "SELECT set_config(name, 'view, foreign-table', false) FROM pg_settings WHERE name = 'restrict_nonsystem_relation_kind'",
];

pub struct Statement {
    pub tokens: Vec<Token>,
    /// Of each token, in the query's text.
    pub places: Vec<Range<usize>>,
    pub class: Class,
    /// The functions in it that may change something.
    pub calls: Vec<String>,
    pub step: Step,
}

/// `list` has words between spaces. A final `*` stands for any ending.
pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.strip_suffix('*').map_or(entry == word, |start| word.starts_with(start)))
}

impl Token {
    /// Empty for anything but a bare word.
    pub(super) fn word(&self) -> &str {
        if let Self::Word(word) = self { word } else { "" }
    }

    fn name(&self) -> &str {
        if let Self::QuotedName(name) = self { name } else { self.word() }
    }
}

/// The words that stand in no parentheses, with an empty one for each other token there.
pub(super) fn outer_words(tokens: &[Token]) -> Vec<&str> {
    let mut depth = 0;
    let is_outer = |token: &&Token| {
        depth += i32::from(**token == Token::Symbol(b'(')) - i32::from(**token == Token::Symbol(b')'));
        depth == 0
    };
    tokens.iter().filter(is_outer).map(Token::word).collect()
}

/// `None` if the text cannot be read with certainty. An empty query has one statement, with no tokens.
pub fn statements(query: &Query) -> Option<Vec<Statement>> {
    let all = tokens(&query.sql).filter(|_| !query.is_ambiguous)?;
    let mut parts =
        Vec::from_iter(all.split(|(token, _)| *token == Token::Symbol(b';')).filter(|part| !part.is_empty()));
    parts.extend(parts.is_empty().then_some(&[][..]));
    let is_alone = parts.len() == 1;
    let statement = |part: &[(Token, Range<usize>)]| {
        let (tokens, places): (Vec<_>, Vec<_>) = part.iter().cloned().unzip();
        let own = places.first().zip(places.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let is_control =
            is_control(&tokens, query) || !query.is_pooled && DUMP_CONTROL.contains(&&query.sql[own.clone()]);
        let calls = if is_control { Vec::new() } else { risky_calls(&tokens, query) };
        let is_secret = |name| {
            is_among(SECRET_NAMES, name)
                || name == "pg_subscription" && query.risky_names.iter().any(|risky| risky == name)
        };
        let class = match is_control || calls.is_empty() && only_reads(&tokens, query) {
            true if tokens
                .iter()
                .any(|token| is_secret(if let Token::Text(text) = token { text } else { token.name() })) =>
            {
                Class::Sensitive
            }
            true => Class::Read,
            false => Class::Write,
        };
        // With its comments, so that the database's log has them and its errors point at the right place.
        let range = if is_alone { 0..query.sql.len() } else { own };
        Statement {
            tokens,
            places,
            class,
            calls,
            step: Step { range, kind: if is_control { StepKind::Control } else { StepKind::Read } },
        }
    };
    Some(parts.into_iter().map(statement).collect())
}

/// Why a query cannot run, whoever approves it.
pub fn obstacle(statements: &[Statement]) -> Option<&'static str> {
    let is_odd_cursor = |Statement { tokens, class, .. }: &Statement| {
        let words = outer_words(tokens);
        words.first() == Some(&"declare")
            && (*class == Class::Write || words.windows(2).any(|pair| pair == ["with", "hold"]))
    };
    match statements.len() {
        0..=MOST_STATEMENTS if statements.iter().any(is_odd_cursor) => {
            Some("a cursor can only read, and cannot be WITH HOLD")
        }
        0..=MOST_STATEMENTS => None,
        _ => Some("a query may have 5000 statements"),
    }
}

/// These run outside the read-only transaction, so none of them may hold an expression.
fn is_control(tokens: &[Token], query: &Query) -> bool {
    use Token::{QuotedName, Symbol, Text, Word};
    let may_set = |name: &str, is_local: bool| {
        is_among(if query.is_pooled && !is_local { POOLED_SETTINGS } else { HARMLESS_SETTINGS }, name)
    };
    let is_plain = tokens
        .iter()
        .all(|token| matches!(token, Word(_) | QuotedName(_) | Symbol(b',' | b'*')) && token.word() != "prepared");
    match tokens {
        [] => true,
        [Word(verb), rest @ ..] if verb == "set" || verb == "reset" => {
            let has_range = rest.first().is_some_and(|first| is_among("session local", first.word()));
            let [name, after @ ..] = &rest[usize::from(has_range)..] else { return false };
            may_set(name.name(), rest[0].word() == "local") && after.first() != Some(&Symbol(b'.'))
        }
        [
            Word(select),
            function @ ..,
            Symbol(b'('),
            Text(name),
            Symbol(b','),
            Text(_),
            Symbol(b','),
            Word(flag),
            Symbol(b')'),
        ] => {
            let is_set_config =
                matches!(Vec::from_iter(function.iter().map(Token::word))[..], ["pg_catalog", "", "set_config"])
                    && function[1] == Symbol(b'.');
            select == "select" && is_set_config && may_set(name, flag == "true") && is_among("true false", flag)
        }
        [first, ..] => {
            is_plain && (is_among(TRANSACTION_CONTROL, first.word()) || is_among(SESSION_CLEANING, first.word()))
        }
    }
}

fn only_reads(tokens: &[Token], query: &Query) -> bool {
    let has = |list: &str| tokens.iter().any(|token| is_among(list, token.word()));
    let locks_rows = tokens.windows(2).any(|pair| is_among("for key", pair[0].word()) && pair[1].word() == "share");
    let writes = has(WRITING_WORDS) || locks_rows || query.has_written && has("execute");
    let outer = outer_words(tokens);
    match tokens.iter().find(|token| **token != Token::Symbol(b'(')).map_or("", Token::word) {
        // Without this option it only plans.
        "explain" if !tokens.iter().any(|token| is_among("analyze analyse", token.name())) => {
            !(query.has_written && has("execute"))
        }
        "explain" => !writes && !has("create refresh"),
        "prepare" => !writes && has("as"),
        "copy" => !writes && outer.iter().skip_while(|word| !is_among("to from", word)).take(2).eq(&["to", "stdout"]),
        "lock" => outer.strip_suffix(&["nowait"]).unwrap_or(&outer).ends_with(&["in", "access", "share", "mode"]),
        first => !writes && is_among(QUERIES, first),
    }
}

/// `(1).f` calls a function too.
fn risky_calls(tokens: &[Token], query: &Query) -> Vec<String> {
    let is_risky =
        |name: &str| query.risky_names.iter().any(|risky| risky == name) || is_among(RUNNING_FUNCTIONS, name);
    let called = (0..tokens.len()).flat_map(|start| match &tokens[start..] {
        // asyncpg turns it off around its look-ups. The guard's rollback undoes that, to no harm.
        [name, Token::Symbol(b'('), Token::Text(setting), Token::Symbol(b','), ..]
            if name.word() == "set_config" && setting == "jit" =>
        {
            None
        }
        [name, Token::Symbol(b'('), ..] | [Token::Symbol(b'.'), name, ..] => Some(name.name()),
        _ => None,
    });
    let distinct = std::collections::BTreeSet::from_iter(called);
    distinct
        .into_iter()
        .filter(|name| is_risky(name) && !is_among(HARMLESS_FUNCTIONS, name) && *name != "pg_subscription")
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn classes(sql: String) -> Option<Vec<Class>> {
        let query = Query { sql, risky_names: vec!["pg_terminate_backend".into()], ..Query::default() };
        let all = statements(&query)?;
        assert!(all.iter().all(|statement| query.sql.get(statement.step.range.clone()).is_some()));
        Some(all.iter().map(|statement| statement.class).collect())
    }

    /// Strings, names and comments that hold the marks of the others.
    const FILLER: &str = r#"( '(a|''|;|--|/\*|\$\$|"|\\|é){0,4}',| E'(a|\\'|\\\\|''|;|--|\$\$){0,4}',| \$q\$(a|'|;|\$\$ |--|/\*){0,4}\$q\$,| "(a|'|;|--|/\*|\$\$){1,4}",| /\*(a|'|;|"|--|/\* ' \*/){0,4}\*/| --(a|'|;|"|/\*){0,4}[\n\r]| 1e5,| a\$\$,){0,5}"#;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_string_or_comment_hides_a_write_or_makes_one(before in FILLER, after in FILLER) {
            prop_assert_eq!(classes(format!("SELECT {before} 1, {after} 1")), Some(vec![Class::Read]));
            prop_assert_eq!(classes(format!("SELECT {before} pg_terminate_backend(1), {after} 1")), Some(vec![Class::Write]));
            prop_assert_eq!(classes(format!("SELECT {before} 1; DROP TABLE t; SELECT {after} 1")), Some(vec![Class::Read, Class::Write, Class::Read]));
        }

        #[test]
        fn any_text_gets_an_answer(sql in r#"(select|set|lock|copy|[eEuU&'"$\\/*;().,1 \n-]|é){0,16}"#) {
            prop_assert!(classes(sql).is_none_or(|classes| !classes.is_empty()));
        }
    }
}
