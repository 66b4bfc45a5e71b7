//! What a command's init can learn from its own `/proc`.

use std::fs;

/// The processes of this PID namespace, besides init.
#[derive(Default)]
pub struct ProcessCounts {
    /// Those that are alive.
    pub processes: u32,
    pub threads: u64,
    pub memory: u64,
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

impl ProcessCounts {
    /// `exactly` counts pages that processes share once, which is slow.
    pub fn take(exactly: bool) -> Self {
        let mut counts = Self::default();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        for pid in pids.filter(|pid| *pid != 1) {
            let read = |file: &str| {
                fs::read(format!("/proc/{pid}/{file}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            };
            let Ok(status) = read("status") else { continue };
            counts.processes += u32::from(field(&status, "RssAnon:").is_some());
            counts.threads += field(&status, "Threads:").unwrap_or(1);
            let kibibytes =
                |text: &str, names: [&str; 3]| names.into_iter().map(|name| field(text, name)).sum::<Option<u64>>();
            let rollup = exactly.then(|| read("smaps_rollup").ok()).flatten();
            let shared_out = rollup.and_then(|rollup| kibibytes(&rollup, ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]));
            counts.memory +=
                shared_out.or_else(|| kibibytes(&status, ["RssAnon:", "RssShmem:", "VmSwap:"])).unwrap_or(0) * 1024;
        }
        counts.memory += rustix::fs::statvfs("/dev/shm").map_or(0, |shm| (shm.f_blocks - shm.f_bfree) * shm.f_frsize);
        counts
    }
}

/// The sandbox's TCP counters. A connection to an unlisted address or port never reaches the
/// gateway, so only these show it.
pub struct Connections {
    begun: u64,
    refused: u64,
    unroutable: u64,
}

impl Connections {
    pub fn count() -> Self {
        let table = fs::read_to_string("/proc/net/snmp").unwrap_or_default();
        let counter = |protocol: &str, name: &str| {
            let mut rows = table.lines().filter(|row| row.starts_with(protocol)).map(str::split_whitespace);
            rows.next()?.zip(rows.next()?).find(|(heading, _)| *heading == name)?.1.parse().ok()
        };
        let [begun, refused, unroutable] = [("Tcp:", "ActiveOpens"), ("Tcp:", "AttemptFails"), ("Ip:", "OutNoRoutes")]
            .map(|(protocol, name)| counter(protocol, name).unwrap_or(0));
        Self { begun, refused, unroutable }
    }

    /// Programs try several addresses, so a failure counts only if the command failed or nothing connected.
    pub fn failed_since(&self, before: &Self, exit_code: i32) -> bool {
        let refused = self.refused.saturating_sub(before.refused);
        let any_connected = self.begun.saturating_sub(before.begun) > refused;
        (refused > 0 || self.unroutable > before.unroutable) && (exit_code != 0 || !any_connected)
    }
}
