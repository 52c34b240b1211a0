//! Takes leading `<think>…</think>` out of an answer, wherever the chunks split it.

use std::mem::take;

use crate::api::reader::Draft;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub struct ThinkTags {
    state: State,
    /// Text that may turn out to be part of a tag.
    held: String,
    /// Whether the thought has been sent in a field of its own, so that the tags only repeat it.
    pub is_repeat: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Inside,
    JustAfter,
    Answer,
}

impl ThinkTags {
    pub fn push(&mut self, text: String, reply: &mut Draft) {
        if self.state == State::Answer {
            return reply.text(text);
        }
        self.held.push_str(&text);
        if self.state == State::Start {
            let start = self.held.trim_start();
            if let Some(rest) = start.strip_prefix(OPEN) {
                (self.state, self.held) = (State::Inside, rest.to_owned());
            } else if !OPEN.starts_with(start) {
                self.state = State::Answer;
            }
        }
        if self.state == State::Inside {
            let close = self.held.find(CLOSE);
            let unsure = (1..CLOSE.len()).find(|&length| self.held.ends_with(&CLOSE[..length])).unwrap_or(0);
            let rest = self.held.split_off(close.unwrap_or(self.held.len() - unsure));
            self.flush(reply);
            self.held = rest;
            if close.is_some() {
                self.held.drain(..CLOSE.len());
                self.state = State::JustAfter;
            }
        }
        if self.state == State::JustAfter {
            self.held = self.held.trim_start().to_owned();
            if !self.held.is_empty() {
                self.state = State::Answer;
            }
        }
        if self.state == State::Answer {
            self.flush(reply);
        }
    }

    pub fn flush(&mut self, reply: &mut Draft) {
        let held = take(&mut self.held);
        match self.state {
            State::Inside if self.is_repeat => {}
            State::Inside => reply.thought(held),
            _ => reply.text(held),
        }
    }
}
