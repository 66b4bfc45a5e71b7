//! `read`, `write` and `edit`.

use glovebox_tests::client::text;
use glovebox_tests::model::Model;
use glovebox_tests::{assert_contains, json};

#[tokio::test]
async fn read_gives_a_bounded_window_or_says_what_the_file_is() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    let make = r"seq 5000 > lines; printf '\377\376h\0i\0\n\0' > utf16; cp /usr/bin/ls binary; mkfifo fifo; : > empty
        { yes 'a log line' | head -c 200000000; } > huge; head -c 99999 /dev/zero | tr '\0' x > wide; echo mine > ~/note";
    session.sh(make).await;
    for (arguments, is_error, expected) in [
        (
            json!({ "path": "lines", "offset": 10, "limit": 2 }),
            false,
            "10\n11\n[Lines 10 to 11 of 5000. For more, use offset 12.]",
        ),
        (json!({ "path": "lines" }), false, "2000\n[Lines 1 to 2000 of 5000."),
        (json!({ "path": "lines", "offset": 5000 }), false, "5000\n"),
        (json!({ "path": "lines", "offset": 6000 }), true, "nothing at offset 6000. Lines in all: 5000."),
        (json!({ "path": "huge" }), false, "For more, use offset 1364"),
        (json!({ "path": "wide" }), false, "[Line 1 of 1 is cut here"),
        (json!({ "path": "utf16" }), false, "hi\n"),
        (json!({ "path": "empty" }), false, "[Empty.]"),
        (json!({ "path": "~/note" }), false, "mine\n"),
        (json!({ "path": "binary" }), true, "binary file"),
        (json!({ "path": "fifo" }), true, "not a regular file"),
        (json!({ "path": "/dev/zero" }), true, "not a regular file"),
        (json!({ "path": "out" }), true, "is a directory"),
        (json!({ "path": "absent" }), true, "no such file"),
    ] {
        let result = model.calls(&session, "read", arguments.clone()).await;
        assert_contains(text(&result["output"]), expected);
        assert!(result["is_error"] == is_error && text(&result["output"]).len() < 16_000, "{arguments}");
    }
}

#[tokio::test]
async fn edit_changes_no_byte_outside_its_match() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    for (before, old, new, after, message) in [
        (r"\357\273\277a\r\nb\r\nc\r\n", "a\nb", "x\ny", r"\357\273\277x\r\ny\r\nc\r\n", "Edited"),
        (r"a\r\nb\r\n", "\nb", "\nc\nd", r"a\r\nc\r\nd\r\n", "Edited"),
        (r"a  \nb  \nc  ", "b", "B", r"a  \nB  \nc  ", "Edited"),
        (r"caf\351\na\r\nb\n", "b\n", "", r"caf\351\na\r\n", "Edited"),
        (r"caf\351 a\n", "café a", "thé", r"th\351\n", "Edited"),
        (r"caf\351 a\n", "a\n", "☃", r"caf\351 a\n", "it is in windows-1252, which lacks"),
        (r"caf\351\ncaf\303\251 x\n", "x", "é", r"caf\351\ncaf\303\251 x\n", "differ in their encoding"),
        (r"\377\376a\0\r\0\n\0b\0", "a\nb", "é\nc", r"\377\376\351\0\r\0\n\0c\0", "Edited"),
        (r"a\rb\rc\r", "a\nb", "x\ny", r"x\ry\rc\r", "Edited"),
        (r"\037\213\010\0a", "a", "b", r"\037\213\010\0a", "gz archive"),
        (r"cafe\314\201 a", "café a", "b", "b", "Edited"),
        ("aaa", "aa", "b", "aaa", "more than once"),
        ("a", "z", "b", "a", "not in the file"),
        ("a", "", "b", "a", "is empty"),
    ] {
        session.sh(&format!("printf '{before}' > file; chmod 751 file")).await;
        let result = model.calls(&session, "edit", json!({ "path": "file", "old_text": old, "new_text": new })).await;
        assert_contains(text(&result["output"]), message);
        assert_eq!(session.sh(&format!("printf '{after}' | cmp - file && stat -c %a file")).await, "751", "{before}");
    }
}

#[tokio::test]
async fn any_file_name_stays_a_name() {
    let model = Model::on_shared_server().await;
    let session = model.session().await;
    for path in ["a b/$(touch x);'\"&?#%2F+.txt", "-rf", "é/\n/☃"] {
        assert_eq!(model.calls(&session, "write", json!({ "path": path, "content": path })).await["is_error"], false);
        assert_eq!(model.calls(&session, "read", json!({ "path": path })).await["output"], path);
    }
    assert_eq!(session.sh("stat -c '%U %a' ./-rf; find . -type f -printf . ").await, "root 644\n...");
}
