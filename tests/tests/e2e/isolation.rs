//! What a sandbox cannot see or do, as root and as an ordinary user.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use glovebox_tests::model::Model;
use glovebox_tests::process::{Account, Daemon, Scratch, binary, is_root, processes, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, eventually, free_port, holds, host, json, write_files};
use sandbox_client::{Backend, SandboxSpec};

const ACCOUNTS: [Account; 2] = [Account::Current, Account::Ordinary];

#[tokio::test]
async fn a_sandbox_sees_nothing_of_the_machine_or_its_neighbours() {
    let _inherited_by_the_server = rustix::io::dup(std::fs::File::open("/dev/null").unwrap()).unwrap();
    for account in ACCOUNTS {
        let server = Server::prepare().run_by(account).files(&[("home/.ssh/id", "private")]).start("").await;
        let (session, neighbour, seconds) = (server.session().await, server.session().await, unique_seconds());
        session.prove_sandboxed().await;
        let serve =
            format!("touch /tmp/theirs /dev/shm/theirs; python3 -u -m http.server -b 127.0.0.1 8000 & sleep {seconds}");
        neighbour.start(&serve, "Serving").await;

        let folder = server.folder.display();
        for (command, expected) in [
            ("find /home /root /tmp /dev/shm /run /sys -mindepth 1 | wc -l", "0"),
            (&format!("ls {folder} /etc/shadow /proc/1/root/ /proc/1/fd/0/ 2>&1 | grep -vc '^ls:' || :"), "0"),
            ("find /usr /etc ! -type l ! -perm -o+r | wc -l", "0"),
            ("cut -d: -f1 /etc/passwd", "root\nnobody"),
            ("echo /proc/[0-9]*", "/proc/1 /proc/2"),
            (
                "tail -n +3 /proc/net/dev | grep -v ' 0 *0 *0 *0 *0 *0 *0 *0 *0 *0 *0 *0 *0 *0 *0 *0$' | grep -vc lo: || :",
                "0",
            ),
            (
                "curl -s 127.0.0.1:8000; echo $?",
                "7\n[A connection failed. The sandbox reaches only what the project's `network` setting lists.]",
            ),
            (
                &format!("curl -s {}/healthz; echo $?", server.url()),
                "7\n[A connection failed. The sandbox reaches only what the project's `network` setting lists.]",
            ),
            ("ls /proc/self/fd | wc -l", "4"),
            ("cat /proc/1/environ /proc/1/exe 2>&1 | grep -c denied", "2"),
        ] {
            // Several of these expect a stage to fail.
            let output = session.sh(command).await;
            assert_eq!(output.split("\n[Stage ").next().unwrap(), expected, "{account:?}: {command}");
        }
        let sleeper = async || processes("cmdline").into_iter().find(|(_, line)| holds(line, &seconds));
        let (pid, _) = eventually("the neighbour's process", sleeper).await;
        assert_ne!(std::fs::metadata(format!("/proc/{pid}")).unwrap().uid(), 0);
    }
}

#[tokio::test]
async fn a_command_cannot_gain_privileges() {
    for account in ACCOUNTS {
        let server = Server::prepare().run_by(account).start("").await;
        let session = server.session().await;
        session.prove_sandboxed().await;
        assert_eq!(
            session.sh("grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status").await,
            "NoNewPrivs:\t1\nSeccomp:\t2"
        );
        for command in [
            "unshare --user true",
            "mount -t tmpfs none /tmp",
            "umount /usr",
            "mknod /tmp/disk b 7 0",
            "echo x > /proc/sys/kernel/hostname",
            "chmod 666 /dev/null",
            "python3 -c 'import socket; socket.socket(socket.AF_VSOCK)'",
            "python3 -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, 1)'",
        ] {
            assert_eq!(session.run(command).await["is_error"], true, "{account:?}: {command}");
        }
        let threads = "python3 -c 'import threading, subprocess; threading.Thread(target=subprocess.run, args=[\"true\"]).start()'";
        session.sh(threads).await;
    }
}

#[tokio::test]
async fn file_tools_resolve_every_path_inside_the_sandbox() {
    for account in ACCOUNTS {
        let model = Model::start().await;
        let server =
            Server::prepare().run_by(account).files(&[("outside", "of the machine")]).start(&model.config()).await;
        let session = server.session().await;
        session.prove_sandboxed().await;
        let outside = server.folder.join("outside").display().to_string();
        let climb = format!("../../../../../../../../..{outside}");
        session
            .sh(&format!("ln -s {outside} absolute; ln -s {climb} relative; ln -s /proc/self/root{outside} magic"))
            .await;
        for path in ["absolute", "relative", "magic", &outside, &climb] {
            assert_eq!(model.calls(&session, "read", json!({ "path": path })).await["is_error"], true, "{path}");
        }
        for path in ["magic", &outside, "absolute", "relative"] {
            model.calls(&session, "write", json!({ "path": path, "content": "of the sandbox" })).await;
        }
        assert_eq!(std::fs::read_to_string(&outside).unwrap(), "of the machine");
        assert_eq!(session.sh("cat absolute").await, "of the sandbox");
    }
}

#[tokio::test]
async fn a_base_can_be_a_folder_or_a_tarball_and_keeps_glovebox_secrets_out() {
    for (account, base) in [(Account::Current, "base"), (Account::Ordinary, "base.tar.gz")] {
        let server = Server::prepare().run_by(account);
        glovebox_tests::base::build(&server.folder.join("base"));
        glovebox_tests::process::run(
            Command::new("tar").args(["-czf", "base.tar.gz", "-C", "base", "."]).current_dir(&*server.folder),
        );
        let server = server.files(&[("base/etc/key", "dummy-secret"), ("base/usr/lib/key", "dummy-secret")]);
        let secrets = "[{ env = 'A', secret = { file = 'base/etc/key' } }, { env = 'B', secret = { file = 'base/usr/lib/key' } }]";
        let server = server
            .start(&format!("[sandboxes.default]\nbase = '{base}'\n[projects.default]\ncredentials = {secrets}"))
            .await;
        let session = server.session().await;
        session.prove_sandboxed().await;
        let facts = session.sh("cat /etc/motd; touch /usr/bin/git && echo writable; find /etc /usr -name key").await;
        assert_eq!(facts, "a base for tests\nwritable", "{base}");
        assert_eq!(server.log().contains("unpacking the base system: 5"), base.ends_with(".gz"));
        assert!(!server.log().contains("read-only"));
    }
    assert_contains(&Server::prepare().refusal("[sandboxes.default]\nbase = '/'").await, "expose its homes");
    assert_contains(
        &Server::prepare().refusal("[sandboxes.default]\nbase = 'glovebox.toml'").await,
        "base system cannot be used",
    );
}

#[tokio::test]
async fn a_private_file_stays_hidden_when_a_mount_covers_it_on_the_machine() {
    let (folder, address) = (Scratch::default(), format!("127.0.0.1:{}", free_port()));
    glovebox_tests::base::build_with(&folder.join("machine"), "bash setpriv");
    write_files(&folder, &[("machine/usr/local/key", "dummy-secret"), ("machine/usr/local/notes", "public")]);
    // In mounts of the test's own, a small system stands in for /usr.
    let script = "chmod 600 machine/usr/local/key && cp $(ldd \"$0\" | grep -o '/[^ ]*/lib[^ ]*') machine/usr/lib \
        && mount -t tmpfs cover machine/usr/local && mount --rbind machine/usr /usr \
        && exec setpriv --inh-caps=-all \"$0\" sandbox-host --data-dir data --listen $1";
    let mut command = Command::new("unshare");
    command.args(["--map-current-user", "--keep-caps"].iter().filter(|_| !is_root()));
    command.args(["--mount", "bash", "-c", script]).arg(binary()).arg(&address);
    command.current_dir(&*folder).env("GLOVEBOX_SANDBOX_TOKEN", host::TOKEN);
    let mut daemon = Daemon::spawn(&mut command, folder.join("log"));
    let has_started = daemon.line_after("listening on ").await.is_some();
    if is_root() {
        assert!(has_started);
        let backend = host::connect(&format!("http://{address}"), host::TOKEN).await;
        let sandbox = backend.create(&SandboxSpec { name: "one".into(), ..SandboxSpec::default() }).await.unwrap();
        assert_eq!(host::sh(&*sandbox, "echo /usr/local/*").await, "/usr/local/notes");
    } else {
        assert_contains(&daemon.output(), "nothing may be mounted below it");
    }
}

#[tokio::test]
async fn a_machine_that_cannot_isolate_says_so_and_serves_nothing() {
    let folder = Scratch::default();
    // A user namespace of the test's own, in which no further one can be made.
    let script =
        "echo 0 > /proc/sys/user/max_user_namespaces && exec setpriv --inh-caps=-all \"$0\" serve --listen 127.0.0.1:0";
    let mut command = Command::new("timeout");
    command.args(["60", "unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-c", script]);
    let output = command.arg(binary()).current_dir(&*folder).output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert_contains(&report, "cannot isolate commands");
    assert_contains(&report, "sysctl user.max_user_namespaces");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
}
