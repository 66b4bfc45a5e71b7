//! Whether a project's parts work for one user. It is quick, since it makes no sandbox.

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::git::{Git, GitError};
use super::{Project, checkout};
use crate::config::{Service, Source};
use crate::credentials::Grant;
use crate::services::ServiceError;

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Serialize, ToSchema)]
#[schema(as = PartStatus)]
pub struct Status {
    pub name: String,
    pub works: bool,
    /// What was found.
    pub detail: String,
    /// What to do, if it does not work.
    pub remedy: Option<String>,
}

impl Status {
    pub fn working(name: impl Display, detail: impl Display) -> Self {
        Self { name: name.to_string(), works: true, detail: detail.to_string(), remedy: None }
    }

    pub fn failing(name: impl Display, detail: impl Display, remedy: impl Display) -> Self {
        Self { works: false, remedy: Some(remedy.to_string()), ..Self::working(name, detail) }
    }
}

impl Project {
    /// With the failure of its latest build, if that has failed.
    pub async fn status_of_sources(&self) -> Vec<Status> {
        let mut all = join_all(self.config.sources.iter().map(|source| self.status_of_source(source))).await;
        let remedy = "have an administrator run `glovebox doctor`, which says how to mend it";
        all.extend(self.state.lock().failure.iter().map(|failure| Status::failing("New sandboxes", failure, remedy)));
        all
    }

    async fn status_of_source(&self, source: &Source) -> Status {
        let Source { name, path, git, reference, .. } = source;
        if let Some(folder) = path {
            return match tokio::fs::read_dir(folder).await {
                Ok(_) => Status::working(
                    name,
                    format!("it is a folder on the server, which sessions have as /workspace/{name}"),
                ),
                Err(error) => Status::failing(name, error, "have an administrator check its `path`"),
            };
        }
        let url = git.as_deref().unwrap_or_default();
        let reference = reference.as_deref().unwrap_or("HEAD");
        let ask = async {
            let _running = self.locks.checking.acquire().await;
            tokio::fs::create_dir_all(&self.cache).await?;
            let folder = tempfile::tempdir_in(&self.cache)?;
            let git = Git::remote(folder.path(), source, &self.outbound).await?;
            // A forge does not list commits.
            let is_commit = reference.len() >= 40 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
            let listed = git.run(&["ls-remote", "--", url, reference]).await?;
            // It also lists each ref that only ends in that name.
            let mut names = listed.lines().filter_map(|line| line.split_once('\t')?.1.strip_suffix(reference));
            let is_listed = names.any(|start| ["", "refs/", "refs/heads/", "refs/tags/"].contains(&start));
            if is_commit || is_listed { Ok(()) } else { Err(GitError(format!("it has no `{reference}`"))) }
        };
        match timeout(TIMEOUT, ask).await.unwrap_or_else(|_| Err(GitError("its server does not answer".into()))) {
            Ok(()) => Status::working(name, format!("{reference} of {url}, which sessions have as /workspace/{name}")),
            Err(error) => {
                let has_copy = checkout::current_folder(source, &self.cache).exists();
                let meanwhile = if has_copy { "\nSessions get an earlier copy meanwhile." } else { "" };
                let remedy = "have an administrator check its `git`, `ref` and `token`";
                Status::failing(name, format!("{error}{meanwhile}"), remedy)
            }
        }
    }

    /// Each is tried with the credential that `grant` has for it.
    pub async fn status_of_services(&self, grant: &Grant<'_>) -> Vec<Status> {
        join_all(self.config.services.values().map(|service| self.status_of_service(service, grant))).await
    }

    async fn status_of_service(&self, service: &Service, grant: &Grant<'_>) -> Status {
        let name = &service.name;
        let own = grant.granted.iter().find(|granted| granted.credential.service.as_ref() == Some(name));
        let own_remedy = match (&service.login, &service.personal) {
            (Some(login), _) => Some(format!("sign in with {login}, or connect it on your account page")),
            (_, Some(label)) => Some(format!("paste a valid {label} on your account page")),
            _ => None,
        };
        if let (None, Some(remedy)) = (own, &own_remedy) {
            return Status::failing(name, "it needs your credential", remedy);
        }
        let checked = timeout(TIMEOUT, self.clients.check(service, own)).await;
        match checked.unwrap_or_else(|late| Err(ServiceError::Unreachable(late.to_string()))) {
            Ok(found) => {
                let identity = own.map_or("It needs no credential".into(), |own| format!("You use {}", own.identity));
                Status::working(name, grant.redactor.text(&format!("{found}\n{identity}.")))
            }
            Err(error) => {
                let own_remedy = own_remedy.filter(|_| matches!(error, ServiceError::Unauthorized(_)));
                let remedy = own_remedy.unwrap_or_else(|| format!("have an administrator {}", error.remedy()));
                Status::failing(name, grant.redactor.text(&format!("it {error}")), remedy)
            }
        }
    }

    pub async fn status_of_runbooks(&self) -> Vec<Status> {
        let runbooks = self.runbooks().await;
        let problems =
            runbooks.problems.iter().map(|problem| Status::failing("Not offered", problem, "mend that file"));
        problems
            .chain(runbooks.by_name.iter().map(|(name, runbook)| Status::working(name, &runbook.description)))
            .collect()
    }
}
