//! The terminal as a session's host.

use std::sync::Mutex;

use async_trait::async_trait;
use console::Style;
use mm_model::{Part, Usage};
use mm_runtime::{Answer, Call, Event, Host, Outcome, lock};
use serde_json::{Value, json};
use tokio::sync::{Mutex as AsyncMutex, Notify};

use super::question::{self, Keyboard, Typed};
use super::screen::Screen;

const MAX_FAILURE_CHARS: usize = 200;

/// What is shown besides tool activity.
#[derive(Clone, Copy, PartialEq)]
pub enum Show {
    /// Answers and thoughts.
    Chat,
    /// The answer; thoughts only to a person.
    Answer,
    /// Nothing, since JSON follows.
    Nothing,
}

pub struct Terminal {
    show: Show,
    /// Held while a question is open, so that nothing is written over it.
    screen: AsyncMutex<Screen>,
    record: Mutex<Record>,
    /// Ctrl-C at a question, or a closed stdout.
    pub interrupted: Notify,
}

/// What a turn said and did.
#[derive(Default)]
pub struct Record {
    text: String,
    thoughts: String,
    calls: Vec<Value>,
    refused: Vec<Value>,
    /// A call has come in the middle of a line of text.
    line_is_broken: bool,
    pub lacked_a_person: bool,
    /// Why stdout did not take the answer.
    pub unwritten: Option<std::io::Error>,
}

impl Record {
    fn add_text(&mut self, text: &str) {
        self.text.extend(std::mem::take(&mut self.line_is_broken).then_some('\n'));
        self.text.push_str(text);
    }

    pub fn into_json(self, session_id: &str, outcome: Outcome, usage: Usage) -> Value {
        let mut reply = json!({
            "text": self.text, "thoughts": self.thoughts, "toolCalls": self.calls, "refused": self.refused,
            "stopReason": mm_acp::stop_reason(&outcome.stop), "usage": mm_acp::usage(usage),
            "sessionId": session_id,
        });
        if let Some(output) = outcome.output {
            reply["output"] = output;
        }
        reply
    }
}

impl Terminal {
    pub fn new(show: Show) -> Self {
        Self { show, screen: AsyncMutex::default(), record: Mutex::default(), interrupted: Notify::new() }
    }

    pub async fn note(&self, text: &str) {
        self.screen.lock().await.line(text, Style::new().dim());
    }

    pub async fn end_turn(&self) {
        self.screen.lock().await.end_line();
    }

    pub fn take_record(&self) -> Record {
        std::mem::take(&mut lock(&self.record))
    }

    async fn put_question(&self, call: &Call) -> Answer {
        let mut screen = self.screen.lock().await;
        if !super::is_watched() {
            lock(&self.record).lacked_a_person = true;
            return Answer::Refuse(Some(match &call.caution {
                Some(caution) => format!("{caution}, and nobody is here to ask"),
                None => format!("nobody is here to ask; -allow {} would run it", call.name),
            }));
        }
        question::show(call, &mut screen);
        match Keyboard::default().read("Allow? [y]es, [a]lways, [n]o, or a reason to refuse: ").await {
            Typed::Line(line) => question::answer(&line),
            Typed::Interrupt => {
                self.interrupted.notify_one();
                std::future::pending().await
            }
            Typed::End => {
                lock(&self.record).lacked_a_person = true;
                Answer::Refuse(None)
            }
        }
    }
}

fn summary(call: &Call) -> Value {
    json!({"id": call.id, "name": call.name, "input": call.arguments, "agents": call.agents})
}

#[async_trait]
impl Host for Terminal {
    async fn emit(&self, event: Event<'_>) {
        let mut screen = self.screen.lock().await;
        let mut record = lock(&self.record);
        match event {
            Event::Prompt(parts) => screen.line(&format!("\n> {}", Part::join(parts)), Style::new().bold()),
            Event::Text(text) if self.show == Show::Nothing => record.add_text(text),
            Event::Text(text) => {
                if let Err(error) = screen.answer(text) {
                    record.unwritten = Some(error);
                    self.interrupted.notify_one();
                }
            }
            Event::Thought(text) if self.show == Show::Nothing => record.thoughts.push_str(text),
            Event::Thought(text) if super::is_watched() => screen.thought(text),
            Event::Thought(_) | Event::CallStarted(_) => {}
            Event::CallMade(call) => {
                record.line_is_broken = !record.text.is_empty() && !record.text.ends_with('\n');
                screen.line(&format!("• {}", question::headline(call)), Style::new().cyan())
            }
            Event::CallEnded { call, content, failed } => {
                let output = Part::join(content);
                if failed {
                    let cause: String =
                        output.lines().next().unwrap_or_default().chars().take(MAX_FAILURE_CHARS).collect();
                    screen.line(&format!("  {}: {cause}", call.name), Style::new().red());
                }
                let mut call = summary(call);
                call["status"] = if failed { "failed" } else { "completed" }.into();
                call["output"] = output.into();
                record.calls.push(call);
            }
            Event::Warning(message) => screen.line(&format!("warning: {message}"), Style::new().yellow()),
        }
    }

    async fn ask(&self, call: &Call) -> Answer {
        let answer = self.put_question(call).await;
        if matches!(answer, Answer::Refuse(_)) {
            lock(&self.record).refused.push(summary(call));
        }
        answer
    }
}
