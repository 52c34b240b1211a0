//! Another agent as a tool. Each call is a fresh conversation, of which the caller sees only the last reply.

use std::sync::Arc;

use mm_model::Part;
use serde_json::json;

use super::{Action, Tool};
use crate::history::History;
use crate::turn::Frame;
use crate::{Agent, Call, Stop, lock};

impl Tool {
    pub fn agent(name: &str, agent: Arc<Agent>) -> Self {
        let description =
            agent.definition.description.clone().unwrap_or(format!("Give a task to the {name} agent."));
        let task = json!({"type": "string", "minLength": 1, "description": "The whole task; the agent sees nothing else"});
        let parameters = json!({"type": "object", "properties": {"task": task}, "required": ["task"]});
        Self::new(name, &description, parameters, Action::Agent(agent))
    }
}

impl Frame<'_> {
    pub(super) async fn call_agent(&self, agent: &Arc<Agent>, call: &Call) -> Result<String, String> {
        let frame = Frame::new(self.turn, agent, Some((self, call)));
        let task = vec![Part::Text(call.arguments["task"].as_str().unwrap_or_default().into())];
        let mut history = History::default();
        let unended = &self.turn.session.unended;
        lock(unended).insert(call.id.clone(), agent.clone());
        let mut context = frame.start_hooks(&history).await;
        let stop = Box::pin(frame.run(&mut history, task, &mut context, None)).await;
        self.turn.open_calls.interrupt(Some(call)).await;
        lock(unended).remove(&call.id);
        frame.end_hooks().await;

        match stop {
            Ok(Stop::Answered) => Ok(history.last_text().into()),
            Ok(early) => Err(format!("The agent stopped early: {early}\n{}", history.last_text())),
            Err(error) => Err(format!("The agent failed: {error}")),
        }
    }
}
