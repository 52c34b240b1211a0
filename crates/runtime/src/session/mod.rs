//! A conversation with an agent. It belongs to no connection: each turn brings its own host.

mod open;
mod ticket;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use mm_agent_file::Located;
use mm_agent_file::format::McpServer;
use mm_model::Part;
pub use open::{SessionOptions, SystemPrompt};
pub use ticket::{Outcome, Prompt, Ticket};
use tokio::sync::{Mutex as AsyncMutex, oneshot};
use tokio_util::sync::CancellationToken;

use crate::history::History;
use crate::turn::{Frame, Turn};
use crate::workspace::Workspace;
use crate::{Agent, Error, Host, Runtime, lock, mcp};

/// Prompts that wait their turn, and messages that wait to join one.
const MAX_WAITING: usize = 256;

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
    /// The called agents whose `session_end` hooks have yet to run, by call. A cancel does not wait for those.
    pub(crate) unended: Mutex<BTreeMap<String, Arc<Agent>>>,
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

impl Session {
    /// Its id, which resumes it later.
    pub fn id(&self) -> &str {
        &self.id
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
        let called = std::mem::take(&mut *lock(&self.unended)).into_values();
        for agent in called.chain(state.opening.take().map(|_| self.agent.clone())) {
            Frame::new(&Turn::new(self, host), &agent, None).end_hooks().await;
        }
        self.servers.close(false).await;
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
