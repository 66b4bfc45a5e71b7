//! Runs `glovebox eval` on a server of its own, which listens nowhere.

use std::process::ExitCode;

use anyhow::Context;
use secrecy::ExposeSecret;

use super::install::{self, lock_data_dir, site};
use super::parts::Parts;
use crate::config::{InstallOptions, ServeOptions};
use crate::eval::{EvalOptions, Evaluation, Runner};

pub async fn eval(mut options: EvalOptions) -> anyhow::Result<ExitCode> {
    let install: InstallOptions = std::mem::take(&mut options.install);
    // A run that was killed leaves sandboxes behind, which this one has no use for.
    let serve_options = ServeOptions { install, abandon_sandboxes: true, ..ServeOptions::default() };
    let (evaluation, config) = Evaluation::prepare(options, install::load_config(&serve_options)?)?;
    let _lock = lock_data_dir(&config.data_dir).context("this evaluation is already running")?;
    let (parts, _messages) = Parts::start(&config, &serve_options, site(&config, config.listen)?).await?;
    let run = async {
        let auth = parts.app.auth.clone();
        let cookie =
            auth.sign_in_locally(auth.local_token().context("there is no local user")?.expose_secret()).await?;
        let user = auth.user(&cookie).await?.context("there is no local user")?;
        let runner = Runner { sessions: parts.app.sessions.clone(), auth, store: parts.store.clone(), user };
        evaluation.run(&runner).await
    };
    let outcome = run.await;
    parts.discard().await;
    outcome
}
