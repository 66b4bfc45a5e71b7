//! `triage` puts logs, metrics and changes in their order in time. docs/triage.md is its manual.

mod change_points;
mod commands;
mod error;
mod fit;
mod input;
mod log_thread;
mod logs;
mod mask;
mod onset;
mod rates;
mod series;
mod signals;
mod statistics;
mod templates;
mod time;

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use jiff::tz::TimeZone;
use regex::{Regex, RegexBuilder};

use self::commands::View;
pub use self::error::Error;
use self::error::Result;
use self::input::{DecimalMark, ReadOptions};
use self::time::{DateOrder, TimeReader};

/// Finds the onset of a fault in logs, metrics and records of changes.
#[derive(Parser)]
#[command(name = "triage", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// A line for each series: baseline, peak, onset and shape, earliest onset first
    Metrics(Options),
    /// A line for each log template: count before and after, first and last time, one real line
    Patterns(Options),
    /// Changes, first errors and onsets in one list, each with its distance from the onset
    Timeline(Options),
    /// A chart of the series, with onsets and changes marked
    Plot {
        #[command(flatten)]
        options: Options,
        /// The PNG file to write [default: a new file in /workspace/out]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Options {
    /// Files or folders; standard input if there are none, or for -
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The moment of interest [default: the onset that is found]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Leave out what is earlier
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Leave out what is later
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Show only the rows that hold this, in any case
    #[arg(long = "match", value_name = "REGEX", value_parser = pattern)]
    pattern: Option<Regex>,
    /// The most rows to show; 0 shows all
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// The zone of times that name none, and of the output, such as Europe/Berlin or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = time::zone_named, allow_hyphen_values = true)]
    zone: Option<TimeZone>,
    /// The order in a date such as 01/02/2026
    #[arg(long, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// The decimal mark in a table's numbers
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
}

fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).case_insensitive(true).build()
}

/// Returns a remark for standard error, so that a `grep` after it cannot hide that rows are missing.
pub fn run(Cli { command }: Cli, output: &mut impl Write) -> Result<Option<String>> {
    let (Command::Metrics(options)
    | Command::Patterns(options)
    | Command::Timeline(options)
    | Command::Plot { options, .. }) = &command;
    let times = TimeReader::new(options.zone.clone(), options.dates);
    let moment = |text: &Option<String>| text.as_deref().map(|text| times.clone().argument(text)).transpose();
    let at = moment(&options.at)?;
    let period = moment(&options.since)?.unwrap_or(i64::MIN)..=moment(&options.until)?.unwrap_or(i64::MAX);
    let signals = input::read(&options.files, ReadOptions { times, decimal: options.decimal, period, at })?;
    let view = View::new(&signals, options.zone.clone(), options.pattern.clone(), options.limit);
    let page = match &command {
        Command::Metrics(_) => commands::metrics(&view),
        Command::Patterns(_) => commands::patterns(&view)?,
        Command::Timeline(_) => commands::timeline(&view),
        Command::Plot { output, .. } => commands::plot(&view, output.as_deref())?,
    };
    let remarks = signals.remarks.iter().map(|remark| format!("[{remark}]"));
    let text: String = page.lines.into_iter().chain(remarks).map(|line| line + "\n").collect();
    output.write_all(text.as_bytes())?;
    Ok((page.shown < page.total).then(|| {
        format!("[{} of {} rows are shown. Use --match REGEX, or --limit 0 for all.]", page.shown, page.total)
    }))
}
