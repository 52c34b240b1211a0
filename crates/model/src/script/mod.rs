//! `script/<file>`: a test double that plays replies from a YAML list.
//!
//! It keeps no state. The reply is a function of the request, so sessions that overlap or resume each play
//! the script from the top.

mod format;
mod record;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use async_stream::try_stream;
use futures::stream::BoxStream;
use tokio::task::coop::consume_budget;
use tokio::time::sleep;

use self::format::{Call, Echo, Entry, Failure, Pause, SIZE_LIMIT};
pub use self::record::Recorder;
use crate::text::{excerpt, fingerprint};
use crate::{Delta, End, Error, ErrorKind, Message, Model, Part, Request, ToolCall, calls};

pub struct Script {
    path: PathBuf,
    entries: Vec<Entry>,
    context: Option<u64>,
}

impl Script {
    pub fn load(path: PathBuf, context: Option<u64>) -> Result<Self, Error> {
        match read(&path).and_then(|yaml| format::parse(&yaml)) {
            Ok(entries) => Ok(Self { path, entries, context }),
            Err(cause) => Err(Error::new(ErrorKind::Config, format!("script {}: {cause}", path.display()))),
        }
    }

    /// Walks the conversation: each request in it takes the first fitting reply at or after the cursor.
    fn choose(&self, request: &Request) -> Result<&Entry, Error> {
        let entries = self.entries_for(request);
        let mut cursor = 0;
        let mut take = |messages: &[Message]| {
            let input = input(messages);
            let fits = |entry: &&Entry| entry.when.as_ref().is_none_or(|when| input.contains(when));
            let found = cursor + entries[cursor..].iter().position(fits)?;
            cursor = found + usize::from(!entries[found].repeat);
            Some(entries[found])
        };
        for (position, message) in request.messages.iter().enumerate() {
            if matches!(message, Message::Assistant(reply) if !reply.is_bridge()) {
                take(&request.messages[..position]);
            }
        }
        take(request.messages).ok_or_else(|| self.no_reply(request, entries.get(cursor).copied()))
    }

    /// The replies that were recorded for this conversation, else those that name none.
    fn entries_for(&self, request: &Request) -> Vec<&Entry> {
        let labelled = |label: Option<&str>| -> Vec<&Entry> {
            self.entries.iter().filter(|entry| entry.conversation.as_deref() == label).collect()
        };
        let own = labelled(Some(&conversation_label(request)));
        if own.is_empty() { labelled(None) } else { own }
    }

    fn no_reply(&self, request: &Request, next: Option<&Entry>) -> Error {
        let cause = match next.and_then(|entry| entry.when.as_ref()) {
            Some(when) => format!("has no reply that matches (the next waits for {:?})", excerpt(when, 200)),
            None => "has run out of replies".to_owned(),
        };
        let asked = input(request.messages);
        let message =
            format!("script {} {cause}; it was asked: {}", self.path.display(), excerpt(&asked, 2000));
        Error::new(ErrorKind::Script, message)
    }
}

impl Model for Script {
    fn stream<'a>(&'a self, request: Request<'a>) -> BoxStream<'a, Result<Delta, Error>> {
        Box::pin(try_stream! {
            let entry = self.choose(&request)?;
            wait(entry.pause).await;
            let thoughts = entry.thought.0.iter().map(|chunk| (chunk, Delta::Thought(chunk.text.clone())));
            let texts = entry.text.0.iter().map(|chunk| (chunk, Delta::Text(chunk.text.clone())));
            for (chunk, delta) in thoughts.chain(texts) {
                wait(chunk.pause).await;
                for _ in 0..if chunk.text.is_empty() { 0 } else { chunk.times } {
                    // Nothing else here waits, and other sessions need their turn.
                    consume_budget().await;
                    yield delta.clone();
                }
            }
            if let Some(text) = entry.echo.map(|part| echo(part, &request)).filter(|text| !text.is_empty()) {
                yield Delta::Text(text);
            }
            entry.error.as_ref().map_or(Ok(()), |failure| Err(error(failure)))?;
            let calls = entry.calls.iter().enumerate().map(|(index, call)| tool_call(call, index, &request));
            yield Delta::End(End { calls: calls.collect(), replay: None, finish: entry.finish, usage: entry.usage });
        })
    }

    fn context(&self) -> Option<u64> {
        self.context
    }
}

fn read(path: &Path) -> Result<String, String> {
    let mut yaml = String::new();
    let file = File::open(path).map_err(|cause| cause.to_string())?;
    file.take(SIZE_LIMIT as u64 + 1).read_to_string(&mut yaml).map_err(|cause| cause.to_string())?;
    if yaml.len() > SIZE_LIMIT {
        Err(format!("is over the limit of {} MiB", SIZE_LIMIT >> 20))
    } else {
        Ok(yaml)
    }
}

async fn wait(pause: Option<Pause>) {
    if let Some(Pause(duration)) = pause {
        sleep(duration).await;
    }
}

/// What the model is to answer: the last user message, or the results of the last calls.
fn input(messages: &[Message]) -> String {
    let last_reply = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
    let texts =
        messages[last_reply.map_or(0, |position| position + 1)..].iter().map(|message| match message {
            Message::User(parts) => Part::join(parts),
            Message::Tool(result) => Part::join(&result.content),
            Message::Assistant(reply) => reply.text.clone(),
        });
    texts.collect::<Vec<_>>().join("\n")
}

fn prompts<'a>(request: &Request<'a>) -> impl Iterator<Item = String> + use<'a> {
    request.messages.iter().filter_map(|message| match message {
        Message::User(parts) => Some(Part::join(parts)),
        _ => None,
    })
}

/// Tells one conversation from another by its system prompt, first message and tools.
fn conversation_label(request: &Request) -> String {
    let opening = prompts(request).next().unwrap_or_default();
    fingerprint(
        [request.system, &opening].into_iter().chain(request.tools.iter().map(|tool| tool.name.as_str())),
    )
}

fn echo(part: Echo, request: &Request) -> String {
    match part {
        Echo::Input => input(request.messages),
        Echo::Conversation => prompts(request).collect::<Vec<_>>().join("\n"),
        Echo::System => request.system.to_owned(),
        Echo::Tools => request.tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join("\n"),
    }
}

fn error(failure: &Failure) -> Error {
    Error {
        kind: failure.kind.unwrap_or(ErrorKind::Server),
        status: failure.status,
        message: failure.message.clone().unwrap_or_else(|| "the script plays an error here".to_owned()),
    }
}

fn tool_call(call: &Call, index: usize, request: &Request) -> ToolCall {
    let id = fingerprint([format!("{} {index}", request.messages.len()).as_str()]);
    calls::judge(id, call.name.clone(), &calls::arguments_text(&call.arguments), false)
}
