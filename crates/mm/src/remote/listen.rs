//! The HTTP side of `-listen`: health, metrics, and the upgrade to ACP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue, SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use mm_acp::{Server, Visitor};
use mm_runtime::{Error, Runtime};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::gate::{Gate, subprotocols, token_name};
use crate::args::Args;
use crate::process::{Signal, on_signal};

const HEADER_TIME: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 16 << 10;
/// Sockets that have not yet shown a token. Further ones are closed at once.
const MAX_STRANGERS: usize = 1024;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Site {
    server: Arc<Server>,
    gate: Gate,
    ping: Duration,
    seats: Arc<Semaphore>,
    clients: TaskTracker,
    stop: CancellationToken,
}

/// Serves until SIGTERM, and then until the running turns have finished. Ctrl-C or a second SIGTERM cancels them.
pub async fn listen(
    args: &Args,
    address: &str,
    tokens: &str,
    runtime: &Runtime,
    server: Arc<Server>,
) -> Result<(), Error> {
    let gate = Gate::new(tokens, &args.origin).map_err(Error::Request)?;
    runtime.check_serving(&*server.plain_agent()?, gate.is_shared())?;
    crate::process::hide_memory();
    let address = address.parse().map_or(address.into(), |port: u16| format!("127.0.0.1:{port}"));
    let failed = |error| Error::Request(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(&address).await.map_err(failed)?;
    let terminated = on_signal(&[Signal::Terminate]);
    let (seats, stop) =
        (Arc::new(Semaphore::new(args.max_connections as usize)), on_signal(&[Signal::Interrupt]));
    let site = Arc::new(Site { server, gate, ping: args.ping(), seats, clients: TaskTracker::new(), stop });
    tracing::info!("listening on ws://{}/acp", listener.local_addr().map_err(failed)?);

    let drained = async {
        site.stop.run_until_cancelled(terminated.cancelled()).await;
        let again = on_signal(&[Signal::Terminate]);
        tracing::info!("stopping once the running turns have finished");
        site.server.drain();
        site.clients.close();
        if again.run_until_cancelled(site.clients.wait()).await.is_none() {
            site.stop.cancel();
            site.clients.wait().await;
        }
    };
    tokio::select! {
        () = drained => Ok(()),
        never = site.accept(listener) => match never {},
    }
}

impl Site {
    async fn accept(self: &Arc<Self>, listener: TcpListener) -> Infallible {
        let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
        loop {
            match (listener.accept().await, strangers.clone().try_acquire_owned()) {
                (Ok((socket, peer)), Ok(place)) => {
                    let site = self.clone();
                    tokio::spawn(async move { (site.serve_http(socket, peer).await, place) });
                }
                (Ok(_), Err(_)) => {}
                (Err(error), _) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve_http(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) {
        drop(socket.set_nodelay(true));
        let service = service_fn(|request: Request<Incoming>| {
            let is_client = request.uri().path() == "/acp";
            let response = self.route(request, peer);
            if is_client && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                tracing::info!(%peer, cause = response.body().trim_end(), "refused");
            }
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
        drop(http.serve_connection(TokioIo::new(socket), service).with_upgrades().await);
    }

    fn route(self: &Arc<Self>, request: Request<Incoming>, peer: SocketAddr) -> Response<String> {
        let tenant = self.gate.tenant(request.headers());
        match (request.uri().path(), tenant) {
            ("/healthz" | "/acp", _) if self.server.is_draining() => {
                text(StatusCode::SERVICE_UNAVAILABLE, "shutting down")
            }
            ("/healthz", _) => text(StatusCode::OK, "ok"),
            ("/acp", _) if !self.gate.admits_origin(request.headers()) => {
                text(StatusCode::FORBIDDEN, "this origin is not listed with -origin")
            }
            ("/acp" | "/metrics", None) => {
                let mut response = text(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong");
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                response
            }
            ("/acp", Some(tenant)) => self.upgrade(request, tenant, peer),
            ("/metrics", Some(_)) => {
                let mut response = Response::new(self.server.metrics());
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
                response
            }
            _ => text(StatusCode::NOT_FOUND, "the agent is at /acp"),
        }
    }

    fn upgrade(
        self: &Arc<Self>,
        request: Request<Incoming>,
        tenant: &str,
        peer: SocketAddr,
    ) -> Response<String> {
        let Ok(mut response) = create_response_with_body(&request, String::new) else {
            return text(StatusCode::UPGRADE_REQUIRED, "/acp speaks WebSocket only");
        };
        let Ok(seat) = self.seats.clone().try_acquire_owned() else {
            return text(StatusCode::SERVICE_UNAVAILABLE, "the server is at its limit of connections");
        };
        let id = fastrand::u64(..);
        response.headers_mut().insert("acp-connection-id", id.into());
        if subprotocols(request.headers()).any(|name| name == "acp") {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("acp"));
        }
        let traceparent =
            request.headers().get("traceparent").and_then(|value| Some(value.to_str().ok()?.into()));
        let (site, visitor) = (self.clone(), Visitor { tenant: tenant.into(), traceparent });
        self.clients.spawn(async move {
            let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
            let token = token_name(&visitor.tenant);
            tracing::info!(connection = id.to_string(), %peer, token, "connected");
            site.server.serve_socket(TokioIo::new(upgraded), visitor, site.ping, site.stop.clone()).await;
            drop(seat);
            tracing::info!(connection = id.to_string(), "disconnected");
        });
        response
    }
}

fn text(status: StatusCode, body: &str) -> Response<String> {
    let mut response = Response::new(format!("{body}\n"));
    *response.status_mut() = status;
    response
}
