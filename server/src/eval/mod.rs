//! `glovebox eval`: cases in Harbor's format, each worked in real sessions and judged by its own verifier.

mod attempt;
mod case;
mod dockerfile;
mod results;
mod score;

use std::io::Write;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use sandbox_protocol::Destination;

pub use self::attempt::Runner;
use self::case::Case;
use self::results::Results;
use self::score::Score;
use crate::agent::prompt;
use crate::config::{self, BackendKind, Config, InstallOptions};
use crate::id;
use crate::projects::triage;
use crate::tools::Catalog;

/// With a wrong key or a provider that is down, every attempt would fail alike.
const MOST_FAILURES_IN_A_ROW: usize = 3;

#[derive(Debug, clap::Args)]
pub struct EvalOptions {
    /// A case, or a folder of cases
    folder: PathBuf,
    #[command(flatten)]
    pub install: InstallOptions,
    /// The [models.NAME] table to use [default: the default one]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How often each case is tried
    #[arg(long, value_name = "N", default_value = "1")]
    attempts: NonZeroU16,
    /// How many attempts run at once
    #[arg(long, value_name = "N", default_value = "2")]
    parallel: NonZeroU16,
    /// Give the model a bare shell, for comparison
    #[arg(long)]
    baseline: bool,
    /// A destination that the cases may reach, such as a package mirror
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<Destination>,
    /// Leave out the attempts of earlier runs, which are otherwise taken up
    #[arg(long)]
    fresh: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub struct Evaluation {
    options: EvalOptions,
    cases: Vec<Case>,
    model: String,
    /// It has the results and the transcripts.
    folder: PathBuf,
}

impl Evaluation {
    /// Reads the cases, and turns `config` into that of a server which has only them. It shares nothing with the install
    /// but the model, the kind of sandbox and the limits on a session.
    pub fn prepare(options: EvalOptions, config: Config) -> anyhow::Result<(Self, Config)> {
        let cases = Case::all_in(&options.folder)?;
        let wanted = options.model.as_deref().or(config::default_name(&config.models));
        let names = || Vec::from_iter(config.models.keys().map(String::as_str)).join(", ");
        anyhow::ensure!(
            !config.models.is_empty(),
            "no model is connected; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or give --config"
        );
        let by_provider = || config.models.values().find(|model| Some(model.name.as_str()) == wanted);
        let model = wanted.and_then(|name| config.models.get(name)).or_else(by_provider);
        let model = model.with_context(|| format!("--model must be one of: {}", names()))?.clone();
        let pool = config::default_name(&config.sandboxes).and_then(|name| config.sandboxes.get(name));
        let pool = pool.context("name one of the [sandboxes.*] tables `default`")?;
        anyhow::ensure!(
            !matches!(pool.backend, BackendKind::Local | BackendKind::Virtual),
            "cases need sandboxes that are isolated and run programs, and the `local` and `virtual` backends have none"
        );

        // An earlier attempt counts only if all that the model would be given is the same.
        let catalog = Catalog::built_in();
        let given = (
            prompt::sections(&prompt::PromptFacts { has_triage: true, ..Default::default() }),
            Vec::from_iter(catalog.schemas()),
        );
        let settings = (
            model.url(),
            &model.name,
            model.temperature(),
            model.window(),
            model.max_output_tokens,
            (model.api(), model.can_see(), model.price(0)),
            config.limits,
        );
        let digest = id::sha256(format!(
            "{given:?} {settings:?} {:?} {:?} {} {}",
            options.allow,
            (&pool.base, &pool.image),
            *triage::DIGEST,
            env!("CARGO_PKG_VERSION")
        ));
        let mode = if options.baseline { "baseline" } else { "glovebox" };
        let folder = config.data_dir.join("eval").join(format!("{mode}-{}", &digest[..12]));

        let projects = cases.iter().map(|case| (case.project_name(), case.project(&options, &catalog))).collect();
        let hidden = cases.iter().map(|case| case.folder.clone()).chain(options.folder.canonicalize());
        let at_once = u32::from(options.parallel.get());
        let server = Config {
            data_dir: folder.join("server"),
            models: [(config::DEFAULT_NAME.to_owned(), model.clone())].into(),
            sandboxes: [(
                config::DEFAULT_NAME.to_owned(),
                config::Pool { max_per_user: at_once.max(pool.max_per_user), ..pool.without_warm_pods() },
            )]
            .into(),
            limits: config::Limits { daily_tokens: None, daily_cost: None, ..config.limits },
            private_paths: config.private_paths.iter().cloned().chain(hidden).collect(),
            outbound: config.outbound.clone(),
            projects,
            ..Config::default()
        };
        Ok((Self { options, cases, model: model.name, folder }, server))
    }

    pub async fn run(&self, runner: &Runner) -> anyhow::Result<ExitCode> {
        let mut results = Results::open(&self.folder, self.options.fresh)?;
        let numbers = 1..=self.options.attempts.get();
        let all = Vec::from_iter(numbers.flat_map(|number| self.cases.iter().map(move |case| (case, number))));
        let open = Vec::from_iter(all.iter().copied().filter(|(case, number)| results.get(case, *number).is_none()));
        let earlier = all.len() - open.len();
        if earlier > 0 {
            eprintln!("{earlier} of {} attempts are taken from an earlier run. --fresh starts over.", all.len());
        }
        let bar = ProgressBar::new(all.len() as u64).with_position(earlier as u64);
        bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len}  {elapsed}  {msg}")?);
        bar.enable_steady_tick(std::time::Duration::from_secs(1));
        let interrupted = async {
            tokio::signal::ctrl_c()
                .await
                .map(|()| bar.suspend(|| eprintln!("Stopped. The same command goes on from here.")))
        };
        tokio::select! {
            worked = self.work(&open, runner, &mut results, &bar) => worked?,
            interrupted = interrupted => interrupted?,
        }
        bar.finish_and_clear();
        let score = Score::of(self, &results);
        let text = if self.options.json { serde_json::to_string_pretty(&score)? } else { score.to_string() };
        writeln!(std::io::stdout(), "{text}")?;
        Ok(if score.is_complete() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn work(
        &self,
        open: &[(&Case, u16)],
        runner: &Runner,
        results: &mut Results,
        bar: &ProgressBar,
    ) -> anyhow::Result<()> {
        let say = |text: String| bar.suspend(|| eprintln!("{text}"));
        let at_once = self.options.parallel.get().into();
        bar.set_message("checking the cases");
        let needed = self.cases.iter().filter(|case| open.iter().any(|(open, _)| open.folder == case.folder));
        let mut checks =
            stream::iter(needed).map(async |case| (case, runner.check(case).await)).buffer_unordered(at_once);
        let mut open = open.to_vec();
        while let Some((case, checked)) = checks.next().await {
            if let Err(error) = checked {
                say(format!("{} cannot be scored here: {error:#}", case.name));
                open.retain(|(other, _)| other.folder != case.folder);
            }
        }
        bar.set_message("");
        let mut attempts = stream::iter(open)
            .map(async |(case, number)| (case, number, runner.attempt(case, number).await))
            .buffer_unordered(at_once);
        let mut failures = 0;
        while let Some((case, number, outcome)) = attempts.next().await {
            bar.inc(1);
            let place = format!("[{}/{}] {}, attempt {number}", bar.position(), bar.length().unwrap_or(0), case.name);
            match outcome {
                Ok((attempt, events)) => {
                    say(format!("{place}: {}", attempt.reward));
                    results.add(attempt, &events)?;
                    failures = 0;
                }
                Err(error) => {
                    say(format!("{place} is not counted: {error:#}"));
                    failures += 1;
                }
            }
            if failures == MOST_FAILURES_IN_A_ROW {
                say(format!("{failures} attempts in a row have failed, so the run ends here."));
                break;
            }
        }
        Ok(())
    }
}
