//! The same data, as people really have it, gives the same result.

use std::io::Write;

use super::*;

fn formatted(seconds: i64, zone: &str, format: &str) -> String {
    jiff::Timestamp::from_second(START + seconds).unwrap().in_tz(zone).unwrap().strftime(format).to_string()
}

fn value(minute: i64) -> f64 {
    if minute < 20 { 1.5 } else { 1200.25 }
}

const STEP: &str = "step up  onset=2026-03-10T10:20:00Z baseline=1.5 peak=1200";

#[test]
fn a_series_is_read_from_any_usual_table() {
    let rows = |row: fn(String, f64) -> String| lines(30, |minute| row(time(60 * minute), value(minute)));
    let clean = format!("time,load\n{}", rows(|at, value| format!("{at},{value}")));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    let texts = [
        clean.clone(),
        format!("\u{feff}Load of web-1,\nExported,2026-04-01\n\n{}\n,\n", clean.replace('\n', "\r\n")),
        format!("TIME;Load\n{}", rows(|at, value| format!("{at};{value}").replace('.', ",").replace("1200", "1.200"))),
        format!("load\ttimestamp\n{}", rows(|at, value| format!("{value}\t{at}"))),
        format!(
            "\"Time\",\"load\"\n{}",
            rows(|at, value| format!("\"{at}\",\"{value} ms\"").replace("1200.25 ms", "1.20025 s"))
        ),
        format!("ts,metric,host,value\n{}", rows(|at, value| format!("{at},load,a,{value}\n{at},idle,a,1"))),
        format!("date,time,load\n{}", rows(|at, value| format!("{},{value}", at.replace('T', ",")))),
        format!(" time | load\n------+-----\n{}(30 rows)\n", rows(|at, value| format!(" {at} | {value}"))),
        format!(
            "time,load\n{}",
            lines(30, |minute| format!("{},{}", (START + 60 * (29 - minute)) * 1000, value(29 - minute)))
        ),
        format!(
            "measured_at,load\n{}",
            lines(30, |minute| format!("{},{}", 25_569.0 + (START + 60 * minute) as f64 / 86_400.0, value(minute)))
        ),
        format!("time,load,release\n{}", rows(|at, value| format!("{at},{value},v{}", value.floor()))),
        format!(
            "time,latency,load,status\n{}",
            rows(|at, value| format!("{at},5,{value},{}", if value < 2.0 { "ok" } else { "slow" }))
        ),
        format!("Time,Value,Value\n{}", rows(|at, value| format!("{at},7,{value}"))),
        format!("time,load\n{}", rows(|at, value| format!("{at},{value} req/s").replace("1200.25", "1.20025K"))),
        format!(
            r#"{{"MetricDataResults":[{{"Label":"load","Timestamps":{:?},"Values":{:?}}}]}}"#,
            Vec::from_iter((0..30).map(|minute| time(60 * minute))),
            Vec::from_iter((0..30).map(value))
        ),
        format!("uptime,time_utc,load\n{}", rows(|at, value| format!("40000,{at},{value}"))),
        rows(|at, value| format!("{at},{value}")),
        rows(|at, value| format!(r#"{{"time":"{at}","load":{value}}}"#)),
        rows(|at, value| format!("ts={at} load={value}")),
        format!(
            "[\n{}]",
            rows(|at, value| format!(r#"{{"at":"{at}","name":"load","value":{value}}},"#))
                .trim_end()
                .trim_end_matches(',')
        ),
    ];
    let wide = [0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for content in texts.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap(), wide]) {
        let (_, printed) = try_triage("metrics", &[("-", &content)]);
        assert!(printed.contains(STEP), "{}\n{printed}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn a_time_is_read_in_any_usual_spelling_and_zone() {
    for (zone, format, options) in [
        ("UTC", "%FT%T%.9fZ", ""),
        ("UTC", "%F %T,123", ""),
        ("UTC", "[%Y/%m/%d %T]", ""),
        ("UTC", "%Y%m%dT%H%M%SZ", ""),
        ("UTC", "%s.250", ""),
        ("UTC", "%d.%m.%Y %T", ""),
        ("UTC", "%d/%m/%Y %T", " --dates dmy"),
        ("UTC", "%m/%d/%y %I:%M:%S %p", " --dates mdy"),
        ("UTC", "%b %e %T host", " --at 2026-03-10T10:20:00Z"),
        ("UTC", "I%m%d %T.000001", " --at 2026-03-10T10:20:00Z"),
        ("Asia/Kolkata", "%FT%T%:z", ""),
        ("Asia/Kolkata", "%F %T %Z", " --zone Asia/Kolkata"),
        ("Asia/Tokyo", "10.0.0.1 - - [%d/%b/%Y:%T %z]", ""),
        ("Europe/Berlin", "%F %T.120 %Z [77]", ""),
        ("Europe/Berlin", "%F %T", " --zone Europe/Berlin"),
        ("Europe/Berlin", "%F %T %z %Z", ""),
        ("America/New_York", "%a, %d %b %Y %T %z", ""),
        ("America/New_York", "%a %b %e %T %Z %Y", ""),
        ("America/New_York", "%B %e, %Y at %l:%M:%S %p GMT-4", ""),
        ("America/New_York", "%F %T %Q", ""),
    ] {
        let log = lines(90, |at| {
            format!("{} {}", formatted(20 * at, zone, format), if at < 60 { "INFO fine" } else { "ERROR broken" })
        });
        let printed = triage(&format!("patterns{options}"), &[("a.log", &log)]);
        let first =
            line(&printed, "new error  before=0 after=30").split("first=").nth(1).unwrap().split(' ').next().unwrap();
        assert_eq!(first.parse::<jiff::Timestamp>().unwrap().as_second(), START + 1200, "{format}: {printed}");
    }
}

#[test]
fn what_is_ambiguous_or_unreadable_is_named() {
    for (content, succeeds, expected) in [
        (
            "01/02/2026 10:00:00 up\n",
            false,
            "a.txt, line 1: 01/02/2026 10:00:00 could be 2026-02-01 or 2026-01-02. Give the order with --dates",
        ),
        ("time,a\n01/02/2026 10:00,1\n", false, "a.txt, line 2: 01/02/2026 10:00 could be"),
        ("01/02/2026 10:00:00 up\n13/02/2026 10:00:00 up\n", true, "from 2026-02-01T10:00:00Z"),
        ("2026-03-10 10:00:00 CST up\n", false, "CST is the name of several zones"),
        ("time;a\n2026-03-10 10:00;1.234\n", false, "in 1.234, the mark could be a decimal one or group thousands"),
        ("no time here\n", false, "a.txt has no date and time in any of its 1 line(s)"),
        ("", false, "a.txt has no samples or entries"),
        (
            "2026-03-10T10:00:00Z up\nnoise\nmore\n",
            true,
            "a.txt has 2 line(s) that could not be placed in time, such as line 2: noise",
        ),
        ("2026-03-10 10:00:00 up\n", true, "Times without a zone were read as UTC, in a.txt"),
        ("Mar 10 10:00:00 host up\n", true, "a.txt names no year"),
        ("{\"time\":\"2026-03-10T10:00:00Z\",}\n", true, "a.txt has 1 line(s) of broken JSON, which were read as text"),
        (
            "time,a\n2026-03-10,9\n2026-03-11,9\n2026-03-12,9\n2026-03-13,9\n2026-03-14,9\n2026-03-15,1\n",
            true,
            "(in the last sample only)",
        ),
        (
            "time,a\n2026-03-10,1\n2026-03-11,oops\n2026-03-12,3\n",
            true,
            "has 1 value(s) that are no number, such as line 3: oops",
        ),
        ("[{\"time\":\"2026-03-10T10:00:00Z\",\"a\":1},\n{\"time\":", true, "a.txt cannot be read: EOF while parsing"),
    ] {
        let (succeeded, printed) = try_triage("metrics", &[("a.txt", content.as_bytes())]);
        assert!(succeeded == succeeds && printed.contains(expected), "{content}: {printed}");
    }
    assert_eq!(
        try_triage("metrics absent.csv", &[]),
        (false, "triage: absent.csv: No such file or directory (os error 2)\n".into())
    );
}

#[test]
fn a_log_without_years_takes_them_from_the_other_files() {
    let printed = triage(
        "patterns",
        &[("a.log", "Dec 31 23:59:00 host one\nJan  1 00:01:00 host two\n"), ("b.log", "2021-01-01T00:00:00Z x\n")],
    );
    line(&printed, "from 2020-12-31T23:59:00Z to 2021-01-01T00:01:00Z");
}

#[test]
fn a_plot_is_a_png_that_replaces_no_other() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("m.csv"),
        format!("time,load\n{}", lines(30, |at| format!("{},{}", time(60 * at), value(at)))),
    )
    .unwrap();
    for name in ["plot-1.png", "plot-2.png"] {
        let printed = Command::new(env!("CARGO_BIN_EXE_triage"))
            .args(["plot", "m.csv"])
            .current_dir(&folder)
            .output()
            .unwrap()
            .stdout;
        line(std::str::from_utf8(&printed).unwrap(), STEP);
        let picture = std::io::Cursor::new(std::fs::read(folder.path().join(name)).unwrap());
        assert_eq!(png::Decoder::new(picture).read_info().unwrap().info().width, 1000);
    }
}

#[test]
fn a_stray_row_is_no_onset() {
    let row = |at| format!("{},{},{}", time(60 * at), if at == 8 { "wbe" } else { "web" }, value(at));
    let printed = triage("timeline", &[("m.csv", &format!("time,host,load\n{}", lines(30, row)))]);
    assert!(printed.lines().next().unwrap().contains("2026-03-10T10:20:00Z"), "{printed}");
}

#[test]
fn the_onset_is_found_in_the_logs_of_usual_programs() {
    for (name, before, after, expected) in [
        (
            "gin.log",
            "[GIN] @ | 200 |  1.9ms | ::1 | GET \"/a\"",
            "[GIN] @ | 500 |  1.9ms | ::1 | GET \"/a\"",
            "status=500",
        ),
        ("express.log", "@ GET /a 200 5.1 ms - 12", "@ GET /a 503 5.1 ms - 12", "status=503"),
        ("access.log", "::1 [@] \"GET /a HTTP/1.1\" 200 5", "::1 [@] \"GET /a HTTP/1.1\" 401 5", "status=401"),
        ("go.log", "@ INFO done, took 200ms", "@ INFO done, took 1m5.3s", "peak=65300"),
        ("flags-service.log", "@ INFO fine", "@ ERROR broken", "broken"),
        (
            "compose.log",
            "web-1  | @ INFO fine",
            "web-1  | @ ERROR failed\nweb-1  | Traceback (most recent call last):\nweb-1  | KeyError: 'sku'",
            "KeyError",
        ),
        (
            "events.json",
            r#"{"firstTimestamp":"@","message":"Pulled"}"#,
            r#"{"lastTimestamp":"2026-03-10T10:30:00Z","firstTimestamp":"@","message":"Probe failed"}"#,
            "Probe",
        ),
    ] {
        let log = lines(1800, |at| if at < 1200 { before } else { after }.replace('@', &time(at)));
        let printed = triage("timeline", &[(name, &log)]);
        assert!(printed.starts_with("Onset: 2026-03-10T10:20:00Z") && printed.contains(expected), "{name}: {printed}");
    }
}

#[test]
fn each_change_in_the_history_of_a_flag_has_a_row() {
    let flags =
        r#"[{"key":"cache","created_at":"2026-02-01T00:00:00Z","history":[{"at":"2026-03-10T10:19:00Z","on":false}]}]"#;
    line(line(&triage("timeline", &[("flags.json", flags)]), "2026-03-10T10:19:00Z  "), "key=cache on=false");
}

#[test]
fn a_few_stray_counts_are_no_onset() {
    let row = |at| format!("{},{}", time(60 * at), [0, 0, 0, 0, 0, 1, 0, 0, 2, 1, 0, 0, 1, 0, 0][at as usize]);
    line(&triage("metrics", &[("m.csv", &format!("time,queue\n{}", lines(15, row)))]), "queue  flat");
}
