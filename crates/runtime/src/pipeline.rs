//! The one path that every tool call takes: validate, hooks, rules, ask, run, hooks.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use mm_agent_file::{HookEvent, Verdict, suggestion};
use mm_model::{Part, ToolCall, ToolResult};
use serde_json::{Value, json};
use tracing::Instrument;

use crate::history::{Entry, History};
use crate::permissions::Subject;
use crate::tools::{Tool, Toolbox, cap};
use crate::turn::Frame;
use crate::{Answer, Call, Error, Event, spans};

const MAX_CONCURRENT_CALLS: usize = 16;

impl Frame<'_> {
    /// Runs a reply's calls and logs their results. Neighbours that only read run together; any other call
    /// waits for those before it and holds up those after it.
    pub async fn run_calls(
        &self,
        calls: Vec<ToolCall>,
        tools: &Toolbox,
        history: &mut History,
    ) -> Result<(), Error> {
        let overlaps = |call: &ToolCall| tools.get(&call.name).is_none_or(Tool::may_overlap);
        for batch in calls.chunk_by(|a, b| overlaps(a) && overlaps(b)) {
            history.save().await?;
            let running: Vec<_> = batch.iter().map(|call| self.run_call(call, tools)).collect();
            let mut results = futures::stream::iter(running).buffer_unordered(MAX_CONCURRENT_CALLS);
            while let Some((result, changed)) = results.next().await {
                if let Some(arguments) = changed {
                    history.push(Entry::Changed { call_id: result.call_id.clone(), arguments });
                }
                history.push(Entry::Result(result));
                history.save().await?;
            }
        }
        Ok(())
    }

    /// Gives the result, and the arguments if they were changed. Boxed, since a called agent comes back through here.
    fn run_call<'b>(
        &'b self,
        made: &'b ToolCall,
        tools: &'b Toolbox,
    ) -> BoxFuture<'b, (ToolResult, Option<Value>)> {
        async move {
            let mut call = Call::new(made, tools.get(&made.name));
            if let Some((_, parent)) = self.caller {
                call.agents = parent.agents.iter().chain([&parent.name]).cloned().collect();
                call.parent = Some(parent.id.clone());
            }
            call.location = tools.get(&made.name).and_then(|tool| self.subject(tool, &call).ok()?.location());
            self.turn.open_calls.begin(&call).await;

            let mut notes = Vec::new();
            let span = spans::tool(&call);
            let outcome =
                self.admit_and_run(made, &mut call, tools, &mut notes).instrument(span.clone()).await;
            let failed = outcome.as_ref().inspect_err(|_| spans::fail(&span, "tool_error")).is_err();
            let mut content = cap(outcome.unwrap_or_else(|reason| vec![Part::Text(reason)]));
            content.extend(notes.into_iter().map(Part::Text));

            self.turn.open_calls.end(&call, &content, failed).await;
            let changed = Some(call.arguments).filter(|arguments| *arguments != made.arguments);
            (ToolResult { call_id: made.id.clone(), content, is_error: failed }, changed)
        }
        .boxed()
    }

    /// `notes` collects what hooks want the model to read after the result.
    async fn admit_and_run(
        &self,
        made: &ToolCall,
        call: &mut Call,
        tools: &Toolbox,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Part>, String> {
        self.check_not_halted()?;
        let names = || tools.specs.iter().map(|spec| spec.name.as_str());
        let unknown = || format!("There is no tool `{}`{}", made.name, suggestion(&made.name, names()));
        let tool = tools.get(&made.name).ok_or_else(unknown)?;
        if let Some(cause) = &made.malformed {
            return Err(format!("Not run, as the arguments are unreadable: {cause}"));
        }
        tool.validate(&mut call.arguments)?;

        // The session's own agent goes last, so that its guards see what its called agents' hooks made.
        let mut hook_verdicts = Vec::new();
        for frame in self.lineage() {
            let fields =
                || json!({"tool_name": call.name, "tool_input": call.arguments, "tool_use_id": call.id});
            let said = frame.hooks(HookEvent::PreToolUse, fields).await;
            if let Some(reason) = said.blocked {
                return Err(format!("Refused: {reason}"));
            }
            if let Some(changed) = said.input {
                call.arguments = changed;
                tool.validate(&mut call.arguments)?;
                call.title = tool.title(&call.arguments);
            }
            hook_verdicts.push(said.verdict);
            notes.extend(said.context);
        }

        let subject = self.subject(tool, call)?;
        let ruling = self.judge(tool, &subject, &hook_verdicts)?;
        call.location = subject.location();
        call.diff = self.preview(tool, &subject, &call.arguments).await;
        if ruling.verdict == Verdict::Ask {
            call.caution = ruling.caution;
            self.ask(call, &subject).await?;
        }

        let writing = if tool.writes() { Some(self.turn.session.writing.lock().await) } else { None };
        // A neighbour's hook may have spoken while this call waited.
        self.check_not_halted()?;
        self.turn.host.emit(Event::CallStarted(call)).await;
        let outcome = self.run_tool(tool, call, &subject).await.map(cap);
        drop(writing);

        for frame in self.lineage() {
            let fields = || {
                let response = outcome.as_ref().map_or_else(String::clone, |parts| Part::join(parts));
                json!({"tool_name": call.name, "tool_input": call.arguments, "tool_use_id": call.id,
                       "tool_response": response, "is_error": outcome.is_err()})
            };
            let said = frame.hooks(HookEvent::PostToolUse, fields).await;
            notes.extend(said.context.into_iter().chain(said.blocked));
        }
        outcome
    }

    fn check_not_halted(&self) -> Result<(), String> {
        self.turn.halted.get().map_or(Ok(()), |reason| Err(format!("Refused: {reason}")))
    }

    /// Asks the host. An earlier "always" answers instead, unless the call has a caution.
    async fn ask(&self, call: &Call, subject: &Subject) -> Result<(), String> {
        let mut always = self.turn.session.always.lock().await;
        // Two agents may each have a tool of one name that does something else.
        let key = (format!("{}/{}", call.agents.join("/"), call.name), subject.key());
        if call.caution.is_none() && always.contains(&key) {
            return Ok(());
        }
        let _waiting = self.turn.clock.pause();
        match self.turn.host.ask(call).await {
            Answer::Once => {}
            Answer::Always => drop(always.insert(key)),
            Answer::Refuse(None) => return Err("Refused: the user did not allow this call.".into()),
            Answer::Refuse(Some(reason)) => return Err(format!("Refused: {reason}")),
        }
        Ok(())
    }
}
