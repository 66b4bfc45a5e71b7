use schemars::JsonSchema;
use serde::Deserialize;

use super::capture::for_model;
use super::line_range::{LineCounter, LineRange, remark};
use super::selection::{Glob, MOST_RESULTS, SkippedFiles, nothing_picked};
use super::{ToolCall, ToolSpec};
use crate::event::Outcome;
use crate::sandbox::{EntryKind, Result, SandboxHandle};

#[derive(Deserialize, JsonSchema)]
struct Input {
    pattern: String,
    path: Option<String>,
    offset: Option<usize>,
}

pub fn spec() -> ToolSpec {
    let description = "List the files and folders that match a glob, such as *.log or src/**/*.{py,txt}.";
    ToolSpec::in_sandbox("find", description, |input, sandbox, call| Box::pin(run(input, sandbox, call))).read_only()
}

async fn run(input: Input, sandbox: &SandboxHandle<'_>, call: &ToolCall<'_>) -> Result<Outcome> {
    let tree = sandbox.tree(input.path.as_deref().unwrap_or_default(), &call.turn.stop).await?;
    let glob = match Glob::new(&input.pattern, &tree) {
        Ok(glob) => glob,
        Err(error) => return Ok(Outcome::failure(error)),
    };
    let mut window = LineRange::new(input.offset, Some(MOST_RESULTS));
    let mut total = LineCounter::default();
    let mut skipped_files = SkippedFiles::default();
    for entry in &tree.entries {
        if glob.picks(entry) {
            let name = tree.name_of(&entry.path).replace('\n', "␊");
            let line = format!("{name}{}\n", if entry.kind.is_folder() { "/" } else { "" });
            total.count(&line);
            window.push(&line);
        }
        if entry.kind == EntryKind::LinkToFolder && !glob.leaves_out_a_folder_of(entry) {
            skipped_files.add(tree.name_of(&entry.path), EntryKind::LINK_TO_FOLDER);
        }
    }
    let mut outcome = match total.is_zero() {
        true => Outcome::success(nothing_picked(&input.pattern, &tree)),
        false => window.into_outcome("Names", &total, str::to_owned),
    };
    tree.git_remark().filter(|_| total.is_zero()).inspect(|text| remark(&mut outcome, text));
    skipped_files.remark(&tree).inspect(|text| remark(&mut outcome, text));
    Ok(Outcome { output: for_model(&outcome.output, &sandbox.redactor().await?), ..outcome })
}
