//! Whether `triage` keeps its memory and its pace as its input grows tenfold.

use crate::figures::Target::AtMost;
use crate::figures::judge;
use crate::rig::{Stage, Tab};

/// Each prints its kind of file without end, with the time going on.
const INPUTS: [(&str, &str, &str); 3] = [
    (
        "patterns",
        "a log",
        r#"printf "%d.%03d %s request %d from 10.0.%d.7 took %d ms on the path /orders/%d\n", t, i % 1000, i % 97 ? "INFO" : "ERROR", i, i % 251, i % 89, i % 7919"#,
    ),
    (
        "patterns",
        "JSON lines",
        r#"printf "{\"ts\":%d,\"level\":\"info\",\"msg\":\"served the order\",\"order\":%d,\"duration_ms\":%d}\n", t, i, i % 89"#,
    ),
    (
        "metrics",
        "long CSV",
        r#"if (!i) print "time,metric,host,value"; printf "%d,requests_in_flight,web-%d,%d\n", t, i % 200, 100 + i % 13"#,
    ),
];
/// Prints the seconds and the most kilobytes that its arguments take.
const MEASURE: &str = r#"perl -MTime::HiRes=time -e '$t = time; unless ($p = fork) { open STDOUT, ">/dev/null"; exec @ARGV }
until (waitpid $p, 1) { open F, "/proc/$p/status"; /VmHWM:\s+(\d+)/ and $m = $1 for <F>; select undef, undef, undef, 0.02 }
$? and die; print time - $t, " $m"'"#;

pub async fn measure(stage: &Stage) {
    let rig = stage.start("").await;
    let mut tab = Tab::open(&rig.user, "default").await;
    for (command, kind, print) in INPUTS {
        let mut figures = Vec::new();
        for megabytes in [100, 1000] {
            tab.turn(&format!("!awk 'BEGIN {{ for (i = 0; ; i++) {{ t = 1773136800 + i / 200; {print} }} }}' | head -c {megabytes}000000 >/tmp/input")).await;
            let (_, result) = tab.turn(&format!("!{MEASURE} triage {command} --limit 0 /tmp/input")).await;
            let (seconds, memory) = result["output"].as_str().unwrap().split_once(' ').unwrap();
            let (seconds, memory) = (seconds.parse::<f64>().unwrap(), memory.parse::<f64>().unwrap() / 1000.0);
            println!("triage {command}, {megabytes} MB of {kind}: {seconds:.1} s, {memory:.0} MB");
            figures.push((seconds, memory));
        }
        judge("the time, for ten times the input", figures[1].0 / figures[0].0, "times", AtMost(12.0));
        judge("the memory", figures[1].1 / figures[0].1, "times", AtMost(1.5));
        tab.session.archive_and_revive().await;
    }
}
