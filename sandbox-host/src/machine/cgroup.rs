//! Limits on memory, processes and CPU, on cgroup v2 and v1, always below the host's own cgroup.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::options::Limits;

const MOUNT: &str = "/sys/fs/cgroup";
/// Under v2, a cgroup that limits its children may hold no process. Glovebox's own move here.
const OWN_LEAF: &str = "glovebox-main";
const CPU_PERIOD_MICROS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    Memory,
    Pids,
    Cpu,
}

impl Controller {
    const ALL: [Self; 3] = [Self::Memory, Self::Pids, Self::Cpu];

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpu => "cpu",
        }
    }
}

/// A folder for each controller that can be used. Under v2 they are all the same one.
#[derive(Clone)]
pub struct Tree {
    v2: bool,
    folders: Vec<(Controller, PathBuf)>,
}

/// One sandbox's cgroup, removed on drop.
pub struct Group(Tree);

impl Tree {
    /// Also removes the cgroups that an earlier host on the same data folder left.
    pub(super) fn prepare(data_dir: &Path) -> Self {
        let digest = Sha256::digest(data_dir.as_os_str().as_bytes());
        let name = format!("glovebox-{}", data_encoding::HEXLOWER.encode(&digest[..6]));
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let v2 = Path::new(MOUNT).join("cgroup.controllers").exists();
        let create = |controller: Controller| {
            let folder = match v2 {
                true => create_v2(&own_cgroup(&membership, "")?, &name, controller),
                false => create_v1(&own_cgroup(&membership, controller.name())?, &name),
            };
            Some((controller, folder.ok()?))
        };
        let tree = Self { v2, folders: Controller::ALL.into_iter().filter_map(create).collect() };
        let deadline = Instant::now() + Duration::from_secs(5);
        for child in tree.folders.iter().flat_map(|(_, folder)| fs::read_dir(folder)).flatten().flatten() {
            // The commands of a host that was killed take a moment to die.
            let busy = |error: io::Error| error.kind() == io::ErrorKind::ResourceBusy;
            while fs::remove_dir(child.path()).is_err_and(busy) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        tree
    }

    pub fn enforces(&self, controller: Controller) -> bool {
        self.folder(controller).is_some()
    }

    fn folder(&self, controller: Controller) -> Option<&Path> {
        self.folders.iter().find(|(own, _)| *own == controller).map(|(_, folder)| folder.as_path())
    }

    pub(super) fn warning(&self) -> Option<String> {
        let shortfalls = Controller::ALL.into_iter().filter(|controller| !self.enforces(*controller));
        let shortfalls = shortfalls.map(|controller| match controller {
            Controller::Memory => "the memory limit is polled, per command",
            Controller::Pids => "the process limit holds per command",
            Controller::Cpu => "CPU is not limited",
        });
        let shortfalls = shortfalls.collect::<Vec<_>>().join("; ");
        (!shortfalls.is_empty()).then(|| {
            format!(
                "a cgroup controller is not delegated to Glovebox, or other processes share its cgroup, so {shortfalls}. \
                 For hard limits, run it alone in a systemd service with Delegate=yes, or under \
                 `systemd-run --user --scope -p Delegate=yes`"
            )
        })
    }

    pub fn create(&self, name: &str, limits: &Limits) -> io::Result<Group> {
        // The prefix keeps a sandbox's name from colliding with a control file, such as `tasks`.
        let folders = self.folders.iter().map(|(controller, folder)| (*controller, folder.join(format!("s-{name}"))));
        let group = Group(Self { v2: self.v2, folders: folders.collect() });
        for (controller, folder) in &group.0.folders {
            fs::create_dir_all(folder)?;
            let set = |file: &str, value: &dyn std::fmt::Display| fs::write(folder.join(file), value.to_string());
            // These files are absent where swap is not accounted.
            let set_swap = |file: &str, value: u64| if folder.join(file).exists() { set(file, &value) } else { Ok(()) };
            let memory = limits.memory.as_u64();
            let quota = limits.cpus.map(|cpus| (cpus * CPU_PERIOD_MICROS as f64) as u64);
            match (controller, self.v2, quota) {
                (Controller::Memory, true, _) => {
                    set("memory.max", &memory).and_then(|()| set_swap("memory.swap.max", 0))
                }
                (Controller::Memory, false, _) => {
                    set("memory.limit_in_bytes", &memory).and_then(|()| set_swap("memory.memsw.limit_in_bytes", memory))
                }
                (Controller::Pids, ..) => set("pids.max", &limits.processes),
                (Controller::Cpu, true, Some(quota)) => set("cpu.max", &format!("{quota} {CPU_PERIOD_MICROS}")),
                (Controller::Cpu, false, Some(quota)) => set("cpu.cfs_quota_us", &quota),
                // Sibling cgroups have equal weights, however many processes each holds.
                (Controller::Cpu, _, None) => Ok(()),
            }?;
        }
        Ok(group)
    }

    pub fn remove(&self) {
        for (_, folder) in &self.folders {
            fs::remove_dir(folder).ok();
        }
    }
}

impl Group {
    /// A process joins by writing `0` to each of these.
    pub fn join_files(&self) -> io::Result<Vec<File>> {
        // Under v1, moving one thread through `tasks` avoids a machine-wide lock.
        let (file, count) = if self.0.v2 { ("cgroup.procs", 1) } else { ("tasks", Controller::ALL.len()) };
        let folders = self.0.folders.iter().take(count);
        folders.map(|(_, folder)| File::options().write(true).open(folder.join(file))).collect()
    }

    pub fn memory_kills(&self) -> u64 {
        self.counter(Controller::Memory, if self.0.v2 { "memory.events" } else { "memory.oom_control" }, "oom_kill ")
    }

    pub fn refused_forks(&self) -> u64 {
        self.counter(Controller::Pids, "pids.events", "max ")
    }

    fn counter(&self, controller: Controller, file: &str, key: &str) -> u64 {
        let text = self.0.folder(controller).and_then(|folder| fs::read_to_string(folder.join(file)).ok());
        text.and_then(|text| text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())).unwrap_or(0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.remove();
    }
}

/// The host's folder in the hierarchy of a v1 controller, or in v2's for an empty name.
fn own_cgroup(membership: &str, controller: &str) -> Option<PathBuf> {
    let path = membership.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(path)
    })?;
    let hierarchy = Path::new(MOUNT).join(controller);
    let own = hierarchy.join(path.trim_start_matches('/'));
    // A container without a cgroup namespace has its own cgroup mounted as the hierarchy's root.
    Some(if own.exists() { own } else { hierarchy })
}

fn create_v1(own: &Path, name: &str) -> io::Result<PathBuf> {
    File::options().write(true).open(own.join("tasks"))?;
    fs::create_dir_all(own.join(name))?;
    Ok(own.join(name))
}

fn create_v2(own: &Path, name: &str, controller: Controller) -> io::Result<PathBuf> {
    let parent = if own.ends_with(OWN_LEAF) { own.parent().unwrap_or(own) } else { own };
    let enable = |folder: &Path| fs::write(folder.join("cgroup.subtree_control"), format!("+{}", controller.name()));
    // Only the machine's root cgroup, which has no type, is exempt from the rule on processes.
    if parent.join("cgroup.type").exists() {
        move_to_leaf(parent)?;
    }
    enable(parent)?;
    fs::create_dir_all(parent.join(name))?;
    enable(&parent.join(name))?;
    Ok(parent.join(name))
}

/// Moves the host and its ancestors to a leaf. A cgroup that others share was not delegated.
fn move_to_leaf(cgroup: &Path) -> io::Result<()> {
    let parent_of = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")).map(|parent| parent.trim().to_owned())
    };
    let family: Vec<_> = std::iter::successors(Some(std::process::id().to_string()), parent_of).collect();
    let members = fs::read_to_string(cgroup.join("cgroup.procs"))?;
    if !members.lines().all(|pid| family.iter().any(|relative| relative == pid)) {
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    fs::create_dir_all(cgroup.join(OWN_LEAF))?;
    members.lines().try_for_each(|pid| fs::write(cgroup.join(OWN_LEAF).join("cgroup.procs"), pid))
}
