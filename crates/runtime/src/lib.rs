//! The turn loop, tools, permissions, hooks, MCP, other agents and the store.
//!
//! A [`Runtime`] builds an [`Agent`] from a definition and opens a [`Session`] on it. Each prompt is a turn, during
//! which the runtime reports to, and asks of, a [`Host`]. To cancel is to drop a future: whatever a turn holds
//! cleans up after itself.

mod agent;
mod answer;
mod budget;
mod compact;
mod error;
mod history;
mod hooks;
mod host;
mod mcp;
mod models;
mod open_calls;
mod permissions;
mod pipeline;
mod process;
mod replay;
mod runtime;
mod serving;
mod session;
mod spans;
mod step;
mod store;
mod tools;
mod turn;
mod view;
mod workspace;

pub use agent::Agent;
pub use error::Error;
pub use host::{Answer, Call, Diff, Event, Host, ToolKind};
pub use runtime::{Options, Progress, Runtime};
pub use session::{Outcome, Prompt, Session, SessionOptions, SystemPrompt, Ticket};
pub use store::{Page, Saved};
pub use turn::Stop;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. No critical section here leaves its value half changed, so a panic elsewhere is no reason to stop.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
