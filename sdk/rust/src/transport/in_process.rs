//! The transport to a runtime inside this process: one message a line, through memory.

use std::collections::BTreeMap;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{DuplexStream, duplex};
use tokio_util::task::AbortOnDropHandle;

use super::Transport;
use super::lines::{self, Lines};
use crate::connection::Connection;
use crate::start::Machine;
use crate::{Agent, Error, Result, Source, Start};

/// As much as a pipe holds.
const BUFFER: usize = 64 << 10;
/// As much as the main thread of `mm` has.
const STACK: usize = 8 << 20;
/// How long to wait for the runtime's blocking work, such as a name lookup, once it has stopped.
const SHUTDOWN: Duration = Duration::from_secs(5);

/// A [`Start`] with no child process.
pub struct InProcess {
    file: Option<PathBuf>,
    inherits_env: bool,
    env: BTreeMap<String, String>,
}

impl Agent {
    /// Runs an agent file or a [`Definition`](crate::Definition) on a thread of this process, with no `mm` on the
    /// machine. Needs the feature `in-process`.
    pub fn in_process(source: impl Into<Source>) -> Start<InProcess> {
        let Source { file, definition } = source.into();
        Start::new(InProcess { file, inherits_env: true, env: BTreeMap::new() }, definition)
    }
}

impl Start<InProcess> {
    /// Sets a variable for the agent and its tools. The program's own environment is untouched.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.via.env.insert(name.into(), value.into());
        self
    }

    /// Gives the agent only the variables set with `env`.
    pub fn env_clear(mut self) -> Self {
        self.via.inherits_env = false;
        self
    }
}

impl IntoFuture for Start<InProcess> {
    type Output = Result<Agent>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.options.start(Machine::Local, async { self.via.connect() }).boxed()
    }
}

impl InProcess {
    /// The runtime gets an executor of its own, so that it and the program never hold each other up, and all that it
    /// started ends with it.
    fn connect(self) -> Result<Arc<Connection>> {
        let ((to_agent, input), (output, from_agent)) = (duplex(BUFFER), duplex(BUFFER));
        let mut env = if self.inherits_env { mm_acp::process_env() } else { BTreeMap::new() };
        env.extend(self.env);
        let serve = move || {
            let executor = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let executor = executor.map_err(|cause| cause.to_string())?;
            let served =
                executor.block_on(mm_acp::serve_local(self.file.as_deref(), env, input, output, pending()));
            executor.shutdown_timeout(SHUTDOWN);
            served.map_err(|cause| cause.to_string())
        };
        let thread = thread::Builder::new().name("mini-me".into()).stack_size(STACK).spawn(serve);
        let thread =
            thread.map_err(|cause| Error::Start(format!("cannot start the runtime's thread: {cause}")))?;
        Ok(Connection::over(|outbox| Hosted {
            lines: Lines::new(from_agent),
            _writer: AbortOnDropHandle::new(tokio::spawn(lines::write(outbox, to_agent))),
            thread: Some(thread),
        }))
    }
}

struct Hosted {
    lines: Lines<DuplexStream>,
    _writer: AbortOnDropHandle<std::io::Result<()>>,
    thread: Option<thread::JoinHandle<Result<(), String>>>,
}

impl Hosted {
    /// Why the runtime ended, unless it was asked to.
    async fn join(&mut self) -> Option<String> {
        let thread = self.thread.take()?;
        match tokio::task::spawn_blocking(|| thread.join()).await.ok()? {
            Ok(served) => served.err(),
            Err(_) => Some("it panicked".into()),
        }
    }
}

impl Transport for Hosted {
    async fn receive(&mut self) -> Result<Vec<u8>> {
        if let Some(line) = self.lines.next().await {
            return line;
        }
        let why = self.join().await.map(|why| format!(": {why}")).unwrap_or_default();
        Err(Error::Exited { message: format!("the runtime ended{why}"), status: None, stderr: String::new() })
    }

    async fn close(mut self) {
        self.lines.discard().await;
        self.join().await;
    }
}
