//! Support for the end-to-end tests: the real binary, real peers, and the few stand-ins for what
//! cannot run here. Everything listens on loopback or a Docker bridge, and is stopped when its value is dropped.

pub mod alerts;
pub mod base;
pub mod browser;
pub mod client;
pub mod compose;
pub mod disk;
pub mod docker;
pub mod fly;
pub mod gitea;
pub mod host;
pub mod issuer;
pub mod kubernetes;
pub mod model;
pub mod process;
pub mod production;
pub mod server;
pub mod services;
pub mod shop;
pub mod slack;
pub mod team;
pub mod tls;
pub mod upstream;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub const GIT_IDENTITY: &str = "export GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.test";

/// A number from the environment, by which a seeded run is varied or made longer.
pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The folder of the build that these tests belong to.
pub fn build_dir() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// A program that `scripts/test` installs.
pub fn tool(path: &str) -> PathBuf {
    let tool = build_dir().parent().unwrap().join("tools").join(path);
    assert!(tool.exists(), "{} is missing; run the tests with scripts/test", tool.display());
    tool
}

pub fn write_files(root: &Path, files: &[(&str, &str)]) {
    for (path, content) in files {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), content).unwrap();
    }
}

/// Every regular file below `root`.
pub fn files_under(root: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(root).into_iter().flatten().flatten();
    let inside = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    entries.flat_map(inside).collect()
}

pub fn holds(haystack: &[u8], needle: &str) -> bool {
    String::from_utf8_lossy(haystack).contains(needle)
}

/// The files below `root` that hold `needle`.
pub fn files_holding(root: &Path, needle: &str) -> Vec<PathBuf> {
    files_under(root).into_iter().filter(|file| std::fs::read(file).is_ok_and(|bytes| holds(&bytes, needle))).collect()
}

/// A server on a free loopback port.
pub struct Listening {
    pub url: String,
    pub port: u16,
    _task: tokio_util::task::AbortOnDropHandle<()>,
}

pub async fn listen(router: axum::Router) -> Listening {
    listen_at(0, router).await
}

pub async fn listen_at(port: u16, router: axum::Router) -> Listening {
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let router = router.layer(axum::extract::DefaultBodyLimit::disable());
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    let router = router.into_make_service_with_connect_info::<std::net::SocketAddr>();
    let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    Listening { url: format!("http://127.0.0.1:{port}"), port, _task: tokio_util::task::AbortOnDropHandle::new(task) }
}

/// A server that answers every request with `text`.
pub async fn saying(text: &'static str) -> Listening {
    listen(axum::Router::new().fallback(move || async move { text })).await
}

/// A port for a program that must be told one. It lies below the range that the kernel hands out.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 20) as u16 * 1000;
    let next = || first + NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    std::iter::repeat_with(next)
        .take(1000)
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE)
}
