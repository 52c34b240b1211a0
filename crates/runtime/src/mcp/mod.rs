//! MCP servers: when they start, whose they are, and their tools as ours.

mod connection;
mod convert;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use connection::{Connection, Launch};
use futures::future::join_all;
use mm_agent_file::Located;
use mm_agent_file::format::McpServer;
use serde_json::Value;
use tokio::sync::Mutex as AsyncMutex;
use tokio_util::sync::CancellationToken;

use crate::tools::{Outcome, Tool, Toolbox};
use crate::turn::Frame;
use crate::{Agent, Error, Session, lock};

/// The servers that one session uses, or the shared ones of a runtime. Equal settings give one server.
#[derive(Default)]
pub(crate) struct Servers(Mutex<HashMap<Key, Arc<Server>>>);

/// A server's name, its settings, the folder that they were written in, and the secrets that it may see.
type Key = (String, McpServer, PathBuf, Vec<String>);

impl Servers {
    /// Ends those that are `shared`, or those that are not, and forgets all.
    pub async fn close(&self, shared: bool) {
        let servers = std::mem::take(&mut *lock(&self.0));
        let own = servers.values().filter(|server| server.launch.config.shared == shared);
        join_all(own.map(|server| server.close()).collect::<Vec<_>>()).await;
    }

    /// One that failed to start makes way, so that each new session tries it again.
    fn share(&self, key: Key, start: impl FnOnce() -> Arc<Server>) -> Arc<Server> {
        let mut servers = lock(&self.0);
        servers.retain(|_, server| !server.failed_to_start.load(Ordering::Relaxed));
        servers.entry(key).or_insert_with(start).clone()
    }
}

pub(crate) struct Server {
    name: String,
    launch: Launch,
    optional: bool,
    from_host: bool,
    failed_to_start: AtomicBool,
    closed: CancellationToken,
    state: Arc<AsyncMutex<State>>,
}

#[derive(Default)]
struct State {
    connection: Option<Arc<Connection>>,
    /// Outlives a connection, so that the model can still call a server that died and so restart it.
    tools: Option<Vec<Arc<Tool>>>,
    /// Why the start failed, until a turn has reported it.
    failure: Option<String>,
}

/// A tool that lives on a server.
pub(crate) struct Remote {
    server: Weak<Server>,
    name: String,
    pub read_only: bool,
    pub from_host: bool,
}

impl Session {
    /// An agent's servers, with the host's for the session's own agent. Those not yet running start now.
    pub(crate) fn servers_of(&self, agent: &Agent, is_root: bool) -> Vec<Arc<Server>> {
        let own = &agent.definition.mcp;
        let hosts = self.host_servers.iter().filter(|(name, _)| is_root && !own.contains_key(*name));
        let own = own.iter().map(|(name, config)| self.server(agent, name, config, false));
        own.chain(hosts.map(|(name, config)| self.server(agent, name, config, true))).collect()
    }

    fn server(&self, agent: &Agent, name: &str, config: &Located<McpServer>, from_host: bool) -> Arc<Server> {
        let dir = config.place.dir();
        // A shared server belongs to no session, so it runs in no session's folder.
        let cwd = if config.shared { dir } else { self.workspace.trusted_dir() };
        let key: Key = (name.into(), config.value.clone(), dir.into(), agent.definition.env.clone());
        let start = || {
            let launch = Launch {
                config: config.clone(),
                cwd: cwd.into(),
                env: agent.child_env.clone(),
                http: self.runtime.http.clone(),
                chores: self.runtime.chores.clone(),
            };
            Server::start(name, launch, from_host)
        };
        let find = |key: &Key| {
            if config.shared { self.runtime.shared_servers.share(key.clone(), start) } else { start() }
        };
        lock(&self.servers.0).entry(key).or_insert_with_key(find).clone()
    }
}

impl Frame<'_> {
    /// The agent's tools as of now. It waits for servers that are still starting.
    pub async fn toolbox(&self) -> Result<Arc<Toolbox>, Error> {
        let mut toolbox = self.agent.tools.clone();
        let servers = self.turn.session.servers_of(self.agent, self.caller.is_none());
        let listed = join_all(servers.iter().map(|server| Box::pin(server.tools()))).await;
        for (server, tools) in servers.iter().zip(listed) {
            match tools.map_err(|cause| format!("the MCP server `{}` failed: {cause}", server.name)) {
                Ok(tools) => {
                    self.check_guards(&server.name, &tools)?;
                    for tool in tools {
                        if toolbox.get(&tool.spec.name).is_none() {
                            Arc::make_mut(&mut toolbox).add(tool);
                        }
                    }
                }
                Err(message) if server.optional => self.warn(&message).await,
                Err(message) => return Err(Error::Mcp(message)),
            }
        }
        Ok(toolbox)
    }

    /// Only now can a misspelt guard on a server's tool be told. A caller's own server of that name is another.
    fn check_guards(&self, server: &str, tools: &[Arc<Tool>]) -> Result<(), Error> {
        let names: Vec<_> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
        let callers = self.lineage().into_iter().skip(1).map(|frame| &frame.agent.definition);
        let callers = callers.filter(|caller| !caller.mcp.contains_key(server));
        let mut binding =
            std::iter::once(&self.agent.definition).chain(callers).filter(|_| !names.is_empty());
        Ok(binding.try_for_each(|agent| agent.check_guards_on(server, &names))?)
    }
}

impl Server {
    /// Starts in a task of its own, so that cancelling a turn does not undo a slow start.
    fn start(name: &str, launch: Launch, from_host: bool) -> Arc<Self> {
        let optional = launch.config.optional || from_host;
        let (failed_to_start, closed, state) = Default::default();
        let server =
            Arc::new(Self { name: name.into(), launch, optional, from_host, failed_to_start, closed, state });
        if let Ok(mut state) = server.state.clone().try_lock_owned() {
            let starting = server.clone();
            server.launch.chores.spawn(async move {
                let listed = starting.closed.run_until_cancelled(starting.list(&mut state)).await;
                state.failure = listed.and_then(Result::err);
                starting.failed_to_start.store(state.failure.is_some(), Ordering::Relaxed);
            });
        }
        server
    }

    async fn tools(self: &Arc<Self>) -> Result<Vec<Arc<Tool>>, String> {
        let mut state = self.state.lock().await;
        if let Some(failure) = state.failure.take() {
            // An optional server is given up on; one that is needed gets another try at the next prompt.
            state.tools = self.optional.then(Vec::new);
            return Err(failure);
        }
        if state.tools.is_none() {
            self.list(&mut state).await?;
        } else if state.connection.as_ref().is_some_and(|connection| connection.tools_may_have_changed()) {
            // The known list stands if the server has just died; the next call restarts it.
            drop(self.list(&mut state).await);
        }
        Ok(state.tools.clone().unwrap_or_default())
    }

    async fn list(self: &Arc<Self>, state: &mut State) -> Result<(), String> {
        let listed = self.connection(state).await?.list_tools().await?;
        state.tools = Some(convert::tools(self, listed));
        Ok(())
    }

    async fn connection(&self, state: &mut State) -> Result<Arc<Connection>, String> {
        if let Some(connection) = state.connection.as_ref().filter(|connection| connection.is_alive()) {
            return Ok(connection.clone());
        }
        Ok(state.connection.insert(Arc::new(self.launch.connect().await?)).clone())
    }

    async fn close(&self) {
        self.closed.cancel();
        if let Some(connection) = self.state.lock().await.connection.take().and_then(Arc::into_inner) {
            connection.close().await;
        }
    }
}

impl Remote {
    /// Sends the call once. If the server dies meanwhile it may have run, so the model decides what to do.
    pub async fn call(&self, arguments: &Value) -> Outcome {
        let server = self.server.upgrade().ok_or("The MCP server has been closed")?;
        let connection = server.connection(&mut *server.state.lock().await).await;
        let connection =
            connection.map_err(|cause| format!("Not run, as the MCP server did not restart: {cause}"))?;
        convert::outcome(connection.call(&self.name, arguments).await?)
    }
}
