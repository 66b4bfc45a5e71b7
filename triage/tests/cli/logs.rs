//! Templates, levels, traces and changes.

use super::*;

/// An hour of routine lines, with `fault` every ten seconds from 10:40 on.
fn log(routine: impl Fn(String, i64) -> String, fault: impl Fn(String) -> String) -> String {
    lines(360, |at| {
        routine(time(10 * at), at) + &if at >= 240 { format!("\n{}", fault(time(10 * at))) } else { String::new() }
    })
}

#[test]
fn an_entry_has_its_level_and_its_trace_in_any_format() {
    let routine = |at, number| format!("{at} INFO served {number}");
    for (fault, template) in [
        ("TIME ERROR lost 10.0.0.7:5432", "ERROR lost <*>  e.g."),
        ("TIME [error] 12#12: *9 upstream timed out", "upstream timed out"),
        (r#"{"time":"TIME","level":50,"msg":"lost it","peer":{"name":"db"}}"#, "lost it peer.name=db"),
        (r#"{"log":"ERROR lost it\n","stream":"stderr","time":"TIME"}"#, "ERROR lost it"),
        (r#"TIME {"severity":"ERROR","message":"lost it"}"#, "ERROR lost it"),
        (r#"ts=TIME level=error msg="lost it" peer=db"#, "error lost it peer=db"),
        ("<11>1 TIME host app 7 - - lost it", "lost it"),
        ("TIME E0310 10:40:00.000001 1 sync.go:9] lost it", "lost it"),
        ("[pod/web-1/app] TIME stderr F connection refused", "connection refused"),
        (r#"10.0.0.1 - - [TIME] "GET /a/17?x=1 HTTP/1.1" 502 9 "-" "curl""#, "GET /a/<*> status=502"),
        (
            "TIME ERROR failed\njava.lang.IllegalStateException: closed\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: pipe\n\t... 3 more",
            "ERROR failed Caused by: java.io.IOException: pipe",
        ),
        (
            "TIME ERROR failed\nTraceback (most recent call last):\n  File \"a.py\", line 1\n    x()\nKeyError: 'at 2020-01-01 00:00:00'",
            "ERROR failed KeyError",
        ),
        ("TIME Traceback (most recent call last):\nTIME   File \"a.py\", line 1\nTIME KeyError: 'x'", "KeyError: 'x'"),
        ("panic: nil map\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:5 +0x1d", "panic: nil map"),
    ] {
        let printed = triage("patterns", &[("a.log", &log(routine, |at| fault.replace("TIME", &at)))]);
        let row = line(&printed, "new error  before=0 after=120 first=2026-03-10T10:40:00Z last=2026-03-10T10:59:50Z");
        assert!(
            row.contains(template) && printed.starts_with("480 entries in 2 templates") && !printed.contains("placed"),
            "{printed}"
        );
    }
}

#[test]
fn a_single_info_line_comes_first_and_is_not_lost_among_its_like() {
    let user = |number: i64| ["ann", "bob", "cy", "dee", "eve", "fay", "gus", "hal"][number as usize % 8];
    let routine = |at, number| match number {
        238 => format!("{at} INFO request of ann for the start page was rerouted"),
        _ => format!("{at} INFO request of {} for the start page was served", user(number)),
    };
    let printed = triage("patterns", &[("a.log", &log(routine, |at| format!("{at} ERROR lost it")))]);
    let rows = Vec::from_iter(printed.lines().skip(2));
    assert!(
        rows[0].starts_with("rare  before=1 after=0")
            && rows[0].ends_with("a.log:239: 2026-03-10T10:39:40Z INFO request of ann for the start page was rerouted")
    );
    assert!(rows[1].starts_with("new error") && rows.len() == 3, "{printed}");
    assert!(rows[2].starts_with("steady  before=239 after=120") && rows[2].contains("request of <*> for"), "{printed}");
}

#[test]
fn a_uuid_is_one_value_even_where_a_part_has_no_digit() {
    let id = |number| {
        if number == 100 { "deadbeef-cafe-4abc-abed-0123456789ab" } else { "0a1b2c3d-0a1b-4a1b-9a1b-0123456789ab" }
    };
    for (before, after) in [("id=", ""), ("req_", ""), ("", "_part")] {
        let log = lines(200, |at| format!("{} INFO sent {before}{}{after}", time(at), id(at)));
        line(&triage("patterns", &[("a.log", &log)]), "200 entries in 1 template");
    }
}

#[test]
fn routine_errors_are_no_onset_until_they_surge() {
    let routine = |at, number| format!("{at} {}", if number % 25 == 7 { "ERROR card declined" } else { "INFO paid" });
    line(&triage("timeline", &[("a.log", &lines(360, |at| routine(time(10 * at), at)))]), "No onset was found");
    let surging = log(routine, |at| format!("{at} ERROR card declined"));
    let (older, newer) = surging.split_at(surging.find(&time(1800)).unwrap());
    let printed = triage("patterns --at 2026-03-10T10:40:00Z", &[("a.log", newer), ("a.log.1", older)]);
    line(&printed, "more error  before=10 after=125");
    line(&triage("timeline", &[("a.log", &surging)]), "Onset: 2026-03-10T10:40:00Z");
}

#[test]
fn a_timeline_has_each_change_at_its_distance_from_the_onset() {
    let app = log(
        |at, number| format!("{at} INFO {}", if number == 120 { "config reloaded" } else { "served" }),
        |at| format!("{at} ERROR lost it"),
    );
    let heap = format!(
        "time,heap,cpu\n{}",
        lines(60, |minute| format!("{},{},5", time(60 * minute), 500 + 20 * (minute - 9).max(0)))
    );
    let git = "commit 1234567890abcdef1234567890abcdef12345678 (HEAD -> main)\nAuthor: A <a@example.test>\n\
               Date:   Tue Mar 10 10:05:00 2026 +0100\n\n    Fix an error in the cache\n\n    More words.\n";
    let files = [
        ("app.log", &*app),
        ("metrics.csv", &heap),
        ("history.txt", git),
        ("short.txt", "abc1234 2026-03-10T08:10:00Z Handle a failure\n"),
        ("deploys.json", r#"{"deploys": [{"service": "web", "version": 12, "finished_at": "2026-03-10T10:38:00Z"}]}"#),
        ("toggles.json", "{\n\"fast_cart\": {\"flag\": \"on\", \"updated_at\": \"2026-03-10T10:09:30Z\"}\n}"),
    ];
    let printed = triage("timeline", &files);
    line(&printed, "Onset: 2026-03-10T10:10:00Z, ramp up of heap.");
    line(&printed, "3 change(s) came before the onset, the last by 30s, and 2 came after it.");
    let rows = printed
        .lines()
        .filter(|row| row.starts_with("2026"))
        .map(|row| Vec::from_iter(row[20..].split_whitespace().take(3)).join(" "));
    assert_eq!(
        Vec::from_iter(rows),
        [
            "-2h commit abc1234",
            "-1h05m commit 1234567890ab",
            "-30s flag name=fast_cart",
            "+0s onset heap",
            "+10m change INFO",
            "+28m deploy service=web",
            "+30m first error"
        ]
    );
    assert!(line(&printed, "service=web").ends_with("(after the onset)"));
    line(&printed, "Flat: cpu");
    // The alert's time must not make the decoy look early.
    assert!(line(&triage("timeline --at 2026-03-10T10:45:00Z", &files), "-7m  deploy").ends_with("(after the onset)"));
}

#[test]
fn many_rows_are_cut_with_their_number_and_the_way_to_the_rest() {
    let word = |number: i64| String::from_iter(number.to_string().bytes().map(|digit| char::from(digit + 49)));
    let log = lines(300, |at| format!("{} {0} {1} {1}", time(at), word(at)));
    let printed = triage("patterns", &[("a.log", &log)]);
    assert!(printed.len() < 15_000 && line(&printed, "of 300 rows are shown").contains("--limit 0"), "{printed}");
    assert_eq!(triage("patterns --limit 0", &[("a.log", &log)]).lines().count(), 302);
    assert_eq!(triage(&format!("patterns --match {}$", word(299)), &[("a.log", &log)]).lines().count(), 3);
}

#[test]
fn each_shipped_incident_is_told_truly() {
    for (case, expected) in [
        ("shifted-clock", "Onset: 2026-09-02T11:57:49Z"),
        ("quiet-flag", "A rare line came 18s before the onset."),
        ("slow-leak", "Onset: 2026-03-10T05:35:00Z, ramp up of thumbs.memory_mb"),
        ("slow-provider", "checkout.jsonl: errors/min  step up"),
    ] {
        let data = format!("{}/../incidents/{case}/environment/data", env!("CARGO_MANIFEST_DIR"));
        let printed = ["timeline", "metrics"]
            .map(|command| Command::new(env!("CARGO_BIN_EXE_triage")).args([command, &data]).output().unwrap().stdout);
        line(&String::from_utf8(printed.concat()).unwrap(), expected);
    }
}

#[test]
fn lokis_answer_is_a_log() {
    let answer = format!(
        r#"{{"data":{{"result":[{{"stream":{{"app":"web"}},"values":[["{START}000000000","ERROR no pool"]]}}]}}}}"#
    );
    line(line(&triage("patterns", &[("loki.json", &answer)]), "first=2026-03-10T10:00:00Z"), "ERROR no pool");
}
