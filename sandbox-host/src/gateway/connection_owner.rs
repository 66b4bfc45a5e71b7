//! Which command a connection comes from. A sandbox's commands share one network, so /proc is asked.

use std::fs;

const MOST_PROCESSES: usize = 4096;

fn descendants(root: u32) -> Vec<u32> {
    let mut all = vec![root];
    let mut next = 0;
    while let Some(process) = all.get(next).filter(|_| next < MOST_PROCESSES) {
        for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            all.extend(children.split_whitespace().flat_map(str::parse::<u32>));
        }
        next += 1;
    }
    all
}

/// As a descriptor's link names it.
fn socket_between(process: u32, from_port: u16, to_port: u16) -> Option<String> {
    let from = format!(":{from_port:04X}");
    let to = format!(":{to_port:04X}");
    ["tcp", "tcp6"].into_iter().find_map(|table| {
        fs::read_to_string(format!("/proc/{process}/net/{table}")).ok()?.lines().find_map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let is_it = fields.get(1)?.ends_with(&from) && fields.get(2)?.ends_with(&to);
            fields.get(9).filter(|_| is_it).map(|inode| format!("socket:[{inode}]"))
        })
    })
}

/// Whether `root` or one of its descendants has the connection between these ports open.
pub fn has_connection(root: u32, from_port: u16, to_port: u16) -> bool {
    let processes = descendants(root);
    let socket = processes.iter().take(2).find_map(|process| socket_between(*process, from_port, to_port));
    let Some(socket) = socket else { return false };
    let descriptors = processes.iter().flat_map(|process| fs::read_dir(format!("/proc/{process}/fd"))).flatten();
    descriptors
        .flatten()
        .any(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|link| *link.as_os_str() == *socket))
}
