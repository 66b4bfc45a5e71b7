//! "Nothing found" means that everything was searched. What a tool skips, cuts or cannot decode, it names.

use glovebox_tests::client::{Session, text};
use glovebox_tests::model::Model;
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, json};

async fn start(script: &str) -> (Model, Server, Session) {
    let model = Model::start().await;
    let server = Server::on_shared_host(&(model.config() + "context_window = 10_000_000")).await;
    let session = server.session().await;
    session.sh(&format!("set -e\n{script}")).await;
    (model, server, session)
}

async fn output(model: &Model, session: &Session, tool: &str, arguments: &Value) -> String {
    text(&model.calls(session, tool, arguments.clone()).await["output"]).to_owned()
}

#[tokio::test]
async fn a_file_reads_and_matches_alike_however_it_was_saved() {
    let (model, _server, session) = start(r"printf 'id,status\n1,failed\n2,café paid\n' > clean; mkdir forms").await;
    let forms = [
        ("bom-crlf", r"printf '\357\273\277'; sed 's/$/\r/' clean"),
        ("cr", r"tr '\n' '\r' < clean"),
        ("crashed", r"head -1 clean; head -c 300000 /dev/zero; tail -2 clean"),
        ("coloured", r"sed 's/failed/\x1b[31m&\x1b[0m/' clean"),
        ("gzip", "head -1 clean | gzip; tail -2 clean | gzip"),
        ("utf16", "iconv -f UTF-8 -t UTF-16 clean"),
        ("utf16-gzip", "iconv -f UTF-8 -t UTF-16 clean | gzip"),
        ("utf16be-unmarked", "iconv -f UTF-8 -t UTF-16BE clean"),
        ("windows-1252", "iconv -f UTF-8 -t CP1252 clean"),
    ];
    session.sh(&forms.map(|(name, script)| format!("{{ {script}; }} > forms/{name}\n")).concat()).await;
    for (name, _) in forms {
        let read = output(&model, &session, "read", &json!({ "path": format!("forms/{name}") })).await;
        assert_eq!(read.split('[').next().unwrap(), "id,status\n1,failed\n2,café paid\n", "{name}");
    }
    let mut names = forms.map(|(name, _)| name);
    names.sort();
    for (pattern, found) in [("^id,", "1:id,status"), ("^1,failed$", "2:1,failed"), ("café", "3:2,café paid")] {
        let expected = names.map(|name| format!("forms/{name}:{found}\n")).concat();
        assert_eq!(output(&model, &session, "grep", &json!({ "pattern": pattern, "path": "forms" })).await, expected);
    }
}

#[tokio::test]
async fn what_is_cut_or_passed_over_is_named_with_the_way_to_the_rest() {
    let make = r#"mkdir logs odd; cd odd; echo ERROR > ../logs/a; tar czf a.tgz ../logs/a 2>/dev/null; cp /usr/bin/ls program
        seq 50000 | gzip | head -c 9000 > cut.gz; mkfifo pipe; ln -s ../logs folder; ln -s ../logs/a link; ln -s absent dead
        printf 'version https://git-lfs.github.com/spec/v1\noid sha256:00\n' > big.log; cd ..
        printf 'é\ncaf\351 ERROR\n' > mixed; printf 'a\001b\nsent\rERROR\n' > fields; seq -f 'row %g of a long table' 6000 > table
        printf '{"pad":"%0600d","error":"DISK_FULL","more":"%0900d"}\n' 0 0 > wide; git init -q repository
        printf 'cafe\314\201' > decomposed; printf 'price \2435\n' > price; printf 'BMW caf\351 opens at nine\n' > cars
        { seq 50; echo ERROR appended | iconv -t UTF-16LE; } > appended; { echo INFO start | iconv -t UTF-16; echo ERROR appended; } > begun
        printf 'id\ndisk 10%% full\rdisk 20%% full\n' > states; printf '%03000d\001KEY\n' 0 > late; printf 'a\033[31mb' > coloured"#;
    let (model, _server, session) = start(make).await;
    let flood = model.calls(&session, "bash", json!({ "command": "seq 1200000" })).await;
    let id = text(&flood["call_id"]);
    assert_contains(text(&flood["output"]), "in the middle that were not kept");
    let passed_over = json!({ "pattern": "ERROR", "path": "odd" });
    for (tool, arguments, expected) in [
        ("grep", &passed_over, "odd/link:1:ERROR\n[Not searched:\n"),
        ("grep", &passed_over, "- odd/a.tgz is a tar archive"),
        ("grep", &passed_over, "- odd/program is a binary file"),
        ("grep", &passed_over, "- odd/cut.gz was searched only in part"),
        ("grep", &passed_over, "- odd/pipe cannot be read: is a pipe"),
        ("grep", &passed_over, "- odd/dead cannot be read: no such file"),
        ("grep", &passed_over, "- odd/folder is a link to a folder"),
        ("grep", &passed_over, "- odd/big.log is only a Git LFS pointer"),
        ("grep", &json!({ "pattern": "ERROR", "path": "odd/folder" }), "odd/folder/a:1:ERROR\n"),
        ("grep", &json!({ "pattern": "^42$", "path": "odd/cut.gz" }), "odd/cut.gz:42:42\n"),
        ("grep", &json!({ "pattern": "é", "path": "mixed" }), "mixed:1:é\nmixed:2:café ERROR\n"),
        ("grep", &json!({ "pattern": "café", "path": "decomposed" }), "decomposed:1:"),
        ("grep", &json!({ "pattern": "sent.ERROR", "path": "fields" }), "fields:2:sent␍ERROR\n"),
        ("grep", &json!({ "pattern": "DISK_FULL", "path": "wide" }), r#""error":"DISK_FULL""#),
        ("grep", &json!({ "pattern": "DISK_FULL", "path": "wide" }), "wide:1:[… 369 bytes …]000"),
        (
            "grep",
            &json!({ "pattern": "row", "path": "table" }),
            "[Matches 1 to 447 of 6000. For more, use offset 448.]",
        ),
        ("grep", &json!({ "pattern": "row", "path": "table", "offset": 6000 }), "table:6000:row 6000 "),
        ("grep", &json!({ "pattern": "absent", "path": "logs" }), "[No match in the 1 file(s) that were searched.]"),
        ("grep", &json!({ "pattern": "HEAD", "path": "repository" }), "The .git folders were not searched"),
        ("grep", &json!({ "pattern": "a", "path": "absent" }), "no such file"),
        ("grep", &json!({ "pattern": "(?<=a)b" }), "Not run"),
        ("grep", &json!({ "pattern": "ERROR", "path": "appended" }), "appended is partly in UTF-16"),
        ("grep", &json!({ "pattern": "ERROR", "path": "begun" }), "begun is partly in UTF-16"),
        ("grep", &json!({ "pattern": "€", "path": "price" }), "which is a guess"),
        ("grep", &json!({ "pattern": "café", "path": "cars" }), "cars:1:BMW café"),
        ("grep", &json!({ "pattern": r"\x01KEY", "path": "late" }), "␁KEY"),
        ("grep", &json!({ "pattern": r"\x1b", "path": "coloured" }), "`bash` sees the bytes"),
        ("edit", &json!({ "path": "coloured", "old_text": "ab", "new_text": "c" }), "has colour codes"),
        ("read", &json!({ "path": "states" }), "disk 10% full␍disk 20% full"),
        ("bash", &json!({ "command": r"printf '10%%,1\r20%%,2\n10%% sda\r20%% sdb'" }), "10%,1␍20%,2\n10% sda␍20% sdb"),
        ("bash", &json!({ "command": r"printf 'ghp_%036d\na\001b' 7" }), "[redacted]\na␁b"),
        ("read", &json!({ "path": "fields" }), "a␁b\nsent␍ERROR\n"),
        ("read", &json!({ "path": "table" }), "[Lines 1 to 629 of 6000. For more, use offset 630.]"),
        ("read", &json!({ "path": "odd/cut.gz", "limit": 1 }), "[The file cannot be read past line "),
        ("read", &json!({ "path": "mixed" }), "is read as windows-1252"),
        ("output", &json!({ "id": id, "pattern": "^600000$" }), "were not kept, so they cannot be searched"),
        ("output", &json!({ "id": id, "pattern": "^[0-9]{4}$" }), "[Matches 1 to 1500 of 9000."),
        (
            "bash",
            &json!({ "command": "echo ran", "description": "Says so" }),
            "ran\n[Ignored, since `bash` has no such argument: `description`.]",
        ),
    ] {
        assert_contains(&output(&model, &session, tool, arguments).await, expected);
    }
}

#[tokio::test]
async fn globs_pick_what_they_pick_in_ripgrep() {
    let make = "mkdir -p app/tests/deep app/src/tests; cd app; tee a.py b.txt c.md .hidden.py tests/d.py tests/deep/e.py src/tests/f.py <<<x";
    let (model, _server, session) = start(make).await;
    for (glob, expected) in [
        ("*.{md,txt}", "b.txt c.md"),
        ("!*.py", "b.txt c.md"),
        ("!tests", ".hidden.py a.py b.txt c.md"),
        ("", ".hidden.py a.py b.txt c.md src/tests/f.py tests/d.py tests/deep/e.py"),
        ("tests/*.py", "tests/d.py"),
        ("**/tests/*.py", "src/tests/f.py tests/d.py"),
        ("./*.py", ".hidden.py a.py"),
        ("/workspace/app/tests/**", "tests/d.py tests/deep/e.py"),
        ("app/tests/*.py", "tests/d.py"),
        ("/etc/*.py", "Not run"),
        ("*.{py", "Not run"),
        ("deep/*.py", "[Nothing matches the glob"),
    ] {
        let grep = output(&model, &session, "grep", &json!({ "pattern": "x", "path": "app", "glob": glob })).await;
        let find = output(&model, &session, "find", &json!({ "pattern": glob, "path": "app" })).await;
        for found in [grep.replace(":1:x", ""), find] {
            let files: Vec<_> =
                found.lines().filter(|line| !line.ends_with('/')).map(|line| line.trim_start_matches("app/")).collect();
            let is_message = expected.starts_with(['N', '[']) && found.starts_with(expected);
            assert!(is_message || files.join(" ") == expected, "{glob}: {found}");
        }
    }
}

#[tokio::test]
async fn a_failed_stage_is_named_and_the_script_runs_as_it_would() {
    let (_model, _server, session) = start("true").await;
    let failed = |what: &str| format!("[Stage {what} ended with exit code 5.]\n");
    let named = |line: u8| failed(&format!("1 of 2 of a pipeline on line {line}, `sh -c 'exit 5'`,"));
    for (command, expected, code) in [
        ("sh -c 'exit 5' | wc -l", format!("0\n{}", named(1)), 0),
        ("sh -c 'exit 5' | wc -l\necho later | cat", format!("0\nlater\n{}", named(1)), 0),
        ("sh -c 'exit 5' | wc -l; exit 0", format!("0\n{}", named(1)), 0),
        ("cat >f <<'E'\na | b\nE\nsh -c 'exit 5' | cat - f", format!("a | b\n{}", named(4)), 0),
        ("sh -c 'exit 5' <<E | wc -l\nE", format!("0\n{}", named(1).replace("'`", "' <<E`")), 0),
        ("{ sh -c 'exit 5' | cat; echo a; } >f; cat f", format!("a\n{}", named(1)), 0),
        ("(exit 5) | cat", "[Stage 1 of 2 of a pipeline".to_owned(), 0),
        ("sh -c 'exit 137' | cat", named(1).replace('5', "137") + "[Exit code 137.]", 137),
        ("echo a | grep -v a | grep -c b || :", "0\n".to_owned(), 0),
        ("echo a | grep b | wc -l", "0\n".to_owned(), 0),
        ("cat no/grep 2>&- | cat", "[Stage 1 of 2".to_owned(), 0),
        ("exec >kept; false | cat", String::new(), 0),
        ("wc -c <kept", "0\n".to_owned(), 0),
        ("yes | head -1; echo ${PIPESTATUS[@]}", "y\n141 0\n".to_owned(), 0),
        ("set -eu; IFS=,; echo a | cat; mkdir d; echo $_; false || echo $?", "a\nd\n1\n".to_owned(), 0),
        ("set -x; echo a | cat >/dev/null 2>&1 && set +x", "++ ".to_owned(), 0),
        ("echo a | cat - /dev/fd/3 3<<E\nb", "bash: line 2: warning".to_owned(), 0),
    ] {
        let result = session.run(command).await;
        let (output, is_whole) = (text(&result["output"]), expected.ends_with(['\n', ']']));
        assert!(if is_whole { output == expected } else { output.starts_with(&expected) }, "{command}: {output}");
        assert!(result["exit_code"] == code && !output.contains("__"), "{command}: {result}");
    }
}

#[tokio::test]
async fn a_near_name_is_offered_and_a_foreign_archive_unpacks() {
    let (model, _server, session) = start("true").await;
    session.attach("Screenshot 9.41\u{202f}AM cafe\u{301}.txt", "here").await;
    let wanted = "Attachments/Screenshot 9.41 AM café.txt";
    let edit = json!({ "path": wanted, "old_text": "a", "new_text": "b" });
    for (tool, arguments) in
        [("read", json!({ "path": wanted })), ("grep", json!({ "pattern": "a", "path": wanted })), ("edit", edit)]
    {
        let expected = r#""/workspace/attachments/Screenshot 9.41\u202fAM cafe\u0301.txt""#;
        assert_contains(&output(&model, &session, tool, &arguments).await, expected);
    }
    let unpack =
        "echo a > log; tar cf a.tar --owner=1000680000 --group=1000680000 log; rm log; tar xf a.tar && cat log";
    assert_eq!(session.sh(unpack).await, "a");
}

#[tokio::test]
async fn decoding_uncovers_no_secret() {
    const SECRET: &str = "dummy-team-secret-0123456789";
    let model = Model::start().await;
    let server = Server::on_shared_host(&format!(
        "{}[projects.a]\ncredentials = [{{ env = 'KEY', secret = '{SECRET}' }}]",
        model.config()
    ))
    .await;
    let session = server.session().await;
    let printed = session.sh("printf '%0740d key=%s\\n' 0 $KEY | gzip > a.gz; echo $KEY | iconv -t UTF-16LE").await;
    let read = output(&model, &session, "read", &json!({ "path": "a.gz" })).await;
    let found = output(&model, &session, "grep", &json!({ "pattern": "key=" })).await;
    assert_contains(&printed, "[redacted]");
    assert_contains(&read, "key=****");
    assert_contains(&found, "a.gz:1");
    assert!(![printed, read, found].concat().replace('␀', "").contains("dummy-"));
}
