//! The same client for programs without `async`. Its calls panic if they are made inside an async task.
//!
//! ```no_run
//! use minime::blocking::{self, Agent};
//! use minime::{Event, ToolCall};
//!
//! # fn main() -> minime::Result<()> {
//! let only_reads = blocking::callback(|call: ToolCall, _| call.kind == "read");
//! let agent = Agent::new(minime::Agent::start("agent.yaml").on_permission(only_reads))?;
//! for event in agent.stream("Explain src/main.rs") {
//!     if let Event::Text(text) = event? {
//!         print!("{text}");
//!     }
//! }
//! # Ok(()) }
//! ```

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::callback::Callers;
use crate::{
    Canceller, Context, Error, Event, Message, OpenSession, Prompt, Reply, Result, SavedSession, Source,
};

/// Makes a function, hook or permission handler of a closure that may block, and runs each call on a thread.
///
/// A thread can't be dropped, so a long call should watch [`Context::is_cancelled`].
pub fn callback<A: Send + 'static, R: Send + 'static>(
    run: impl Fn(A, Context) -> R + Send + Sync + 'static,
) -> impl Fn(A, Context) -> BoxFuture<'static, R> + Send + Sync + 'static {
    let run = Arc::new(run);
    move |input, context| {
        let (run, callers) = (run.clone(), Callers::current());
        let thread = tokio::task::spawn_blocking(move || callers.around(|| run(input, context)));
        let rethrow = |error: tokio::task::JoinError| {
            resume_unwind(error.try_into_panic().unwrap_or_else(|_| Box::new("the runtime has shut down")))
        };
        thread.map(move |outcome| outcome.unwrap_or_else(rethrow)).boxed()
    }
}

/// A blocking [`minime::Agent`](crate::Agent), which threads can share.
///
/// Dropping its last clone, session and turn closes it and waits for that.
#[derive(Clone, Debug)]
pub struct Agent {
    inner: crate::Agent,
    executor: Arc<Executor>,
}

impl Agent {
    /// Starts `mm` on an agent file or a [`Definition`](crate::Definition).
    pub fn start(source: impl Into<Source>) -> Result<Self> {
        Self::new(crate::Agent::start(source))
    }

    /// Completes any [`Start`](crate::Start), with its options, in place of `.await`.
    pub fn new(start: impl IntoFuture<Output = Result<crate::Agent>> + Send + 'static) -> Result<Self> {
        let cannot_start =
            |cause: &dyn std::error::Error| Error::Start(format!("cannot start the client: {cause}"));
        let (report, started) = mpsc::channel();
        let stop = CancellationToken::new();
        let stopped = stop.clone().cancelled_owned();
        let serve = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let agent = runtime.block_on(async { start.await });
                drop(report.send(agent.clone()));
                if let Ok(agent) = agent {
                    runtime.block_on(stopped.then(|()| agent.close()));
                }
                runtime.shutdown_background(); // A callback may still be waiting for a person.
            }
            Err(cause) => drop(report.send(Err(cannot_start(&cause)))),
        };
        let thread = thread::Builder::new().name("mini-me-client".into()).spawn(serve);
        let thread = thread.map_err(|cause| cannot_start(&cause))?;
        let inner = started.recv().map_err(|cause| cannot_start(&cause))??;
        let handle = inner.connection().runtime.clone();
        Ok(Self {
            inner,
            executor: Arc::new(Executor { handle, running: Some((stop.drop_guard(), thread)) }),
        })
    }

    /// See [`minime::Agent::run`](crate::Agent::run).
    pub fn run<T: DeserializeOwned>(&self, prompt: impl Into<Prompt<T>>) -> Result<Reply<T>> {
        self.stream(prompt).reply()
    }

    /// See [`minime::Agent::stream`](crate::Agent::stream).
    pub fn stream<T>(&self, prompt: impl Into<Prompt<T>>) -> Turn<T> {
        Turn { inner: self.inner.stream(prompt), executor: self.executor.clone() }
    }

    /// See [`minime::Agent::new_session`](crate::Agent::new_session).
    pub fn new_session(&self) -> Result<Session> {
        self.open_session(crate::Agent::new_session)
    }

    /// See [`minime::Agent::resume_session`](crate::Agent::resume_session).
    pub fn resume_session(&self, id: impl Into<String>) -> Result<Session> {
        self.open_session(|agent| agent.resume_session(id))
    }

    /// See [`minime::Agent::load_session`](crate::Agent::load_session).
    pub fn load_session(&self, id: impl Into<String>) -> Result<Session> {
        self.open_session(|agent| agent.load_session(id))
    }

    /// Opens a session with options: `agent.open_session(|agent| agent.new_session().cwd("docs"))`.
    pub fn open_session(&self, how: impl FnOnce(&crate::Agent) -> OpenSession) -> Result<Session> {
        let inner = self.executor.wait(how(&self.inner))?;
        Ok(Session { inner, executor: self.executor.clone() })
    }

    /// See [`minime::Agent::list_sessions`](crate::Agent::list_sessions).
    pub fn list_sessions(&self) -> Result<Vec<SavedSession>> {
        self.executor.wait(self.inner.list_sessions())
    }

    /// See [`minime::Agent::list_sessions_in`](crate::Agent::list_sessions_in).
    pub fn list_sessions_in(&self, cwd: impl AsRef<Path>) -> Result<Vec<SavedSession>> {
        self.executor.wait(self.inner.list_sessions_in(cwd))
    }

    /// See [`minime::Agent::delete_session`](crate::Agent::delete_session).
    pub fn delete_session(&self, id: &str) -> Result<()> {
        self.executor.wait(self.inner.delete_session(id))
    }

    /// See [`minime::Agent::close`](crate::Agent::close).
    pub fn close(&self) {
        self.executor.wait(self.inner.close());
    }
}

/// A blocking [`minime::Session`](crate::Session).
#[derive(Clone, Debug)]
pub struct Session {
    inner: crate::Session,
    executor: Arc<Executor>,
}

impl Session {
    /// See [`minime::Session::id`](crate::Session::id).
    pub fn id(&self) -> &str {
        self.inner.id()
    }

    /// See [`minime::Session::history`](crate::Session::history).
    pub fn history(&self) -> &[Message] {
        self.inner.history()
    }

    /// See [`minime::Session::run`](crate::Session::run).
    pub fn run<T: DeserializeOwned>(&self, prompt: impl Into<Prompt<T>>) -> Result<Reply<T>> {
        self.stream(prompt).reply()
    }

    /// See [`minime::Session::stream`](crate::Session::stream).
    pub fn stream<T>(&self, prompt: impl Into<Prompt<T>>) -> Turn<T> {
        Turn { inner: self.inner.stream(prompt), executor: self.executor.clone() }
    }

    /// See [`minime::Session::steer`](crate::Session::steer).
    pub fn steer(&self, prompt: impl Into<Prompt>) -> Result<bool> {
        self.executor.wait(self.inner.steer(prompt))
    }

    /// See [`minime::Session::cancel`](crate::Session::cancel).
    pub fn cancel(&self) {
        self.inner.cancel();
    }

    /// See [`minime::Session::close`](crate::Session::close).
    pub fn close(&self) -> Result<()> {
        self.executor.wait(self.inner.close())
    }
}

/// A blocking [`minime::Turn`](crate::Turn): an [`Iterator`] of its events, and then its [`reply`](Self::reply).
#[derive(Debug)]
#[must_use = "dropping a turn cancels it"]
pub struct Turn<T = ()> {
    inner: crate::Turn<T>,
    executor: Arc<Executor>,
}

impl<T> Turn<T> {
    /// See [`minime::Turn::cancel`](crate::Turn::cancel).
    pub fn cancel(&self) {
        self.inner.cancel();
    }

    /// See [`minime::Turn::canceller`](crate::Turn::canceller).
    pub fn canceller(&self) -> Canceller {
        self.inner.canceller()
    }

    /// See [`minime::Turn::reply`](crate::Turn::reply).
    pub fn reply(self) -> Result<Reply<T>>
    where
        T: DeserializeOwned,
    {
        self.executor.wait(self.inner.reply())
    }
}

impl<T> Iterator for Turn<T> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.executor.wait(self.inner.next())
    }
}

/// The thread that runs the connection, also between the program's calls.
#[derive(Debug)]
struct Executor {
    handle: Handle,
    running: Option<(DropGuard, thread::JoinHandle<()>)>,
}

impl Executor {
    fn wait<F: IntoFuture>(&self, future: F) -> F::Output {
        self.handle.block_on(future.into_future())
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        drop(stop);
        // A callback that owns the last handle may be dropped on that very thread.
        if thread.thread().id() != thread::current().id() {
            drop(thread.join());
        }
    }
}
