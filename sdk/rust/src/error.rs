//! How calls fail.

use serde::Deserialize;
use serde_json::Value;

use crate::{Reply, Usage};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a function or hook of the program fails with. `?` converts any error into it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. A cancel is not among the reasons: it is a [`StopReason`](crate::StopReason).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program, the folder or the server isn't there.
    #[error("{0}")]
    Start(String),

    /// The agent's file or definition is wrong.
    #[error("{0}")]
    Config(String),

    /// The agent ended, or the connection to it did. Every later call fails so too.
    #[error("{message}{}{}", if stderr.is_empty() { "" } else { ":\n" }, stderr.trim_end())]
    Exited {
        /// How it ended.
        message: String,
        /// The exit code, unless a signal ended the process or there was none.
        status: Option<i32>,
        /// The last 8 KiB that the process wrote there.
        stderr: String,
    },

    /// The model failed.
    #[error("{message}")]
    Model {
        /// Has the provider's words.
        message: String,
        /// Such as `auth`, `rate_limit`, `connection` or `context_overflow`.
        cause: String,
        /// The HTTP status, if a server answered.
        status: Option<u16>,
        /// See [`Error::usage`].
        usage: Option<Usage>,
    },

    /// A typed answer was asked for, and there is none.
    #[error("{message}")]
    Output {
        /// Why there is none.
        message: String,
        /// What the turn gave instead, if it reached a stop reason.
        reply: Option<Box<Reply>>,
        /// See [`Error::usage`].
        usage: Option<Usage>,
    },

    /// The agent broke the protocol, or answered with an error of no known kind.
    #[error("{0}")]
    Protocol(String),

    /// The call needs something that the agent doesn't advertise.
    #[error("this agent doesn't offer {0}")]
    Unsupported(&'static str),

    /// The program has closed that agent or session.
    #[error("the {0} is closed")]
    Closed(&'static str),

    /// A callback prompted the session that is waiting for it.
    #[error("a callback cannot prompt its own session, which is waiting for it")]
    Reentrant,

    /// A stream fell too far behind.
    #[error("the turn was cancelled: 64 MiB of its events were unread")]
    Overflow {
        /// See [`Error::usage`].
        usage: Option<Usage>,
    },

    /// An image or file for the prompt could not be used.
    #[error("{0}")]
    Attachment(String),

    /// There is no such session.
    #[error("{0}")]
    NotFound(String),

    /// The session is already open, here or elsewhere.
    #[error("{message}")]
    Busy {
        /// Names the session.
        message: String,
        /// See [`Error::usage`].
        usage: Option<Usage>,
    },

    /// A stated limit was passed.
    #[error("{0}")]
    Limit(String),

    /// Any other error of the protocol.
    #[error("{message}")]
    Other {
        /// Such as `store`, `mcp`, `forbidden` or `request`.
        kind: String,
        /// The agent's words.
        message: String,
        /// See [`Error::usage`].
        usage: Option<Usage>,
    },
}

impl Error {
    /// The name that the protocol and the other clients give to this kind of error, for logs and metrics.
    pub fn kind(&self) -> &str {
        match self {
            Self::Start(_) => "start",
            Self::Config(_) => "config",
            Self::Exited { .. } => "exited",
            Self::Model { .. } => "model",
            Self::Output { .. } => "output",
            Self::Protocol(_) => "protocol",
            Self::Unsupported(_) => "unsupported",
            Self::Closed(_) => "closed",
            Self::Reentrant => "reentrant",
            Self::Overflow { .. } => "overflow",
            Self::Attachment(_) => "attachment",
            Self::NotFound(_) => "not_found",
            Self::Busy { .. } => "busy",
            Self::Limit(_) => "limit",
            Self::Other { kind, .. } => kind,
        }
    }

    /// What the failed turn had spent, if the agent said.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Model { usage, .. }
            | Self::Output { usage, .. }
            | Self::Overflow { usage }
            | Self::Busy { usage, .. }
            | Self::Other { usage, .. } => *usage,
            _ => None,
        }
    }

    pub(crate) fn already_open(session_id: &str) -> Self {
        Self::Busy { message: format!("session {session_id} is already open"), usage: None }
    }

    /// Reads a JSON-RPC error object.
    pub(crate) fn from_wire(error: &Value) -> Self {
        let message = error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned);
        let details = &error["data"]["mm"];
        let usage = Usage::deserialize(&details["usage"]).ok();
        match details["kind"].as_str() {
            Some("config") => Self::Config(message),
            Some("model") => Self::Model {
                message,
                cause: details["cause"].as_str().unwrap_or_default().into(),
                status: details["status"].as_u64().and_then(|status| status.try_into().ok()),
                usage,
            },
            Some("output") => Self::Output { message, reply: None, usage },
            Some("not_found") => Self::NotFound(message),
            Some("busy") => Self::Busy { message, usage },
            Some("limit") => Self::Limit(message),
            Some(kind) => Self::Other { kind: kind.into(), message, usage },
            // Other agents often say "Internal error" and keep the cause in `data`.
            None if error["data"].is_null() => Self::Protocol(message),
            None => Self::Protocol(format!("{message}: {}", error["data"])),
        }
    }
}
