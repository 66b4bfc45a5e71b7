//! The checks on a `[sandboxes.*]` table.

use std::path::Path;

use bytesize::ByteSize;

use super::check::Check;
use super::schema::BackendKind::{self, Docker, Embedded, Local, Sprites, Virtual};
use super::schema::Pool;

fn name_of(backend: &BackendKind) -> String {
    format!("{backend:?}").to_lowercase()
}

impl Check<'_> {
    pub(super) fn pool(&mut self, key: &str, pool: &mut Pool, login: Option<&String>) {
        if let (Local, Some(login)) = (pool.backend, login) {
            let mistake = format!("`local` runs commands on this machine, and [login.{login}] would let others in");
            self.require(false, format!("{key}.backend"), mistake, "choose another backend, or remove every [login.*]");
        }
        let (has_token, has_image) = (pool.token.is_some(), pool.image.is_some());
        let remedy = "add the service's bearer token";
        self.require(pool.backend != Sprites || has_token, format!("{key}.token"), "it is missing", remedy);
        let remedy = "name an image that has bash";
        self.require(pool.backend != Docker || has_image, format!("{key}.image"), "it is missing", remedy);
        self.secret(format!("{key}.token"), &mut pool.token);

        let is_word =
            |text: &String| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "?#%".contains(c));
        let is_socket = |host: &String| host.starts_with("unix://") || host.starts_with("tcp://");
        // Each with whether it is sound if it is set, and the backends that take it.
        let settings: [(_, _, &[BackendKind], _); _] = [
            ("url", pool.url.as_ref().map(|_| true), &[Sprites], ""),
            ("service", pool.service.map(|_| true), &[Sprites], ""),
            ("token", has_token.then_some(true), &[Sprites], ""),
            ("image", pool.image.as_ref().map(is_word), &[Docker], r#"give a name such as "debian:stable""#),
            ("runtime", pool.runtime.as_ref().map(is_word), &[Docker], r#"give a name such as "runsc""#),
            (
                "docker_host",
                pool.docker_host.as_ref().map(is_socket),
                &[Docker],
                "write unix:///PATH or tcp://HOST:PORT",
            ),
            ("base", pool.base.as_ref().map(|_| true), &[Embedded], ""),
            ("cold_after", pool.cold_after.map(|_| true), &[Embedded, Docker], ""),
            (
                "memory",
                pool.memory.map(|size| size >= ByteSize::mib(16)),
                &[Embedded, Docker, Virtual],
                r#"give "16MiB" or more"#,
            ),
            (
                "disk",
                pool.disk.map(|size| size >= ByteSize::mib(1)),
                &[Embedded, Docker, Virtual],
                r#"give "1MiB" or more"#,
            ),
            ("processes", pool.processes.map(|count| count >= 8), &[Embedded, Docker], "give 8 or more"),
            (
                "cpus",
                pool.cpus.map(|cores| (0.01..=4096.0).contains(&cores)),
                &[Embedded, Docker],
                "give a number of cores, such as 0.5 or 2",
            ),
            ("checkpoints", pool.checkpoints.map(|count| count >= 2), &[Embedded, Docker, Virtual], "give 2 or more"),
        ];
        for (name, is_sound, backends, remedy) in settings {
            let key = format!("{key}.{name}");
            let mistake = format!("the `{}` backend has no use for it", name_of(&pool.backend));
            let elsewhere = match pool.backend == Sprites && backends.contains(&Embedded) {
                true => "remove it, and set it on the sandbox host's own command line".to_owned(),
                false => format!(
                    "remove it, or set `backend` to {}",
                    Vec::from_iter(backends.iter().map(name_of)).join(" or ")
                ),
            };
            self.require(is_sound.is_none() || backends.contains(&pool.backend), &key, mistake, elsewhere);
            self.require(is_sound != Some(false), key, "it is out of range", remedy);
        }
        for (name, count) in [("max_per_user", pool.max_per_user), ("max_total", pool.max_total)] {
            self.require(count > 0, format!("{key}.{name}"), "it would allow no sandbox", "give 1 or more");
        }
        if let Some(base) = &mut pool.base {
            self.existing(format!("{key}.base"), base, "folder or tarball", Path::exists);
        }
    }
}
