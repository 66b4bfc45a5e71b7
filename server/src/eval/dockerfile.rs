//! A case's Dockerfile as a script, which builds it on top of the sandboxes' own base system.

use std::path::Path;

use anyhow::{bail, ensure};
use parse_dockerfile::{Command, Flag, Instruction, Source};
use sandbox_client::quoted;

/// The files of `environment` lie here until the script has copied those that it wants.
pub const CONTEXT: &str = "/opt/glovebox/context";

/// As Docker does it: a folder gives what is in it, and the target is a folder if it ends in a slash or is one.
const COPY: &str = r#"copy() {
  local target=$1 source; shift
  for source; do
    if [ -d "$source" ]; then mkdir -p "$target" && cp -R "$source"/. "$target"
    elif [ -n "$unpack" ] && [[ $source =~ \.(tar|tar\.gz|tgz|tar\.xz|tar\.bz2)$ ]]; then mkdir -p "$target" && tar -xf "$source" -C "$target"
    else mkdir -p "$(dirname "${target}x")" && cp "$source" "$target"; fi
  done
}"#;

#[derive(Clone)]
pub struct Build {
    pub script: String,
    pub work_dir: String,
    /// Shell code that sets the variables of `ENV`.
    pub exports: String,
}

/// Variables in it are still expanded.
fn word(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('`', "\\`"))
}

fn copy(options: &[Flag<'_>], sources: &[Source<'_>], target: &str, unpacks: bool) -> anyhow::Result<String> {
    ensure!(
        options.iter().all(|flag| flag.name.value != "from"),
        "`COPY --from` needs another image, which is not supported"
    );
    let mut script = String::new();
    for source in sources {
        script += &match source {
            Source::Path(path) if path.value.contains("://") => bail!("`ADD` of a URL is not supported"),
            Source::Path(path) => {
                // Its wildcards stay outside the quotes.
                let parts = Vec::from_iter(path.value.split('*').map(word)).join("*");
                format!("unpack={} copy {} {CONTEXT}/{parts}\n", if unpacks { "1" } else { "" }, word(target))
            }
            Source::HereDoc(text) => {
                format!("mkdir -p \"$(dirname {0})\"; printf %s {1} >{0}\n", word(target), quoted(&text.value))
            }
            _ => bail!("a source of `COPY` is not supported"),
        };
    }
    let mode = options.iter().find(|flag| flag.name.value == "chmod").and_then(|flag| flag.value.as_ref());
    Ok(script + &mode.map(|mode| format!("chmod -R {} {}\n", word(&mode.value), word(target))).unwrap_or_default())
}

pub fn translate(text: &str) -> anyhow::Result<Build> {
    let dockerfile = parse_dockerfile::parse(text)?;
    ensure!(dockerfile.stages().len() == 1, "a build of several stages is not supported");
    let mut build = Build {
        script: format!("set -e\n{COPY}\nmkdir -p {CONTEXT}\ncd /\n"),
        work_dir: "/".to_owned(),
        exports: String::new(),
    };
    for instruction in &dockerfile.instructions {
        build.script += &match instruction {
            Instruction::Workdir(folder) => {
                build.work_dir = Path::new(&build.work_dir).join(&*folder.arguments.value).display().to_string();
                ensure!(!build.work_dir.contains('$'), "a variable in `WORKDIR` is not supported");
                format!("mkdir -p {0} && cd {0}\n", quoted(&build.work_dir))
            }
            Instruction::Copy(step) => copy(&step.options, &step.src, &step.dest.value, false)?,
            Instruction::Add(step) => copy(&step.options, &step.src, &step.dest.value, true)?,
            Instruction::Arg(step) => format!("export {}\n", step.arguments.value),
            Instruction::Env(step) => {
                let export = match step
                    .arguments
                    .value
                    .split_once(char::is_whitespace)
                    .filter(|(name, _)| !name.contains('='))
                {
                    Some((name, value)) => format!("export {name}={}\n", word(value.trim())),
                    None => format!("export {}\n", step.arguments.value),
                };
                build.exports.push_str(&export);
                export
            }
            Instruction::Run(step) => match (&step.arguments, &step.here_docs[..]) {
                (Command::Exec(words), _) => {
                    Vec::from_iter(words.value.iter().map(|word| quoted(&word.value))).join(" ") + "\n"
                }
                (Command::Shell(code), []) => {
                    let lines = code.value.lines().filter(|line| !line.trim_start().starts_with('#'));
                    format!("bash -c {}\n", quoted(&Vec::from_iter(lines).join("\n")))
                }
                (Command::Shell(code), [input]) if code.value.trim().is_empty() => {
                    format!("bash -ec {}\n", quoted(&input.value))
                }
                _ => bail!("this form of `RUN` is not supported"),
            },
            // A sandbox has one user, and starts no program by itself.
            _ => continue,
        };
    }
    if build.work_dir == "/" {
        "/workspace".clone_into(&mut build.work_dir);
    }
    build.script.push_str(&format!("rm -rf {CONTEXT}\n"));
    Ok(build)
}
