//! `grep` and `find`. They only read, so they get no credentials and no checkpoint.

use std::sync::Arc;

use async_trait::async_trait;
use sandbox_client::quoted;
use serde::Deserialize;
use serde_json::{Value, json};

use super::bash::run_script;
use super::{Kit, SandboxTool, object};
use crate::agent::{CallContext, Manner};
use crate::event::Outcome;
use crate::model::ToolSpec;
use crate::workspace::{Effect, Open, WorkspaceError};

const TIMEOUT_SECONDS: u64 = 60;
const MOST_RESULTS: usize = 500;

#[derive(Deserialize)]
pub struct Input {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

impl Input {
    /// Never taken for an option.
    fn place(&self, kit: &Kit) -> String {
        let on_the_machine = kit.workspace.project().is_ok_and(|project| !project.can().isolated);
        match self.path.as_deref().unwrap_or(".") {
            // There the sources are links, which a search follows only if it is given them.
            "." | "./" | "/workspace" | "/workspace/" if on_the_machine => "./*".to_owned(),
            path if on_the_machine && path.starts_with("/workspace/") => quoted(&path.replacen("/workspace", ".", 1)),
            path if path.starts_with("~/") => format!("~/{}", quoted(&path[2..])),
            path if path.starts_with(['/', '.']) => quoted(path),
            path => quoted(&format!("./{path}")),
        }
    }
}

/// `failure` is the lowest exit code with which the program means an error.
async fn search(
    kit: &Kit,
    sandbox: &Open<'_>,
    call: &CallContext<'_>,
    program: String,
    failure: u8,
) -> Result<Outcome, WorkspaceError> {
    let script = format!(
        "{program} | sed -E 's|^\\./||; s/^(.{{400}}).+/\\1…/; {}{{s/.*/[More is not shown; narrow the search.]/; q}}'\n\
         code=${{PIPESTATUS[0]}}; ((code < {failure} || code == 141))",
        MOST_RESULTS + 1
    );
    let outcome = run_script(kit, sandbox, call, &script, TIMEOUT_SECONDS, false).await?;
    Ok(Outcome { exit_code: None, ..outcome })
}

pub struct Grep(pub Arc<Kit>);

#[async_trait]
impl SandboxTool for Grep {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        ToolSpec {
            name: "grep",
            description: "Search text files for a Perl-style regular expression. `glob` picks file names.",
            parameters: object(
                json!({ "pattern": text, "path": text, "glob": text, "ignore_case": { "type": "boolean" } }),
                &["pattern"],
            ),
        }
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    fn effect(&self, _: &Input) -> Effect {
        Effect::None
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        let (case, glob) = (
            if input.ignore_case { "i" } else { "" },
            input.glob.as_deref().and_then(|glob| glob.rsplit('/').next()).unwrap_or("*"),
        );
        let program = format!(
            "grep -rnHIP{case} -D skip --exclude-dir=.git --include={} -e {} {}",
            quoted(glob),
            quoted(&input.pattern),
            input.place(&self.0)
        );
        search(&self.0, sandbox, call, program, 2).await
    }
}

pub struct Find(pub Arc<Kit>);

#[async_trait]
impl SandboxTool for Find {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        ToolSpec {
            name: "find",
            description: "List the files whose names match a glob, such as *.log.",
            parameters: object(json!({ "pattern": text, "path": text }), &["pattern"]),
        }
    }

    fn manner(&self, _: &Value) -> Manner {
        Manner::Reads
    }

    fn effect(&self, _: &Input) -> Effect {
        Effect::None
    }

    async fn run(&self, input: &Input, sandbox: &Open<'_>, call: &CallContext<'_>) -> Result<Outcome, WorkspaceError> {
        let test = match input.pattern.replace("**/", "*") {
            pattern if pattern.contains('/') => {
                format!("-path {}", quoted(&format!("*/{}", pattern.trim_start_matches(['.', '/']))))
            }
            pattern => format!("-name {}", quoted(&pattern)),
        };
        search(
            &self.0,
            sandbox,
            call,
            format!("find -H {} -name .git -prune -o {test} -print", input.place(&self.0)),
            1,
        )
        .await
    }
}
