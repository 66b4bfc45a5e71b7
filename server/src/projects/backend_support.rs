//! Refuses a project that asks for what its backend cannot do or enforce.

use sandbox_client::{Backend, Capabilities, NetworkAccess};

use crate::config::{Credential, Lifetime, Mode, Problem, Project, ServiceKind, Wire};

pub async fn unsupported_settings(name: &str, project: &Project, backend: &dyn Backend) -> Vec<Problem> {
    let can = backend.capabilities();
    let needs_gate = project.services.values().filter(|service| service.kind != ServiceKind::Mcp && !can.gate);
    let of_services = needs_gate.map(|service| {
        (
            format!("services.{}", service.name),
            "has no gate. Remove the service, or use Glovebox's own sandbox host".to_owned(),
        )
    });
    let of_credentials = project
        .own_credentials()
        .filter_map(|(key, credential)| Some((key, unsupported_credential(credential, project, can)?.to_owned())));
    let others = unsupported_keys(project, can).map(|(key, why)| (key.to_owned(), why));
    let mut problems = Vec::from_iter(of_services.chain(of_credentials).chain(others).map(|(key, why)| {
        let mistake = format!("it cannot hold, because [sandboxes.{}] {why}", project.sandbox);
        Problem::new(format!("projects.{name}.{key}"), mistake, "do that; docs/backends.md compares the backends")
    }));
    if let Some(network) = project.docker_network.as_ref().filter(|_| can.reach == NetworkAccess::Named)
        && let Err(error) = backend.check_named_network(network).await
    {
        problems.push(Problem::new(format!("projects.{name}.docker_network"), error, "name another network"));
    }
    problems
}

fn unsupported_credential(credential: &Credential, project: &Project, can: &Capabilities) -> Option<&'static str> {
    let is_sealed = credential.mode == Mode::Sealed;
    let rules = [
        (can.reach == NetworkAccess::Nothing, "has no network on which to use a token. Remove the credential"),
        (
            is_sealed && !can.gate,
            "has no gateway to keep a token sealed. Remove `mode`, or use Glovebox's own sandbox host",
        ),
        (
            (credential.writes.is_some() || !credential.reads.is_empty()) && !can.gate,
            "has no gate. Remove `writes` and `reads`, or use Glovebox's own sandbox host",
        ),
        (
            credential.file.is_some() && !can.contained_commands,
            "cannot keep a `file` private. Remove that, or use Glovebox's own sandbox host",
        ),
        (
            !is_sealed && project.lifetime == Lifetime::Persistent && !can.masks_files,
            "cannot mask a token that a command writes to a file, where it would persist. Remove the credential or `lifetime`",
        ),
        (
            credential.wire == Some(Wire::Kubernetes) && !can.isolated,
            "uses the machine's own kubeconfig. Remove `wire`",
        ),
    ];
    rules.into_iter().find_map(|(is_broken, why)| is_broken.then_some(why))
}

/// Each with what is wrong with it.
fn unsupported_keys(project: &Project, can: &Capabilities) -> impl Iterator<Item = (&'static str, String)> {
    let listed = if can.reach == NetworkAccess::Listed { project.destinations() } else { project.network.clone() };
    let unenforced = listed.iter().find_map(|entry| match can.reach {
        NetworkAccess::Listed if can.port_rules || !entry.needs_port_rules() => None,
        NetworkAccess::Listed => Some(format!("filters by name alone. List {entry} as a host name without a port")),
        NetworkAccess::Named => {
            Some("cannot filter by host. Remove the list, and open a whole network with `docker_network`".into())
        }
        NetworkAccess::Anything => Some("cannot filter the machine's network. Remove the list".into()),
        NetworkAccess::Nothing => Some("has no network. Remove the list".into()),
    });
    let no_gate = "has no gate. Remove it, or use Glovebox's own sandbox host";
    let rules = [
        ("writes", project.writes.is_some() && !can.gate, no_gate),
        ("reads", !project.reads.is_empty() && !can.gate, no_gate),
        ("pass_through", !project.pass_through.is_empty() && !can.gate, no_gate),
        (
            "docker_network",
            project.docker_network.is_some() && can.reach != NetworkAccess::Named,
            "is not Docker. Remove it",
        ),
        ("clis", !project.clis.is_empty() && !can.programs, "runs no programs. Remove them"),
        ("files", !project.files.is_empty() && !can.isolated, "would put them on the machine itself. Remove them"),
        (
            "lifetime",
            project.lifetime == Lifetime::Persistent && !can.durable,
            "keeps nothing past a restart. Remove it",
        ),
    ];
    let broken = rules.into_iter().filter(|(_, is_broken, _)| *is_broken).map(|(key, _, why)| (key, why.to_owned()));
    unenforced.map(|why| ("network", why)).into_iter().chain(broken)
}
