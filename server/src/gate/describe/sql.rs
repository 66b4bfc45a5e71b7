//! What a query will do.

use sandbox_protocol::postgres::Query;

use super::{Description, listed, short};
use crate::gate::classify::Class;
use crate::gate::classify_sql::{Statement, WRITING_WORDS, is_among, outer_words};
use crate::gate::sql_tokens::Token;

const IN_TRANSACTION: &str =
    "It is part of an open transaction. The locks of its earlier writes are held while this waits.";
const COPIES_IN: &str = "The rows that it copies in come afterwards, and are not shown.";

/// `statements` are absent if the text could not be read.
pub fn describe(query: &Query, statements: Option<&[Statement]>) -> Description {
    let held = Vec::from_iter(statements.into_iter().flatten().filter(|statement| statement.class != Class::Read));
    let mut sentences = Vec::from_iter(held.iter().map(|statement| sentence(query, statement)));
    // They run with the rest, outside the guard.
    let is_other =
        |one: &&Statement| one.class == Class::Read && !matches!(outer_words(&one.tokens)[..], ["begin" | "commit"]);
    let others = statements.into_iter().flatten().filter(is_other).count();
    sentences.extend(
        (others > 0).then(|| format!("and run {others} other statement{}", if others == 1 { "" } else { "s" })),
    );
    let what = match statements {
        Some(_) if held.is_empty() => short(&query.sql),
        Some(_) => listed(&sentences, "; "),
        None => "Run SQL that Glovebox cannot read with certainty".into(),
    };
    let parameters = (1..).zip(&query.parameters).map(|(number, value)| format!("${number} = {value}"));
    let search_path = query
        .search_path
        .as_ref()
        .map(|path| format!("search_path = {path}{}", if others > 0 { ", at its start" } else { "" }));
    let copies_in =
        held.iter().any(|statement| outer_words(&statement.tokens).windows(2).any(|pair| pair == ["from", "stdin"]));
    let remarks = [(query.is_in_transaction, IN_TRANSACTION), (copies_in, COPIES_IN)];
    let remarks = remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned());
    let scope = match (statements, &query.search_path) {
        (Some([only]), Some(path)) => change_of_rows(query, only)
            .filter(|change| only.calls.is_empty() && change.names_nothing_else())
            .map(|Change { verb, table, rows, .. }| {
                let condition = if rows == "rows" && verb != "insert" { " and has a WHERE" } else { "" };
                format!(
                    "any plain statement that {verb}s rows in {table} of {}{condition}, with the search_path {path}",
                    query.database
                )
            }),
        _ => None,
    };
    Description { what, detail: Vec::from_iter(parameters.chain(search_path).chain(remarks)).join("\n"), scope }
}

/// A plain `INSERT`, `UPDATE` or `DELETE` that holds no other.
struct Change<'a> {
    verb: &'static str,
    table: &'a str,
    /// Which of them, in words.
    rows: &'static str,
    after_table: &'a [Token],
}

impl Change<'_> {
    /// A function or a view may do anything, even if it calls itself stable.
    fn names_nothing_else(&self) -> bool {
        let is_plain = |pair: &[Token]| match pair {
            [Token::Symbol(_), Token::Symbol(b'(')] => true,
            [name, Token::Symbol(b'(')] => is_among("values where in and or not now", name.word()),
            [Token::Symbol(b'.'), Token::Word(_) | Token::QuotedName(_)] => false,
            _ => !is_among("select table from using", pair[0].word()),
        };
        self.after_table.windows(2).all(is_plain)
    }
}

fn change_of_rows<'a>(query: &'a Query, Statement { tokens, places, .. }: &'a Statement) -> Option<Change<'a>> {
    let outer = outer_words(tokens);
    let (verb, mut start) = match outer[..] {
        ["insert", "into", ..] => ("insert", 2),
        ["update", ..] => ("update", 1),
        ["delete", "from", ..] => ("delete", 2),
        _ => return None,
    };
    let has_another = tokens[start..].iter().any(|token| is_among(WRITING_WORDS, token.word()));
    start += usize::from(tokens.get(start)?.word() == "only");
    let further_parts =
        tokens.get(start + 1..)?.chunks_exact(2).take_while(|pair| pair[0] == Token::Symbol(b'.')).count();
    let table = &query.sql[places[start].start..places[start + 2 * further_parts].end];
    let rows = if verb == "insert" || outer.contains(&"where") { "rows" } else { "ALL rows" };
    (!has_another && !table.contains("--") && !table.contains("/*")).then_some(Change {
        verb,
        table,
        rows,
        after_table: &tokens[start + 2 * further_parts + 1..],
    })
}

fn sentence(query: &Query, statement: &Statement) -> String {
    let Statement { tokens, places, calls, class, .. } = statement;
    // Without comments, which could push the statement itself out of view.
    let spaced = places.iter().zip(0..).map(|(place, index): (_, usize)| {
        let is_apart = index.checked_sub(1).is_some_and(|before| places[before].end < place.start);
        format!("{}{}", if is_apart { " " } else { "" }, &query.sql[place.clone()])
    });
    let text = short(&spaced.collect::<String>());
    let is_query = outer_words(tokens).first().is_some_and(|first| is_among("select with explain copy", first));
    let mut inside = Vec::from_iter(
        tokens
            .iter()
            .skip(1)
            .map(Token::word)
            .filter(|word| is_query && is_among(WRITING_WORDS, word))
            .map(str::to_uppercase),
    );
    inside.dedup();
    let calls = listed(&Vec::from_iter(calls.iter().map(|name| format!("{name}()"))), ", ");
    let start = match change_of_rows(query, statement) {
        _ if *class == Class::Sensitive => return format!("Read passwords with {text}"),
        Some(Change { verb: "insert", table, .. }) => format!("Insert rows into {table}"),
        Some(Change { verb: "update", table, rows, .. }) => format!("Update {rows} of {table}"),
        Some(Change { table, rows, .. }) => format!("Delete {rows} of {table}"),
        None if !inside.is_empty() => format!("Run a query with {}: {text}", listed(&inside, ", ")),
        None if is_query && !calls.is_empty() => return format!("Call {calls}"),
        None => format!("Run {text}"),
    };
    if calls.is_empty() { start } else { format!("{start}, and call {calls}") }
}
