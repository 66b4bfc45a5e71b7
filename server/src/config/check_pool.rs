//! The checks on a `[sandboxes.*]` table.

use std::path::Path;

use bytesize::ByteSize;

use super::check::Check;
use super::pool::BackendKind::{self, Docker, Embedded, Kubernetes, Local, Sprites, Virtual};
use super::pool::Pool;

fn name_of(backend: &BackendKind) -> String {
    format!("{backend:?}").to_lowercase()
}

impl Check<'_> {
    pub(super) fn pool(&mut self, key: &str, pool: &mut Pool, login: Option<&String>) {
        if let (Local, Some(login)) = (pool.backend, login) {
            let mistake = format!("`local` runs commands on this machine, and [login.{login}] would let others in");
            self.require(false, format!("{key}.backend"), mistake, "choose another backend, or remove every [login.*]");
        }
        let has_token = pool.token.is_some();
        let has_image = pool.image.is_some();
        let remedy = "add the service's bearer token";
        self.require(pool.backend != Sprites || has_token, format!("{key}.token"), "it is missing", remedy);
        let remedy = "name an image that has bash";
        self.require(pool.backend != Docker || has_image, format!("{key}.image"), "it is missing", remedy);
        for (name, is_set, remedy) in [
            ("image", has_image, "name the image that the Dockerfile's target `sandbox-pod` builds"),
            ("namespace", pool.namespace.is_some(), "name a namespace that is for sandboxes alone"),
        ] {
            self.require(pool.backend != Kubernetes || is_set, format!("{key}.{name}"), "it is missing", remedy);
        }
        self.secret(format!("{key}.token"), &mut pool.token);

        let is_word =
            |text: &String| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "?#%".contains(c));
        let is_socket = |host: &String| host.starts_with("unix://") || host.starts_with("tcp://");
        let is_name = |text: &String| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
        };
        let name_remedy = "give its name, in lower case";
        // Each with whether it is sound if it is set, and the backends that take it.
        let settings: [(_, _, &[BackendKind], _); _] = [
            ("url", pool.url.as_ref().map(|_| true), &[Sprites], ""),
            ("service", pool.service.map(|_| true), &[Sprites], ""),
            ("token", has_token.then_some(true), &[Sprites], ""),
            (
                "image",
                pool.image.as_ref().map(is_word),
                &[Docker, Kubernetes],
                r#"give a name such as "debian:stable""#,
            ),
            ("runtime", pool.runtime.as_ref().map(is_word), &[Docker], r#"give a name such as "runsc""#),
            (
                "docker_host",
                pool.docker_host.as_ref().map(is_socket),
                &[Docker],
                "write unix:///PATH or tcp://HOST:PORT",
            ),
            ("base", pool.base.as_ref().map(|_| true), &[Embedded], ""),
            ("cold_after", pool.cold_after.map(|_| true), &[Embedded, Docker, Kubernetes], ""),
            (
                "memory",
                pool.memory.map(|size| size >= ByteSize::mib(16)),
                &[Embedded, Docker, Kubernetes, Virtual],
                r#"give "16MiB" or more"#,
            ),
            (
                "disk",
                pool.disk.map(|size| size >= ByteSize::mib(1)),
                &[Embedded, Docker, Kubernetes, Virtual],
                r#"give "1MiB" or more"#,
            ),
            ("processes", pool.processes.map(|count| count >= 8), &[Embedded, Docker, Kubernetes], "give 8 or more"),
            (
                "cpus",
                pool.cpus.map(|cores| (0.01..=4096.0).contains(&cores)),
                &[Embedded, Docker, Kubernetes],
                "give a number of cores, such as 0.5 or 2",
            ),
            (
                "checkpoints",
                pool.checkpoints.map(|count| count >= 2),
                &[Embedded, Docker, Kubernetes, Virtual],
                "give 2 or more",
            ),
            ("namespace", pool.namespace.as_ref().map(is_name), &[Kubernetes], name_remedy),
            ("runtime_class", pool.runtime_class.as_ref().map(is_name), &[Kubernetes], name_remedy),
            ("storage_class", pool.storage_class.as_ref().map(is_name), &[Kubernetes], name_remedy),
            (
                "image_pull_secrets",
                pool.image_pull_secrets.as_ref().map(|all| all.iter().all(is_name)),
                &[Kubernetes],
                name_remedy,
            ),
            ("node_selector", pool.node_selector.as_ref().map(|_| true), &[Kubernetes], ""),
            ("pod_annotations", pool.pod_annotations.as_ref().map(|_| true), &[Kubernetes], ""),
            ("tolerations", pool.tolerations.as_ref().map(|_| true), &[Kubernetes], ""),
            ("kubeconfig", pool.kubeconfig.as_ref().map(|_| true), &[Kubernetes], ""),
            ("requests", pool.requests.as_ref().map(|_| true), &[Kubernetes], ""),
            ("warm_pods", pool.warm_pods.map(|count| count <= 500), &[Kubernetes], "give 500 or fewer"),
            (
                "start_timeout",
                pool.start_timeout.map(|wait| (1..=3600).contains(&wait.as_secs())),
                &[Kubernetes],
                r#"give "1s" to "1h""#,
            ),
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
        if let Some(file) = &mut pool.kubeconfig {
            self.existing(format!("{key}.kubeconfig"), file, "file", Path::is_file);
            self.private_paths.push(file.clone());
        }
        if let Some(base) = &mut pool.base {
            self.existing(format!("{key}.base"), base, "folder or tarball", Path::exists);
        }
    }
}
