//! Child processes: tools, hooks and MCP servers. None outlives its owner, or inherits the host's stdio.

mod capture;
mod group;
pub(crate) mod sandbox;

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

pub(crate) use capture::Capture;
pub(crate) use group::Group;
use mm_agent_file::Env;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use crate::turn::Frame;

/// How long to read on after a command has exited, since a job that it left behind may hold its pipes for ever.
const DRAIN: Duration = Duration::from_millis(100);
pub(crate) const SHELL: &str = if cfg!(unix) { "/bin/sh" } else { "sh" };

/// A command with piped stdio and exactly this environment.
pub(crate) fn command(program: &Path, cwd: &Path, env: &Env) -> Command {
    let mut command = Command::new(program);
    command.current_dir(cwd).env_clear().envs(env).env("PWD", cwd);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A command that has ended.
pub(crate) struct Ran {
    /// `None` if it ran out of time.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    pub fn ending(&self) -> String {
        self.status.map_or("[timed out]".into(), |status| format!("[{status}]"))
    }
}

impl Frame<'_> {
    /// A shell script, to run in `cwd`.
    pub fn shell_command(&self, script: &str, cwd: &Path) -> Command {
        let mut command = command(Path::new(SHELL), cwd, &self.agent.child_env);
        command.args(["-c", "--", script]);
        if let Some(dir) = self.agent.definition.file.as_deref().and_then(Path::parent) {
            command.env("MM_AGENT_DIR", dir);
        }
        command
    }

    /// A script from the definition, which was written in `agent_dir`.
    pub fn own_command(&self, script: &str, agent_dir: &Path) -> Command {
        let mut command = self.shell_command(script, self.turn.session.workspace.trusted_dir());
        command.env("MM_AGENT_DIR", agent_dir);
        command
    }

    /// Runs a command to its end, keeping at most `max_bytes` of each output. Dropping the future kills it.
    pub async fn execute(
        &self,
        command: Command,
        input: &str,
        max_bytes: usize,
        limit: Option<Duration>,
    ) -> Result<Ran, String> {
        let session = self.turn.session;
        let failed = |error| format!("the command could not run: {error}");
        let (mut group, mut stdin, mut stdout, mut stderr) =
            Group::spawn(command, &session.runtime.chores).map_err(failed)?;
        let (mut out, mut err) = (Capture::new(max_bytes), Capture::new(max_bytes));
        let status = {
            // A command need not read its input, so a failed write is no fault.
            let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
            let mut pipes = std::pin::pin!(futures::future::maybe_done(async {
                tokio::join!(feed, out.read(&mut stdout), err.read(&mut stderr));
            }));
            let exit = async {
                tokio::select! {
                    status = group.wait() => status,
                    () = &mut pipes => group.wait().await,
                }
            };
            let status =
                timeout(limit.unwrap_or(Duration::MAX), exit).await.ok().transpose().map_err(failed)?;
            if status.is_some() {
                drop(timeout(DRAIN, pipes).await);
            }
            status
        };
        if status.is_some() && group.has_survivors().await {
            // With nobody reading, the job would die at its next line of output.
            tokio::spawn(async move { tokio::join!(discard(stdout), discard(stderr)) });
            session.workspace.keep_background_job(group);
        }
        Ok(Ran { status, stdout: out.into_text(), stderr: err.into_text() })
    }
}

async fn discard(mut pipe: impl AsyncRead + Unpin) {
    drop(tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await);
}
