//! Sessions in Docker containers.

use std::process::Command;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use glovebox_tests::client::{Client, text};
use glovebox_tests::docker::{Image, TOOLS};
use glovebox_tests::host::sh;
use glovebox_tests::model::Model;
use glovebox_tests::process::{binary, is_running, run, unique_seconds};
use glovebox_tests::server::Server;
use glovebox_tests::{Value, assert_contains, eventually, free_port, json, until};
use sandbox_client::{Backend, SandboxSpec};
use tokio_util::sync::CancellationToken;

const SECRET: &str = "dummy-team-secret-0123456789";

#[tokio::test]
async fn a_session_is_staged_limited_undone_stopped_when_idle_and_reaped() {
    let (image, model) = (Image::with(TOOLS), Model::start().await);
    let pool = image.config() + "memory = '64MiB'\nprocesses = 64\ncpus = 1\ncheckpoints = 2\ncold_after = '2s'\n";
    let project =
        "[projects.a]\nsources = [{ path = 'app' }]\nfiles = { '~/.rc' = 'app/x' }\nsetup = 'touch app/built'";
    let server = Server::prepare().files(&[("app/x", "needle\n")]).start(&(model.config() + &pool + project)).await;
    let session = server.session().await;
    session.attach("a", "attached").await;
    assert_eq!(
        session.sh("cat ~/.rc attachments/a; ls app /sys/class/net").await,
        "needle\nattached/sys/class/net:\nlo\n\napp:\nbuilt\nx"
    );
    assert_eq!(
        session.sh("grep -E 'CapEff|NoNewPrivs' /proc/self/status").await,
        "CapEff:\t00000000000000eb\nNoNewPrivs:\t1"
    );
    let limits = "docker inspect -f '{{with .HostConfig}}{{.Memory}} {{.PidsLimit}} {{.NanoCpus}}{{end}}' $(docker ps -aq $OURS)";
    assert_eq!(image.sh(limits), "67108864 64 1000000000");
    assert_eq!(model.calls(&session, "grep", json!({ "pattern": "need" })).await["output"], "app/x:1:needle\n");

    assert_eq!(session.sh("cat /etc/motd").await, "a base for tests");
    let expired = session.run("echo plot > out/plot").await;
    assert_eq!(session.until_event("file_saved").await["path"], "plot");
    session.sh("echo > more").await;
    let wreck = session.run("rm -r app /usr/bin").await;
    assert_eq!(session.run("ls").await["is_error"], true);
    assert_eq!(session.try_undo(&expired["call_id"]).await.0, 409);
    session.undo(&wreck["call_id"]).await;
    assert_eq!(session.sh("cat app/x").await, "needle");

    session.until_sandbox_is("cold").await;
    assert_eq!(image.sh("docker ps -q $OURS"), "");
    assert_eq!(session.sh("sleep 4; cat out/plot").await, "plot");
    session.act("archive").await;
    assert_eq!(
        image.sh("docker ps -aq $OURS; docker images $OURS --format '{{.Repository}}' | grep -v $IMAGE"),
        "glovebox-layers"
    );

    image.sh("docker rmi $(docker images glovebox-layers $OURS --format '{{.Repository}}:{{.Tag}}')");
    assert_eq!(server.session().await.sh("ls app").await, "built\nx");
}

#[tokio::test]
async fn the_token_is_in_no_configuration_and_no_process_outlives_its_command() {
    let image = Image::with(TOOLS);
    let mut server = Server::with(&format!(
        "{}[projects.a]\ncredentials = [{{ env = 'KEY', secret = '{SECRET}' }}]",
        image.config()
    ))
    .await;
    let (session, seconds) = (server.session().await, unique_seconds());
    let is_alive = || is_running(&format!("sleep\0{seconds}"));
    for daemon in [
        "setsid sleep N &",
        "(setsid env -i COPY=$KEY /bin/sleep N &)",
        "setsid sleep N & sleep 0.2; kill -9 $PPID",
        "sleep N & kill -9 -1",
    ] {
        session.run(&format!("{}\nsleep 0.2", daemon.replace('N', &seconds))).await;
        until(daemon, async || !is_alive()).await;
    }

    session.start(&format!("echo ${{#KEY}} > length; cat length; sleep {seconds}"), "28").await;
    let inspect =
        "ids=$(docker ps -aq $OURS); docker inspect $ids $(docker images -aq $OURS); docker top $ids -o pid,args";
    assert!(image.sh(inspect).contains(&seconds) && !image.sh(inspect).contains(SECRET));
    server.kill();
    until("the command to end with its server", async || !is_alive()).await;
    server.restart().await;
    assert_eq!(session.sh("cat length").await, "28");
}

#[tokio::test]
async fn an_image_needs_only_bash_and_a_project_can_join_a_network_and_leave_it() {
    let image = Image::with("bash");
    image.sh("docker network create --internal --label test=$IMAGE $IMAGE");
    let mut server = Server::with(&format!("{}[projects.a]\ndocker_network = '{}'", image.config(), image.name)).await;
    let (session, links) = (server.session().await, "cd /sys/class/net; echo eth*");
    assert_eq!(session.sh(&format!("echo kept > out/file; {links}")).await, "eth0");
    assert_eq!(session.until_event("file_saved").await["size"], 5);
    assert_contains(text(&session.get("/access").await["open_network"]), &image.name);
    server.restart_with(&image.config().replace("[sandboxes", "[projects.a]\n[sandboxes")).await;
    assert_eq!(session.sh(&format!("echo $(<out/file); {links}")).await, "kept\neth*");
}

#[tokio::test]
async fn a_server_in_a_container_sends_its_commands_to_another() {
    let (image, port) = (Image::with("bash cat"), free_port());
    let files = Server::prepare().files(&[("glovebox.toml", &image.config().replace(&image.host, "unix:///engine"))]);
    run(Command::new("cp").arg(binary()).arg(&*files.folder));
    let (folder, socket) = (files.folder.display(), image.host.trim_start_matches("unix://"));
    let server_container = image.sh(&format!(
        "docker run -d --network host --user $(id -u):$(stat -c %g {socket}) -v {folder}:/brain -v {socket}:/engine \
         -v /usr:/usr:ro -v /etc/ssl:/etc/ssl:ro -w /brain $IMAGE ./glovebox serve --listen 127.0.0.1:{port}"
    ));
    let link = eventually("the link", async || {
        Some(image.sh(&format!("docker logs {server_container}")).split_once("Sign in at ")?.1.to_owned())
    })
    .await;
    let client = Client::new(&format!("http://127.0.0.1:{port}"));
    client.visit(&link).await;
    let session = client.new_session().await;

    let identity = "cat /proc/self/mountinfo";
    let (inside, outside) =
        (session.sh(identity).await, image.sh(&format!("docker exec {server_container} {identity}")));
    let sandbox = image.sh("docker ps -q --no-trunc $OURS --filter label=glovebox.sandbox");
    assert!(outside.contains(&server_container) && !outside.contains(&sandbox), "{outside}");
    assert!(inside.contains(&sandbox) && !inside.contains(&server_container), "{inside}");
    assert_eq!(session.sh("echo /brain* /engine*").await, "/brain* /engine*");
    session.client.ok("DELETE", &session.path(""), Value::Null).await;
}

#[tokio::test]
async fn an_undo_leaves_the_images_volumes_alone_and_archiving_removes_them() {
    let image = Image::with("bash");
    image.sh("made=$(docker create $IMAGE bash); docker commit --change 'VOLUME /data' $made $IMAGE; docker rm $made");
    let server = Server::with(&image.config()).await;
    let session = server.session().await;
    session.sh("echo kept > /data/db").await;
    session.undo(&session.run("echo > unrelated").await["call_id"]).await;
    assert_eq!(session.sh("echo $(</data/db) *").await, "kept out");
    let volume = image.sh("docker inspect -f '{{(index .Mounts 0).Name}}' $(docker ps -q $OURS)");
    session.act("archive").await;
    assert!(!image.sh("docker volume ls -q").contains(&volume));
}

#[tokio::test]
async fn a_command_spares_anothers_daemon_that_hides_its_mark_and_a_write_keeps_the_owner() {
    let (image, seconds) = (Image::with(&format!("{TOOLS} chown")), unique_seconds());
    let backend = image.backend(None).await.unwrap();
    let sandbox = backend.create(&SandboxSpec { name: image.name.clone(), ..SandboxSpec::default() }).await.unwrap();
    let is_alive = || is_running(&format!("/bin/sleep\0{seconds}"));
    let (stop, mut ignore) = (CancellationToken::new(), |_: &[u8]| {});
    let job = sandbox_client::Command::new(format!("(setsid env -i /bin/sleep {seconds} &); sleep 600"));
    let meanwhile = async {
        until("the daemon", async || is_alive()).await;
        // Start times go by hundredths of a second.
        tokio::time::sleep(Duration::from_millis(20)).await;
        sh(&*sandbox, "echo old > /conf; chown 7:8 /conf; chmod 600 /conf").await;
        let survived = is_alive();
        stop.cancel();
        survived
    };
    assert!(tokio::join!(sandbox.run(job, &mut ignore, &stop), meanwhile).1);
    until("the daemon to end with its command", async || !is_alive()).await;

    sandbox.write("/conf", 3, stream::iter([Ok("new".into())]).boxed()).await.unwrap();
    assert_eq!(sh(&*sandbox, "stat -c '%u:%g %a' /conf; cat /conf").await, "7:8 600\nnew");
}

#[tokio::test]
async fn each_project_has_its_own_backend_and_a_container_of_no_session_is_reaped() {
    let image = Image::with("bash");
    let rest =
        "reap_after = '1h'\n[sandboxes.light]\nbackend = 'virtual'\n[projects.a]\n[projects.b]\nsandbox = 'light'";
    let mut server = Server::with(&(image.config() + rest)).await;
    let client = server.local_user().await;
    for (project, in_docker) in [("a", "0"), ("b", "1")] {
        let session = client.new_session_with(json!({ "project": project })).await;
        assert_eq!(session.sh("test -e /.dockerenv; echo $?").await, in_docker);
    }

    let names = "docker ps -a $OURS --format '{{.Names}}'";
    let used = image.sh(names);
    image.sh(&format!("docker create --name {used}x --label glovebox.sandbox={used}x $IMAGE bash"));
    image.sh("docker create --name $IMAGE --label glovebox.sandbox=another-installs $IMAGE bash");
    server.restart().await;
    until("the orphan alone to go", async || image.sh(&format!("{names} | sort")) == format!("{used}\n{}", image.name))
        .await;
}
