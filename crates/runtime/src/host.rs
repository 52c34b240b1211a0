//! The one interface between a session and whoever drives it.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use mm_model::Part;
use serde_json::Value;

/// Whoever drives a session: a protocol connection, or the terminal. Any of these futures may be dropped.
#[async_trait]
pub trait Host: Send + Sync {
    /// Reports progress. The turn waits for this, which is how a slow reader slows the model.
    async fn emit(&self, event: Event<'_>);

    /// Asks whether a call may run. A session asks one question at a time.
    async fn ask(&self, call: &Call) -> Answer;

    /// Runs a tool that is a function of the host.
    async fn call_function(&self, function: &str, _call: &Call) -> Result<Value, String> {
        Err(format!("the host has no function `{function}`"))
    }

    /// Runs a hook that is a function of the host.
    async fn call_hook(&self, function: &str, _input: &Value) -> Result<Value, String> {
        Err(format!("the host has no function `{function}`"))
    }

    /// A file's text as an editor has it, unsaved changes included. `None` leaves the reading to the runtime.
    async fn read_file(&self, _path: &Path) -> Option<Result<String, String>> {
        None
    }

    /// Writes a file through an editor. `None` leaves the writing to the runtime.
    async fn write_file(&self, _path: &Path, _text: &str) -> Option<Result<(), String>> {
        None
    }
}

/// Something that happened in a turn.
pub enum Event<'a> {
    /// A prompt, when a saved session is replayed.
    Prompt(&'a [Part]),
    /// More of the answer.
    Text(&'a str),
    /// More of the reasoning.
    Thought(&'a str),
    /// The model wants a tool.
    CallMade(&'a Call),
    /// The call may run, with the arguments that it now has.
    CallStarted(&'a Call),
    /// The call is over.
    CallEnded {
        /// The call.
        call: &'a Call,
        /// Its result, or why it has none.
        content: &'a [Part],
        /// Whether it failed, was refused or was interrupted.
        failed: bool,
    },
    /// Something went wrong that does not end the turn.
    Warning(&'a str),
}

/// A tool call, as people see it.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Unique in its session, whatever the provider's ids are.
    pub id: String,
    /// The tool.
    pub name: String,
    /// An object.
    pub arguments: Value,
    /// One line that says what it does. It holds the model's text.
    pub title: String,
    /// What sort of thing it does.
    pub kind: ToolKind,
    /// The file or folder that it touches.
    pub location: Option<PathBuf>,
    /// The change that it makes to `location`.
    pub diff: Option<Diff>,
    /// Why it must be asked about, whatever else allows it.
    pub caution: Option<String>,
    /// The called agents that led here, outermost first.
    pub agents: Vec<String>,
    /// The call that started the last of `agents`.
    pub parent: Option<String>,
}

/// What sort of thing a tool does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolKind {
    /// Reads a file or a skill.
    Read,
    /// Changes a file.
    Edit,
    /// Looks through files.
    Search,
    /// Runs a command.
    Execute,
    /// Calls another agent.
    Think,
    /// A function or an MCP tool.
    #[default]
    Other,
}

/// A change to a file.
#[derive(Clone, Debug)]
pub struct Diff {
    /// The text that goes; `None` for a new file.
    pub old: Option<String>,
    /// The text that takes its place.
    pub new: String,
}

/// The answer to [`Host::ask`].
#[derive(Clone, Debug)]
pub enum Answer {
    /// Run it.
    Once,
    /// Run it, and the same tool with the same command or path for the rest of the session.
    Always,
    /// Do not run it; the model hears the reason.
    Refuse(Option<String>),
}
