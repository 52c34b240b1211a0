//! Saves a model's replies as a script.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use futures::StreamExt;
use futures::stream::BoxStream;
use serde::Serialize;
use serde_json::Value;

use super::format::Call;
use super::{conversation_label, input};
use crate::text::prefix;
use crate::{Delta, End, Error, ErrorKind, Finish, Message, Model, Request, ToolCall, Usage};

/// Writes a file that `script/` replays. The file is valid after each reply.
pub struct Recorder {
    tape: Arc<Tape>,
}

struct Tape {
    /// With whether it has been emptied for this recording.
    file: Mutex<(File, bool)>,
    /// The replies of the first conversation carry no label, so they outlive a change to the agent.
    first_conversation: OnceLock<String>,
}

impl Recorder {
    /// Starts a recording that only its owner can read. What the file holds stays until the first reply.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = (create_private(path)?, false);
        Ok(Self { tape: Arc::new(Tape { file: Mutex::new(file), first_conversation: OnceLock::new() }) })
    }

    /// `model`, with each of its whole replies recorded.
    pub fn wrap(&self, model: Arc<dyn Model>) -> Arc<dyn Model> {
        Arc::new(Recorded { model, tape: self.tape.clone() })
    }
}

#[cfg(unix)]
fn create_private(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    // A file that was there already has kept its mode.
    if file.metadata()?.is_file() {
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
    }
    Ok(file)
}

#[cfg(not(unix))]
fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

struct Recorded {
    model: Arc<dyn Model>,
    tape: Arc<Tape>,
}

impl Model for Recorded {
    fn stream<'a>(&'a self, request: Request<'a>) -> BoxStream<'a, Result<Delta, Error>> {
        let label = conversation_label(&request);
        let is_first = *self.tape.first_conversation.get_or_init(|| label.clone()) == label;
        // Only a prompt is matched: a tool's result may differ from run to run, and may hold a secret.
        let is_prompt = matches!(request.messages.last(), Some(Message::User(_)));
        let mut take = Take {
            conversation: (!is_first).then_some(label),
            when: is_prompt.then(|| prefix(&input(request.messages), 80).to_owned()),
            ..Take::default()
        };
        Box::pin(self.model.stream(request).map(move |delta| {
            match &delta {
                Ok(Delta::Text(text)) => take.text.push_str(text),
                Ok(Delta::Thought(thought)) => take.thought.push_str(thought),
                Ok(Delta::End(end)) => self.tape.append(take.close(end)).map_err(|cause| {
                    Error::new(ErrorKind::Config, format!("cannot write the recording: {cause}"))
                })?,
                Err(_) => {}
            }
            delta
        }))
    }

    fn context(&self) -> Option<u64> {
        self.model.context()
    }
}

impl Tape {
    fn append(&self, take: &Take) -> io::Result<()> {
        let yaml = serde_saphyr::to_string(&[take]).map_err(io::Error::other)?;
        let (file, begun) = &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(begun, true) {
            if file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            file.write_all(b"# A model's replies. Play them with: mm -model script/<this file>\n")?;
        }
        file.write_all(yaml.as_bytes())
    }
}

/// One reply, as it is written.
#[derive(Default, Serialize)]
struct Take {
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    thought: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finish: Option<Finish>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<serde_saphyr::FlowMap<Usage>>,
}

impl Take {
    fn close(&mut self, end: &End) -> &Self {
        self.calls = end.calls.iter().map(call).collect();
        self.finish = (end.finish != Finish::Stop).then_some(end.finish);
        self.usage = (end.usage != Usage::default()).then_some(serde_saphyr::FlowMap(end.usage));
        self
    }
}

fn call(call: &ToolCall) -> Call {
    // The reason is no JSON object either, so the call is malformed again when it is played.
    let arguments = call.malformed.clone().map_or_else(|| call.arguments.clone(), Value::String);
    Call { name: call.name.clone(), arguments }
}
