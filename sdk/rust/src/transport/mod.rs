//! What carries whole messages to an agent and back. Each module adds its constructor to `Agent`.

pub(crate) mod child;
#[cfg(feature = "in-process")]
pub(crate) mod in_process;
mod lines;
#[cfg(feature = "remote")]
pub(crate) mod websocket;

use crate::Result;

/// The longest message, in either direction.
pub(crate) const MESSAGE_LIMIT: usize = 64 << 20;

/// The messages for a transport to write, in a task of its own. Their end is the end of the agent's input.
pub(crate) type Outbox = tokio::sync::mpsc::UnboundedReceiver<String>;

pub(crate) trait Transport: Send + 'static {
    /// The next message, or why there will be no more. Not calling it slows the agent.
    fn receive(&mut self) -> impl Future<Output = Result<Vec<u8>>> + Send;

    /// Waits until nothing is left of the agent or the connection to it. The outbox has ended by then.
    fn close(self) -> impl Future<Output = ()> + Send;
}
