//! Which system a CLI was built for. The kernel's own word for a wrong one is "not found" or "exec format error".

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use elf::abi::{EI_NIDENT, EM_AARCH64, EM_X86_64, PT_INTERP};
use elf::endian::LittleEndian;
use elf::file::{Class, FileHeader};
use elf::segment::SegmentTable;
use sandbox_client::quoted;

const HEADER: u64 = 64 << 10;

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

fn linux_program(start: &[u8]) -> Option<Program> {
    // The section headers lie at the file's end, so only the first two parts are read.
    let identity = elf::file::parse_ident::<LittleEndian>(start.get(..EI_NIDENT)?).ok()?;
    let header = FileHeader::parse_tail(identity, &start[EI_NIDENT..]).ok()?;
    let machine = match (header.class, header.e_machine) {
        (Class::ELF64, EM_X86_64) => "x86_64",
        (Class::ELF64, EM_AARCH64) => "aarch64",
        _ => return None,
    };
    let from = |offset: u64| start.get(usize::try_from(offset).ok()?..);
    let segments = SegmentTable::new(header.endianness, header.class, from(header.e_phoff).unwrap_or_default());
    let loader = segments.iter().take(header.e_phnum.into()).find(|segment| segment.p_type == PT_INTERP);
    let loader = loader.and_then(|segment| CStr::from_bytes_until_nul(from(segment.p_offset)?).ok()?.to_str().ok());
    Some(Program::Linux { machine, loader: loader.map(str::to_owned) })
}

impl Program {
    pub fn at(path: &Path) -> Self {
        let mut start = Vec::new();
        File::open(path).and_then(|file| file.take(HEADER).read_to_end(&mut start)).ok();
        Self::of(&start)
    }

    pub fn of(start: &[u8]) -> Self {
        match start[..] {
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => Self::Foreign("macOS"),
            [b'M', b'Z', ..] if !start.starts_with(b"MZqFpD") => Self::Foreign("Windows"),
            _ => linux_program(start).unwrap_or(Self::Other),
        }
    }

    /// Shell code for a sandbox, which prints why the program cannot run there, or else nothing.
    pub fn incompatibility_script(&self, name: &str) -> String {
        let name = quoted(name);
        let advice = "Give `clis` its build for Linux on";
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
        format!(r#"why=$({}); [ -z "$why" ] || {replace}"#, self.incompatibility_script(name))
    }
}
