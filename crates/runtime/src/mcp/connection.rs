//! One live connection to an MCP server, over stdio or Streamable HTTP.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mm_agent_file::format::McpServer;
use mm_agent_file::{Env, Located};
use mm_model::Http;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, Implementation, ProtocolVersion,
    ServerResult,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions,
    RequestHandle, RunningService, ServiceError,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{ClientHandler, RoleClient};
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::error::root_cause;
use crate::process::{self, Capture, Group};

/// Long enough for `npx` or `uvx` to download the server first.
const START_LIMIT: Duration = Duration::from_secs(120);
const CALL_LIMIT: Duration = Duration::from_secs(600);
/// How long a server has to exit by itself before it is killed.
const GRACE: Duration = Duration::from_millis(500);
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const STREAM_RETRIES: usize = 3;
const STREAM_BACK_OFF: Duration = Duration::from_millis(250);
const STDERR_BYTES: usize = 4 << 10;

/// All that it takes to start a server, again if need be.
pub(super) struct Launch {
    pub config: Located<McpServer>,
    pub cwd: PathBuf,
    pub env: Arc<Env>,
    pub http: Http,
    pub chores: TaskTracker,
}

pub(super) struct Connection {
    service: RunningService<RoleClient, Listener>,
    process: Option<Group>,
    url: Option<String>,
    chores: TaskTracker,
    broken: AtomicBool,
}

/// Why a start failed, and whether the server was there to refuse the handshake.
struct Failure {
    cause: String,
    refused: bool,
}

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { cause: error.to_string(), refused: false }
    }
}

impl Launch {
    /// Tries `initialize` before the newer `server/discover`: a new server refuses the old handshake at once,
    /// while an old one may meet the new one with silence.
    pub async fn connect(&self) -> Result<Connection, String> {
        let connect = async {
            match self.handshake(ClientLifecycleMode::Initialize).await {
                Err(old) if old.refused => {
                    let modern =
                        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                    self.handshake(modern).await.map_err(|_| old.cause)
                }
                done => done.map_err(|failure| failure.cause),
            }
        };
        timeout(START_LIMIT, connect)
            .await
            .unwrap_or_else(|_| Err("it did not answer within 120 seconds".into()))
    }

    async fn handshake(&self, mode: ClientLifecycleMode) -> Result<Connection, Failure> {
        let (service, process) = match &self.config.url {
            Some(url) => (self.over_http(url, mode).await?, None),
            None => self.over_stdio(mode).await.map(|(service, group)| (service, Some(group)))?,
        };
        Ok(Connection {
            service,
            process,
            url: self.config.url.clone(),
            chores: self.chores.clone(),
            broken: AtomicBool::new(false),
        })
    }

    async fn over_http(
        &self,
        url: &str,
        mode: ClientLifecycleMode,
    ) -> Result<RunningService<RoleClient, Listener>, Failure> {
        let mut headers = HashMap::new();
        for (name, value) in &self.config.headers {
            let invalid = || format!("the header `{name}` is not valid");
            headers.insert(name.parse().map_err(|_| invalid())?, value.parse().map_err(|_| invalid())?);
        }
        let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        let mut config =
            config.max_sse_event_size(MAX_MESSAGE_BYTES).max_json_response_size(MAX_MESSAGE_BYTES);
        // By default a broken stream is tried again for ever, and its call waits.
        let mut retries = ExponentialBackoff::default();
        (retries.max_times, retries.base_duration) = (Some(STREAM_RETRIES), STREAM_BACK_OFF);
        config.retry_config = Arc::new(retries);
        let transport = StreamableHttpClientTransport::with_client(self.http.client(url)?, config);
        let served = Listener::default().serve_with_lifecycle(transport, mode).await;
        let cause = |error| match error {
            ClientInitializeError::TransportError { error, .. } => transport_cause(&error),
            other => other.to_string(),
        };
        served.map_err(|error| Failure { cause: without_secrets(cause(error), Some(url)), refused: true })
    }

    async fn over_stdio(
        &self,
        mode: ClientLifecycleMode,
    ) -> Result<(RunningService<RoleClient, Listener>, Group), Failure> {
        let (program, dir) = (self.config.command.as_deref().unwrap_or_default(), self.config.place.dir());
        let path = if program.contains('/') { dir.join(program) } else { program.into() };
        let mut command = process::command(&path, &self.cwd, &self.env);
        command.args(&self.config.args).env("MM_AGENT_DIR", dir).envs(&self.config.env);
        let spawned = Group::spawn(command, &self.chores);
        let (group, stdin, stdout, stderr) =
            spawned.map_err(|error| format!("cannot start `{program}`: {error}"))?;
        let last_words = tokio::spawn(async move {
            let mut capture = Capture::new(STDERR_BYTES);
            capture.read(stderr).await;
            capture.into_text()
        });
        let transport = AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
        match Listener::default().serve_with_lifecycle(transport, mode).await {
            Ok(service) => Ok((service, group)),
            Err(error) => {
                drop(group);
                let last_words =
                    timeout(GRACE, last_words).await.ok().and_then(Result::ok).unwrap_or_default();
                let refused = matches!(error, ClientInitializeError::JsonRpcError(_));
                Err(Failure { cause: format!("{error}\n{last_words}").trim_end().into(), refused })
            }
        }
    }
}

/// The HTTP transport's error does not give its client's error as a source.
fn transport_cause(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(inner)) => root_cause(inner),
        _ => root_cause(&*error.error),
    }
}

/// Leaves out the URL's query, where some servers take their key.
fn without_secrets(text: String, url: Option<&str>) -> String {
    match url.and_then(|url| url.split_once('?')).filter(|(_, query)| !query.is_empty()) {
        Some((_, query)) => text.replace(query, "…"),
        None => text,
    }
}

impl Connection {
    pub fn is_alive(&self) -> bool {
        !self.service.is_transport_closed() && !self.broken.load(Ordering::Relaxed)
    }

    /// Servers of the revisions with no handshake announce nothing; they say how long a list may be cached.
    pub fn tools_may_have_changed(&self) -> bool {
        let announces = self.service.peer_info().is_some_and(|info| info.protocol_version.has_initialize());
        self.is_alive() && !(announces && self.service.service().list_is_current.load(Ordering::Relaxed))
    }

    pub async fn list_tools(&self) -> Result<Vec<rmcp::model::Tool>, String> {
        self.service.service().list_is_current.store(true, Ordering::Relaxed);
        if self.service.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        let listed = timeout(START_LIMIT, self.service.list_all_tools()).await;
        listed
            .map_err(|_| "it did not list its tools within 120 seconds")?
            .map_err(|error| self.describe(error))
    }

    /// The `CallToolResult`, as JSON.
    pub async fn call(&self, name: &str, arguments: &Value) -> Result<Value, String> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let params = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let sent = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let mut pending =
            Pending { handle: Some(sent.map_err(|error| self.describe(error))?), chores: &self.chores };
        let answer =
            timeout(CALL_LIMIT, pending.answer()).await.map_err(|_| "The call timed out; it may have run")?;
        match answer.map_err(|error| self.describe(error))? {
            ServerResult::CallToolResult(result) => {
                serde_json::to_value(result).map_err(|error| error.to_string())
            }
            _ => Err("The MCP server asked for input or started a task, which mm does not support".into()),
        }
    }

    fn describe(&self, error: ServiceError) -> String {
        // A server that has restarted should answer 404 for our session, and many send an error of their own.
        let has_forgotten_us = |words: &str| self.url.is_some() && words.to_lowercase().contains("session");
        let cause = match error {
            ServiceError::McpError(error) if !has_forgotten_us(&error.message) => {
                return error.message.into();
            }
            ServiceError::McpError(error) => error.message.into(),
            ServiceError::TransportSend(error) => {
                without_secrets(transport_cause(&error), self.url.as_deref())
            }
            other => other.to_string(),
        };
        self.broken.store(true, Ordering::Relaxed);
        format!(
            "the connection to the MCP server was lost ({cause}); a call under way may have run, and the next reconnects"
        )
    }

    pub async fn close(mut self) {
        drop(self.service.close_with_timeout(GRACE).await);
        if let Some(process) = &mut self.process {
            drop(timeout(GRACE, process.wait()).await);
        }
    }
}

/// A request under way. Dropping it tells the server to stop.
struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    chores: &'a TaskTracker,
}

impl Pending<'_> {
    async fn answer(&mut self) -> Result<ServerResult, ServiceError> {
        let answer = (&mut self.handle.as_mut().ok_or(ServiceError::TransportClosed)?.rx).await;
        self.handle = None;
        answer.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.take() {
            self.chores.spawn(timeout(GRACE, handle.cancel(None)));
        }
    }
}

#[derive(Default)]
struct Listener {
    list_is_current: AtomicBool,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("mm", env!("CARGO_PKG_VERSION"));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_is_current.store(false, Ordering::Relaxed);
    }
}
