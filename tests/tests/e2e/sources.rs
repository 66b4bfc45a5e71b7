//! Sources and runbooks arrive whole, and what does not is named.

use std::path::Path;
use std::process::Command;

use glovebox_tests::client::{Session, of_type, text};
use glovebox_tests::fly::Fly;
use glovebox_tests::model::Model;
use glovebox_tests::process::run;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, json, until, write_files};

/// 105 commits, of which the first has a tag and wrote `old`, with a submodule, one that is gone, and an LFS file.
const REPOSITORIES: &str = r#"set -e
git() { command git -c user.name=a -c user.email=a@example.test -c protocol.file.allow=always -c init.defaultBranch=main "$@"; }
for name in lib gone; do git init -q $name; for n in 1 2 3; do echo $n > $name/file; git -C $name add .; git -C $name commit -qm $n; done; done
git init -q app; cd app; echo first > old; git add .; git commit -qm first; git tag -am one v1; git branch v1
for n in $(seq 103); do echo $n > count; git add .; git commit -qm $n; done
git submodule add -q ../lib; git submodule add -q ../gone; echo '*.bin filter=lfs' > .gitattributes; echo '*.log' > .gitignore
printf 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n' > model.bin
git -c filter.lfs.clean=cat -c filter.lfs.process= add .; git commit -qm last; git submodule deinit -q -f gone; rm -rf ../gone"#;
const QUESTIONS: &str = "cd app; git rev-list --count HEAD; git tag; git log --format=%s -1 $(git blame -sl old | cut -c2-12)
    git -C lib rev-list --count HEAD; git submodule status lib | cut -c1 | tr ' ' =
    git bisect start HEAD tags/v1 &>/dev/null; git bisect run sh -c '[ $(cat count) -lt 40 ]' &>/dev/null; git log --format=%s -1 bisect/bad
    git bisect reset &>/dev/null";
const ANSWERS: &str = "105\nv1\nfirst\n3\n=\n40";

fn bash(folder: &Path, script: &str) {
    run(Command::new("bash").args(["-c", script]).current_dir(folder));
}

async fn left_out(session: &Session) -> String {
    of_type(&session.events().await, "sandbox_created")[0]["left_out"].to_string()
}

#[tokio::test]
async fn a_git_source_and_a_checkout_have_their_history_tags_and_submodules() {
    let (model, fly) = (Model::start().await, Fly::start().await);
    let mut server = Server::prepare().sharing_host();
    bash(&server.folder, REPOSITORIES);
    server.arguments = vec!["--abandon-sandboxes".into()];
    for (source, backend) in [("git", String::new()), ("path", String::new()), ("path", fly.config())] {
        server
            .restart_with(&format!("{}{backend}[projects.a]\nsources = [{{ {source} = 'app' }}]", model.config()))
            .await;
        let session = server.session().await;
        let before = session.run("echo a > mine").await;
        assert_eq!(session.sh(QUESTIONS).await, ANSWERS, "{source}");
        session.undo(&before["call_id"]).await;
        assert_eq!(session.sh(QUESTIONS).await, ANSWERS, "{source}, after an undo");
        session.ask("Go on").await;
        for missing in
            ["only Git LFS pointers, without their content: model.bin.", "submodule /workspace/app/gone is not here"]
        {
            assert_contains(&model.last_request().body.to_string(), missing);
        }
    }
}

#[tokio::test]
async fn a_git_source_is_on_its_branch() {
    let mut server = Server::prepare().sharing_host();
    bash(&server.folder, &format!("{REPOSITORIES}; git branch fix/a main~5"));
    for (reference, expected) in [
        ("", "main\n105"),
        (", ref = 'fix/a'", "fix/a\n100"),
        (", ref = 'refs/heads/fix/a'", "fix/a\n100"),
        (", ref = 'v1'", "\nno branch"),
    ] {
        server.restart_with(&format!("[projects.a]\nsources = [{{ git = 'app'{reference} }}]")).await;
        let ask = "cd app; b=$(git branch --show-current); echo \"on $b\"; git rev-list --count origin/$b 2>/dev/null || echo no branch";
        assert_eq!(server.session().await.sh(ask).await, format!("on {expected}"));
    }
}

#[tokio::test]
async fn a_first_command_does_not_wait_for_the_history_and_later_sandboxes_start_with_it() {
    let mut server = Server::prepare();
    bash(&server.folder, REPOSITORIES);
    // This git packs no history until the test lets it.
    let held = "#!/bin/sh\ncase \"$*\" in *pack-objects*) for _ in $(seq 2400); do [ -e \"$GATE\" ] && break; sleep 0.05; done; esac\nexec /usr/bin/git \"$@\"";
    write_files(&server.folder, &[("bin/git", held)]);
    bash(&server.folder, "chmod +x bin/git");
    let in_folder = |path: &str| server.folder.join(path).display().to_string();
    server.env.extend([("PATH".into(), in_folder("bin") + ":/usr/bin:/bin"), ("GATE".into(), in_folder("open"))]);
    let server = server.start("[projects.a]\nsources = [{ git = 'app' }]\nsetup = 'date +%N > /stamp'").await;
    let (first, unnamed) = (server.session().await, "cd app; g''it rev-list --count HEAD; cat /stamp");
    let early = first.sh(unnamed).await;
    assert_contains(&early, "history is not in this sandbox yet");

    write_files(&server.folder, &[("open", "")]);
    let whole = format!("105\n{}", early.lines().last().unwrap());
    until("the layer with the history", async || server.on_host("layers").len() == 2).await;
    until("its use", async || server.session().await.sh(unnamed).await == whole).await;
    let step = first.run("git -C app rev-list --count HEAD").await;
    assert_eq!((text(&step["output"]), &step["changes"]["files"]), ("105\n", &json!([])));
}

#[tokio::test]
async fn a_sandbox_gets_its_own_commits_history_or_is_told_that_it_has_not() {
    let fly = Fly::start().await;
    let mut server = Server::prepare();
    bash(&server.folder, REPOSITORIES);
    server.restart_with(&(fly.config() + "[projects.a]\nsources = [{ path = 'app' }, { git = 'lib' }]")).await;
    let (first, second) = (server.session().await, server.session().await);
    tokio::join!(first.sh("true"), second.sh("true"));
    bash(
        &server.folder,
        "cd app; git checkout -q --orphan new; date > new; git -c user.name=a -c user.email=a@example.test commit -qm new",
    );
    until("the new version", async || server.session().await.sh("ls app").await.contains("new")).await;
    let count = "git -C lib rev-list --count HEAD 2>/dev/null; git -C app rev-list --count HEAD || :";
    assert_eq!(first.sh(count).await, "3\n105");
    server.restart().await;
    let after_restart = second.sh(count).await;
    assert!(
        after_restart.starts_with("3\n") && after_restart.contains("no whole history for /workspace/app"),
        "{after_restart}"
    );
}

#[tokio::test]
async fn a_checkouts_history_has_no_credential_hook_stash_or_private_file() {
    let server = Server::prepare().sharing_host().files(&[
        ("key", "dummy-old-secret-0123"),
        ("logs/app.log", ""),
        ("part/file", "a"),
    ]);
    let prepare = r#"set -e; git() { command git -c user.name=a -c user.email=a@example.test "$@"; }
        git init -q -b main; printf '*.log\nglovebox*\ndata\n' > .gitignore; seq 50 > old; cat key >> old; rm key; git add .gitignore old part; git commit -qm one
        git mv old key; echo more >> key; git commit -qam moved
        git init -q part/inner; git config core.sparseCheckout true; git config remote.origin.promisor true
        echo dummy-new-secret-0123 > key; git commit -qam two; echo dummy-stashed > part/file; git stash -q; echo b > part/file
        git remote add forge https://a:dummy-token@forge.test/a; echo dummy-hook > .git/hooks/post-checkout"#;
    bash(&server.folder, prepare);
    let project = "[projects.a]\nsources = [{ path = '.', name = 'app' }, { path = 'part' }]\ncredentials = [{ env = 'KEY', secret = { file = 'key' } }]";
    let server = server.start(project).await;
    let session = server.session().await;
    assert_eq!(
        session.sh("cd app; git status -sb; git log --format=%s").await,
        "## main\n D key\n M part/file\ntwo\nmoved\none"
    );
    assert_contains(&session.sh("git -C app log -p -- key").await, "left this file's content out");
    let search = "cd app; { git --no-replace-objects cat-file --batch-all-objects --batch; cat $(find .git -type f); } | grep -ac dummy || :";
    assert_eq!(session.sh(search).await, "0");
    for missing in [
        "can attach them: logs/app.log, server.log.",
        "Glovebox's own private files, so nobody should attach them: data/, glovebox.toml, key.",
        "/workspace/part is a part of a larger repository",
        "/workspace/app/part/inner",
        "sparse",
        "partial clone",
    ] {
        assert_contains(&left_out(&session).await, missing);
    }
}

#[tokio::test]
async fn runbooks_arrive_whole_with_the_files_beside_them() {
    let (model, long) = (Model::start().await, "A rule.\n".repeat(7000) + "The last rule.");
    let server = Server::prepare().sharing_host().files(&[
        (
            "books/db/slow/SKILL.md",
            "---\nname: slow # since May\ndescription: \"Say \\\"hi\\\"\"\n---\nRun scripts/check.sh.",
        ),
        ("books/db/slow/scripts/check.sh", "echo checked"),
        ("books/db/slow/notes.md", "It belongs to the skill."),
        ("books/web/slow/skill.md", "\n---\ndescription: |\n  One.\n\n  Two.\n---\nAnother."),
        ("books/disk full.md", "# When a disk is full\nRun df."),
        ("books/broken/SKILL.md", "---\nname: [a\n---\nMend it."),
        ("books/c/SKILL.md", "---\nname: colon\ndescription: Use when: it breaks\n---\nMend it."),
        ("books/.gitignore", "private.md"),
        ("books/private.md", "Not for sharing."),
        ("app/runbooks/private.md", "Not for sharing."),
        ("books/huge/SKILL.md", &"x".repeat(300_000)),
        ("app/AGENTS.md", &long),
        ("app/.gitignore", ".claude/\nrunbooks/\n"),
        ("app/.claude/skills/own/SKILL.md", "Mine."),
        ("app/.claude/skills/own/run.sh", "echo own"),
    ]);
    for number in 0..70 {
        write_files(&server.folder, &[(&format!("books/many/{number}/SKILL.md"), &format!("Case {number}."))]);
    }
    let server =
        server.start(&(model.config() + "[projects.a]\nrunbooks = ['books']\nsources = [{ path = 'app' }]")).await;
    let session = server.session().await;
    let load =
        async |name: &str| text(&model.calls(&session, "runbook", json!({ "name": name })).await["output"]).to_owned();
    let cut = model.calls(&session, "runbook", json!({ "name": "app/AGENTS.md" })).await;
    assert_contains(text(&cut["output"]), "`output` can page and search it");
    assert!(session.download(&format!("/outputs/{}", text(&cut["call_id"]))).await.starts_with(&long));
    for line in [
        "- slow: Say \"hi\"\n",
        "- slow (/opt/glovebox/runbooks/1/web/slow/skill.md): One. Two.",
        "- disk full: When a disk is full\n",
        "- broken: name: [a\n",
        "- colon: Use when: it breaks\n",
        "- 69: Case 69.\n",
    ] {
        assert_contains(model.last_request().system(), line);
    }
    assert_eq!(load("").await.lines().count(), 77);
    assert_eq!(session.sh("find app /opt/glovebox/runbooks -name private.md").await, "[No output.]");
    for (name, script, expected) in [("slow", "scripts/check.sh", "checked"), ("own", "run.sh", "own")] {
        let loaded = load(name).await;
        let place = loaded.split_once("are in ").unwrap().1.split_once(',').unwrap().0;
        assert_eq!(session.sh(&format!("sh {place}/{script}")).await, expected);
    }
    let (is_well, findings) = server.command(&["doctor"]).await;
    for problem in ["huge/SKILL.md is not offered: it is larger than 256.0 KiB", "broken/SKILL.md is not valid YAML"] {
        assert!(!is_well && findings.contains(problem) && server.log().contains(problem), "{findings}");
    }
}
