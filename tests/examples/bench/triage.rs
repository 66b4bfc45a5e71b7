//! `triage` beside ripgrep and drain3, and as its input grows tenfold.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use glovebox_tests::process::{Scratch, run};
use glovebox_tests::tool;

use crate::figures::Target::{AtLeast, AtMost};
use crate::figures::judge;
use crate::logs::{self, Form};
use crate::rig::{Stage, Tab};

const GIGABYTE: usize = 1_000_000_000;
/// drain3 would take minutes for more.
const SAMPLE_BYTES: usize = 20_000_000;
const EVERY_LINE: &str = r"^\S+ [A-Z]+ .+$";

/// The program that sandboxes get.
async fn triage_from(stage: &Stage, folder: &Path) -> PathBuf {
    let rig = stage.start("").await;
    let mut tab = Tab::open(&rig.user, "default").await;
    tab.turn("!cp $(command -v triage) out").await;
    let id = tab.session.get("/files").await["out"][0]["id"].take();
    std::fs::write(folder.join("download"), tab.session.bytes(&format!("/out/{}", id.as_str().unwrap())).await)
        .unwrap();
    run(Command::new("install").arg(folder.join("download")).arg(folder.join("triage")));
    folder.join("triage")
}

/// Its seconds, and the most megabytes that it takes.
fn measured(command: &mut Command) -> (f64, f64) {
    let (began, mut child, mut memory) = (Instant::now(), command.stdout(Stdio::piped()).spawn().unwrap(), 0.0);
    let mut output = child.stdout.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut output, &mut std::io::sink()));
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        memory = number_after(&status, "VmHWM:").map_or(memory, |kibibytes| kibibytes as f64 * 1.024e-3);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(child.wait().unwrap().success());
    (began.elapsed().as_secs_f64(), memory)
}

fn number_after(text: &str, start: &str) -> Option<usize> {
    text.split_once(start)?.1.trim_start().split([' ', ':']).next()?.parse().ok()
}

/// The percentage of lines whose group has the size of their template. A group is its size, and one of its lines.
fn accuracy(groups: impl Iterator<Item = (usize, usize)>, truth: &[u8]) -> f64 {
    let is_whole = |(size, line): &(usize, usize)| truth.iter().filter(|own| **own == truth[line - 1]).count() == *size;
    100.0 * groups.filter(is_whole).map(|(size, _)| size).sum::<usize>() as f64 / truth.len() as f64
}

fn beside_drain(triage: &Path, input: &Path, seconds_for_a_gigabyte: f64) {
    let truth = logs::write(input, Form::Text, SAMPLE_BYTES);
    let rows = run(Command::new(triage).args(["patterns", "--limit=0"]).arg(input));
    let group =
        |row| Some((number_after(row, "before=")? + number_after(row, "after=")?, number_after(row, "/input:")?));
    let own = accuracy(rows.lines().filter_map(group), &truth);

    let mut drain = Command::new(tool("drain/bin/python"));
    let printed = run(drain.args(["-c", include_str!("drain.py")]).arg(input));
    let (seconds, groups) = printed.split_once('\n').unwrap();
    let groups = groups.lines().flat_map(|row| row.split_once(' '));
    let theirs = accuracy(groups.map(|(size, line)| (size.parse().unwrap(), line.parse().unwrap())), &truth);
    let seconds = seconds.parse::<f64>().unwrap() * (GIGABYTE / SAMPLE_BYTES) as f64;
    println!(
        "drain3 would take {seconds:.0} s for 1 GB. It groups {theirs:.1}% of the lines rightly, and triage {own:.1}%"
    );
    judge("triage patterns, faster than drain3", seconds / seconds_for_a_gigabyte, "times", AtLeast(20.0));
    judge("Lines that triage groups rightly, against drain3", own / theirs, "times", AtLeast(1.0));
}

pub async fn measure(stage: &Stage) {
    let folder = Scratch::default();
    let (triage, input) = (triage_from(stage, &folder).await, folder.join("input"));
    for (command, kind, form) in
        [("patterns", "text", Form::Text), ("patterns", "JSON lines", Form::Json), ("metrics", "CSV", Form::Table)]
    {
        let [small, large] = [GIGABYTE / 10, GIGABYTE].map(|bytes| {
            logs::write(&input, form, bytes);
            rustix::fs::sync();
            let (seconds, memory) = measured(Command::new(&triage).args([command, "--limit=0"]).arg(&input));
            println!("triage {command}, {} MB of {kind}: {seconds:.2} s, {memory:.0} MB", bytes / 1_000_000);
            (seconds, memory)
        });
        judge(&format!("triage with ten times the {kind}: time"), large.0 / small.0, "times", AtMost(12.0));
        judge(&format!("triage with ten times the {kind}: memory"), large.1 / small.1, "times", AtMost(1.5));
        if let Form::Text = form {
            let (seconds, _) = measured(Command::new("rg").args(["--count", EVERY_LINE]).arg(&input));
            println!("ripgrep takes {seconds:.2} s");
            judge("triage patterns on 1 GB, against ripgrep", large.0 / seconds, "times", AtMost(3.0));
            beside_drain(&triage, &input, large.0);
        }
    }
}
