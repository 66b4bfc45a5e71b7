//! The project's `network` list. Every connection here is aimed at a listener of the test's own.

use glovebox_tests::process::Account;
use glovebox_tests::server::Server;
use glovebox_tests::{assert_contains, saying};

#[tokio::test]
async fn a_sandbox_reaches_what_is_listed_and_nothing_else() {
    for account in [Account::Current, Account::Ordinary] {
        let (by_address, by_name, unlisted) =
            (saying("by address").await, saying("by name").await, saying("unlisted").await);
        let mut server = Server::prepare().run_by(account);
        server.arguments = vec!["--allow".into(), format!("127.0.0.1:{}", by_address.port)];
        let mut server = server.start(&format!("[projects.default]\nnetwork = ['localhost:{}']", by_name.port)).await;
        let session = server.session().await;

        assert_eq!(session.sh(&format!("curl -s {}", by_address.url)).await, "by address");
        let raw = format!(
            "exec 3<>/dev/tcp/localhost/{}; printf 'GET / HTTP/1.0\\r\\nHost: a\\r\\n\\r\\n' >&3; tail -1 <&3",
            by_name.port
        );
        assert_contains(&session.sh(&raw).await, "by name");
        assert_contains(
            &session.output(&format!("curl -s {}", unlisted.url)).await,
            "`network` setting lists.]\n[Exit code 7.]",
        );
        assert_contains(
            &session.output("getent hosts other.test").await,
            "other.test was refused: the project's `network`",
        );

        server.restart_with("").await;
        assert_eq!(
            session.run(&format!("curl -s localhost:{}", by_name.port)).await["exit_code"],
            7,
            "a sandbox kept the old list"
        );
    }
}

#[tokio::test]
async fn a_wildcard_never_leads_to_loopback() {
    let listener = saying("reached").await;
    // The resolver turns this name into 127.0.0.1 without asking any server.
    let name = "0x7f000001";
    let ask_gateway = format!(
        r#"python3 -c '
import socket
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\x0a{name}\0\0\1\0\1", ("127.0.0.53", 53))
print(socket.inet_ntoa(dns.recv(512)[-4:]))' | xargs -I@ curl -s @:{}"#,
        listener.port
    );
    for (entry, expected) in [(name, "reached"), ("*", "was refused")] {
        let server = Server::with(&format!("[projects.default]\nnetwork = ['{entry}:{}']", listener.port)).await;
        assert_contains(&server.session().await.output(&ask_gateway).await, expected);
    }
}
