#![doc = include_str!("../README.md")]

mod agent;
pub mod blocking;
mod callback;
mod connection;
pub mod definition;
mod error;
mod feature;
mod flow;
mod frame;
mod function;
mod hook;
mod permission;
mod progress;
mod prompt;
mod reply;
mod route;
mod rpc;
mod session;
mod start;
mod transcript;
mod transport;
mod turn;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use agent::{Agent, SavedSession};
pub use callback::Context;
pub use definition::{BuiltIn, Definition};
pub use error::{BoxError, Error, Result};
pub use function::Function;
pub use hook::{Hook, HookEvent, HookInput, HookOutput};
pub use permission::Decision;
pub use prompt::Prompt;
pub use reply::{Event, Location, Message, Reply, Role, StopReason, ToolCall, ToolStatus, Usage};
pub use session::{OpenSession, Session};
pub use start::{Source, Start};
pub use transport::child::Process;
#[cfg(feature = "in-process")]
pub use transport::in_process::InProcess;
#[cfg(feature = "remote")]
pub use transport::websocket::Remote;
pub use turn::{Canceller, Turn};

/// None of the program's code runs under this crate's locks, so poison says nothing about their data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
