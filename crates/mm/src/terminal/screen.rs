//! Writing to the terminal. The answer goes to stdout and all else to stderr, and text stays text.

use std::io::{self, IsTerminal, Write};

use console::Style;

/// Remembers which stream has an unfinished line.
#[derive(Default)]
pub struct Screen(Option<Stream>);

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Answer,
    Thought,
}

impl Screen {
    /// A pipe gets the model's text as it is.
    pub fn answer(&mut self, text: &str) -> io::Result<()> {
        self.go_on(Stream::Answer, text);
        let mut stdout = io::stdout().lock();
        let text = if stdout.is_terminal() { &harmless(text) } else { text };
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    }

    pub fn thought(&mut self, text: &str) {
        self.go_on(Stream::Thought, text);
        to_stderr(&styled(text, Style::new().dim()));
    }

    pub fn line(&mut self, text: &str, style: Style) {
        self.end_line();
        to_stderr(&format!("{}\n", styled(text, style)));
    }

    pub fn end_line(&mut self) {
        match self.0.take() {
            Some(Stream::Answer) => drop(io::stdout().write_all(b"\n")),
            Some(Stream::Thought) => to_stderr("\n"),
            None => {}
        }
    }

    fn go_on(&mut self, stream: Stream, text: &str) {
        if self.0 != Some(stream) {
            self.end_line();
        }
        self.0 = (!text.ends_with('\n')).then_some(stream);
    }
}

pub fn complain(message: &str) {
    to_stderr(&format!("mm: {}\n", harmless(message)));
}

/// `console` leaves the style out for a pipe and under `NO_COLOR`.
fn styled(text: &str, style: Style) -> String {
    style.for_stderr().apply_to(harmless(text)).to_string()
}

/// Unlike `eprint!`, this does not panic when nobody reads.
pub fn to_stderr(text: &str) {
    drop(io::stderr().write_all(text.as_bytes()));
}

/// Whether a character could move the cursor, restyle the screen or reorder what is on it.
fn is_control(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (character.is_control() && character != '\n' && character != '\t')
}

/// Spells such characters out.
pub fn harmless(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), |character| character.escape_default().to_string())
}

/// The same value, with such characters as JSON escapes.
pub fn harmless_json(value: &serde_json::Value) -> String {
    spell_out(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character)))
}

fn spell_out(text: &str, spell: fn(char) -> String) -> String {
    text.chars().fold(String::new(), |mut shown, character| {
        if is_control(character) {
            shown.push_str(&spell(character))
        } else {
            shown.push(character)
        }
        shown
    })
}
