//! An agent in code, with the keys of an agent file. The runtime checks it as it checks a file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::callback::{Callback, Callbacks};
use crate::{Function, Hook, HookEvent};

/// Declares mappings that send only the keys that are set, so that the rest of an agent file stands.
macro_rules! mappings {
    ($($(#[$about:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $key:ident: $type:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_unset")] pub $key: $type,)*
        }
    )*};
}

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

mappings! {
    /// A whole agent, or additions to one. The methods set the commonest keys.
    ///
    /// Paths are relative to the program's working folder.
    #[must_use]
    pub struct Definition {
        /// The agent's name.
        pub name: Option<String>,
        /// What a calling agent reads about this one.
        pub description: Option<String>,
        /// By default `MM_MODEL`.
        pub model: Option<Model>,
        /// The system prompt.
        pub system: Option<String>,
        /// Files whose text follows `system`.
        pub system_files: Vec<PathBuf>,
        /// Folders of skills, each a folder with a SKILL.md.
        pub skills: Vec<PathBuf>,
        /// Run calls that no rule covers without asking.
        pub yolo: Option<bool>,
        /// There are none unless listed.
        pub tools: Vec<Tool>,
        /// MCP servers. The model sees their tools as `server__tool`.
        pub mcp: BTreeMap<String, McpServer>,
        /// Agents that this one can call.
        pub agents: BTreeMap<String, CalledAgent>,
        /// Which calls run, ask or are refused.
        pub permissions: Permissions,
        /// Secret variables that tools, hooks and MCP servers may see.
        pub env: Vec<String>,
        /// Commands and callbacks that run at points in a session.
        pub hooks: Hooks,
        /// Confines `shell` and command tools.
        pub sandbox: Option<Sandbox>,
        /// What one turn may spend, called agents included.
        pub limits: Limits,
        /// Where sessions are saved: `sqlite`, `none` or a `postgres://` URL.
        pub store: Option<String>,
    }

    /// A model and how to reach it.
    pub struct ModelSettings {
        /// With a provider's prefix, unless `base_url` is set.
        pub name: String,
        /// The server, such as `http://localhost:8080/v1`.
        pub base_url: Option<String>,
        /// The server's API.
        pub api: Option<Api>,
        /// The key, or `${VARIABLE}`.
        pub api_key: Option<String>,
        /// Sampling temperature.
        pub temperature: Option<f64>,
        /// The longest reply, in tokens.
        pub max_tokens: Option<u64>,
        /// The model's context size, in tokens.
        pub context: Option<u64>,
        /// How many requests may be under way at once.
        pub concurrency: Option<usize>,
        /// Merged into each request's body.
        pub extra: Map<String, Value>,
    }

    /// A shell command as a tool.
    pub struct CommandTool {
        /// Up to 64 letters, digits, `_` and `-`.
        pub name: String,
        /// Tells the model when to use it.
        pub description: String,
        /// A JSON Schema of `type: object` for the arguments.
        #[schemars(with = "Map<String, Value>")]
        pub parameters: Value,
        /// The command. Arguments arrive as `ARG_*` variables and as JSON on stdin.
        pub run: String,
    }

    /// An MCP server: a `command` to start, or a `url`.
    pub struct McpServer {
        /// The program, for a server on stdio.
        pub command: Option<String>,
        /// The program's arguments.
        pub args: Vec<String>,
        /// Added to the program's environment.
        pub env: BTreeMap<String, String>,
        /// The address, for a server on Streamable HTTP.
        pub url: Option<String>,
        /// Sent with each HTTP request.
        pub headers: BTreeMap<String, String>,
        /// Go on without the server if it fails to start.
        pub optional: bool,
        /// One server for all sessions, in place of one each.
        pub shared: bool,
    }

    /// Rules such as `read_file`, `time__*` or `shell(git status*)`.
    pub struct Permissions {
        /// These run without asking.
        pub allow: Vec<String>,
        /// These ask, even under `yolo`.
        pub ask: Vec<String>,
        /// These are refused.
        pub deny: Vec<String>,
    }

    /// Hooks by event. Each list runs in order.
    pub struct Hooks {
        /// At [`HookEvent::SessionStart`].
        pub session_start: Vec<Hook>,
        /// At [`HookEvent::UserPromptSubmit`].
        pub user_prompt_submit: Vec<Hook>,
        /// At [`HookEvent::PreToolUse`].
        pub pre_tool_use: Vec<Hook>,
        /// At [`HookEvent::PostToolUse`].
        pub post_tool_use: Vec<Hook>,
        /// At [`HookEvent::Stop`].
        pub stop: Vec<Hook>,
        /// At [`HookEvent::SessionEnd`].
        pub session_end: Vec<Hook>,
    }

    /// What `shell` and command tools may do.
    pub struct Sandbox {
        /// Where they may write, besides the session's folders.
        pub write: Vec<PathBuf>,
        /// Whether they may open sockets.
        pub network: bool,
    }

    /// What one turn may spend.
    pub struct Limits {
        /// Model requests; 50 by default.
        pub steps: Option<u64>,
        /// Input and output tokens, summed over the requests.
        pub tokens: Option<u64>,
        /// Seconds, without the time spent waiting for a person.
        pub seconds: Option<f64>,
    }
}

/// A model. A string or [`ModelSettings`] converts into one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Model {
    /// Such as `ollama/qwen3:8b`.
    Named(String),
    /// With more than a name.
    Custom(ModelSettings),
}

/// An API that models are served over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// OpenAI's Chat Completions, which most servers speak.
    Chat,
    /// Anthropic's Messages.
    Anthropic,
    /// OpenAI's Responses.
    Responses,
}

/// A tool. Each of the three kinds converts into one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Tool {
    /// It comes with the runtime.
    BuiltIn(BuiltIn),
    /// A shell command.
    Command(CommandTool),
    /// A function of this program.
    #[serde(skip_deserializing)]
    Function(Function),
}

/// A tool that comes with the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BuiltIn {
    /// Reads a file, or some of its lines.
    ReadFile,
    /// Creates or replaces a file.
    WriteFile,
    /// Replaces some text in a file.
    EditFile,
    /// Lists files, or those that match a glob.
    ListFiles,
    /// Finds a pattern in files.
    Search,
    /// Runs a command.
    Shell,
}

/// An agent that another can call. A path or a [`Definition`] converts into one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CalledAgent {
    /// An agent file.
    File(PathBuf),
    /// A definition in place.
    Defined(Box<Definition>),
}

macro_rules! conversions {
    ($($from:ty => $to:ident::$variant:ident,)*) => {$(
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    &str => Model::Named,
    String => Model::Named,
    ModelSettings => Model::Custom,
    BuiltIn => Tool::BuiltIn,
    CommandTool => Tool::Command,
    Function => Tool::Function,
    &str => CalledAgent::File,
    PathBuf => CalledAgent::File,
    Definition => CalledAgent::Defined,
}

impl Definition {
    /// One that sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what a calling agent reads about this one.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Sets the model.
    pub fn model(self, model: impl Into<Model>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Sets the system prompt.
    pub fn system(self, system: impl Into<String>) -> Self {
        Self { system: Some(system.into()), ..self }
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Into<Tool>) -> Self {
        self.tools.push(tool.into());
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, event: HookEvent, hook: Hook) -> Self {
        let list = match event {
            HookEvent::SessionStart => &mut self.hooks.session_start,
            HookEvent::UserPromptSubmit => &mut self.hooks.user_prompt_submit,
            HookEvent::PreToolUse => &mut self.hooks.pre_tool_use,
            HookEvent::PostToolUse => &mut self.hooks.post_tool_use,
            HookEvent::Stop => &mut self.hooks.stop,
            HookEvent::SessionEnd => &mut self.hooks.session_end,
        };
        list.push(hook);
        self
    }

    /// Adds an agent that this one can call, as a tool of that name.
    pub fn agent(mut self, name: impl Into<String>, agent: impl Into<CalledAgent>) -> Self {
        self.agents.insert(name.into(), agent.into());
        self
    }

    /// Adds a rule for calls that run without asking.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.permissions.allow.push(rule.into());
        self
    }

    /// Adds a rule for calls that are refused.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.permissions.deny.push(rule.into());
        self
    }

    /// Its form on the wire, or `None` if it sets nothing. A path that isn't UTF-8 has no such form.
    pub(crate) fn encode(&self) -> crate::Result<Option<Value>> {
        let json = (!is_unset(self)).then(|| serde_json::to_value(self)).transpose();
        json.map_err(|cause| crate::Error::Config(format!("the definition cannot be sent: {cause}")))
    }

    /// Its functions and hook callbacks, and those of the agents that it calls.
    pub(crate) fn callbacks(&self) -> Callbacks {
        let functions = self.tools.iter().filter_map(|tool| match tool {
            Tool::Function(function) => Some(&function.callback),
            _ => None,
        });
        let Hooks { session_start, user_prompt_submit, pre_tool_use, post_tool_use, stop, session_end } =
            &self.hooks;
        let lists = [session_start, user_prompt_submit, pre_tool_use, post_tool_use, stop, session_end];
        let hooks = lists.into_iter().flatten().flat_map(|hook| &hook.callback);
        let called = self.agents.values().flat_map(|agent| match agent {
            CalledAgent::Defined(definition) => definition.callbacks(),
            CalledAgent::File(_) => Callbacks::new(),
        });
        let entry = |callback: &Callback| (callback.id.clone(), callback.clone());
        functions.chain(hooks).map(entry).chain(called).collect()
    }
}

/// The definition among a builder's options. A second is an error, since replacing the first could drop its guards
/// unseen.
#[derive(Default)]
pub(crate) struct OneDefinition {
    definition: Definition,
    is_second: bool,
}

impl OneDefinition {
    pub(crate) fn set(&mut self, definition: Definition) {
        self.is_second |= !is_unset(&self.definition);
        self.definition = definition;
    }

    pub(crate) fn get(&self) -> crate::Result<&Definition> {
        if self.is_second {
            return Err(crate::Error::Config("two definitions were given; put all of it in one".into()));
        }
        Ok(&self.definition)
    }
}
