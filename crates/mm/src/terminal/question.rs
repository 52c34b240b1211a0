//! Asking a person: what they are shown, and what they type.

use std::sync::{Arc, Mutex};

use console::Style;
use mm_runtime::{Answer, Call, lock};
use rustyline::config::Behavior;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use similar::TextDiff;

use super::screen::Screen;

const MAX_HEADLINE_CHARS: usize = 160;

/// One line that names a call and the agents behind it.
pub fn headline(call: &Call) -> String {
    let agents: String = call.agents.iter().map(|agent| format!("{agent} › ")).collect();
    let shown: String =
        call.title.lines().next().unwrap_or_default().chars().take(MAX_HEADLINE_CHARS).collect();
    format!("{agents}{shown}{}", if shown.len() < call.title.len() { " …" } else { "" })
}

/// Shows all that the call would do: the whole command, the diff, or the arguments.
pub fn show(call: &Call, screen: &mut Screen) {
    let path = call.location.as_ref().map(|path| format!(" {}", path.display())).unwrap_or_default();
    screen.line(&format!("  {}{path}", call.name), Style::new().bold());
    let body = match (&call.diff, call.arguments["command"].as_str()) {
        (Some(diff), _) => {
            let mut differ = TextDiff::configure();
            let changes = differ
                .timeout(std::time::Duration::from_secs(1))
                .diff_lines(diff.old.as_deref().unwrap_or_default(), &diff.new);
            changes.unified_diff().missing_newline_hint(false).to_string()
        }
        (None, Some(command)) if call.name == "shell" => command.into(),
        (None, _) => format!("{:#}", call.arguments),
    };
    for line in body.lines() {
        let style = match line.chars().next().filter(|_| call.diff.is_some()) {
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            _ => Style::new(),
        };
        // The margin keeps the model's text from passing for ours.
        screen.line(&format!("  │ {line}"), style);
    }
    if let Some(caution) = &call.caution {
        screen.line(&format!("  Asked because {caution}."), Style::new().yellow());
    }
    // Keys pressed while the model was writing are no answer to this.
    #[cfg(unix)]
    // SAFETY: `tcflush` takes plain integers. Stderr is the terminal, even when stdin is a pipe.
    let _ = unsafe { libc::tcflush(libc::STDERR_FILENO, libc::TCIFLUSH) };
}

pub fn answer(line: &str) -> Answer {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Answer::Once,
        "a" | "always" => Answer::Always,
        "" | "n" | "no" => Answer::Refuse(None),
        _ => Answer::Refuse(Some(line.trim().into())),
    }
}

pub enum Typed {
    Line(String),
    Interrupt,
    /// Ctrl-D, or there is no terminal.
    End,
}

/// A line editor on the terminal, with a history of its own.
#[derive(Default)]
pub struct Keyboard(Arc<Mutex<Vec<String>>>);

impl Keyboard {
    pub async fn read(&self, prompt: &'static str) -> Typed {
        let history = self.0.clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut editor =
                DefaultEditor::with_config(Config::builder().behavior(Behavior::PreferTerm).build())?;
            lock(&history).iter().try_for_each(|line| editor.add_history_entry(line).map(drop))?;
            editor.readline(prompt).inspect(|line| lock(&history).push(line.clone()))
        });
        match read.await {
            Ok(Ok(line)) => Typed::Line(line),
            Ok(Err(ReadlineError::Interrupted)) => Typed::Interrupt,
            _ => Typed::End,
        }
    }
}
