//! Which system a CLI was built for. The kernel's own word for a misfit is "not found" or "exec format error".

use std::fs::File;
use std::io::Read;
use std::path::Path;

use sandbox_client::quoted;

const HEADER: u64 = 64 << 10;
const PT_INTERP: u64 = 3;

pub enum Program {
    /// The machine as bash's `$HOSTTYPE` has it, and the loader that it needs.
    Linux {
        machine: &'static str,
        loader: Option<String>,
    },
    Foreign(&'static str),
    /// Such as a script.
    Other,
}

/// A little-endian number.
fn number(bytes: &[u8], at: u64, width: usize) -> Option<u64> {
    let field = bytes.get(usize::try_from(at).ok()?..)?.get(..width)?;
    Some(field.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

fn loader(elf: &[u8]) -> Option<String> {
    let (table, size, count) = (number(elf, 32, 8)?, number(elf, 54, 2)?, number(elf, 56, 2)?);
    let entry = (0..count)
        .filter_map(|index| table.checked_add(index * size))
        .find(|at| number(elf, *at, 4) == Some(PT_INTERP))?;
    let path = elf.get(usize::try_from(number(elf, entry + 8, 8)?).ok()?..)?.split(|byte| *byte == 0).next()?;
    String::from_utf8(path.to_vec()).ok()
}

impl Program {
    pub fn at(path: &Path) -> Self {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(HEADER).read_to_end(&mut start)).ok();
        match start[..] {
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => match number(&start, 18, 2) {
                Some(62) => Self::Linux { machine: "x86_64", loader: loader(&start) },
                Some(183) => Self::Linux { machine: "aarch64", loader: loader(&start) },
                _ => Self::Other,
            },
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => Self::Foreign("macOS"),
            [b'M', b'Z', ..] if !start.starts_with(b"MZqFpD") => Self::Foreign("Windows"),
            _ => Self::Other,
        }
    }

    /// Shell code for a sandbox, which prints why the program cannot run there, or else nothing.
    pub fn misfit_script(&self, name: &str) -> String {
        let (name, advice) = (quoted(name), "Give `clis` its build for Linux on");
        let say =
            |built_for: &str| format!(r#"echo {name} "is built for" {}. '{advice}' "$HOSTTYPE.""#, quoted(built_for));
        match self {
            Self::Foreign(system) => say(system),
            Self::Linux { machine, loader } => {
                let lacks = loader.as_ref().map_or(":".to_owned(), |loader| {
                    format!(
                        "[ -e {0} ] || echo {name} needs {0}, 'which the sandbox lacks. Give `clis` a static build.'",
                        quoted(loader)
                    )
                });
                format!(r#"if [ "$HOSTTYPE" != {machine} ]; then {}; else {lacks}; fi"#, say(machine))
            }
            Self::Other => ":".to_owned(),
        }
    }

    /// Shell code that replaces a program that cannot run with one that says why.
    pub fn explaining_script(&self, folder: &str, name: &str) -> String {
        let path = quoted(&format!("{folder}/{name}"));
        let replace = format!(r#"printf '#!/bin/bash\necho %q >&2; exit 126\n' "$why" >{path}"#);
        format!(r#"why=$({}); [ -z "$why" ] || {replace}"#, self.misfit_script(name))
    }
}
