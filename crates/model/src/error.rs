//! Why a model gave no answer.

use serde::{Deserialize, Serialize};

/// A model's failure. It holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What a program can act on.
    pub kind: ErrorKind,
    /// The HTTP status, if a server answered.
    pub status: Option<u16>,
    /// The cause, with the provider's own words and the likely mend.
    pub message: String,
}

impl Error {
    /// A failure with no HTTP status.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, status: None, message: message.into() }
    }
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The settings name no usable model.
    Config,
    /// The server could not be reached.
    Connection,
    /// The key is missing or wrong.
    Auth,
    /// The server has no such model.
    NotFound,
    /// Too many requests, or no quota left.
    RateLimit,
    /// The request does not fit the model's context.
    ContextOverflow,
    /// The server refused the request for another reason.
    Request,
    /// The server or the engine failed.
    Server,
    /// The server fell silent.
    Timeout,
    /// The answer was cut off or unreadable.
    Stream,
    /// A script ran out or did not match.
    Script,
}
