//! The keys of an agent file, as written. The comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::NonZero;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub use crate::short::ShortOr;

/// A mini-me agent.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of keys such as `model` and `tools`")]
pub struct Agent {
    /// The agent's name.
    pub name: Option<String>,
    /// What a calling agent reads about this one.
    pub description: Option<String>,
    /// A name such as `ollama/qwen3:8b`, or a mapping.
    pub model: Option<ShortOr<String, Model>>,
    /// The system prompt.
    pub system: Option<String>,
    /// Files whose text follows `system`.
    #[serde(deserialize_with = "or_empty")]
    pub system_files: Vec<String>,
    /// Folders of skills, each a folder with a SKILL.md.
    #[serde(deserialize_with = "or_empty")]
    pub skills: Vec<String>,
    /// Run calls that no rule covers without asking.
    pub yolo: Option<bool>,
    /// Built-in tools by name, and tools of your own.
    #[serde(deserialize_with = "or_empty")]
    pub tools: Vec<ShortOr<BuiltIn, Tool>>,
    /// MCP servers. The model sees their tools as `server__tool`.
    #[serde(deserialize_with = "or_empty")]
    pub mcp: BTreeMap<String, McpServer>,
    /// Agents that this one can call: a file, or a definition in place.
    #[serde(deserialize_with = "or_empty")]
    pub agents: BTreeMap<String, ShortOr<String, Agent>>,
    /// Which calls run, ask or are refused.
    #[serde(deserialize_with = "or_empty")]
    pub permissions: Permissions,
    /// Secret variables that tools, hooks and MCP servers may see.
    #[serde(deserialize_with = "or_empty")]
    pub env: Vec<String>,
    /// Commands that run at points in a session.
    #[serde(deserialize_with = "or_empty")]
    pub hooks: Hooks,
    /// Confines `shell` and command tools.
    #[serde(deserialize_with = "present")]
    pub sandbox: Option<Sandbox>,
    /// What one turn may spend, called agents included.
    #[serde(deserialize_with = "or_empty")]
    pub limits: Limits,
    /// Where sessions are saved: `sqlite`, `none` or a `postgres://` URL.
    pub store: Option<String>,
}

/// A key whose items are all commented out has the value null.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A bare `sandbox:` asks for the sandbox; reading it as absent would silently turn a guard off.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Sandbox>, D::Error> {
    or_empty(deserializer).map(Some)
}

/// A model and how to reach it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// With a provider's prefix, unless `base_url` is set.
    pub name: String,
    /// The server, such as `http://localhost:8080/v1`.
    pub base_url: Option<String>,
    /// The server's API.
    pub api: Option<Api>,
    /// The key, usually as `${VARIABLE}`.
    pub api_key: Option<String>,
    /// Sampling temperature.
    pub temperature: Option<f64>,
    /// The longest reply, in tokens.
    pub max_tokens: Option<NonZero<u64>>,
    /// The model's context size, in tokens.
    pub context: Option<NonZero<u64>>,
    /// How many requests may be under way at once.
    pub concurrency: Option<NonZero<usize>>,
    /// Merged into each request's body.
    #[serde(default, deserialize_with = "or_empty")]
    pub extra: Map<String, Value>,
}

/// An API that models are served over.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "documented variants would turn the schema's plain enum into a oneOf")]
pub enum Api {
    Chat,
    Anthropic,
    Responses,
}

/// A tool that comes with mm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "documented variants would turn the schema's plain enum into a oneOf")]
pub enum BuiltIn {
    ReadFile,
    WriteFile,
    EditFile,
    ListFiles,
    Search,
    Shell,
}

impl BuiltIn {
    /// Every built-in tool.
    pub const ALL: [Self; 6] =
        [Self::ReadFile, Self::WriteFile, Self::EditFile, Self::ListFiles, Self::Search, Self::Shell];

    /// The name in files and for the model.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadFile => "read_file",
            Self::WriteFile => "write_file",
            Self::EditFile => "edit_file",
            Self::ListFiles => "list_files",
            Self::Search => "search",
            Self::Shell => "shell",
        }
    }
}

/// A tool of your own: a command, or a function of the program that embeds the agent.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// Up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// Tells the model when to use it.
    #[serde(default)]
    pub description: String,
    /// A JSON Schema of `type: object` for the arguments.
    pub parameters: Option<Map<String, Value>>,
    /// A shell command. Arguments arrive as `ARG_*` variables and as JSON on stdin.
    pub run: Option<String>,
    /// In code only, in place of `run`: the id by which the client knows its function.
    pub function: Option<String>,
    /// For a function: `false` runs it without asking, unless a rule or hook objects.
    pub confirm: Option<bool>,
}

impl ShortOr<BuiltIn, Tool> {
    /// Whether the client runs it.
    pub fn is_function(&self) -> bool {
        matches!(self, Self::Long(tool) if tool.function.is_some())
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Short(built_in) => built_in.name(),
            Self::Long(tool) => &tool.name,
        }
    }
}

/// An MCP server: a `command` to start, or a `url`.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// The program, for a server on stdio.
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(deserialize_with = "or_empty")]
    pub args: Vec<String>,
    /// Added to the program's environment.
    #[serde(deserialize_with = "or_empty")]
    pub env: BTreeMap<String, String>,
    /// The address, for a server on Streamable HTTP.
    pub url: Option<String>,
    /// Sent with each HTTP request.
    #[serde(deserialize_with = "or_empty")]
    pub headers: BTreeMap<String, String>,
    /// Go on without the server if it fails to start.
    pub optional: bool,
    /// One server for all sessions, in place of one each.
    pub shared: bool,
}

/// Rules: a tool's name or a glob, with a command or path pattern in brackets, as in `shell(git status*)`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// These run without asking.
    #[serde(deserialize_with = "or_empty")]
    pub allow: Vec<String>,
    /// These ask, even under `yolo`.
    #[serde(deserialize_with = "or_empty")]
    pub ask: Vec<String>,
    /// These are refused.
    #[serde(deserialize_with = "or_empty")]
    pub deny: Vec<String>,
}

/// Hooks by event. Each list runs in order.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// Before a session's first turn.
    #[serde(deserialize_with = "or_empty")]
    pub session_start: Vec<Hook>,
    /// Before the model sees a prompt. Can block it.
    #[serde(deserialize_with = "or_empty")]
    pub user_prompt_submit: Vec<Hook>,
    /// Before a tool call. Can block, allow or change it.
    #[serde(deserialize_with = "or_empty")]
    pub pre_tool_use: Vec<Hook>,
    /// After a tool call.
    #[serde(deserialize_with = "or_empty")]
    pub post_tool_use: Vec<Hook>,
    /// When the model has answered. Can send it back to work.
    #[serde(deserialize_with = "or_empty")]
    pub stop: Vec<Hook>,
    /// When a session closes.
    #[serde(deserialize_with = "or_empty")]
    pub session_end: Vec<Hook>,
}

/// One hook.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// For tool events: a glob of tool names, or several with `|` between. Without it, every tool.
    pub r#match: Option<String>,
    /// A shell command. It reads the event as JSON on stdin.
    pub run: Option<String>,
    /// In code only, in place of `run`: the id by which the client knows its callback.
    pub function: Option<String>,
    /// Seconds to wait for it; 60 by default.
    pub timeout: Option<f64>,
}

impl Hook {
    /// The globs in `match`.
    pub fn globs(&self) -> impl Iterator<Item = &str> {
        self.r#match.iter().flat_map(|globs| globs.split('|')).map(str::trim)
    }
}

/// What `shell` and command tools may do.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// Where they may write, besides the session's folders.
    #[serde(deserialize_with = "or_empty")]
    pub write: Vec<String>,
    /// Whether they may open sockets; `false` by default.
    pub network: bool,
}

/// What one turn may spend.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Model requests; 50 by default.
    pub steps: Option<NonZero<u64>>,
    /// Input and output tokens, summed over the requests.
    pub tokens: Option<NonZero<u64>>,
    /// Seconds, without the time spent waiting for a person.
    pub seconds: Option<f64>,
}
