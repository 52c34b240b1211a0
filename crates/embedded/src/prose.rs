//! Sorts a reply's bytes into thought and answer, and notices where a tool call starts.

use mm_model::Delta;

use crate::chat::CALL_START;

pub const THOUGHT_START: &str = "<think>";
pub const THOUGHT_END: &str = "</think>";

#[derive(Clone, Copy, PartialEq)]
enum Section {
    /// Only white space so far, so a thought may yet open.
    Undecided,
    Thought,
    Answer,
}

pub struct Prose {
    section: Section,
    may_call: bool,
    /// Whether the section has shown anything. Until then, white space is dropped.
    begun: bool,
    /// What may turn out to be a tag, or the white space before one.
    held: String,
    /// The first bytes of a character.
    partial: Vec<u8>,
}

impl Prose {
    /// `thinking` is for a prompt that has already opened the thought.
    pub fn new(thinking: bool, may_call: bool) -> Self {
        let section = if thinking { Section::Thought } else { Section::Undecided };
        Self { section, may_call, begun: false, held: String::new(), partial: Vec::new() }
    }

    /// Emits what is now certain. When a call opens, returns what came after its tag.
    pub fn push(&mut self, bytes: &[u8], emit: &dyn Fn(Delta)) -> Option<String> {
        self.decode(bytes);
        if self.section == Section::Undecided {
            match self.held.trim_start() {
                start if start.starts_with(THOUGHT_START) => {
                    (self.section, self.held) = (Section::Thought, start[THOUGHT_START.len()..].to_owned());
                }
                start if THOUGHT_START.starts_with(start) => return None,
                _ => self.section = Section::Answer,
            }
        }
        if self.section == Section::Thought {
            self.held = self.release_until(THOUGHT_END, emit)?;
            (self.section, self.begun) = (Section::Answer, false);
        }
        self.release_until(if self.may_call { CALL_START } else { "" }, emit)
    }

    pub fn finish(mut self, emit: &dyn Fn(Delta)) {
        self.release(self.held.len(), emit);
    }

    fn decode(&mut self, bytes: &[u8]) {
        let bytes = [&std::mem::take(&mut self.partial), bytes].concat();
        for chunk in bytes.utf8_chunks() {
            if !self.partial.is_empty() {
                self.held.push(char::REPLACEMENT_CHARACTER);
            }
            self.held += chunk.valid();
            self.partial = chunk.invalid().to_vec();
        }
    }

    /// Emits up to `tag` and returns what follows it; or, if it has not come, all that cannot start it.
    fn release_until(&mut self, tag: &str, emit: &dyn Fn(Delta)) -> Option<String> {
        if let Some(at) = self.held.find(tag).filter(|_| !tag.is_empty()) {
            let after = self.held[at + tag.len()..].to_owned();
            self.release(at, emit);
            self.held.clear();
            return Some(after);
        }
        let doubtful = (1..tag.len()).rev().find(|&length| self.held.ends_with(&tag[..length]));
        self.release(self.held.len() - doubtful.unwrap_or(0), emit);
        None
    }

    /// Emits what is held before `end`, short of the white space that it ends with.
    fn release(&mut self, end: usize, emit: &dyn Fn(Delta)) {
        let text: String = self.held.drain(..self.held[..end].trim_end().len()).collect();
        if !text.is_empty() {
            let text = if self.begun { text } else { text.trim_start().to_owned() };
            self.begun = true;
            emit(if self.section == Section::Thought { Delta::Thought(text) } else { Delta::Text(text) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// The thought, the answer, and whether a call opened.
    fn sort(reply: &[u8], chunk: usize) -> (String, String, bool) {
        let (thought, answer) = (RefCell::new(String::new()), RefCell::new(String::new()));
        let emit = |delta| match delta {
            Delta::Thought(text) => thought.borrow_mut().push_str(&text),
            Delta::Text(text) => answer.borrow_mut().push_str(&text),
            Delta::End(_) => unreachable!(),
        };
        let mut prose = Prose::new(false, true);
        let called = reply.chunks(chunk).any(|bytes| prose.push(bytes, &emit).is_some());
        prose.finish(&emit);
        (thought.take(), answer.take(), called)
    }

    /// A real model cannot be made to cut its reply at every byte.
    #[test]
    fn replies_sort_the_same_however_they_are_cut() {
        let cases: [(&[u8], _, _, _); 7] = [
            ("\n<think>\nété 🦀\n</think>\n\nYes,\n\nso. ".as_bytes(), "été 🦀", "Yes,\n\nso.", false),
            (b"<think>a <tool_call> b</think><tool_call>", "a <tool_call> b", "", true),
            (b"I will look.\n<tool_call>[", "", "I will look.", true),
            (b"Use <think> and <tool_", "", "Use <think> and <tool_", false),
            (b"<think>cut </thi", "cut </thi", "", false),
            (b"<thi", "", "<thi", false),
            (b"a\xff\xe2\x82b", "", "a\u{fffd}\u{fffd}b", false),
        ];
        for (reply, thought, answer, called) in cases {
            for chunk in 1..=reply.len() {
                assert_eq!(sort(reply, chunk), (thought.to_owned(), answer.to_owned(), called), "by {chunk}");
            }
        }
    }
}
