//! An agent, and what can be asked of it as a whole.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::callback::Callbacks;
use crate::connection::Connection;
use crate::feature::Feature;
use crate::permission::{self, Handler};
use crate::progress::Progress;
use crate::session::Opening;
use crate::start::Machine;
use crate::{Error, OpenSession, Prompt, Reply, Result, Turn};

/// How long an agent that is ending waits for turns to stop and for `session_end` hooks.
pub(crate) const SESSIONS_GRACE: Duration = Duration::from_secs(5);

/// One agent process, or one connection to an agent.
///
/// Clones are cheap and share it. It ends with [`close`](Self::close), or in the background once its last clone,
/// session and turn are dropped.
#[derive(Clone)]
pub struct Agent(Arc<Inner>);

struct Inner {
    connection: Arc<Connection>,
    defaults: Defaults,
    refuse: Handler,
    is_closing: AtomicBool,
}

/// What a session gets unless it says otherwise.
pub(crate) struct Defaults {
    pub(crate) machine: Machine,
    pub(crate) cwd: String,
    pub(crate) callbacks: Callbacks,
    pub(crate) on_permission: Option<Handler>,
}

/// A conversation in the agent's store.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SavedSession {
    /// For [`Agent::resume_session`].
    #[serde(rename = "sessionId")]
    pub id: String,
    /// The folder that it worked in.
    pub cwd: PathBuf,
    /// A line for people.
    pub title: Option<String>,
    /// In RFC 3339 form.
    pub updated_at: Option<String>,
}

impl Agent {
    pub(crate) fn new(connection: Arc<Connection>, defaults: Defaults) -> Self {
        let refuse = permission::refuse_and_warn_once();
        Self(Arc::new(Inner { connection, defaults, refuse, is_closing: false.into() }))
    }

    /// Runs one turn in a fresh session that isn't saved. Calls may overlap, and share nothing. Dropping the future
    /// cancels the turn.
    pub async fn run<T: DeserializeOwned>(&self, prompt: impl Into<Prompt<T>>) -> Result<Reply<T>> {
        self.stream(prompt).reply().await
    }

    /// Starts such a turn at once, and gives its events as they happen.
    pub fn stream<T>(&self, prompt: impl Into<Prompt<T>>) -> Turn<T> {
        let progress = Progress::new(self.connection());
        let (opening, turn) = (OpenSession::new(self, Opening::Unsaved), progress.clone());
        Turn::begin(progress, prompt.into(), async move { opening.await?.seat(&turn) })
    }

    /// Opens a conversation, which is saved.
    pub fn new_session(&self) -> OpenSession {
        OpenSession::new(self, Opening::New)
    }

    /// Goes on with a saved conversation. Options aren't saved, so give them again.
    pub fn resume_session(&self, id: impl Into<String>) -> OpenSession {
        OpenSession::new(self, Opening::Resume(id.into()))
    }

    /// The same as [`resume_session`](Self::resume_session), and fills the session's
    /// [`history`](crate::Session::history).
    pub fn load_session(&self, id: impl Into<String>) -> OpenSession {
        OpenSession::new(self, Opening::Load(id.into()))
    }

    /// This agent's saved sessions.
    pub async fn list_sessions(&self) -> Result<Vec<SavedSession>> {
        self.list(json!({})).await
    }

    /// Those of them that worked in one folder.
    pub async fn list_sessions_in(&self, cwd: impl AsRef<Path>) -> Result<Vec<SavedSession>> {
        self.list(json!({"cwd": self.defaults().machine.locate(cwd.as_ref())?})).await
    }

    async fn list(&self, mut params: Value) -> Result<Vec<SavedSession>> {
        self.connection().require(Feature::List)?;
        let mut sessions = Vec::new();
        loop {
            let page = self.connection().request("session/list", params.clone()).await?;
            let listed = Vec::<SavedSession>::deserialize(&page["sessions"]).map_err(|cause| {
                Error::Protocol(format!("the agent's list of sessions is wrong: {cause}"))
            })?;
            sessions.extend(listed);
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(sessions) };
            params["cursor"] = cursor.into();
        }
    }

    /// Removes a saved session, and first closes it if it is open here.
    pub async fn delete_session(&self, id: &str) -> Result<()> {
        let connection = self.connection();
        connection.require(Feature::Delete)?;
        if let Some(route) = connection.route(id) {
            route.close(connection).await?;
        }
        connection.request("session/delete", json!({"sessionId": id})).await.map(drop)
    }

    /// Cancels running turns, closes the sessions and waits for the agent to end. Later calls, on any clone, fail
    /// with [`Error::Closed`].
    pub async fn close(&self) {
        if !self.0.is_closing.swap(true, Ordering::Relaxed) {
            let connection = self.connection().clone();
            let sessions = join_all(connection.routes().iter().map(|route| route.close(&connection)));
            // In a task, since the caller may be a callback that this very close drops.
            self.connection().runtime.spawn(async move {
                drop(tokio::time::timeout(SESSIONS_GRACE, sessions).await);
                connection.hang_up();
            });
        }
        self.connection().finished().await;
    }

    pub(crate) fn connection(&self) -> &Arc<Connection> {
        &self.0.connection
    }

    pub(crate) fn defaults(&self) -> &Defaults {
        &self.0.defaults
    }

    /// The handler for sessions that have none.
    pub(crate) fn refuse(&self) -> Handler {
        self.0.refuse.clone()
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        if self.0.is_closing.load(Ordering::Relaxed) { Err(Error::Closed("agent")) } else { Ok(()) }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.connection.hang_up();
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Agent").field("cwd", &self.defaults().cwd).finish_non_exhaustive()
    }
}
