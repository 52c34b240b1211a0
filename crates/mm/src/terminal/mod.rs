//! An agent in the terminal: one turn, or a chat.

mod host;
mod progress;
mod question;
mod screen;

use std::io::{IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use host::{Show, Terminal};
use mm_model::{Part, Usage};
use mm_runtime::{Agent, Error, Host, Outcome, Prompt, Runtime, Session, SessionOptions, Stop};
pub use progress::progress;
use question::{Keyboard, Typed};
pub use screen::complain;
use serde_json::Value;

use crate::args::Args;
use crate::exit::Exit;
use crate::process::{Signal, on_signal};

/// Whether a person sees stderr.
pub fn is_watched() -> bool {
    std::io::stderr().is_terminal()
}

pub fn print(text: &str) -> Exit {
    std::io::stdout().write_all(text.as_bytes()).map_or_else(|error| unwritten(&error), |()| Exit::Done)
}

/// A reader that has seen enough, as `head` does, needs no message.
fn unwritten(error: &std::io::Error) -> Exit {
    if error.kind() != std::io::ErrorKind::BrokenPipe {
        complain(&format!("cannot write to stdout: {error}"));
    }
    Exit::Failed
}

pub async fn list_sessions(runtime: &Runtime, agent: &Agent) -> Result<Exit, Error> {
    let mut cursor = None;
    loop {
        let page = runtime.list_sessions(agent, &agent.identity(), None, cursor.as_deref()).await?;
        for saved in page.sessions {
            let time = humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_millis(saved.updated.unsigned_abs()),
            );
            print(&format!("{}  {time}  {}\n", saved.id, screen::harmless(&saved.title)));
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(Exit::Done);
        }
    }
}

pub async fn converse(
    args: &Args,
    runtime: &Arc<Runtime>,
    agent: Arc<Agent>,
    cwd: PathBuf,
) -> Result<Exit, Error> {
    agent.warm_up();
    let output = args.output.as_deref().map(read_schema).transpose()?;
    let prompt = one_prompt(args)?;
    if prompt.is_none() && (args.json || output.is_some()) {
        return Err(Error::Request("-json and -output need a prompt".into()));
    }
    let show = match (&prompt, args.json || output.is_some()) {
        (None, _) => Show::Chat,
        (Some(_), false) => Show::Answer,
        (Some(_), true) => Show::Nothing,
    };
    let terminal = Terminal::new(show);
    let options = SessionOptions { cwd, owner: Some(agent.identity()), ..SessionOptions::default() };
    let session = match &args.resume {
        Some(id) => {
            runtime
                .resume_session(
                    id,
                    agent.clone(),
                    options,
                    prompt.is_none().then_some(&terminal as &dyn Host),
                )
                .await?
        }
        None => runtime.new_session(agent.clone(), options).await?,
    };
    let work = async {
        match prompt {
            Some(text) => {
                one_turn(&session, &terminal, Prompt { parts: vec![Part::Text(text)], output }, args.json)
                    .await
            }
            None => Ok(chat(&session, &terminal, &agent, args).await),
        }
    };
    let (stop, mut work) = (on_signal(&[Signal::Terminate, Signal::HangUp]), Box::pin(work));
    let exit = tokio::select! {
        exit = &mut work => exit,
        () = stop.cancelled() => Ok(Exit::Interrupted),
    };
    drop(work);
    session.close(&terminal).await;
    exit
}

/// The words on the command line, then piped input. `None` asks for a chat.
fn one_prompt(args: &Args) -> Result<Option<String>, Error> {
    let (words, stdin) = (args.prompt.join(" "), std::io::stdin());
    if stdin.is_terminal() && args.prompt.is_empty() {
        return Ok(None);
    }
    let mut piped = Vec::new();
    if !stdin.is_terminal() {
        let read = stdin.take(mm_acp::MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut piped);
        read.map_err(|error| Error::Request(format!("cannot read the input: {error}")))?;
    }
    if piped.len() > mm_acp::MAX_MESSAGE_BYTES {
        return Err(Error::Limit("the input is over the limit of 64 MiB".into()));
    }
    match format!("{words}\n\n{}", encoding_rs::UTF_8.decode(&piped).0).trim_matches('\n') {
        text if text.trim().is_empty() => Err(Error::Request("the prompt is empty; see mm -help".into())),
        text => Ok(Some(text.into())),
    }
}

fn read_schema(given: &str) -> Result<Value, Error> {
    let unreadable = |cause: &dyn std::fmt::Display| Error::Request(format!("-output {given}: {cause}"));
    let is_inline = given.trim_start().starts_with('{');
    let bytes =
        if is_inline { given.into() } else { std::fs::read(given).map_err(|error| unreadable(&error))? };
    serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| unreadable(&error))
}

/// Runs a turn, which Ctrl-C cancels.
async fn turn(
    session: &Arc<Session>,
    terminal: &Terminal,
    prompt: Prompt,
) -> Result<(Outcome, Usage), Error> {
    let mut ticket = session.enqueue()?;
    let cancel = async {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            () = terminal.interrupted.notified() => {}
        }
        session.cancel();
        std::future::pending().await
    };
    let outcome = tokio::select! {
        biased;
        never = cancel => never,
        outcome = ticket.run(prompt, terminal) => outcome,
    };
    terminal.end_turn().await;
    let outcome = outcome?;
    if outcome.stop != Stop::Answered {
        complain(&outcome.stop.to_string());
    }
    Ok((outcome, ticket.usage()))
}

async fn one_turn(
    session: &Arc<Session>,
    terminal: &Terminal,
    prompt: Prompt,
    json: bool,
) -> Result<Exit, Error> {
    let (outcome, usage) = turn(session, terminal, prompt).await?;
    let record = terminal.take_record();
    if let Some(error) = &record.unwritten {
        return Ok(unwritten(error));
    }
    let exit = match Exit::from(&outcome.stop) {
        Exit::Done if record.lacked_a_person => Exit::NobodyToAsk,
        exit => exit,
    };
    let value = if json { Some(record.into_json(session.id(), outcome, usage)) } else { outcome.output };
    let printed = value.map_or(Exit::Done, |value| print(&format!("{}\n", screen::harmless_json(&value))));
    Ok(if printed == Exit::Done { exit } else { printed })
}

async fn chat(session: &Arc<Session>, terminal: &Terminal, agent: &Agent, args: &Args) -> Exit {
    let name = agent.definition().name.as_deref().unwrap_or("mm");
    terminal.note(&format!("{name} on {}. Ctrl-C cancels a turn; Ctrl-D leaves.", agent.model_name())).await;
    let keyboard = Keyboard::default();
    loop {
        terminal.note("").await;
        match keyboard.read("> ").await {
            Typed::Line(line) if !line.trim().is_empty() => {
                if let Err(error) =
                    turn(session, terminal, Prompt { parts: vec![Part::Text(line)], output: None }).await
                {
                    complain(&error.to_string());
                }
                terminal.take_record();
            }
            Typed::Line(_) | Typed::Interrupt => {}
            Typed::End => break,
        }
    }
    if agent.saves() {
        let config =
            args.config.as_ref().map(|path| format!(" -config {}", path.display())).unwrap_or_default();
        let model = args.model.as_ref().map(|name| format!(" -model {name}")).unwrap_or_default();
        terminal.note(&format!("To go on: mm{config}{model} -resume {}", session.id())).await;
    }
    Exit::Done
}
