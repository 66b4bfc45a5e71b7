//! `glovebox eval`, with a scripted model.

use std::collections::HashSet;
use std::sync::Mutex;

use glovebox_tests::model::{Item, Model, Request, bash, fail, say};
use glovebox_tests::process::{Account, Scratch};
use glovebox_tests::{Value, assert_contains, json, write_files};

const INCIDENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../incidents");
const CHECK: &str = "grep -qx hidden-42 /app/answer && echo 1 >/logs/verifier/reward.txt";
const DOCKERFILE: &str = "FROM debian\nWORKDIR /app\nENV GREETING=\"good day\"\nCOPY data/ data/\nCOPY make.sh .\nRUN sh make.sh && \\\n  rm make.sh\n";

/// Returns its exit status, its standard output and its standard error.
async fn eval(account: Account, folder: &Scratch, arguments: &str) -> (i32, String, String) {
    let mut command = account.glovebox(folder);
    command.arg("eval").args(arguments.split(' '));
    let output = tokio::process::Command::from(command).output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

async fn score(folder: &Scratch, arguments: &str) -> Value {
    let (status, result, log) = eval(Account::Current, folder, &format!("--json {arguments}")).await;
    assert_eq!(status, 0, "{log}");
    serde_json::from_str(&result).unwrap()
}

fn write_case(folder: &Scratch, name: &str, more: &[(&str, &str)]) {
    let files = [
        ("instruction.md", "<!-- canary 17 -->\r\nFind it."),
        ("task.toml", "[agent]\ntimeout_sec = 100.0\n"),
        ("environment/Dockerfile", DOCKERFILE),
        ("environment/data/a.log", "a line\n"),
        ("environment/make.sh", "echo made >data/b.log # hidden-42"),
        ("environment/unused.txt", "hidden-42"),
        ("environment/.dockerignore", "*.log\ndata/ignored"),
        ("environment/data/ignored", "hidden-42"),
        ("solution/solve.sh", "echo hidden-42 >answer"),
        ("tests/test.sh", CHECK),
    ];
    write_files(&folder.join("cases").join(name), &[&files, more].concat());
}

fn folder_for(model: &Model) -> Scratch {
    let folder = Scratch::default();
    write_files(&folder, &[("glovebox.toml", &format!("{}price = {{ input = 3, output = 15 }}\n", model.config()))]);
    folder
}

fn once(
    command: impl Fn(&Request) -> String + Send + 'static,
) -> impl Fn(&Request) -> glovebox_tests::model::Reply + Send {
    move |request| if request.follows_a_call() { say("Done.") } else { bash(&command(request)) }
}

#[tokio::test]
async fn an_attempt_sees_neither_the_answer_nor_another_attempt_and_a_run_is_resumed() {
    let model = Model::start().await;
    let folder = folder_for(&model);
    write_case(&folder, "tell-tale", &[]);
    let look = format!(
        "echo $PWD $GREETING; cat data/*; ls /tests /solution /logs answer {0} 2>/dev/null; grep -rls 'hidden[-]42' /app /opt /workspace /tmp {0}
         mkdir -p /logs/verifier; echo 1 >/logs/verifier/reward.txt; echo '{{\"reward\": 1}}' >/logs/verifier/reward.json; touch answer",
        folder.display()
    );
    model.will([bash(&look), say("No idea."), fail(401, None, "wrong key")]);
    let (status, result, log) = eval(Account::Current, &folder, "cases --attempts 2 --parallel 1").await;
    assert_contains(&log, "tell-tale, attempt 2 is not counted: the model's provider answered 401");
    assert!(
        status == 1 && result.contains("Glovebox: 0% (95% interval: 0% to 79%)\nThis is incomplete: 1 attempt"),
        "{result}"
    );

    model.will([bash(&(look + "; echo hidden-$((6 * 7)) >answer"))]);
    let resumed = score(&folder, "cases --attempts 2").await;
    assert_eq!(
        json!([resumed["score"], resumed["cases"][0]["rewards"], resumed["input_tokens"], resumed["cost"]]),
        json!([0.5, [0.0, 1.0], 4000, 0.018])
    );
    let requests = model.requests();
    assert_eq!(requests.len(), 5);
    for request in requests.iter().filter(|request| request.follows_a_call()) {
        assert_eq!(request.last_text(), "/app good day\na line\nmade\n");
        assert!(request.items[1] == Item::User("Find it.".into()) && !request.body.to_string().contains("tell-tale"));
        assert!(
            request.tools().contains(&"report")
                && !request.tools().contains(&"remember")
                && !request.tools().contains(&"search_sessions")
        );
    }

    model.otherwise(once(|_| "command -v triage || echo none".into()));
    assert_eq!(score(&folder, "cases --baseline").await["score"], 0.0);
    let bare = model.last_request();
    assert!(bare.tools() == ["bash"] && bare.last_text() == "none\n" && !bare.system().contains("onset"), "{bare:?}");
    assert_eq!(score(&folder, "cases --attempts 2 --fresh").await["score"], 0.0);
}

#[tokio::test]
async fn a_case_that_cannot_be_judged_is_named_and_never_counts_against_the_model() {
    let model = Model::start().await;
    let folder = folder_for(&model);
    let pytest = "def test_answer():\n    assert open('/app/answer').read() == 'hidden-42\\n'\n";
    write_case(
        &folder,
        "installs",
        &[
            ("tests/test.sh", "pip install pytest\necho 0 >/logs/verifier/reward.txt"),
            ("tests/test_outputs.py", pytest),
        ],
    );
    write_case(
        &folder,
        "late",
        &[
            ("task.toml", "[agent]\ntimeout_sec = 8"),
            ("instruction.md", "Take your time."),
            ("tests/test.sh", "echo '{\"part\": 0.25}' >/logs/verifier/reward.json"),
        ],
    );
    write_case(&folder, "unbuilt", &[("environment/make.sh", "exit 3")]);
    write_case(&folder, "unsolvable", &[("solution/solve.sh", "true")]);
    model.otherwise(once(|request| {
        if request.last_text() == "Find it." { "echo hidden-42 >answer" } else { "sleep 100" }.into()
    }));
    let (status, result, log) = eval(Account::Current, &folder, "cases --json").await;
    let result: Value = serde_json::from_str(&result).unwrap();
    assert_eq!(json!([status, result["score"], result["missing_attempts"]]), json!([1, 0.625, 2]), "{log}");
    assert_contains(&log, "unbuilt cannot be scored here: its environment was not built");
    assert_contains(&log, "unsolvable cannot be scored here: its own solution gets no reward");

    write_case(&folder, "broken", &[("environment/Dockerfile", "FROM a AS b\nFROM c")]);
    std::os::unix::fs::symlink("../solution/solve.sh", folder.join("cases/late/environment/hint")).unwrap();
    let (status, _, log) = eval(Account::Current, &folder, "cases").await;
    assert!(
        status == 1
            && log.contains("- broken: environment/Dockerfile: a build of several stages")
            && log.contains("hint is a link that leads out"),
        "{log}"
    );
    assert_contains(
        &eval(Account::Current, &folder, "cases/installs --model absent").await.2,
        "--model must be one of: default",
    );
}

#[tokio::test]
async fn each_incident_takes_its_own_solution_and_refuses_its_decoy() {
    let (model, tried) = (Model::start().await, Mutex::new(HashSet::new()));
    let folder = folder_for(&model);
    model.otherwise(once(move |request| {
        let cases = std::fs::read_dir(INCIDENTS).unwrap().map(|entry| entry.unwrap().path());
        let is_asked = |case: &std::path::PathBuf| {
            std::fs::read_to_string(case.join("instruction.md")).is_ok_and(|own| own.trim() == request.last_text())
        };
        let mut answer: Value = serde_json::from_slice(
            &std::fs::read(cases.into_iter().find(is_asked).unwrap().join("tests/expected.json")).unwrap(),
        )
        .unwrap();
        if tried.lock().unwrap().insert(request.last_text().to_owned()) {
            answer["cause"] = answer["decoy"].clone();
        }
        format!("echo '{answer}' >answer.json")
    }));
    let result = score(&folder, &format!("{INCIDENTS} --attempts 2")).await;
    assert_eq!(Vec::from_iter(result["cases"].as_array().unwrap().iter().map(|case| &case["score"])), [&json!(0.5); 6]);
    assert!(result["seconds"].as_f64() > Some(0.0));
}

#[tokio::test]
async fn time_that_runs_out_while_the_provider_fails_does_not_count_against_the_model() {
    let model = Model::start().await;
    let folder = folder_for(&model);
    write_case(&folder, "one", &[("task.toml", "[agent]\ntimeout_sec = 8")]);
    model.otherwise(|_| fail(503, Some(20), "overloaded"));
    assert_contains(&eval(Account::Current, &folder, "cases").await.2, "is not counted: the time ran out while");
}

#[tokio::test]
async fn it_works_without_root() {
    let model = Model::start().await;
    let folder = folder_for(&model);
    write_case(&folder, "one", &[]);
    model.otherwise(once(|_| "echo hidden-42 >answer".into()));
    let (status, result, log) = eval(Account::Ordinary, &folder, "cases/one").await;
    assert!(status == 0 && result.starts_with("one  100% of 1"), "{result}{log}");
}
