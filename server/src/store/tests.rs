use super::*;
use crate::event::{EventKind, StoredEvent};
use crate::id::SessionId;
use crate::principal::Principal;

/// A new SQLite database with one session. It lasts as long as the folder.
pub async fn store_with_a_session() -> (Store, SessionId, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::connect(None, folder.path(), Duration::ZERO).await.unwrap();
    store.migrate().await.unwrap();
    let owner = Principal::Person(store.save_user("issuer", "alice", "login", "{}", 0).await.unwrap());
    let new = NewSessionRow {
        owner: &owner,
        project: "default",
        title: "",
        model: "",
        task: "",
        copying_server: None,
        thread: None,
    };
    let session_id = store.create_session(&new).await.unwrap();
    (store, session_id, folder)
}

#[tokio::test]
async fn an_event_is_stored_with_all_that_follows_from_it_or_not_at_all() {
    let (store, id, _folder) = store_with_a_session().await;
    let spent = Some(Spent { tokens: 7, micro_cost: 0 });
    let append =
        async |fence, key| store.append(&id, fence, &StoredEvent::new(EventKind::Archived), Some(key), spent).await;
    assert_eq!(append(0, "first").await.unwrap(), 1);
    assert!(matches!(append(1, "from a server that has lost the session").await, Err(StoreError::Fenced)));
    assert!(matches!(append(0, "first").await, Err(StoreError::Database(_))));
    assert_eq!(append(0, "second").await.unwrap(), 2);

    let numbers = Vec::from_iter(store.events(&id, 0, 9).await.unwrap().into_iter().flat_map(|event| event.seq));
    assert_eq!((numbers, store.spent_in_session(&id).await.unwrap().tokens), (vec![1, 2], 14));
}

#[test]
fn no_statement_has_a_bare_placeholder_as_its_limit() {
    let limit = regex::Regex::new(r"LIMIT \$[0-9]+( \+ 0)?").unwrap();
    let mut count = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store")).unwrap() {
        let path = file.unwrap().path();
        for found in limit.captures_iter(&std::fs::read_to_string(&path).unwrap()) {
            assert!(found.get(1).is_some(), "SQLite would compile `{}` in {path:?} at each run; add `+ 0`", &found[0]);
            count += 1;
        }
    }
    assert!(count > 5);
}
