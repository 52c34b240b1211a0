//! Why a request to the runtime failed. A tool's failure is not among these: the model hears of it and goes on.

/// A failure that ends a turn, or keeps a session from opening.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The definition is wrong.
    #[error(transparent)]
    Config(#[from] mm_agent_file::Error),
    /// The model failed.
    #[error(transparent)]
    Model(#[from] mm_model::Error),
    /// The model gave no valid typed answer.
    #[error("the model gave no valid answer: {0}")]
    Output(String),
    /// The agent has no session of this id.
    #[error("this agent has no session {0}")]
    NotFound(String),
    /// The session is open elsewhere.
    #[error("session {0} is open elsewhere; close it there first")]
    Busy(String),
    /// The store could not be read or written.
    #[error("the session store failed: {0}")]
    Store(String),
    /// An MCP server that the agent needs did not start.
    #[error("{0}")]
    Mcp(String),
    /// A remote client asked for more than the server grants.
    #[error("{0}")]
    Forbidden(String),
    /// The server takes no more turns.
    #[error("the server is shutting down; connect again and resume the session")]
    ShuttingDown,
    /// A stated limit was passed.
    #[error("{0}")]
    Limit(String),
    /// The request makes no sense.
    #[error("{0}")]
    Request(String),
}

/// The innermost error's words. A library's outer errors only name types, or say "db error".
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
