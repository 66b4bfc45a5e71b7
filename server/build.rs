//! Builds `triage`, which the server carries inside itself and puts into sandboxes.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // The migrations are embedded too, and Cargo would not notice a new one.
    for input in ["migrations", "triage/src", "triage/Cargo.toml", "text", "Cargo.toml", "Cargo.lock"] {
        println!("cargo:rerun-if-changed=../{input}");
    }
    let own = env::var("TARGET")?;
    if env::var("PROFILE")? == "debug" && own.ends_with("linux-gnu") {
        // Each command starts this program, and relocating an unoptimised one takes as long as the command.
        println!("cargo:rustc-link-arg-bins=-no-pie");
    }
    let own_program = build(&own)?;
    // On another system, sandboxes still run Linux. Rust can link for musl by itself, if it has that target.
    let linux = format!("{}-unknown-linux-musl", env::var("CARGO_CFG_TARGET_ARCH")?);
    let linux_program =
        if !own.contains("linux") && is_installed(&linux)? { build(&linux)? } else { own_program.clone() };
    println!("cargo:rustc-env=TRIAGE_FOR_THIS_MACHINE={}", own_program.display());
    println!("cargo:rustc-env=TRIAGE_FOR_SANDBOXES={}", linux_program.display());
    Ok(())
}

fn is_installed(target: &str) -> Result<bool> {
    let printed = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", target]).output()?;
    Ok(Path::new(String::from_utf8(printed.stdout)?.trim()).is_dir())
}

fn build(target: &str) -> Result<PathBuf> {
    let is_release = env::var("PROFILE")? == "release";
    // Beside the profile's own folders, so that it outlasts a change of the server's features or flags.
    let folder =
        PathBuf::from(env::var("OUT_DIR")?).ancestors().nth(3).ok_or("OUT_DIR is too short")?.join("triage-build");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .args(["rustc", "--locked", "--package=triage", "--bin=triage", "--target", target, "--target-dir"])
        .arg(&folder);
    cargo.args(is_release.then_some("--release")).args(["--", "-Cstrip=symbols"]);
    if target.contains("linux") {
        // Static, so that it runs on any base system.
        cargo.arg("-Ctarget-feature=+crt-static");
    }
    if target != env::var("TARGET")? {
        cargo.arg("-Clinker=rust-lld").env_remove("CARGO_ENCODED_RUSTFLAGS");
    }
    match cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").status()?.success() {
        true => Ok(folder.join(target).join(if is_release { "release" } else { "debug" }).join("triage")),
        false => {
            Err("triage was not built. If its link failed, install the static C library, such as Fedora's glibc-static"
                .into())
        }
    }
}
