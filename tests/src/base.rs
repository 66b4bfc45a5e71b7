//! A small root filesystem that its user owns, made from this machine's programs.

use std::path::Path;
use std::process::Command;

use crate::process::run;

const PROGRAMS: &str = "bash cat cp find git id ls mkdir mv python3 readlink rm sha256sum sleep stat tar touch";

/// Builds it at `root`. Python is there only as a file to delete.
pub fn build(root: &Path) {
    build_with(root, PROGRAMS);
}

pub fn build_with(root: &Path, programs: &str) {
    let script = format!(
        r#"set -e
        mkdir -p "$1"/usr/{{bin,lib,lib64}} "$1/etc"; cd "$1"; ln -s usr/bin usr/lib usr/lib64 .
        echo 'a base for tests' > etc/motd
        for name in {programs}; do cp "/usr/bin/$name" usr/bin; done
        ldd usr/bin/* | grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u | while read -r library; do
          mkdir -p ".$(dirname "$library")"; cp "$library" ".$library"
        done"#
    );
    run(Command::new("bash").args(["-c", &script, "bash"]).arg(root));
}
