//! The whole life of the helper that interprets one command. It has no files but those that it asks the server for.

use std::io;
use std::process::exit;
use std::sync::Arc;
use std::time::Duration;

use bashkit::{Bash, ExecOptions, ExecutionLimits, SessionLimits};
use rustix::process::{Resource, Rlimit};

use super::HOME;
use super::protocol::{Call, ScriptToRun, receive, send};
use super::remote_files::RemoteFilesystem;

const STACK: u64 = 64 << 20;
const MOST_OUTPUT: usize = 16 << 20;
/// The server ends a command long before this.
const LONGEST_RUN: Duration = Duration::from_secs(24 * 3600);
const CANNOT_RUN: u8 = 126;
const LOOK_FOR_SERVER_EVERY: Duration = Duration::from_millis(500);

/// `confine` is the system's part: it bounds this process's memory to so many bytes, and takes away what else it can.
pub fn run(confine: fn(u64) -> io::Result<()>) -> ! {
    let server = rustix::process::getppid();
    let started = receive::<ScriptToRun>().and_then(|(order, _)| {
        // With no new descriptor, there is no file and no socket.
        for resource in [Resource::Core, Resource::Nofile] {
            rustix::process::setrlimit(resource, Rlimit { current: Some(0), maximum: Some(0) })?;
        }
        confine(order.memory.saturating_add(STACK))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let work = move || exit(send(Call::Exit(runtime.block_on(interpret(order))), &[]).is_err().into());
        std::thread::Builder::new().stack_size(STACK as usize).spawn(work)
    });
    match started {
        Ok(thread) => {
            while !thread.is_finished() && rustix::process::getppid() == server {
                std::thread::sleep(LOOK_FOR_SERVER_EVERY);
            }
        }
        Err(error) => {
            print(format!("bash: the interpreter cannot be confined and started: {error}\n").as_bytes());
            send(Call::Exit(CANNOT_RUN), &[]).ok();
        }
    }
    exit(1)
}

fn print(bytes: &[u8]) {
    for piece in bytes.chunks(64 << 10) {
        send(Call::Output, piece).ok();
    }
}

async fn interpret(ScriptToRun { prelude, script, env, memory, disk }: ScriptToRun) -> u8 {
    // Time and memory bound a command. Counts of steps would only cut honest work short.
    let limits = ExecutionLimits {
        timeout: LONGEST_RUN,
        max_commands: usize::MAX,
        max_loop_iterations: usize::MAX,
        max_total_loop_iterations: usize::MAX,
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_live_intermediate_bytes: memory,
        max_stdout_bytes: MOST_OUTPUT,
        max_stderr_bytes: MOST_OUTPUT,
        ..ExecutionLimits::default()
    };
    let builder =
        Bash::builder().fs(Arc::new(RemoteFilesystem { disk })).username("user").hostname("virtual").env("HOME", HOME);
    let builder = builder.cwd("/workspace").limits(limits).session_limits(SessionLimits::unlimited());
    let builder = builder.max_memory(memory.try_into().unwrap_or(usize::MAX));
    let mut bash = env.into_iter().fold(builder, |builder, (name, value)| builder.env(name, value)).build();
    let options = ExecOptions::new()
        .streaming(Box::new(|output, errors| [output, errors].iter().for_each(|bytes| print(bytes.as_bytes()))));
    let outcome = async {
        bash.exec(&prelude).await?;
        bash.exec_with_options(&script, options).await
    };
    match outcome.await {
        Ok(result) => {
            if result.stdout_truncated || result.stderr_truncated {
                print(format!("\nbash: output beyond {} MiB was dropped\n", MOST_OUTPUT >> 20).as_bytes());
            }
            result.exit_code as u8
        }
        Err(error) => {
            print(format!("bash: {error}\n").as_bytes());
            if matches!(error, bashkit::Error::Parse { .. }) { 2 } else { 1 }
        }
    }
}
