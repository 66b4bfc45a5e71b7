//! `triage` as a user runs it.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod formats;
mod logs;
mod onsets;

use std::process::Command;

/// 2026-03-10T10:00:00Z.
const START: i64 = 1_773_136_800;

fn time(seconds: i64) -> String {
    jiff::Timestamp::from_second(START + seconds).unwrap().to_string()
}

/// Returns whether it succeeded, and all that it printed. A file called `-` is its standard input.
fn try_triage(arguments: &str, files: &[(&str, &[u8])]) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_triage"));
    command.current_dir(&folder).args(arguments.split(' '));
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
        match *name {
            "-" => command.stdin(std::fs::File::open(folder.path().join(name)).unwrap()),
            name => command.arg(name),
        };
    }
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn triage(arguments: &str, files: &[(&str, &str)]) -> String {
    let (succeeded, printed) =
        try_triage(arguments, &Vec::from_iter(files.iter().map(|(name, text)| (*name, text.as_bytes()))));
    assert!(succeeded, "{printed}");
    printed
}

/// The first line that holds `part`.
#[track_caller]
fn line<'a>(printed: &'a str, part: &str) -> &'a str {
    printed.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("{part:?} is not in:\n{printed}"))
}

/// So many lines, each from its number.
fn lines(count: i64, line: impl FnMut(i64) -> String) -> String {
    (0..count).map(line).map(|line| line + "\n").collect()
}
