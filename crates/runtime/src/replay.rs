//! Shows a saved session to a host, as the events that it would have seen.

use mm_agent_file::ANSWER_TOOL;
use mm_model::{Part, ToolCall};

use crate::history::{Entry, INTERRUPTED};
use crate::{Agent, Call, Event, Host};

pub(crate) async fn replay(entries: &[Entry], agent: &Agent, host: &dyn Host) {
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
                    replay_call(call, &entries[at + 1..], agent, host).await;
                }
            }
            Entry::Result(_) | Entry::Note(_) | Entry::Summary { .. } | Entry::Rejected => {}
        }
    }
}

async fn replay_call(made: &ToolCall, later: &[Entry], agent: &Agent, host: &dyn Host) {
    let mut results = later.iter().map_while(|entry| match entry {
        Entry::Result(result) => Some(result),
        _ => None,
    });
    let interrupted = [Part::Text(INTERRUPTED.into())];
    let result = results.find(|result| result.call_id == made.id);
    let (content, failed) =
        result.map_or((&interrupted[..], true), |result| (&result.content, result.is_error));
    if made.name == ANSWER_TOOL {
        if !failed {
            host.emit(Event::Text(&made.arguments.to_string())).await;
        }
        return;
    }
    let call = Call::new(made, agent.tools.get(&made.name));
    host.emit(Event::CallMade(&call)).await;
    host.emit(Event::CallEnded { call: &call, content, failed }).await;
}
