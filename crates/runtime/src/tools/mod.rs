//! Tools of every kind: what the model is told of them, and how each one runs.

mod built_in;
mod called_agent;
mod command;
mod files;
mod portable;
mod reading;
mod schema;
mod skill;
mod walk;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use mm_agent_file::format::{self, BuiltIn};
use mm_agent_file::{Error, Place};
use mm_model::{Part, ToolCall, ToolSpec};
pub(crate) use portable::portable;
pub(crate) use schema::{Schema, object_schema};
use serde_json::Value;

use crate::permissions::Subject;
use crate::turn::Frame;
use crate::{Agent, Call, ToolKind, mcp};

const MAX_RESULT_BYTES: usize = 64 << 10;
/// What a tool aims for, so that its own notice fits under the limit too.
const PAGE_BYTES: usize = MAX_RESULT_BYTES - 512;
/// In base64. Providers refuse larger images.
const MAX_BLOB_BYTES: usize = 5 << 20;
const MAX_TITLE_CHARS: usize = 200;

/// The result for the model, or what it should hear of the failure.
pub(crate) type Outcome = Result<Vec<Part>, String>;

/// The tools on offer in one step.
#[derive(Clone, Default)]
pub(crate) struct Toolbox {
    pub specs: Vec<ToolSpec>,
    tools: Vec<Arc<Tool>>,
}

impl Toolbox {
    pub fn add(&mut self, tool: impl Into<Arc<Tool>>) {
        let tool = tool.into();
        let spec = tool.spec.clone();
        self.specs.push(ToolSpec { parameters: portable(spec.parameters), ..spec });
        self.tools.push(tool);
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name).map(Arc::as_ref)
    }
}

pub(crate) struct Tool {
    pub spec: ToolSpec,
    pub action: Action,
    /// Compiled at first use. `None` for an MCP server's schema that we cannot read; the server checks those.
    schema: OnceLock<Option<Schema>>,
}

pub(crate) enum Action {
    BuiltIn(BuiltIn),
    Command { run: String, agent_dir: PathBuf },
    Function { id: String, confirm: bool },
    Agent(Arc<Agent>),
    Skill,
    Mcp(mcp::Remote),
}

impl Tool {
    pub fn new(name: &str, description: &str, parameters: Value, action: Action) -> Self {
        let spec = ToolSpec { name: name.into(), description: description.into(), parameters };
        Self { spec, action, schema: OnceLock::new() }
    }

    /// A command or a function from the definition.
    pub fn own(tool: &format::Tool, place: &Place) -> Result<Self, Error> {
        let parameters = object_schema(tool.parameters.clone().unwrap_or_default());
        let schema = Schema::new(&parameters).map_err(|cause| place.at("parameters").error(cause))?;
        let action = match &tool.function {
            Some(id) => Action::Function { id: id.clone(), confirm: tool.confirm.unwrap_or(true) },
            None => {
                Action::Command { run: tool.run.clone().unwrap_or_default(), agent_dir: place.dir().into() }
            }
        };
        Ok(Self {
            schema: Some(schema).into(),
            ..Self::new(&tool.name, &tool.description, parameters, action)
        })
    }

    pub fn validate(&self, arguments: &mut Value) -> Result<(), String> {
        // Models like to write out the optional arguments that they have no use for.
        if let (Action::BuiltIn(_) | Action::Skill, Some(given)) = (&self.action, arguments.as_object_mut()) {
            given.retain(|_, value| !value.is_null());
        }
        let schema = self.schema.get_or_init(|| Schema::lenient(&self.spec.parameters));
        let checked = schema.as_ref().map_or(Ok(()), |schema| schema.check(arguments));
        checked.map_err(|faults| format!("Not run, as the arguments are invalid: {faults}"))
    }

    /// Whether it takes the session's one turn at writing.
    pub fn writes(&self) -> bool {
        matches!(self.kind(), ToolKind::Edit | ToolKind::Execute)
    }

    /// Whether it may run beside its neighbours in a reply.
    pub fn may_overlap(&self) -> bool {
        match &self.action {
            Action::Mcp(remote) => remote.read_only,
            _ => !self.writes(),
        }
    }

    pub fn is_from_host_server(&self) -> bool {
        matches!(&self.action, Action::Mcp(remote) if remote.from_host)
    }

    fn kind(&self) -> ToolKind {
        match self.action {
            Action::BuiltIn(BuiltIn::ReadFile) | Action::Skill => ToolKind::Read,
            Action::BuiltIn(BuiltIn::WriteFile | BuiltIn::EditFile) => ToolKind::Edit,
            Action::BuiltIn(BuiltIn::ListFiles | BuiltIn::Search) => ToolKind::Search,
            Action::BuiltIn(BuiltIn::Shell) | Action::Command { .. } => ToolKind::Execute,
            Action::Agent(_) => ToolKind::Think,
            Action::Function { .. } | Action::Mcp(_) => ToolKind::Other,
        }
    }

    pub fn title(&self, arguments: &Value) -> String {
        let key = match self.action {
            Action::BuiltIn(BuiltIn::Shell) => "command",
            Action::BuiltIn(BuiltIn::Search) => "pattern",
            Action::BuiltIn(_) => "path",
            Action::Agent(_) => "task",
            Action::Skill => "name",
            _ => return title(&self.spec.name, &arguments.to_string()),
        };
        let detail = arguments[key].as_str().unwrap_or_default();
        // Some clients show only the title when they ask, so a command is never shortened.
        if key == "command" { format!("shell {detail}") } else { title(&self.spec.name, detail) }
    }
}

fn title(name: &str, detail: &str) -> String {
    let detail = if detail == "{}" { "" } else { detail };
    let whole = format!("{name} {detail}");
    match whole.char_indices().nth(MAX_TITLE_CHARS) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole.trim_end().into(),
    }
}

impl Call {
    pub(crate) fn new(made: &ToolCall, tool: Option<&Tool>) -> Self {
        Self {
            id: format!("call_{:016x}", fastrand::u64(..)),
            name: made.name.clone(),
            arguments: made.arguments.clone(),
            title: tool.map_or_else(|| title(&made.name, ""), |tool| tool.title(&made.arguments)),
            kind: tool.map(Tool::kind).unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Frame<'_> {
    /// Runs a call that the pipeline has admitted.
    pub async fn run_tool(&self, tool: &Tool, call: &Call, subject: &Subject) -> Outcome {
        let text = match &tool.action {
            Action::BuiltIn(built_in) => return self.run_built_in(*built_in, &call.arguments, subject).await,
            Action::Mcp(remote) => return remote.call(&call.arguments).await,
            Action::Skill => return self.load_skill(&call.arguments).await,
            Action::Command { run, agent_dir } => {
                self.run_command_tool(run, agent_dir, &tool.spec.parameters, &call.arguments).await?
            }
            Action::Agent(agent) => self.call_agent(agent, call).await?,
            Action::Function { id, .. } => match self.turn.host.call_function(id, call).await? {
                Value::String(text) => text,
                other => other.to_string(),
            },
        };
        Ok(vec![Part::Text(text)])
    }
}

/// Fits a result to what the model may be sent, and says so where it cuts.
pub(crate) fn cap(parts: Vec<Part>) -> Vec<Part> {
    let (mut texts, mut blobs, mut room) = (Vec::new(), Vec::new(), MAX_BLOB_BYTES);
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Image(blob) | Part::File(blob) if blob.data.len() > room => {
                texts.push(format!("[{}: left out, over the limit of 3.75 MiB]", blob.mime_type));
            }
            Part::Image(ref blob) | Part::File(ref blob) => {
                room -= blob.data.len();
                blobs.push(part);
            }
        }
    }
    let text = match capped(texts.join("\n")) {
        text if !text.trim().is_empty() => Some(text),
        _ => blobs.is_empty().then(|| "(no output)".into()),
    };
    text.map(Part::Text).into_iter().chain(blobs).collect()
}

pub(crate) fn capped(text: String) -> String {
    if text.len() <= MAX_RESULT_BYTES {
        return text;
    }
    let kept = &text[..text.floor_char_boundary(PAGE_BYTES)];
    format!("{kept}\n[{} bytes cut here; a result's limit is 64 KiB]", text.len() - kept.len())
}

/// Runs file work off the I/O thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
