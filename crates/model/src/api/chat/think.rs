//! Takes leading `<think>…</think>` out of an answer, wherever the chunks split it.

use std::mem::take;

use crate::api::reader::Draft;

/// The second pair is Gemini's.
const TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thought>", "</thought>")];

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
    /// Until this tag.
    Inside(&'static str),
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
            if let Some((open, close)) = TAGS.iter().find(|(open, _)| start.starts_with(open)) {
                (self.state, self.held) = (State::Inside(close), start[open.len()..].to_owned());
            } else if !TAGS.iter().any(|(open, _)| open.starts_with(start)) {
                self.state = State::Answer;
            }
        }
        if let State::Inside(tag) = self.state {
            let close = self.held.find(tag);
            let unsure = (1..tag.len()).find(|&length| self.held.ends_with(&tag[..length])).unwrap_or(0);
            let rest = self.held.split_off(close.unwrap_or(self.held.len() - unsure));
            self.flush(reply);
            self.held = rest;
            if close.is_some() {
                self.held.drain(..tag.len());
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
            State::Inside(_) if self.is_repeat => {}
            State::Inside(_) => reply.thought(held),
            _ => reply.text(held),
        }
    }
}
