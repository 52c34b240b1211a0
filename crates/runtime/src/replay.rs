//! Shows a saved session to a host, as the events that it would have seen.

use std::path::Path;

use mm_agent_file::ANSWER_TOOL;
use mm_model::{Part, ToolCall};

use crate::history::{Entry, INTERRUPTED};
use crate::{Agent, Call, Diff, Event, Host, ToolKind};

pub(crate) async fn replay(entries: &[Entry], agent: &Agent, cwd: &Path, host: &dyn Host) {
    for (at, entry) in entries.iter().enumerate() {
        match entry {
            Entry::Prompt(parts) | Entry::Steering(parts) => host.emit(Event::Prompt(parts)).await,
            Entry::Reply(reply) => {
                if !reply.thought.is_empty() {
                    host.emit(Event::Thought(&reply.thought)).await;
                }
                if !reply.text.is_empty() {
                    host.emit(Event::Text(&reply.text)).await;
                }
                for call in &reply.calls {
                    replay_call(call, &entries[at + 1..], agent, cwd, host).await;
                }
            }
            _ => {}
        }
    }
}

async fn replay_call(made: &ToolCall, later: &[Entry], agent: &Agent, cwd: &Path, host: &dyn Host) {
    let (mut made, mut result) = (made.clone(), None);
    for entry in later.iter().take_while(|entry| !matches!(entry, Entry::Reply(_))) {
        match entry {
            Entry::Changed { call_id, arguments } if *call_id == made.id => {
                made.arguments = arguments.clone()
            }
            Entry::Result(given) if given.call_id == made.id => result = Some(given),
            _ => {}
        }
    }
    let interrupted = [Part::Text(INTERRUPTED.into())];
    let (content, failed) =
        result.map_or((&interrupted[..], true), |result| (&result.content, result.is_error));
    if made.name == ANSWER_TOOL {
        if !failed {
            host.emit(Event::Text(&made.arguments.to_string())).await;
        }
        return;
    }
    let mut call = Call::new(&made, agent.tools.get(&made.name));
    if matches!(call.kind, ToolKind::Read | ToolKind::Edit | ToolKind::Search) {
        call.location = call.arguments["path"].as_str().map(|path| cwd.join(path));
        call.diff = Diff::of_edit(&call.arguments);
    }
    host.emit(Event::CallMade(&call)).await;
    host.emit(Event::CallEnded { call: &call, content, failed }).await;
}
