//! A conversation with an agent. It belongs to no connection: each turn brings its own host.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use mm_agent_file::format::McpServer;
use mm_agent_file::{HookEvent, Located};
use mm_model::{Part, Usage};
use serde_json::{Value, json};
use tokio::sync::{Mutex as AsyncMutex, oneshot};
use tokio_util::sync::CancellationToken;

use crate::answer::TypedAnswer;
use crate::history::{History, INTERRUPTED};
use crate::store::Lease;
use crate::turn::{Frame, Turn};
use crate::workspace::Workspace;
use crate::{Agent, Error, Event, Host, Page, Runtime, Stop, lock, mcp};

/// Prompts that wait their turn, and messages that wait to join one.
const MAX_WAITING: usize = 256;

/// How to open a session.
#[derive(Default)]
pub struct SessionOptions {
    /// The working folder; absolute.
    pub cwd: PathBuf,
    /// More folders that file tools may use.
    pub more_dirs: Vec<PathBuf>,
    /// The host's own instructions.
    pub system: Option<SystemPrompt>,
    /// The host's own MCP servers.
    pub servers: BTreeMap<String, Located<McpServer>>,
    /// Whose session this is; see [`Agent::identity`]. `None` saves nothing.
    pub owner: Option<String>,
    /// Whether the host's functions count as allowed.
    pub allow_functions: bool,
}

/// Instructions from the host.
pub enum SystemPrompt {
    /// After the agent's.
    Append(String),
    /// In place of the agent's.
    Replace(String),
}

/// What a turn starts from.
#[derive(Default)]
pub struct Prompt {
    /// The message.
    pub parts: Vec<Part>,
    /// A JSON Schema, to ask for a typed answer.
    pub output: Option<Value>,
}

/// How a turn went. By now it is saved.
pub struct Outcome {
    /// Why it ended.
    pub stop: Stop,
    /// What it cost, called agents included.
    pub usage: Usage,
    /// The typed answer, if one was asked for and the model answered.
    pub output: Option<Value>,
}

/// One conversation.
pub struct Session {
    pub(crate) id: String,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) agent: Arc<Agent>,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) servers: mcp::Servers,
    pub(crate) host_servers: BTreeMap<String, Located<McpServer>>,
    pub(crate) allow_functions: bool,
    /// The calls that were allowed "always". It is held while a question is open, so they come one at a time.
    pub(crate) always: AsyncMutex<HashSet<(String, String)>>,
    /// Held by a tool that writes, in whichever agent.
    pub(crate) writing: AsyncMutex<()>,
    is_saved: bool,
    system: Option<String>,
    state: AsyncMutex<State>,
    line: Mutex<Line>,
}

struct State {
    history: History,
    /// What `session_start` hooks said that the model has yet to hear; `None` until they have run.
    opening: Option<Vec<String>>,
}

/// The running prompt and those behind it.
#[derive(Default)]
struct Line {
    tickets: usize,
    /// Resolves when the latest ticket is dropped.
    last: Option<oneshot::Receiver<()>>,
    cancel: CancellationToken,
    closed: bool,
    /// Messages for the running turn; `None` when it can take no more.
    inbox: Option<Vec<Vec<Part>>>,
}

impl Runtime {
    /// Opens a new session.
    pub async fn new_session(
        self: &Arc<Self>,
        agent: Arc<Agent>,
        options: SessionOptions,
    ) -> Result<Arc<Session>, Error> {
        let id = uuid::Uuid::new_v4().to_string();
        let workspace = Workspace::new(&options.cwd, &options.more_dirs, self)?;
        let lease = match self.store(&agent.definition).zip(options.owner.as_deref()) {
            Some((store, owner)) => Some(Lease::create(store, owner, &id, workspace.cwd()).await?),
            None => None,
        };
        Ok(self.session(id, agent, options, workspace, History::new(lease, Vec::new())))
    }

    /// Opens a saved session, and replays it to `audience` if there is one.
    pub async fn resume_session(
        self: &Arc<Self>,
        id: &str,
        agent: Arc<Agent>,
        options: SessionOptions,
        audience: Option<&dyn Host>,
    ) -> Result<Arc<Session>, Error> {
        let workspace = Workspace::new(&options.cwd, &options.more_dirs, self)?;
        let (store, owner) =
            self.store(&agent.definition).zip(options.owner.as_deref()).ok_or(Error::NotFound(id.into()))?;
        let (lease, entries) = Lease::claim(store, owner, id).await?;
        if let Some(host) = audience {
            crate::replay::replay(&entries, &agent, host).await;
        }
        Ok(self.session(id.into(), agent, options, workspace, History::new(Some(lease), entries)))
    }

    /// A page of `owner`'s saved sessions, latest first.
    pub async fn list_sessions(
        &self,
        agent: &Agent,
        owner: &str,
        cwd: Option<&Path>,
        cursor: Option<&str>,
    ) -> Result<Page, Error> {
        match self.store(&agent.definition) {
            Some(store) => Page::read(&*store, owner, cwd, cursor).await,
            None => Ok(Page::default()),
        }
    }

    /// Deletes a saved session that is not open.
    pub async fn delete_session(&self, agent: &Agent, owner: &str, id: &str) -> Result<(), Error> {
        Lease::delete(self.store(&agent.definition).ok_or(Error::NotFound(id.into()))?, owner, id).await
    }

    fn session(
        self: &Arc<Self>,
        id: String,
        agent: Arc<Agent>,
        options: SessionOptions,
        workspace: Workspace,
        history: History,
    ) -> Arc<Session> {
        let system = options.system.map(|system| match system {
            SystemPrompt::Append(text) if !agent.system.is_empty() => format!("{}\n\n{text}", agent.system),
            SystemPrompt::Append(text) | SystemPrompt::Replace(text) => text,
        });
        let session = Session {
            id,
            is_saved: agent.saves() && options.owner.is_some(),
            runtime: self.clone(),
            agent,
            workspace: Arc::new(workspace),
            servers: mcp::Servers::default(),
            host_servers: options.servers,
            allow_functions: options.allow_functions,
            always: AsyncMutex::default(),
            writing: AsyncMutex::default(),
            system,
            state: AsyncMutex::new(State { history, opening: None }),
            line: Mutex::default(),
        };
        // Starts them now, while the user is still typing.
        session.servers_of(&session.agent, true);
        Arc::new(session)
    }
}

impl Session {
    /// Its id, which resumes it later.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Takes the next place in line. This is apart from [`Ticket::run`] so that a cancel right behind a prompt
    /// finds it, however the tasks are scheduled.
    pub fn enqueue(self: &Arc<Self>) -> Result<Ticket, Error> {
        let mut line = lock(&self.line);
        if line.closed {
            return Err(Error::NotFound(self.id.clone()));
        }
        if line.tickets == MAX_WAITING {
            return Err(Error::Limit(format!(
                "the session has reached its limit of {MAX_WAITING} waiting prompts"
            )));
        }
        if line.tickets == 0 {
            line.inbox = Some(Vec::new());
        }
        line.tickets += 1;
        let (done, next) = oneshot::channel();
        Ok(Ticket {
            session: self.clone(),
            cancel: line.cancel.clone(),
            ahead: line.last.replace(next),
            _done: done,
        })
    }

    /// Whether closing it would lose nothing: it is saved, and no turn is running or waiting.
    pub fn can_be_reopened(&self) -> bool {
        self.is_saved && lock(&self.line).tickets == 0
    }

    /// Ends the running turn and those behind it.
    pub fn cancel(&self) {
        let mut line = lock(&self.line);
        line.inbox = None;
        std::mem::take(&mut line.cancel).cancel();
    }

    /// Adds a message to the running turn. False means that none is running.
    pub fn steer(&self, parts: Vec<Part>) -> Result<bool, Error> {
        match &mut lock(&self.line).inbox {
            Some(inbox) if inbox.len() == MAX_WAITING => {
                Err(Error::Limit(format!("the turn has reached its limit of {MAX_WAITING} waiting messages")))
            }
            Some(inbox) => {
                inbox.push(parts);
                Ok(true)
            }
            None => Ok(false),
        }
    }

    /// Cancels its turns, runs `session_end` hooks, ends its children and lets another open it.
    pub async fn close(&self, host: &dyn Host) {
        self.cancel();
        let last = {
            let mut line = lock(&self.line);
            line.closed = true;
            line.last.take()
        };
        if let Some(last) = last {
            drop(last.await);
        }
        let mut state = self.state.lock().await;
        if state.opening.take().is_some() {
            Frame::new(&Turn::new(self, host), &self.agent, None)
                .hooks(HookEvent::SessionEnd, || json!({}))
                .await;
        }
        self.servers.close().await;
        self.workspace.end_background_jobs();
        if let Some(lease) = state.history.take_lease() {
            lease.release().await;
        }
    }

    pub(crate) fn system(&self) -> &str {
        self.system.as_deref().unwrap_or(&self.agent.system)
    }

    pub(crate) fn take_inbox(&self) -> Vec<Vec<Part>> {
        lock(&self.line).inbox.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// One step, so that no message is accepted by a turn that has decided to end.
    pub(crate) fn close_inbox_if_empty(&self) -> bool {
        let inbox = &mut lock(&self.line).inbox;
        inbox.take_if(|messages| messages.is_empty());
        inbox.is_none()
    }
}

/// A prompt's place in line. The next turn starts when it is dropped, so keep it until the outcome is delivered.
pub struct Ticket {
    session: Arc<Session>,
    cancel: CancellationToken,
    ahead: Option<oneshot::Receiver<()>>,
    _done: oneshot::Sender<()>,
}

impl Ticket {
    /// Waits for the turns ahead, then runs this one.
    pub async fn run(&mut self, prompt: Prompt, host: &dyn Host) -> Result<Outcome, Error> {
        if let Some(ahead) = self.ahead.take() {
            drop(ahead.await);
        }
        let session = &*self.session;
        let mut answer = prompt.output.map(TypedAnswer::new).transpose()?;
        let State { history, opening } = &mut *session.state.lock().await;
        let turn = Turn::new(session, host);
        let frame = Frame::new(&turn, &session.agent, None);

        let work = async {
            lock(&session.line).inbox.get_or_insert_default();
            let context = match opening {
                Some(context) => context,
                None => opening.insert(frame.start_hooks(history).await),
            };
            frame.run(history, prompt.parts, context, answer.as_mut()).await
        };
        let stop = tokio::select! {
            biased;
            () = self.cancel.cancelled() => Ok(Stop::Cancelled),
            // Boxed, so that a session between turns and a prompt in line hold none of a turn's state.
            stop = Box::pin(work) => stop,
        };

        history.keep_draft();
        let saved = history.save().await;
        let interrupted = std::mem::take(&mut *lock(&turn.open_calls));
        for call in interrupted.values() {
            host.emit(Event::CallEnded { call, content: &[Part::Text(INTERRUPTED.into())], failed: true })
                .await;
        }
        let stop = saved.and(stop)?;
        let output = answer.and_then(|answer| answer.value).filter(|_| stop == Stop::Answered);
        Ok(Outcome { stop, usage: frame.budget.usage(), output })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut line = lock(&self.session.line);
        line.tickets -= 1;
        if line.tickets == 0 {
            line.inbox = None;
        }
    }
}
