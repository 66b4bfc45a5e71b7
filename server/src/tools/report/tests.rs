//! Which quotes stand. A new case is a row.

use serde_json::json;

use super::verify::Refusal;
use super::*;

/// Each step is a script and what it printed, the oldest first.
fn verdict(steps: &[(&str, &str)], quote: &str) -> verify::Verdict {
    let words: Vec<_> = steps.iter().rev().map(|(script, _)| OwnWords::of_script(script)).collect();
    let mut check = Check::new(&Claim { quote: quote.to_owned(), ..Claim::default() });
    for (index, (script, output)) in steps.iter().rev().enumerate() {
        let input = json!({ "command": script });
        let finished = FinishedCall {
            id: format!("call_{index}").into(),
            alias: None,
            tool: None,
            job_command: None,
            turn_id: None,
            input,
            outcome: Outcome::default(),
        };
        check.look_in(&Observation { finished: &finished, code: Some(script), output, words: &words[index..] });
    }
    check.into_verdict()
}

const LINE: &str = "10:02:11 ERROR pool exhausted after 30s\n";

#[test]
fn a_true_quote_is_accepted() {
    for (steps, quote) in [
        (&[("grep 'pool exhausted' app.log", LINE)][..], "pool exhausted"),
        (&[("grep -o 'pool exhausted' app.log", "pool exhausted\n")], "pool exhausted"),
        (&[("awk '/pool exhausted/' app.log", LINE)], "pool exhausted"),
        (&[("python3 -c \"[print(l) for l in open('a') if 'pool exhausted' in l]\"", LINE)], "pool exhausted"),
        (&[("echo '== pool exhausted =='; cat app.log", &format!("== pool exhausted ==\n{LINE}"))], "pool exhausted"),
        (&[("p='pool exhausted'; grep \"$p\" app.log", LINE)], "pool exhausted"),
        (&[("p='pool exhausted'; grep -o \"$p\" app.log", "pool exhausted\n")], "pool exhausted"),
        (&[("cat app.log", LINE)], "10:02:11 ERROR ... after 30s"),
        (&[("cat app.log", LINE)], "… pool   exhausted […]"),
        (&[("cat app.log", LINE)], "`pool exhausted`"),
        (&[("cat a", "Loading... done\n")], "Loading... done"),
        (&[("git show", "-  size = 50\n+  size = 5\n+  wait = 0\n")], "size = 5\nwait = 0"),
        (&[("grep -n -A1 size a", "7:size = 5\n8-wait = 0\n")], "size = 5\nwait = 0"),
        (&[("grep -c FATAL app.log 2>&1 | head -1", "1\n")], "1"),
        (&[("echo 1 > flag", ""), ("grep -c FATAL app.log", "1\n")], "1"),
        (&[("wc -l app.log", "1 app.log\n")], "1"),
        (&[("echo \"errors: $(grep -c ERROR a)\"", "errors: 312\n")], "errors: 312"),
        (&[("cat m.csv", "web,5,100\n")], "web,5"),
        (&[("cat a", "error_rate=0.34\nerror_rate=0\n")], "error_rate=0"),
        (&[("cat app.log", LINE), (&format!("echo '{LINE}' > notes; cat notes"), LINE)], LINE),
        (&[("kubectl logs web > a", ""), ("cat a", LINE)], "pool exhausted"),
        (&[(r#"jq -r 'select(.msg=="pool exhausted")|.msg' a"#, "pool exhausted\n")], "pool exhausted"),
        (
            &[("psql -Atc \"select state from a where state = 'idle in transaction'\"", "idle in transaction\n")],
            "idle in transaction",
        ),
        (&[("echo \"pool exhausted: $(wc -l <a)\"; cat a", &format!("pool exhausted: 1\n{LINE}"))], "pool exhausted"),
        (&[("echo 'pool_size = 50' >>db.conf", ""), ("git show abc", "-pool_size = 50\n")], "pool_size = 50"),
        (&[("cat a", "2026-03-10T05:35:00Z ERROR x\n")], "05:35:00Z ERROR"),
        (&[("cat a", "10:02:11.482 ERROR x\n")], "10:02:11 ... ERROR"),
        (&[("cat a", "commit f416bab0aa\n")], "commit f416bab..."),
        (&[("cat a", r#"{"msg":"failed\nTraceback"}"#)], "Traceback"),
        (&[("ls /run/app.lock", "/run/app.lock\n")], "/run/app.lock"),
        (&[("cat a", "连接池已耗尽，请重试\n")], "已耗尽"),
    ] {
        assert!(verdict(steps, quote).is_ok(), "{steps:?}: {:?}", verdict(steps, quote));
    }
}

#[test]
fn what_the_agent_wrote_is_refused() {
    let (written, text) = ("echo 'disk is full' > a.log", "disk is full\n");
    for (steps, quote) in [
        (&[("echo disk is full; ls", text)][..], "disk is full"),
        (&[(written, ""), ("cat *.log", text)], "disk is full"),
        (&[(written, ""), ("grep -rn disk .", "./a.log:1:disk is full\n")], "./a.log:1:disk is full"),
        (&[(written, ""), ("git diff", "+disk is full\n")], "+disk is full"),
        (&[("cat <<EOF; ls\ndisk is\nfull\nEOF", "disk is\nfull\n")], "disk is full"),
        (&[("cat > a <<'E'\nx\ndisk is full\nE", ""), ("tail -1 a", text)], "is full"),
        (&[(r#"echo "{\"disk\": \"full\"}"; ls"#, "{\"disk\": \"full\"}\n")], r#"{"disk": "full"}"#),
        (&[(r#"echo '{"disk":"full","n":2}' | jq ."#, "{\n  \"disk\": \"full\",\n")], r#""disk": "full""#),
        (&[("printf '%s is %s\\n' disk full; ls", text)], "disk is full"),
        (&[("echo \"$(date) disk is full\"", "Mon 1 disk is full\n")], "disk is full"),
        (&[("python3 -c 'print(\"disk is full\")'", text)], "disk is full"),
        (&[("python3 <<E\nopen('a', 'w').write('disk is full')\nE", ""), ("cat a", text)], "disk is full"),
        (&[("python3 -c 'print(f\"disk is full ({n} errors)\")'", "disk is full (3 errors)\n")], "disk is full"),
        (&[("bash -c 'echo disk is full'", text)], "disk is full"),
        (&[(written, ""), ("git log -3; cat a.log", text)], "disk is full"),
        (&[("git commit -am 'disk is full'", ""), ("git log --oneline", "f416bab disk is full\n")], "disk is full"),
        (&[("x='disk is full'; echo $x | grep disk", text)], "disk is full"),
        (&[("kubectl exec web -- echo disk is full", text)], "disk is full"),
        (&[("x='disk is full'; echo $x", text)], "disk is full"),
        (&[("sed 's/ok/disk is full/' a", "10:00 disk is full\n")], "disk is full"),
        (&[("echo ZGlzayBpcyBmdWxsCg== | base64 -d", text)], "disk is full"),
        (&[("echo 1 > flag", ""), ("cat flag", "1\n")], "1"),
        (&[("cat app.log; echo disk is full", &format!("{LINE}{text}"))], "after 30s ... disk is full"),
    ] {
        assert!(matches!(verdict(steps, quote), Err(Refusal::OwnWords(_))), "{steps:?}: {:?}", verdict(steps, quote));
    }
}

#[test]
fn a_misquote_is_refused_with_the_nearest_line() {
    for (line, quote) in [
        ("error_rate=0.34", "error_rate=0"),
        ("error_rate=0.34", "34 error_rate"),
        ("took 1,500 ms", "took 1"),
        ("drift -40 ms", "40 ms"),
        ("pool size 1500", "ool size 150"),
        ("pool is exhausted", "Pool was exhausted"),
        ("first then second", "second ... first"),
        ("error_rate=0.34", "error_rate=0..."),
    ] {
        let refusal = verdict(&[("cat a", &format!("other\n{line}\nlast\n"))], quote).unwrap_err();
        assert!(matches!(&refusal, Refusal::Misquoted { line: nearest, .. } if nearest == line), "{quote}: {refusal}");
    }
    assert!(
        verdict(&[("cat a", &format!("payments ERROR{}timeout", "\n".repeat(500)))], "payments ERROR ... timeout")
            .is_err()
    );
    assert!(matches!(verdict(&[("cat a", LINE)], " "), Err(Refusal::Unusable)));
    assert!(matches!(verdict(&[("cat a", LINE)], "wholly unlike"), Err(Refusal::Absent)));
}
