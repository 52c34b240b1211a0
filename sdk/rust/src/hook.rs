//! Commands and callbacks that run at points in a session.

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::callback::{Callback, answer};
use crate::{BoxError, Context};

/// The points at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookEvent {
    /// Before a session's first turn.
    SessionStart,
    /// Before the model sees a prompt. A hook that fails or times out blocks it.
    UserPromptSubmit,
    /// Before a tool call. A hook that fails or times out blocks it.
    PreToolUse,
    /// After a tool call.
    PostToolUse,
    /// When the model has answered. Blocking sends it back to work.
    Stop,
    /// When a session closes.
    SessionEnd,
}

/// One hook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Hook {
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    tools: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<String>,
    #[serde(rename = "function", skip_serializing_if = "Option::is_none", skip_deserializing)]
    #[schemars(with = "Option<String>")]
    pub(crate) callback: Option<Callback>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<f64>,
}

impl Hook {
    /// A callback. A cancel or its timeout drops the future.
    pub fn new<F>(run: impl Fn(HookInput, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<HookOutput, BoxError>> + Send + 'static,
    {
        let callback = Callback::new(move |params, context| {
            let running = HookInput::deserialize(&params["input"]).map(|input| run(input, context));
            async move { answer("output", running?.await?) }.boxed()
        });
        Self { tools: None, run: None, callback: Some(callback), timeout: None }
    }

    /// A shell command, which reads the event as JSON on stdin.
    pub fn command(command: impl Into<String>) -> Self {
        Self { tools: None, run: Some(command.into()), callback: None, timeout: None }
    }

    /// For tool events: only the tools whose names match this glob.
    pub fn matching(self, tools: impl Into<String>) -> Self {
        Self { tools: Some(tools.into()), ..self }
    }

    /// How long to wait for it; a minute by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout.as_secs_f64()), ..self }
    }
}

/// What a hook is told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HookInput {
    /// Such as `PreToolUse`.
    pub hook_event_name: String,
    /// The session.
    pub session_id: String,
    /// The session's folder.
    pub cwd: PathBuf,
    /// For [`HookEvent::UserPromptSubmit`].
    pub prompt: Option<String>,
    /// For the tool events.
    pub tool_name: Option<String>,
    /// The call's arguments, for the tool events.
    pub tool_input: Value,
    /// The call's result, for [`HookEvent::PostToolUse`].
    pub tool_response: Value,
    /// The envelope's other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What a hook answers. It serialises as what a command hook prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct HookOutput(Value);

impl HookOutput {
    /// No objection and no approval.
    pub fn pass() -> Self {
        Self::default()
    }

    /// Blocks the prompt or the call; at [`HookEvent::Stop`], sends the model back to work.
    pub fn block(reason: impl Into<String>) -> Self {
        Self(json!({"decision": "block", "reason": reason.into()}))
    }

    /// Ends the whole turn with [`StopReason::Refusal`](crate::StopReason::Refusal) and this
    /// [`reason`](crate::Reply::reason); at [`HookEvent::Stop`], lets it end as answered.
    pub fn halt(reason: impl Into<String>) -> Self {
        Self(json!({"continue": false, "stopReason": reason.into()}))
    }

    /// Runs the call without asking, unless a rule or another hook objects.
    pub fn allow() -> Self {
        Self::pass().with("permissionDecision", "allow")
    }

    /// Puts the call to the permission handler, even under `yolo`.
    pub fn ask() -> Self {
        Self::pass().with("permissionDecision", "ask")
    }

    /// Replaces the call's arguments.
    pub fn updated_input(self, arguments: Value) -> Self {
        self.with("updatedInput", arguments)
    }

    /// Gives the model this text as well.
    pub fn additional_context(self, text: impl Into<String>) -> Self {
        self.with("additionalContext", text.into())
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["hookSpecificOutput"][key] = value.into();
        self
    }
}
