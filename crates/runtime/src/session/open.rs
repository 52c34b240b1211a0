//! Opening, finding and deleting sessions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use mm_agent_file::Located;
use mm_agent_file::format::McpServer;
use tokio::sync::Mutex as AsyncMutex;

use super::{Session, State};
use crate::history::History;
use crate::store::Lease;
use crate::workspace::Workspace;
use crate::{Agent, Error, Host, Page, Runtime, mcp};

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
            crate::replay::replay(&entries, &agent, workspace.cwd(), host).await;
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
            unended: Mutex::default(),
            system,
            state: AsyncMutex::new(State { history, opening: None }),
            line: Mutex::default(),
        };
        // Starts them now, while the user is still typing.
        session.servers_of(&session.agent, true);
        Arc::new(session)
    }
}
