//! The wire: the Agent Client Protocol to runtime calls and back, over any transport.
//!
//! A [`Server`] serves one agent to any number of connections. `docs/protocol.md` is the contract.

mod client;
mod connection;
mod content;
mod fault;
mod frame;
mod lines;
mod methods;
mod peer;
mod remote;
mod updates;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use mm_agent_file::Definition;
use mm_runtime::{Agent, Error, Runtime};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

pub use updates::{stop_reason, usage};

/// The longest message that is read.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// An agent on offer.
pub struct Server {
    runtime: Arc<Runtime>,
    definition: Result<Definition, Error>,
    dir: PathBuf,
    plain: OnceLock<Result<Arc<Agent>, Error>>,
}

impl Server {
    /// A bad `definition` answers each `initialize`, so that an editor shows it. Paths from clients start at `dir`.
    pub fn new(runtime: Arc<Runtime>, definition: Result<Definition, Error>, dir: PathBuf) -> Arc<Self> {
        Arc::new(Self { runtime, definition, dir, plain: OnceLock::new() })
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
