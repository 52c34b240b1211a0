//! Hooks: commands and host functions that watch and guard a session, in Claude Code's envelope.

use std::time::Duration;

use mm_agent_file::format::Hook;
use mm_agent_file::{HookEvent, Located, Verdict};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use crate::history::History;
use crate::tools::capped;
use crate::turn::Frame;

const DEFAULT_SECONDS: f64 = 60.0;
const BLOCKING_EXIT: i32 = 2;
/// Room for an `updatedInput` that holds a large file.
const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// What one agent's hooks made of an event.
#[derive(Default)]
pub(crate) struct Said {
    /// Why it must not go on.
    pub blocked: Option<String>,
    /// The strictest `permissionDecision` short of a deny.
    pub verdict: Option<Verdict>,
    /// The tool's arguments, if a hook changed them.
    pub input: Option<Value>,
    /// Text for the model.
    pub context: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Output {
    decision: Option<Decision>,
    reason: Option<String>,
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    hook_specific_output: Option<Specific>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Specific {
    #[serde(rename = "hookEventName")]
    _event: Option<String>,
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    additional_context: Option<String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "snake_case")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    #[serde(alias = "block")]
    Deny,
}

impl Frame<'_> {
    /// Runs this agent's hooks for an event, in order, until one blocks. `fields` is built only if one matches.
    pub async fn hooks(&self, event: HookEvent, fields: impl FnOnce() -> Value) -> Said {
        let mut said = Said::default();
        let hooks: Vec<_> = self.agent.definition.hooks.iter().filter(|(on, _)| *on == event).collect();
        if hooks.is_empty() {
            return said;
        }
        let mut input = fields();
        input["hook_event_name"] = format!("{event:?}").into();
        input["session_id"] = self.turn.session.id().into();
        input["cwd"] = self.turn.session.workspace.cwd().to_string_lossy().into();
        for (_, hook) in hooks {
            let tool = input["tool_name"].as_str().unwrap_or_default();
            if hook.r#match.is_some() && !hook.globs().any(|glob| WildMatch::new(glob).matches(tool)) {
                continue;
            }
            // Boxed, so that a turn with no hooks does not carry a child process's state.
            let output = Box::pin(self.run_hook(event, hook, &input)).await;
            if let Ok(Output { system_message: Some(message), .. }) = &output {
                self.warn(&capped(message.clone())).await;
            }
            match output {
                // This agent is about to stop anyway, and its caller still wants the answer.
                Ok(Output { r#continue: Some(false), .. }) if event == HookEvent::Stop => return said,
                Ok(Output { r#continue: Some(false), stop_reason, reason, .. }) => {
                    return self.halt(event, stop_reason.or(reason));
                }
                Ok(output) => said.add(output, event),
                Err(cause) if event.is_guard() => {
                    said.blocked = Some(format!("a {event:?} hook failed: {cause}"))
                }
                Err(cause) => self.warn(&format!("a {event:?} hook failed: {cause}")).await,
            }
            if said.blocked.is_some() {
                break;
            }
            if let Some(changed) = &said.input {
                input["tool_input"] = changed.clone();
            }
        }
        said
    }

    /// Ends the whole turn before its next call or step.
    fn halt(&self, event: HookEvent, reason: Option<String>) -> Said {
        let reason = || capped(reason.unwrap_or(format!("halted by a {event:?} hook")));
        Said { blocked: Some(self.turn.halted.get_or_init(reason).clone()), ..Said::default() }
    }

    /// What `session_start` hooks want the model to know.
    pub async fn start_hooks(&self, history: &History) -> Vec<String> {
        let source = if history.messages().is_empty() { "startup" } else { "resume" };
        self.hooks(HookEvent::SessionStart, || json!({"source": source})).await.context
    }

    pub async fn end_hooks(&self) {
        self.hooks(HookEvent::SessionEnd, || json!({})).await;
    }

    async fn run_hook(
        &self,
        event: HookEvent,
        hook: &Located<Hook>,
        input: &Value,
    ) -> Result<Output, String> {
        let seconds = hook.timeout.unwrap_or(DEFAULT_SECONDS);
        let work = async {
            match &hook.function {
                Some(function) => read_decision(self.turn.host.call_hook(function, input).await?),
                None => self.run_command_hook(event, hook, input).await,
            }
        };
        let timed = tokio::time::timeout(Duration::from_secs_f64(seconds), work).await;
        timed.unwrap_or_else(|_| Err(format!("it timed out after {seconds} seconds")))
    }

    async fn run_command_hook(
        &self,
        event: HookEvent,
        hook: &Located<Hook>,
        input: &Value,
    ) -> Result<Output, String> {
        let command = self.own_command(hook.run.as_deref().unwrap_or_default(), hook.place.dir());
        let ran = self.execute(command, &format!("{input}\n"), MAX_OUTPUT_BYTES, None).await?;
        let (stdout, stderr) = (ran.stdout.trim_start_matches('\u{feff}').trim(), ran.stderr.trim());
        match ran.status.and_then(|status| status.code()) {
            Some(BLOCKING_EXIT) => {
                let reason = Some(stderr.to_owned()).filter(|reason| !reason.is_empty());
                Ok(Output { decision: Some(Decision::Deny), reason, ..Output::default() })
            }
            Some(0) if stdout.is_empty() => Ok(Output::default()),
            Some(0) if event == HookEvent::PreToolUse || is_meant_as_decision(stdout) => read_decision(
                serde_json::from_str(stdout).map_err(|e| format!("its output is not JSON: {e}"))?,
            ),
            Some(0) if matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit) => {
                let specific = Specific { additional_context: Some(stdout.into()), ..Specific::default() };
                Ok(Output { hook_specific_output: Some(specific), ..Output::default() })
            }
            Some(0) => Ok(Output::default()),
            _ => Err(format!("{} {stderr}", ran.ending()).trim_end().into()),
        }
    }
}

/// A decision behind a stray line of logging must not pass for chatter.
fn is_meant_as_decision(stdout: &str) -> bool {
    stdout.starts_with('{') || stdout.contains(r#""decision""#) || stdout.contains(r#""permissionDecision""#)
}

/// A key that we do not know may be a misspelt refusal, so it makes the decision unreadable.
fn read_decision(value: Value) -> Result<Output, String> {
    let output =
        Option::<Output>::deserialize(value).map_err(|e| format!("its decision is unreadable: {e}"))?;
    let output = output.unwrap_or_default();
    match output.rest.keys().find(|key| *key != "suppressOutput") {
        Some(key) => Err(format!("its decision has the unknown key `{key}`")),
        None => Ok(output),
    }
}

impl Said {
    fn add(&mut self, output: Output, event: HookEvent) {
        let specific = output.hook_specific_output.unwrap_or_default();
        match output.decision.max(specific.permission_decision) {
            Some(Decision::Deny) => {
                let reason = specific.permission_decision_reason.or(output.reason);
                self.blocked = Some(capped(reason.unwrap_or(format!("blocked by a {event:?} hook"))));
            }
            Some(Decision::Ask) => self.verdict = Some(Verdict::Ask),
            Some(Decision::Allow) => self.verdict = self.verdict.or(Some(Verdict::Allow)),
            None => {}
        }
        if event == HookEvent::PreToolUse {
            self.input = specific.updated_input.map(Value::Object).or(self.input.take());
        }
        self.context.extend(specific.additional_context.filter(|text| !text.is_empty()).map(capped));
    }
}
