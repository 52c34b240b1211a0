//! One conversation, and the ways to open it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::SESSIONS_GRACE;
use crate::definition::OneDefinition;
use crate::feature::Feature;
use crate::permission::{self, Handler};
use crate::progress::Progress;
use crate::route::Route;
use crate::{
    Agent, Context, Decision, Definition, Error, Message, Prompt, Reply, Result, ToolCall, Turn, transcript,
};

/// One conversation. Its prompts run in the order given.
///
/// Clones are cheap and share it. It closes in the background once its last clone and turn are dropped.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    agent: Agent,
    route: Arc<Route>,
    history: Vec<Message>,
}

impl Session {
    /// For [`Agent::resume_session`].
    pub fn id(&self) -> &str {
        &self.0.route.id
    }

    /// What had been said when [`Agent::load_session`] opened it; otherwise empty.
    pub fn history(&self) -> &[Message] {
        &self.0.history
    }

    /// Runs one turn. Dropping the future cancels it.
    pub async fn run<T: DeserializeOwned>(&self, prompt: impl Into<Prompt<T>>) -> Result<Reply<T>> {
        self.stream(prompt).reply().await
    }

    /// Queues a turn at once, and gives its events as they happen.
    pub fn stream<T>(&self, prompt: impl Into<Prompt<T>>) -> Turn<T> {
        let progress = Progress::new(self.0.agent.connection());
        let seat = self.seat(&progress);
        Turn::begin(progress, prompt.into(), std::future::ready(seat))
    }

    /// Adds a message to the running turn. Gives `false`, having added nothing, if none is running.
    pub async fn steer(&self, prompt: impl Into<Prompt>) -> Result<bool> {
        let connection = self.0.agent.connection();
        if self.0.route.is_closing() {
            return Err(Error::Closed("session"));
        }
        connection.require(Feature::Steering)?;
        let mut params = prompt.into().request.into_params(connection).await?;
        params["sessionId"] = self.id().into();
        params["_meta"]["steering"]["idleBehavior"] = "promptRequired".into();
        // A turn's prompt leaves from a task, which this message must not overtake.
        if let Some(turn) = self.0.route.running() {
            turn.departed.cancelled().await;
        }
        Ok(connection.request("_session/steering", params).await?["outcome"] == "injected")
    }

    /// Cancels the running turn and those queued behind it.
    pub fn cancel(&self) {
        self.0.route.cancel();
    }

    /// Cancels its turns and frees the session, which stays saved.
    pub async fn close(&self) -> Result<()> {
        self.0.route.close(self.0.agent.connection()).await
    }

    pub(crate) fn seat(&self, turn: &Arc<Progress>) -> Result<Seat> {
        self.0.route.join(turn)?;
        Ok(Seat { session: self.clone(), turn: turn.clone() })
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.route.is_closing() {
            return;
        }
        let (agent, closed) = (self.agent.clone(), self.route.close(self.agent.connection()));
        self.agent.connection().runtime.spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(SESSIONS_GRACE, closed).await {
                tracing::warn!("a session could not be closed: {error}");
            }
            drop(agent); // Only now, so that `session_end` hooks are still heard.
        });
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Session").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// A turn's place in its session's queue.
pub(crate) struct Seat {
    session: Session,
    turn: Arc<Progress>,
}

impl Seat {
    pub(crate) fn session_id(&self) -> &Arc<str> {
        &self.session.0.route.id
    }

    pub(crate) async fn reach_front(&self) {
        self.session.0.route.reach_front(&self.turn).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.session.0.route.leave(&self.turn);
    }
}

#[derive(Debug)]
pub(crate) enum Opening {
    New,
    Unsaved,
    Resume(String),
    Load(String),
}

/// A session about to open. Set any options, then `.await` it.
#[must_use = "the session opens when this is awaited"]
pub struct OpenSession {
    agent: Agent,
    opening: Opening,
    cwd: Option<PathBuf>,
    system: Option<String>,
    definition: OneDefinition,
    on_permission: Option<Handler>,
}

impl OpenSession {
    pub(crate) fn new(agent: &Agent, opening: Opening) -> Self {
        let on_permission = agent.defaults().on_permission.clone();
        Self {
            agent: agent.clone(),
            opening,
            cwd: None,
            system: None,
            definition: OneDefinition::default(),
            on_permission,
        }
    }

    /// The folder that it works in, in place of the agent's.
    pub fn cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// Text to follow the agent's system prompt.
    pub fn system(self, system: impl Into<String>) -> Self {
        Self { system: Some(system.into()), ..self }
    }

    /// Sets what is added to the agent for this session alone, such as functions and hooks. A second definition
    /// fails the opening.
    pub fn definition(mut self, definition: Definition) -> Self {
        self.definition.set(definition);
        self
    }

    /// Replaces the agent's [permission handler](crate::Start::on_permission).
    pub fn on_permission<F>(self, decide: impl Fn(ToolCall, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Decision>> + Send + 'static,
    {
        Self { on_permission: Some(permission::handler(decide)), ..self }
    }

    async fn open(self) -> Result<Session> {
        self.agent.check_open()?;
        let (method, params) = self.request()?;
        let Self { agent, opening, definition, on_permission, .. } = self;
        let connection = agent.connection();
        if let Some(route) = params["sessionId"].as_str().and_then(|id| connection.route(id)) {
            if !route.is_closing() {
                return Err(Error::already_open(&route.id));
            }
            route.close(connection).await?;
        }

        let mut callbacks = definition.get()?.callbacks();
        callbacks.extend(agent.defaults().callbacks.clone());
        let mut history = Vec::new();
        let create = |id, mut updates: Vec<Value>| {
            if let Opening::Load(_) = opening {
                history = transcript::history(&std::mem::take(&mut updates));
            }
            Route::new(id, updates, callbacks, on_permission.unwrap_or_else(|| agent.refuse()))
        };
        let route = connection.open(method, params, create).await?;
        let session = Session(Arc::new(Inner { agent, route, history }));
        session.0.agent.check_open()?;
        Ok(session)
    }

    fn request(&self) -> Result<(&'static str, Value)> {
        let (connection, defaults) = (self.agent.connection(), self.agent.defaults());
        let cwd = self.cwd.as_deref().map(|cwd| defaults.machine.locate(cwd)).transpose()?;
        let mut params = json!({"cwd": cwd.as_ref().unwrap_or(&defaults.cwd), "mcpServers": []});
        if let Some(definition) = self.definition.get()?.encode()? {
            connection.require(Feature::Definitions)?;
            params["_meta"]["mm"]["agent"] = definition;
        }
        if let Some(text) = &self.system {
            connection.require(Feature::SystemPrompt)?;
            params["systemPrompt"] = json!({"mode": "append", "content": [{"type": "text", "text": text}]});
        }
        if self.on_permission.is_none() {
            params["_meta"]["mm"]["allowFunctions"] = true.into();
        }
        let (method, feature, id) = match &self.opening {
            Opening::New => return Ok(("session/new", params)),
            Opening::Unsaved => {
                params["_meta"]["mm"]["save"] = false.into();
                return Ok(("session/new", params));
            }
            Opening::Resume(id) => ("session/resume", Feature::Resume, id),
            Opening::Load(id) => ("session/load", Feature::Load, id),
        };
        connection.require(feature)?;
        params["sessionId"] = json!(id);
        Ok((method, params))
    }
}

impl IntoFuture for OpenSession {
    type Output = Result<Session>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    /// In a task, so that a session whose caller has given up is still received, and closed.
    fn into_future(self) -> Self::IntoFuture {
        let runtime = self.agent.connection().runtime.clone();
        async move { runtime.spawn(self.open()).await.unwrap_or(Err(Error::Closed("agent"))) }.boxed()
    }
}

impl fmt::Debug for OpenSession {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("OpenSession").field(&self.opening).finish_non_exhaustive()
    }
}
