//! The transport to a child process: one message a line on its stdin and stdout.

use std::ffi::OsString;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::Transport;
use super::lines::{self, Lines};
use crate::connection::Connection;
use crate::start::Machine;
use crate::{Agent, Definition, Error, Result, Source, Start, lock};

const STDERR_TAIL: usize = 8 << 10;
const TERMINATE_AFTER: Duration = Duration::from_secs(5);
#[cfg(unix)]
const KILL_AFTER: Duration = Duration::from_secs(2);
/// How long to read on after the exit, since a grandchild may hold the pipes open.
const DRAIN: Duration = Duration::from_millis(500);

type StderrSink = Box<dyn FnMut(&[u8]) + Send>;

/// A [`Start`] by way of a child process.
pub struct Process {
    program: Option<OsString>,
    args: Vec<OsString>,
    inherits_env: bool,
    env: Vec<(OsString, OsString)>,
    on_stderr: StderrSink,
}

impl Agent {
    /// Starts `mm` on an agent file or a [`Definition`].
    pub fn start(source: impl Into<Source>) -> Start<Process> {
        let Source { file, definition } = source.into();
        let mm = std::env::var_os("MM_BIN").filter(|path| !path.is_empty()).unwrap_or("mm".into());
        let config = file.into_iter().flat_map(|file| ["-config".into(), file.into()]);
        Self::spawn([mm, "-acp".into()].into_iter().chain(config)).definition(definition)
    }

    /// Starts any ACP agent, such as `["goose", "acp"]`.
    pub fn spawn(command: impl IntoIterator<Item: Into<OsString>>) -> Start<Process> {
        let mut words = command.into_iter().map(Into::into);
        let process = Process {
            program: words.next(),
            args: words.collect(),
            inherits_env: true,
            env: Vec::new(),
            on_stderr: Box::new(|_| {}),
        };
        Start::new(process, Definition::new())
    }
}

impl Start<Process> {
    /// The `mm` to run, in place of `MM_BIN` or the one on `PATH`.
    pub fn mm(mut self, program: impl Into<OsString>) -> Self {
        self.via.program = Some(program.into());
        self
    }

    /// Sets a variable for the process.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.via.env.push((name.into(), value.into()));
        self
    }

    /// Gives the process only the variables set with `env`.
    pub fn env_clear(mut self) -> Self {
        self.via.inherits_env = false;
        self
    }

    /// Gets the process's stderr, which has its log and the progress of downloads. It must not block.
    pub fn on_stderr(mut self, sink: impl FnMut(&[u8]) + Send + 'static) -> Self {
        self.via.on_stderr = Box::new(sink);
        self
    }
}

impl IntoFuture for Start<Process> {
    type Output = Result<Agent>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.options.start(Machine::Local, async { self.via.connect() }).boxed()
    }
}

impl Process {
    fn connect(self) -> Result<Arc<Connection>> {
        let program = self.program.ok_or_else(|| Error::Start("the command is empty".into()))?;
        let mut command = Command::new(&program);
        if !self.inherits_env {
            command.env_clear();
        }
        command.args(self.args).envs(self.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, the agent outlives a Ctrl-C that the program handles.
        #[cfg(unix)]
        command.process_group(0);

        let mut child = command.spawn().map_err(|cause| {
            let is_missing = cause.kind() == io::ErrorKind::NotFound && program == "mm";
            let mend = if is_missing { "; put it on PATH, or set MM_BIN" } else { "" };
            Error::Start(format!("cannot start {}: {cause}{mend}", program.display()))
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::Start(format!("{} has no pipes", program.display())));
        };
        let tail = Arc::default();
        Ok(Connection::over(|outbox| Running {
            child,
            stdout: Lines::new(stdout),
            writer: AbortOnDropHandle::new(tokio::spawn(lines::write(outbox, stdin))),
            stderr: AbortOnDropHandle::new(tokio::spawn(drain(stderr, Arc::clone(&tail), self.on_stderr))),
            tail,
            read_until: None,
        }))
    }
}

async fn drain(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>, mut sink: StderrSink) {
    let mut buffer = vec![0; STDERR_TAIL];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        // The panic hook has reported a panic, and the agent must not lose its stderr over it.
        drop(catch_unwind(AssertUnwindSafe(|| sink(&buffer[..count]))));
        let mut tail = lock(&tail);
        tail.extend(&buffer[..count]);
        let excess = tail.len().saturating_sub(STDERR_TAIL);
        tail.drain(..excess);
    }
}

struct Running {
    child: Child,
    stdout: Lines<ChildStdout>,
    writer: AbortOnDropHandle<io::Result<()>>,
    stderr: AbortOnDropHandle<()>,
    tail: Arc<Mutex<Vec<u8>>>,
    /// Set once the process has exited or closed its input.
    read_until: Option<Instant>,
}

impl Transport for Running {
    async fn receive(&mut self) -> Result<Vec<u8>> {
        if let Some(line) = self.next_line().await {
            return line;
        }
        // With either pipe gone the agent is of no use, and its exit says more than EPIPE does.
        self.writer.abort();
        let exit = self.end().await;
        let how = exit.as_ref().map_or_else(ToString::to_string, ToString::to_string);
        Err(Error::Exited {
            message: format!("the agent ended ({how})"),
            status: exit.ok().and_then(|exit| exit.code()),
            stderr: String::from_utf8_lossy(&lock(&self.tail)).into(),
        })
    }

    async fn close(mut self) {
        drop(self.end().await);
    }
}

impl Running {
    async fn next_line(&mut self) -> Option<Result<Vec<u8>>> {
        if self.read_until.is_none() {
            tokio::select! {
                biased;
                line = self.stdout.next() => return line,
                _ = self.child.wait() => {}
                _ = &mut self.writer => {}
            }
        }
        let deadline = *self.read_until.get_or_insert_with(|| Instant::now() + DRAIN);
        timeout_at(deadline, self.stdout.next()).await.ok()?
    }

    /// Waits for the exit that the end of its input asks for, and then insists.
    async fn end(&mut self) -> io::Result<ExitStatus> {
        let discard = self.stdout.discard().then(|()| std::future::pending());
        let exit = tokio::select! {
            exit = stop(&mut self.child) => exit,
            never = discard => never,
        };
        if !self.stderr.is_finished() {
            drop(timeout(DRAIN, &mut self.stderr).await);
        }
        exit
    }
}

async fn stop(child: &mut Child) -> io::Result<ExitStatus> {
    if let Ok(exit) = timeout(TERMINATE_AFTER, child.wait()).await {
        return exit;
    }
    #[cfg(unix)]
    {
        signal_group(child, libc::SIGTERM);
        if let Ok(exit) = timeout(KILL_AFTER, child.wait()).await {
            return exit;
        }
        signal_group(child, libc::SIGKILL);
    }
    child.kill().await?;
    child.wait().await
}

#[cfg(unix)]
fn signal_group(leader: &Child, signal: libc::c_int) {
    if let Some(group) = leader.id().and_then(|id| id.try_into().ok()) {
        // SAFETY: `killpg` takes no pointer. A child has an id only until it is reaped, so the group is still ours.
        unsafe { libc::killpg(group, signal) };
    }
}
