//! What a turn gives: events on the way, and a reply at the end.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Something that happened in a turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The next piece of the answer.
    Text(String),
    /// The next piece of the model's reasoning.
    Thought(String),
    /// The model has asked for a tool.
    ToolCall(ToolCall),
    /// A call has moved on. This is all of it, as it now stands.
    ToolUpdate(ToolCall),
    /// Any other update.
    Other {
        /// Its `sessionUpdate`.
        kind: String,
        /// The update as it came.
        update: Value,
    },
}

/// How a turn ended, and all that it said.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reply<T = ()> {
    /// The answer; after a cancel, as much as there was.
    pub text: String,
    /// The model's reasoning.
    pub thoughts: String,
    /// Every call, those of called agents included, in the order in which they began.
    pub tool_calls: Vec<ToolCall>,
    /// The calls that the permission handler refused, or that were refused for want of one.
    pub refused: Vec<ToolCall>,
    /// Why the turn ended.
    pub stop_reason: StopReason,
    /// Which limit or hook stopped the turn.
    pub reason: Option<String>,
    /// `None` if the agent doesn't report it.
    pub usage: Option<Usage>,
    /// The typed answer that [`Prompt::output`](crate::Prompt::output) asked for.
    pub output: T,
}

impl Reply {
    pub(crate) fn with_output<T>(self, output: T) -> Reply<T> {
        let Self { text, thoughts, tool_calls, refused, stop_reason, reason, usage, output: () } = self;
        Reply { text, thoughts, tool_calls, refused, stop_reason, reason, usage, output }
    }
}

/// Why a turn ended. It displays as the protocol's name for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The model answered.
    EndTurn,
    /// The program cancelled, or its timeout passed.
    Cancelled,
    /// The model's `max_tokens` or `limits.tokens` was reached.
    MaxTokens,
    /// `limits.steps` or `limits.seconds` was reached.
    MaxTurnRequests,
    /// A hook blocked the prompt or halted the turn, or the model declined.
    Refusal,
    /// One that this client doesn't know.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for StopReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The tokens of one turn, called agents included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Read by the model.
    pub input_tokens: u64,
    /// Written by the model.
    pub output_tokens: u64,
    /// Those of the input that the provider had cached.
    pub cached_tokens: u64,
    /// Input and output together.
    pub total_tokens: u64,
}

/// A tool call as it stood at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique in its session.
    pub id: String,
    /// The tool's name; with an agent that gives none, the first title.
    pub name: String,
    /// A line for people.
    pub title: String,
    /// Such as `read`, `edit` or `execute`.
    pub kind: String,
    /// The arguments, as hooks left them.
    pub arguments: Value,
    /// How far it has come.
    pub status: ToolStatus,
    /// The text of the result.
    pub output: String,
    /// All of the result, diffs included, in ACP's form.
    pub content: Vec<Value>,
    /// The files that it touches.
    pub locations: Vec<Location>,
    /// The called agents through which it was made, outermost first.
    pub agents: Vec<String>,
    /// The call that started the innermost of those.
    pub parent_id: Option<String>,
}

/// How far a tool call has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    /// It hasn't started.
    #[default]
    Pending,
    /// It is running.
    InProgress,
    /// It has a result.
    Completed,
    /// It failed, or was refused.
    Failed,
    /// One that this client doesn't know.
    #[serde(untagged)]
    Other(String),
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// On the agent's machine.
    pub path: PathBuf,
    /// The line, if the call names one.
    pub line: Option<u32>,
}

/// One message of a loaded conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Who said it.
    pub role: Role,
    /// Its text, without attachments.
    pub text: String,
}

/// A side of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The prompts.
    User,
    /// The answers.
    Agent,
}
