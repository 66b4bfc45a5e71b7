//! One command in the interpreter. It has a thread of its own, because the interpreter rarely yields.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bashkit::{Bash, ExecOptions, ExecutionLimits, InMemoryFs, SessionLimits};
use secrecy::ExposeSecret;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Command, Error, Exit, Notice, OutputSink, lock};

pub const HOME: &str = "/home/user";
/// The interpreter recurses as deep as its own limits allow. Only what is used takes memory.
const STACK: usize = 64 << 20;
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RUN: Duration = Duration::from_secs(3600);
const MOST_OUTPUT: usize = 16 << 20;

/// Output on its way from the thread.
#[derive(Default)]
struct Mailbox {
    /// With the number of bytes that found no room.
    unread: Mutex<(Vec<u8>, u64)>,
    arrived: Notify,
}

impl Mailbox {
    fn post(&self, bytes: &[u8]) {
        let (unread, lost) = &mut *lock(&self.unread);
        let (kept, rest) = bytes.split_at(bytes.len().min(MOST_OUTPUT - unread.len()));
        unread.extend_from_slice(kept);
        *lost += rest.len() as u64;
        self.arrived.notify_one();
    }

    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.unread).0)
    }
}

/// Dropping it ends the command.
struct Brake {
    /// The interpreter looks at this between commands.
    flag: Arc<AtomicBool>,
    /// This ends a `sleep`.
    _wait: DropGuard,
}

impl Drop for Brake {
    fn drop(&mut self) {
        self.flag.store(true, Ordering::Relaxed);
    }
}

pub struct Running {
    mailbox: Arc<Mailbox>,
    brake: Brake,
    code: oneshot::Receiver<Option<u8>>,
}

/// Time and memory bound a command. The interpreter's counts of steps would only cut honest work short.
fn limits(memory: u64) -> ExecutionLimits {
    ExecutionLimits {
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
    }
}

/// `held` is dropped when the thread ends, however long that takes.
pub fn start(
    command: Command,
    files: Arc<InMemoryFs>,
    memory: u64,
    held: impl Send + 'static,
) -> Result<Running, Error> {
    if !command.secrets.sealed.is_empty() {
        return Err(Error::Unsupported("sealed credentials"));
    }
    if command.script.contains('\0') {
        return Err(Error::NulInCommand);
    }
    let builder = Bash::builder().fs(files).username("user").hostname("virtual").cwd("/workspace").env("HOME", HOME);
    let builder = builder.limits(limits(memory)).session_limits(SessionLimits::unlimited());
    let builder = builder.max_memory(memory.try_into().unwrap_or(usize::MAX));
    let bash = command
        .env
        .iter()
        .fold(builder, |bash, (name, value)| bash.env(name.to_string(), value.expose_secret()))
        .build();
    let (mailbox, wait, (sender, code)) = (Arc::<Mailbox>::default(), CancellationToken::new(), oneshot::channel());
    let brake = Brake { flag: bash.cancellation_token(), _wait: wait.clone().drop_guard() };
    let running = Running { mailbox: mailbox.clone(), brake, code };
    let work = move || {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_time().build() else { return };
        let interpreted = interpret(bash, &command.prelude, &command.script, mailbox);
        let code = runtime.block_on(wait.run_until_cancelled(interpreted)).flatten();
        drop((runtime, held));
        sender.send(code).ok();
    };
    std::thread::Builder::new().name("virtual-shell".into()).stack_size(STACK).spawn(work).map_err(Error::failed)?;
    Ok(running)
}

async fn interpret(mut bash: Bash, prelude: &str, script: &str, mailbox: Arc<Mailbox>) -> Option<u8> {
    let posted = mailbox.clone();
    let options = ExecOptions::new().streaming(Box::new(move |output, errors| {
        [output, errors].iter().filter(|bytes| !bytes.is_empty()).for_each(|bytes| posted.post(bytes.as_bytes()));
    }));
    let outcome = async {
        bash.exec(prelude).await?;
        bash.exec_with_options(script, options).await
    };
    match outcome.await {
        Ok(result) => {
            if result.stdout_truncated || result.stderr_truncated {
                mailbox.post(format!("\nbash: output beyond {} MiB was dropped\n", MOST_OUTPUT >> 20).as_bytes());
            }
            Some(result.exit_code as u8)
        }
        Err(bashkit::Error::Cancelled) => None,
        Err(error) => {
            mailbox.post(format!("bash: {error}\n").as_bytes());
            Some(if matches!(error, bashkit::Error::Parse { .. }) { 2 } else { 1 })
        }
    }
}

impl Running {
    pub async fn attend(self, output: OutputSink<'_>, stops: [&CancellationToken; 2]) -> Result<Exit, Error> {
        let Self { mailbox, brake, mut code } = self;
        let mut stopping = std::pin::pin!(async {
            tokio::select! {
                () = stops[0].cancelled() => {}
                () = stops[1].cancelled() => {}
            }
            drop(brake);
            tokio::time::sleep(STOP_TIMEOUT).await;
        });
        let code = loop {
            tokio::select! {
                            () = mailbox.arrived.notified() => { output(&mailbox.take());
            // In a flood more has always arrived, and the caller's clock may share this task.
            tokio::task::yield_now().await; }
                            code = &mut code => break code.map_err(|_| Error::failed("the interpreter failed"))?,
                            () = &mut stopping => return Err(Error::OutcomeUnknown),
                        }
        };
        output(&mailbox.take());
        let bytes = lock(&mailbox.unread).1;
        Ok(Exit { code, notices: Vec::from_iter((bytes > 0).then_some(Notice::OutputLost { bytes })) })
    }
}
