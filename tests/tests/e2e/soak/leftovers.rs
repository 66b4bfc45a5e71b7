//! What the server and its sandbox host hold on the machine, counted at the end of the soak.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use glovebox_tests::process::{children_of, is_running, processes};
use glovebox_tests::server::Server;
use glovebox_tests::{files_under, holds, until};

use super::user::LINGER;

/// Between the server and its host, and from the server to this test.
const OWN_PIPES: usize = 3;
/// Their listeners, those of their runtimes, and a few connections that housekeeping keeps in use.
const OWN_SOCKETS: usize = 20;
/// An unused connection is closed after 90 seconds.
const LONGEST_IDLE: Duration = Duration::from_secs(200);

#[derive(Debug)]
struct ResourceCounts {
    sockets: usize,
    /// Of the kinds that a session, a command or a sandbox holds.
    other_descriptors: usize,
    processes: usize,
    mounts: usize,
    cgroups: usize,
    /// Of sandboxes, of the trash and of blobs.
    bytes_on_disk: u64,
}

fn links(pid: u32) -> Vec<String> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    entries.flat_map(|entry| std::fs::read_link(entry.path())).map(|link| link.display().to_string()).collect()
}

impl ResourceCounts {
    fn of(server: &Server) -> Self {
        let (own, host) = (server.id(), server.host_id());
        let links = [links(own), links(host)].concat();
        let kinds = ["mnt:", "net:", "pipe:", "/sandboxes/", "/blobs/", "/cgroup/"];
        let family = std::iter::successors(Some(vec![own]), |all| {
            Some(Vec::from_iter(all.iter().copied().flat_map(children_of))).filter(|children| !children.is_empty())
        });
        let folders = ["hosts/default/sandboxes", "hosts/default/trash", "blobs"];
        let files = folders.into_iter().flat_map(|folder| files_under(&server.folder.join("data").join(folder)));
        let mounts = std::fs::read_to_string(format!("/proc/{host}/mountinfo")).unwrap();
        Self {
            sockets: links.iter().filter(|link| link.starts_with("socket:")).count(),
            other_descriptors: links.iter().filter(|link| kinds.iter().any(|kind| link.contains(kind))).count(),
            processes: family.flatten().count(),
            mounts: mounts.lines().filter(|mount| mount.contains(&*server.folder.to_string_lossy())).count(),
            cgroups: crate::recovery::cgroups_of(server).len(),
            bytes_on_disk: files.flat_map(std::fs::metadata).map(|file| 512 * file.blocks().max(1)).sum(),
        }
    }
}

/// The server must come to hold nothing of any session, and nothing at all once it has stopped.
pub async fn assert_nothing_is_left(server: &mut Server) {
    until("the sandboxes to go", async || server.on_host("sandboxes").len() + server.on_host("trash").len() == 0).await;
    let (deadline, mut left) = (Instant::now() + LONGEST_IDLE, ResourceCounts::of(server));
    let is_bare = |left: &ResourceCounts| {
        (left.processes, left.cgroups, left.bytes_on_disk) == (2, 0, 0)
            && left.other_descriptors <= 2 * OWN_PIPES
            && left.sockets <= OWN_SOCKETS
    };
    while !is_bare(&left) {
        assert!(Instant::now() < deadline, "{left:?}");
        tokio::time::sleep(Duration::from_secs(1)).await;
        left = ResourceCounts::of(server);
    }
    assert!(!is_running(&LINGER));
    server.restart().await;
    let new = ResourceCounts::of(server);
    println!("left: {left:?}\nafter a restart: {new:?}");
    assert!(left.mounts <= new.mounts);
    server.interrupt();
    let mount_point = server.host_dir().display().to_string();
    assert!(!processes("mountinfo").iter().any(|(_, mounts)| holds(mounts, &mount_point)));
}
