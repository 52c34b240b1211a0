//! The requests that a client can make.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use futures::FutureExt;
use mm_agent_file::format::McpServer;
use mm_agent_file::{Located, Place};
use mm_runtime::{Error, Host, Prompt, SessionOptions, SystemPrompt, lock};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tracing::{Instrument, Span};

use crate::client::{Abilities, Client};
use crate::connection::{Agreed, Connection, Seated, Work};
use crate::content::{self, Block};
use crate::fault::Fault;
use crate::metrics::Counted;
use crate::{remote, updates};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Open {
    session_id: Option<String>,
    pub cwd: PathBuf,
    additional_directories: Option<Vec<PathBuf>>,
    pub mcp_servers: Option<Vec<ClientServer>>,
    pub system_prompt: Option<System>,
}

#[derive(Deserialize)]
pub(crate) struct ClientServer {
    name: String,
    command: Option<String>,
    url: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Pair>,
    #[serde(default)]
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(tag = "mode", content = "content", rename_all = "snake_case")]
pub(crate) enum System {
    Append(Vec<Block>),
    Override(Vec<Block>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    session_id: String,
    prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    session_id: String,
}

#[derive(Default, Deserialize)]
struct Listing {
    cwd: Option<PathBuf>,
    cursor: Option<String>,
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(params).map_err(|error| Error::Request(format!("the params are invalid: {error}")))
}

fn later(work: impl Future<Output = Result<Value, Error>> + Send + 'static) -> Work {
    work.map(|outcome| (outcome.map_err(Fault::from), None)).boxed()
}

impl Connection {
    /// Does at once what must happen in the order that the client sent it, and returns the rest.
    pub fn begin(self: &Arc<Self>, method: &str, mut params: Value) -> Result<Work, Error> {
        let this = self.clone();
        let extras = params.pointer_mut("/_meta/mm").map(Value::take).unwrap_or_default();
        let now = |result| later(std::future::ready(Ok(result)));
        Ok(match method {
            "initialize" => now(self.initialize(&params, &extras)?),
            "session/new" => later(this.open(Open { session_id: None, ..read(params)? }, extras, false)),
            "session/resume" | "session/load" => {
                let Named { session_id } = read(params.clone())?;
                later(this.open(
                    Open { session_id: Some(session_id), ..read(params)? },
                    extras,
                    method == "session/load",
                ))
            }
            "session/prompt" => {
                let span = self.turn_span(params["_meta"]["traceparent"].as_str());
                this.prompt(read(params)?, extras, span)?
            }
            "_session/steering" => now(self.steer(read(params)?)?),
            "session/list" => later(this.list(read::<Option<_>>(params)?.unwrap_or_default())),
            "session/close" => {
                let Named { session_id } = read(params)?;
                self.session(&session_id)?.cancel();
                later(this.close(session_id).map(|()| Ok(json!({}))))
            }
            "session/delete" => later(this.delete(read(params)?)),
            _ => std::future::ready((Err(Fault::unknown_method(method)), None)).boxed(),
        })
    }

    fn agreed(&self) -> Result<&Agreed, Error> {
        self.agreed.get().ok_or_else(|| Error::Request("send initialize first".into()))
    }

    fn initialize(&self, params: &Value, extras: &Value) -> Result<Value, Error> {
        let is_remote = self.visitor.is_some();
        let agent = match &extras["agent"] {
            Value::Null => self.server.plain_agent()?,
            additions => self.server.agent_with(self.server.definition.clone()?, additions)?,
        };
        agent.warm_up();
        let mut sessions = json!({"close": {}, "additionalDirectories": {}, "systemPrompt": {}});
        if !is_remote {
            sessions["systemPrompt"] = json!({"mode": {"override": {}}});
        }
        for method in ["list", "resume", "delete"].into_iter().filter(|_| agent.saves()) {
            sessions[method] = json!({});
        }
        let result = json!({
            "protocolVersion": 1,
            "agentInfo": {"name": "mm", "title": agent.definition().name, "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {
                "loadSession": agent.saves(),
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "mcpCapabilities": {"http": !is_remote},
                "sessionCapabilities": sessions,
                "_meta": {"mm": {"extensions": ["agent", "output"]}},
            },
            "authMethods": [],
            "_meta": {"steering": {"supported": true}},
        });
        let owner = match &self.visitor {
            Some(visitor) => format!("{} token:{}", self.server.plain_agent()?.identity(), visitor.tenant),
            None => agent.identity(),
        };
        let agreed =
            Agreed { agent, owner, abilities: Abilities::of(&params["clientCapabilities"], is_remote) };
        self.agreed
            .set(agreed)
            .map_err(|_| Error::Request("the connection is already initialized".into()))?;
        Ok(result)
    }

    async fn open(self: Arc<Self>, mut open: Open, extras: Value, replay: bool) -> Result<Value, Error> {
        let (agreed, runtime) = (self.agreed()?, &self.server.runtime);
        if let Some(served) = runtime.served() {
            remote::check_session(&mut open, served)?;
        }
        let agent = match &extras["agent"] {
            Value::Null => agreed.agent.clone(),
            more if more.get("store").is_some() => {
                return Err(Error::Request("a session cannot choose its store".into()));
            }
            more => self.server.agent_with(agreed.agent.definition().clone(), more)?,
        };
        let full = |_| Error::Limit("the server is at its limit of sessions".into());
        let seat = self.server.seats.clone().try_acquire_owned().map_err(full)?;
        let options = SessionOptions {
            servers: client_servers(open.mcp_servers.unwrap_or_default(), &open.cwd),
            cwd: open.cwd,
            more_dirs: open.additional_directories.unwrap_or_default(),
            system: match open.system_prompt {
                Some(System::Append(blocks)) => Some(SystemPrompt::Append(content::only_text(blocks)?)),
                Some(System::Override(blocks)) => Some(SystemPrompt::Replace(content::only_text(blocks)?)),
                None => None,
            },
            owner: (extras["save"] != false).then(|| agreed.owner.clone()),
            allow_functions: extras["allowFunctions"] == true,
        };
        let (session, result) = match open.session_id {
            Some(id) => {
                // An editor loads a session that it has open when the user goes back to it.
                if self.session(&id).is_ok_and(|open| open.can_be_reopened()) {
                    self.clone().close(id.clone()).await;
                }
                let client = Client { metrics: None, ..self.client(&id) };
                let audience = replay.then_some(&client as &dyn Host);
                (runtime.resume_session(&id, agent, options, audience).await?, json!({}))
            }
            None => {
                let session = runtime.new_session(agent, options).await?;
                let result = json!({"sessionId": session.id()});
                (session, result)
            }
        };
        lock(&self.sessions).insert(
            session.id().into(),
            Seated { session, _seat: (seat, Counted::new(&self.server.metrics.sessions)) },
        );
        Ok(result)
    }

    fn turn_span(&self, traceparent: Option<&str>) -> Span {
        let span = tracing::info_span!("session/prompt", otel.kind = "server");
        let traceparent = traceparent.or_else(|| self.visitor.as_ref()?.traceparent.as_deref());
        if let Some(traceparent) = traceparent.filter(|_| !span.is_disabled()) {
            (self.server.continue_trace)(&span, traceparent);
        }
        span
    }

    fn prompt(self: Arc<Self>, message: Message, mut extras: Value, span: Span) -> Result<Work, Error> {
        if self.server.is_draining() {
            return Err(Error::ShuttingDown);
        }
        let output = extras.get_mut("output").map(Value::take).filter(|schema| !schema.is_null());
        let (session, prompt) =
            (message.session_id, Prompt { parts: content::parts(message.prompt)?, output });
        let mut ticket = self.session(&session)?.enqueue()?;
        let turn = async move {
            let (started, _counted) = (Instant::now(), Counted::new(&self.server.metrics.running));
            let ended = ticket.run(prompt, &self.client(&session)).instrument(span).await;
            let outcome = ended.as_ref().map_or("error", |ended| updates::stop_reason(&ended.stop));
            let usage = ticket.usage();
            let error = ended.as_ref().err().map(|error| error.to_string().escape_debug().to_string());
            tracing::info!(session, outcome, error, seconds = started.elapsed().as_secs_f64(), "turn ended");
            self.server.metrics.turn_ended(outcome, usage, started.elapsed());
            (updates::response(ended, usage), Some(ticket))
        };
        Ok(turn.boxed())
    }

    fn steer(&self, message: Message) -> Result<Value, Error> {
        Ok(if self.session(&message.session_id)?.steer(content::parts(message.prompt)?)? {
            json!({"outcome": "injected"})
        } else {
            json!({"outcome": "promptRequired", "reason": "noRunningTurn"})
        })
    }

    async fn list(self: Arc<Self>, listing: Listing) -> Result<Value, Error> {
        let (agreed, runtime) = (self.agreed()?, &self.server.runtime);
        let cwd =
            listing.cwd.map(|cwd| runtime.served().map_or(cwd.clone(), |served| remote::folder(cwd, served)));
        let page = runtime
            .list_sessions(&agreed.agent, &agreed.owner, cwd.as_deref(), listing.cursor.as_deref())
            .await?;
        let sessions = page.sessions.iter().map(|saved| {
            let updated = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(saved.updated.unsigned_abs()));
            json!({"sessionId": saved.id, "cwd": saved.cwd, "title": saved.title, "updatedAt": updated.to_string()})
        });
        Ok(json!({"sessions": sessions.collect::<Vec<_>>(), "nextCursor": page.next}))
    }

    async fn close(self: Arc<Self>, id: String) {
        if let Ok(session) = self.session(&id) {
            session.close(&self.client(&id)).await;
            lock(&self.sessions).remove(&id);
        }
    }

    async fn delete(self: Arc<Self>, Named { session_id }: Named) -> Result<Value, Error> {
        self.clone().close(session_id.clone()).await;
        let agreed = self.agreed()?;
        match self.server.runtime.delete_session(&agreed.agent, &agreed.owner, &session_id).await {
            // ACP has a second delete succeed.
            Ok(()) | Err(Error::NotFound(_)) => Ok(json!({})),
            Err(error) => Err(error),
        }
    }
}

fn client_servers(servers: Vec<ClientServer>, cwd: &Path) -> BTreeMap<String, Located<McpServer>> {
    let map = |pairs: Vec<Pair>| pairs.into_iter().map(|pair| (pair.name, pair.value)).collect();
    let convert = |ClientServer { name, command, url, args, env, headers }| {
        let value =
            McpServer { command, url, args, env: map(env), headers: map(headers), ..McpServer::default() };
        (name, Located { value, place: Place::in_code(cwd) })
    };
    servers.into_iter().map(convert).collect()
}
