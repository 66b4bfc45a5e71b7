//! Finding sessions by their text, through each database's own full-text index.

use super::events::parse;
use super::index::{containing, words};
use super::statements::{Value, placeholder};
use super::{Result, Store};
use crate::event::Event;
use crate::id::SessionId;

/// The end of the Latin letters. Beyond it, the databases differ on where a word ends, and some scripts have no spaces.
const FIRST_UNINDEXED: char = '\u{300}';

impl Store {
    /// A condition on `sessions`. It holds if each of the text's words begins a word of the title or of some event.
    /// The first is also found inside a word, as `timeout` is in `ReadTimeout`.
    pub(super) fn holds_text(&self, text: &str, values: &mut Vec<Value>) -> String {
        let mut each = Vec::new();
        for term in words(text).split_whitespace() {
            let pieces = Vec::from_iter(term.split(|c: char| !c.is_alphanumeric()).filter(|piece| !piece.is_empty()));
            let like = format!("words LIKE {} ESCAPE '!'", placeholder(values, &containing(term)));
            let mut query = |piece_as: fn(&&str) -> String, and| {
                placeholder(values, &Vec::from_iter(pieces.iter().map(piece_as)).join(and))
            };
            // The index has no punctuation, so what it finds is compared once more.
            let is_indexed = !pieces.is_empty() && !term.contains(|c| c >= FIRST_UNINDEXED);
            let in_index = is_indexed.then(|| match self.servers() {
                Some(_) => format!(
                    "id IN (SELECT session_id FROM events WHERE words <> '' AND word_vector(words) @@ to_tsquery('simple', {}) AND {like})",
                    query(|piece| format!("{piece}:*"), " & ")
                ),
                None => format!(
                    "EXISTS (SELECT 1 FROM indexed_events JOIN events USING (session_id, seq) WHERE session_id = sessions.id
                     AND +indexed_events.id IN (SELECT rowid FROM event_words WHERE event_words MATCH {}) AND {like})",
                    query(|piece| format!("\"{piece}\"*"), " AND ")
                ),
            });
            let by_scan = (!is_indexed || each.is_empty())
                .then(|| format!("EXISTS (SELECT 1 FROM events WHERE session_id = sessions.id AND {like})"));
            let places = Vec::from_iter([like].into_iter().chain(in_index).chain(by_scan));
            each.push(format!("({})", places.join(" OR ")));
        }
        // The first comes last, so that the index rules out most sessions before any is read.
        each.into_iter().rev().fold("TRUE".to_owned(), |all, one| format!("{all} AND {one}"))
    }

    /// SQLite takes about 10 ms to wipe a page of output from its index. A few at a time, that holds up no other write.
    pub(super) async fn unindex(&self, session_id: &SessionId) -> Result<()> {
        let some =
            "DELETE FROM indexed_events WHERE id IN (SELECT id FROM indexed_events WHERE session_id = $1 LIMIT 8)";
        while self.servers().is_none() && self.changes_a_row(sql!(some, session_id)).await? {}
        Ok(())
    }

    pub async fn latest_match(&self, session_id: &SessionId, text: &str) -> Result<Option<Event>> {
        let statement =
            "SELECT seq, body FROM events WHERE session_id = $1 AND words LIKE $2 ESCAPE '!' ORDER BY seq DESC LIMIT 1";
        Ok(self.row(sql!(statement, session_id, containing(text))).await?.map(parse))
    }
}
