//! A command in a container.

use bollard::container::LogOutput;
use bollard::exec::{CreateExecOptions, StartExecResults};
use futures_util::{StreamExt, future};
use tokio_util::sync::CancellationToken;

use super::container::Container;
use super::engine::tolerate;
use crate::supervised::{Piece, Supervised};
use crate::{Command, Error, Exit, OutputSink, Result};

/// Kills every process that no other running command accounts for, by descent, by its mark, or by being older
/// than this one. So clearing one's environment or leaving one's session is no escape. A process that the engine
/// started has the parent 0.
/// It forks nothing, and so works at the limit on processes.
const SWEEP: &str = r#"parent() {
  local stat
  IFS= read -r -d '' stat </proc/$1/stat
  set -- ${stat##*) }
  state=$1 up=$2 born=${20}
}
top() {
  local hops=0
  top=$1
  while parent $top; ((up > 1 && hops++ < 4096)); do top=$up; done
}
is_anothers() {
  local variable
  top $1
  [ "$up" = 0 ] && { [ $top != $$ ]; return; }
  [[ $running && $born ]] && ((born < began)) && return
  while IFS= read -r -d '' variable; do
    [[ $variable == GLOVEBOX_COMMAND=* && $running == *" ${variable#*=} "* ]] && return
  done </proc/$1/environ
  return 1
}
sweep() {
  local round=0 found=1 path pid running killed word
  parent $$
  began=$born ended=0
  while ((found && round++ < 1000)); do
    found=0 running=
    for path in /proc/[0-9]*; do
      pid=${path#/proc/}
      parent $pid
      [[ $up = 0 && $pid != $$ ]] || continue
      while IFS= read -r -d '' word; do ((${#word} == ${#mark})) && running+=" $word "; done <$path/cmdline
    done
    for path in /proc/[0-9]*; do
      pid=${path#/proc/}
      case $pid in 1 | $$ | $BASHPID | "$watcher") continue ;; esac
      parent $pid
      # A zombie may be the first of threads that live on.
      [[ $state = Z && $killed == *" $pid "* ]] && continue
      is_anothers $pid || ! kill -KILL $pid && continue
      found=1
      [[ $killed == *" $pid "* ]] || killed+=" $pid " ended=$((ended + 1))
    done
  done
}"#;

impl Container {
    pub(super) async fn execute(
        &self,
        command: &Command,
        output: OutputSink<'_>,
        stop: &CancellationToken,
    ) -> Result<Exit> {
        let api = &self.engine.api;
        let supervised = Supervised::new(command)?;
        let _in_use = self.engine.mark_in_use(&self.name).await;
        let options = CreateExecOptions {
            cmd: Some(supervised.argv(SWEEP).into()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..CreateExecOptions::default()
        };
        let exec = match tolerate(&[404, 409], api.create_exec(&self.name, options.clone()).await)? {
            Some(exec) => exec,
            None => {
                self.inspect().await?;
                api.start_container(&self.name, None).await?;
                api.create_exec(&self.name, options).await?
            }
        };
        let StartExecResults::Attached { output: frames, input } = api.start_exec(&exec.id, None).await? else {
            return Err(Error::Protocol("the command is not attached".into()));
        };
        let pieces = frames.take_while(|frame| future::ready(frame.is_ok())).map(|frame| match frame {
            Ok(LogOutput::StdErr { message }) => Piece::Report(message),
            other => Piece::Output(other.map(LogOutput::into_bytes).unwrap_or_default()),
        });
        match supervised.run_supervised(input, pieces, output, stop).await {
            Some(exit) => Ok(exit),
            // With the supervisor gone, only this is sure to end what the command started.
            None => {
                self.engine.stop(&self.name).await.ok();
                Err(Error::OutcomeUnknown)
            }
        }
    }
}
