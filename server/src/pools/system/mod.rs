//! The one boundary between Linux and other systems. Both sides offer the same names.

#[cfg_attr(all(target_os = "linux", feature = "linux"), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", feature = "linux")), path = "other_os.rs")]
mod current;

use sandbox_client::virtual_shell;

pub use self::current::{EmbeddedHost, HostOptions, own_program, serve_host};

/// Does not return if this process was started as a sandbox host's launcher, or as a virtual shell's interpreter.
pub fn become_helper_if_asked() {
    current::become_launcher_if_asked();
    if std::env::args_os().nth(1).is_some_and(|first| first == virtual_shell::INTERPRETER_SUBCOMMAND) {
        virtual_shell::run_interpreter(current::confine_interpreter);
    }
}
