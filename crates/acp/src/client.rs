//! The client at the other end of a connection, as a session's host.

use std::path::Path;

use async_trait::async_trait;
use mm_runtime::{Answer, Call, Event, Host};
use serde::Serialize;
use serde_json::{Value, json};

use crate::metrics::Metrics;
use crate::peer::Peer;
use crate::updates::{self, SessionUpdate};
use crate::{content, remote};

/// What the client said that it can do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abilities {
    reads_files: bool,
    writes_files: bool,
    shows_notices: bool,
    is_remote: bool,
}

impl Abilities {
    /// A remote client's files are not the session's.
    pub fn of(capabilities: &Value, is_remote: bool) -> Self {
        Self {
            reads_files: !is_remote && capabilities["fs"]["readTextFile"] == true,
            writes_files: !is_remote && capabilities["fs"]["writeTextFile"] == true,
            shows_notices: capabilities["session"]["notices"].is_object(),
            is_remote,
        }
    }
}

pub(crate) struct Client<'a> {
    pub peer: &'a Peer,
    /// `None` in a replay, whose calls were counted when they ran.
    pub metrics: Option<&'a Metrics>,
    pub session_id: &'a str,
    pub abilities: Abilities,
}

impl Client<'_> {
    async fn update(&self, update: impl Serialize) {
        self.peer.notify("session/update", SessionUpdate { session_id: self.session_id, update }).await;
    }

    async fn update_as(&self, kind: &str, mut fields: Value) {
        fields["sessionUpdate"] = kind.into();
        self.update(fields).await;
    }

    async fn request(&self, method: &str, mut params: Value) -> Result<Value, String> {
        params["sessionId"] = self.session_id.into();
        self.peer.request(method, params).await
    }
}

#[async_trait]
impl Host for Client<'_> {
    async fn emit(&self, event: Event<'_>) {
        match event {
            Event::Text(text) => self.update(updates::chunk("agent_message_chunk", text)).await,
            Event::Thought(text) => self.update(updates::chunk("agent_thought_chunk", text)).await,
            Event::Prompt(parts) => {
                for part in parts {
                    self.update_as("user_message_chunk", json!({"content": content::block(part)})).await;
                }
            }
            Event::CallMade(call) => self.update_as("tool_call", updates::tool_call(call, "pending")).await,
            Event::CallStarted(call) => {
                self.update_as("tool_call_update", updates::tool_call(call, "in_progress")).await
            }
            Event::CallEnded { call, content, failed } => {
                self.metrics.inspect(|metrics| metrics.call_ended(failed));
                self.update_as("tool_call_update", updates::tool_result(call, content, failed)).await;
            }
            Event::Warning(message) => {
                tracing::warn!(session = self.session_id, "{}", message.escape_debug());
                if self.abilities.shows_notices {
                    self.update_as("notice", json!({"severity": "warning", "title": message})).await;
                }
            }
        }
    }

    async fn ask(&self, call: &Call) -> Answer {
        let options = [("allow_once", "Allow"), ("allow_always", "Always allow"), ("reject_once", "Refuse")];
        let options = options.map(|(kind, name)| json!({"optionId": kind, "kind": kind, "name": name}));
        let question = json!({"toolCall": updates::tool_call(call, "pending"), "options": options});
        let answer = match self.request("session/request_permission", question).await {
            Ok(answer) => answer,
            Err(cause) => return Answer::Refuse(Some(format!("the question failed: {cause}"))),
        };
        match answer["outcome"]["optionId"].as_str().filter(|_| answer["outcome"]["outcome"] == "selected") {
            Some("allow_once") => Answer::Once,
            Some("allow_always") => Answer::Always,
            _ => Answer::Refuse(answer["_meta"]["mm"]["reason"].as_str().map(String::from)),
        }
    }

    async fn call_function(&self, function: &str, call: &Call) -> Result<Value, String> {
        let params = json!({"toolCallId": call.id, "function": function, "arguments": call.arguments});
        let mut answer = self.request("_mm/function", params).await?;
        Ok(answer.get_mut("value").map(Value::take).unwrap_or_default())
    }

    async fn call_hook(&self, function: &str, input: &Value) -> Result<Value, String> {
        let mut answer = self.request("_mm/hook", json!({"function": function, "input": input})).await?;
        let output = answer.get_mut("output").map(Value::take).ok_or("its answer has no `output`")?;
        if self.abilities.is_remote { remote::only_tighten(output) } else { Ok(output) }
    }

    async fn read_file(&self, path: &Path) -> Option<Result<String, String>> {
        self.abilities.reads_files.then_some(())?;
        let answer = self.request("fs/read_text_file", json!({"path": path.to_str()?})).await;
        Some(
            answer.and_then(|answer| {
                Ok(answer["content"].as_str().ok_or("the editor sent no content")?.into())
            }),
        )
    }

    async fn write_file(&self, path: &Path, text: &str) -> Option<Result<(), String>> {
        self.abilities.writes_files.then_some(())?;
        Some(
            self.request("fs/write_text_file", json!({"path": path.to_str()?, "content": text}))
                .await
                .map(drop),
        )
    }
}
