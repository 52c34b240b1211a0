//! The wire: the Agent Client Protocol to runtime calls and back, over any transport.
//!
//! A [`Server`] serves one agent to any number of connections. `docs/protocol.md` is the contract.

mod client;
mod connection;
mod content;
mod fault;
mod frame;
mod lines;
mod local;
mod methods;
mod metrics;
mod peer;
mod remote;
mod updates;
#[cfg(feature = "websocket")]
mod websocket;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use mm_agent_file::Definition;
use mm_runtime::{Agent, Error, Runtime};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use local::{process_env, serve_local};
pub use updates::{stop_reason, usage};
#[cfg(feature = "websocket")]
pub use websocket::{bridge, socket_config};

/// The longest message that is read.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// An agent on offer.
pub struct Server {
    runtime: Arc<Runtime>,
    definition: Result<Definition, Error>,
    dir: PathBuf,
    plain: OnceLock<Result<Arc<Agent>, Error>>,
    /// One permit for each session that may still open.
    seats: Arc<Semaphore>,
    continue_trace: ContinueTrace,
    draining: CancellationToken,
    metrics: metrics::Metrics,
}

/// Makes a span part of the trace that a W3C `traceparent` names.
pub type ContinueTrace = fn(&tracing::Span, &str);

/// A remote client.
pub struct Visitor {
    /// Whose sessions it sees.
    pub tenant: String,
    /// The trace to continue for a prompt that names none.
    pub traceparent: Option<String>,
}

impl Server {
    /// A bad `definition` answers each `initialize`, so that an editor shows it. Paths from clients start at `dir`.
    pub fn new(runtime: Arc<Runtime>, definition: Result<Definition, Error>, dir: PathBuf) -> Self {
        Self {
            runtime,
            definition,
            dir,
            plain: OnceLock::new(),
            seats: Arc::new(Semaphore::new(Semaphore::MAX_PERMITS)),
            continue_trace: |_, _| {},
            draining: CancellationToken::new(),
            metrics: metrics::Metrics::new(),
        }
    }

    /// Limits the open sessions of all connections together.
    pub fn with_max_sessions(self, limit: usize) -> Self {
        Self { seats: Arc::new(Semaphore::new(limit)), ..self }
    }

    /// Has each turn continue its client's trace.
    pub fn with_tracing(self, continue_trace: ContinueTrace) -> Self {
        Self { continue_trace, ..self }
    }

    /// Refuses new turns from now on, and ends each connection once its running ones are answered.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Whether [`Self::drain`] was called.
    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// What it has done, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        self.metrics.render()
    }

    /// Serves one client, a message per line, until its input ends or `stop` fires. By then its sessions are closed.
    /// Fails if the agent's definition is wrong.
    pub async fn serve(
        self: &Arc<Self>,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        stop: CancellationToken,
    ) -> Result<(), Error> {
        connection::serve(self.clone(), None, lines::read(input), lines::write(output), stop).await
    }

    /// The agent with nothing added. It is built late, since its rules may name tools that a client adds.
    pub fn plain_agent(&self) -> Result<Arc<Agent>, Error> {
        self.plain.get_or_init(|| self.runtime.agent(self.definition.clone()?, &self.dir)).clone()
    }

    /// `base` with a client's additions.
    fn agent_with(&self, mut base: Definition, additions: &serde_json::Value) -> Result<Arc<Agent>, Error> {
        if self.runtime.served().is_some() {
            remote::check_additions(additions, &base)?;
        }
        base.merge(Definition::from_json(additions, &self.dir, self.runtime.env())?);
        self.runtime.agent(base, &self.dir)
    }
}
