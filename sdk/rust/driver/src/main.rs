//! Performs a plan of the conformance suite with the public API: `mini-me-driver [--in-process] PLAN.json`.

mod callbacks;
mod plan;

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use minime::{
    Agent, BoxError, Canceller, Definition, Error, Event, Prompt, Reply, Session, Source, Start, Turn,
};
use plan::{Action, Ask, How, Step};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::Mutex;

type Seen = Result<Value, BoxError>;

#[derive(Default)]
struct Driver {
    in_process: bool,
    agent: Mutex<Option<Agent>>,
    sessions: Mutex<HashMap<String, Session>>,
    latest_turn: Mutex<Option<Canceller>>,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut args: Vec<_> = std::env::args().skip(1).collect();
    let plan = std::fs::read(args.pop().ok_or("usage: mini-me-driver [--in-process] PLAN.json")?)?;
    let driver = Box::leak(Box::new(Driver { in_process: args == ["--in-process"], ..Driver::default() }));
    driver.perform_all(serde_json::from_slice(&plan)?).await;
    Ok(())
}

impl Driver {
    fn perform_all(&'static self, steps: Vec<Step>) -> BoxFuture<'static, ()> {
        async move {
            for Step { id, action } in steps {
                print(
                    id,
                    self.perform(action)
                        .await
                        .unwrap_or_else(|error| json!({"error": describe_error(&error)})),
                );
            }
        }
        .boxed()
    }

    async fn perform(&'static self, action: Action) -> Seen {
        match action {
            Action::Start(step) => {
                let agent = self.start(&step).await?;
                *self.agent.lock().await = Some(agent);
            }
            Action::Open(step) => return self.open(step).await,
            Action::Run(ask) => {
                return match ask.output.clone() {
                    Some(schema) => self.run(prompt(&ask).output_schema::<Value>(schema), &ask).await,
                    None => self.run(prompt(&ask), &ask).await,
                };
            }
            Action::Stream(step) => {
                return match step.ask.output.clone() {
                    Some(schema) => self.stream(prompt(&step.ask).output_schema::<Value>(schema), step).await,
                    None => self.stream(prompt(&step.ask), step).await,
                };
            }
            Action::Cancel => self.latest_turn.lock().await.as_ref().ok_or("there is no turn")?.cancel(),
            Action::Steer { session, prompt } => {
                return Ok(json!({"injected": self.session(&session).await?.steer(prompt).await?}));
            }
            Action::List => {
                let sessions = self.agent().await?.list_sessions().await?;
                return Ok(json!({"sessions": Vec::from_iter(sessions.iter().map(|session| &session.id))}));
            }
            Action::Delete { session } => {
                self.agent().await?.delete_session(&self.id_of(&session).await).await?
            }
            Action::Close { session: Some(name) } => self.session(&name).await?.close().await?,
            Action::Close { session: None } => self.agent().await?.close().await,
            Action::Parallel { branches } => {
                join_all(branches.into_iter().map(|steps| self.perform_all(steps))).await;
            }
            Action::Sh { command } => {
                let mut sh = Command::new("sh");
                sh.args(["-c", &command]).stdout(Stdio::null()).stderr(Stdio::null());
                return Ok(json!({"status": sh.status().await?.code()}));
            }
            Action::Exit => std::process::exit(0),
        }
        Ok(json!({}))
    }

    async fn start(&'static self, step: &plan::Start) -> minime::Result<Agent> {
        let source = step.file.as_ref().map_or_else(|| Definition::new().into(), Source::from);
        if let Some(command) = &step.command {
            self.configure(Agent::spawn(command), step).await
        } else if let Some(url) = &step.url {
            self.configure(Agent::connect(url, &step.token), step).await
        } else if self.in_process {
            self.configure(Agent::in_process(source), step).await
        } else {
            self.configure(step.mm.iter().fold(Agent::start(source), Start::mm), step).await
        }
    }

    fn configure<Via>(&'static self, start: Start<Via>, step: &plan::Start) -> Start<Via> {
        let start = start.definition(self.add_callbacks(step.definition.clone(), &step.callbacks));
        let start = step.cwd.iter().fold(start, Start::cwd);
        match step.callbacks.permission.clone() {
            Some(plan) => start.on_permission(self.handler(*plan)),
            None => start,
        }
    }

    async fn open(&'static self, step: plan::Open) -> Seen {
        let (agent, id) = (self.agent().await?, self.id_of(&step.session).await);
        let mut open = match step.how {
            How::New => agent.new_session(),
            How::Resume => agent.resume_session(id),
            How::Load => agent.load_session(id),
        };
        open = open.definition(self.add_callbacks(Definition::new(), &step.callbacks));
        if let Some(cwd) = step.cwd {
            open = open.cwd(cwd);
        }
        if let Some(system) = step.system {
            open = open.system(system);
        }
        if let Some(plan) = step.callbacks.permission {
            open = open.on_permission(self.handler(*plan));
        }
        let session = open.await?;
        let seen = json!({"sessionId": session.id(), "history": session.history()});
        self.sessions.lock().await.insert(step.session, session);
        Ok(seen)
    }

    async fn run<T: Serialize + DeserializeOwned>(&self, prompt: Prompt<T>, ask: &Ask) -> Seen {
        let reply = match &ask.session {
            Some(name) => self.session(name).await?.run::<T>(prompt).await?,
            None => self.agent().await?.run(prompt).await?,
        };
        Ok(json!({"reply": describe_reply(&reply)}))
    }

    async fn stream<T: Serialize + DeserializeOwned>(
        &'static self,
        prompt: Prompt<T>,
        step: plan::Stream,
    ) -> Seen {
        let mut turn: Turn<T> = match &step.ask.session {
            Some(name) => self.session(name).await?.stream(prompt),
            None => self.agent().await?.stream(prompt),
        };
        *self.latest_turn.lock().await = Some(turn.canceller());
        let mut events = step.record.then(Vec::new);
        let mut trigger = step.on.map(|on| (on, step.steps));
        if let Some((_, steps)) = trigger.take_if(|(on, _)| on == "start") {
            self.perform_all(steps).await;
        }
        while let Some(event) = turn.next().await {
            let event = describe_event(event?);
            let due = trigger.take_if(|(on, _)| event["type"] == *on);
            if let Some(events) = &mut events {
                events.push(event);
            }
            if let Some((_, steps)) = due {
                self.perform_all(steps).await;
                if step.leave {
                    return Ok(json!({"events": events}));
                }
            }
        }
        Ok(json!({"events": events, "reply": describe_reply(&turn.reply().await?)}))
    }

    async fn agent(&self) -> Result<Agent, BoxError> {
        Ok(self.agent.lock().await.clone().ok_or("no agent was started")?)
    }

    async fn session(&self, name: &str) -> Result<Session, BoxError> {
        Ok(self.sessions.lock().await.get(name).cloned().ok_or("that session was not opened")?)
    }

    async fn id_of(&self, name: &str) -> String {
        self.sessions.lock().await.get(name).map_or(name, Session::id).into()
    }
}

fn prompt(ask: &Ask) -> Prompt {
    let prompt = ask.images.iter().fold(Prompt::new(&ask.prompt), Prompt::image);
    let prompt = ask.files.iter().fold(prompt, Prompt::file);
    let prompt = ask.traceparent.iter().fold(prompt, Prompt::traceparent);
    ask.timeout.map(Duration::from_secs_f64).into_iter().fold(prompt, Prompt::timeout)
}

fn print(id: u64, mut seen: Value) {
    seen["id"] = id.into();
    let line = seen.to_string();
    println!("{line}");
}

fn describe_reply(reply: &Reply<impl Serialize>) -> Value {
    let mut described = json!(reply);
    described["refused"] = reply.refused.iter().map(|call| call.name.as_str()).collect();
    described
}

fn describe_event(event: Event) -> Value {
    match event {
        Event::Text(text) => json!({"type": "text", "text": text}),
        Event::Thought(text) => json!({"type": "thought", "text": text}),
        Event::ToolCall(call) => json!({"type": "tool_call", "name": call.name}),
        Event::ToolUpdate(call) => json!({"type": "tool_update", "status": call.status}),
        Event::Other { kind, .. } => json!({"type": "other", "kind": kind}),
        unknown => json!({"type": format!("{unknown:?}")}),
    }
}

fn describe_error(error: &BoxError) -> Value {
    let message = error.to_string();
    let Some(error) = error.downcast_ref() else { return json!({"bug": message}) };
    let mut described = match error {
        Error::Exited { status, stderr, .. } => json!({"status": status, "stderr": stderr}),
        Error::Model { cause, status, .. } => json!({"cause": cause, "status": status}),
        _ => json!({}),
    };
    described["kind"] = error.kind().into();
    described["message"] = message.into();
    described["usage"] = json!(error.usage());
    described
}
