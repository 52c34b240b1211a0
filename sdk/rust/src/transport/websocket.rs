//! The transport to a remote agent: one message a text frame.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{SplitSink, SplitStream};
use futures::{FutureExt, SinkExt, StreamExt};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode, header};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream, connect_async_tls_with_config};
use tokio_util::task::AbortOnDropHandle;

use super::{MESSAGE_LIMIT, Outbox, Transport};
use crate::connection::Connection;
use crate::start::Machine;
use crate::{Agent, BoxError, Definition, Error, Result, Start};

const HANDSHAKE: Duration = Duration::from_secs(30);
const CLOSE: Duration = Duration::from_secs(5);
/// A ping after this much silence keeps proxies from hanging up, and makes TCP notice a peer that is gone.
const PING_AFTER: Duration = Duration::from_secs(15);

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// A [`Start`] by way of a WebSocket.
pub struct Remote {
    url: String,
    token: String,
    ca: Option<Vec<u8>>,
}

impl Agent {
    /// Connects to `mm -acp -listen` at a `ws://` or `wss://` URL. Needs the feature `remote`.
    pub fn connect(url: impl Into<String>, token: impl Into<String>) -> Start<Remote> {
        Start::new(Remote { url: url.into(), token: token.into(), ca: None }, Definition::new())
    }
}

impl Start<Remote> {
    /// Certificates in PEM form to trust for `wss://`, in place of the system's.
    pub fn ca(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.via.ca = Some(pem.into());
        self
    }
}

impl IntoFuture for Start<Remote> {
    type Output = Result<Agent>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.options.start(Machine::Remote, self.via.connect()).boxed()
    }
}

impl Remote {
    async fn connect(self) -> Result<Arc<Connection>> {
        let socket =
            timeout(HANDSHAKE, self.handshake()).await.unwrap_or_else(|_| Err("no answer in 30 s".into()));
        let socket =
            socket.map_err(|cause| Error::Start(format!("cannot connect to {}: {cause}", self.address())))?;
        let (sink, frames) = socket.split();
        Ok(Connection::over(|outbox| Connected {
            frames,
            _writer: AbortOnDropHandle::new(tokio::spawn(write(outbox, sink))),
        }))
    }

    async fn handshake(&self) -> Result<Socket, BoxError> {
        let mut request = self.url.as_str().into_client_request()?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", self.token.trim()))
            .map_err(|_| "the token has a character that a header can't hold")?;
        bearer.set_sensitive(true);
        request.headers_mut().insert(header::AUTHORIZATION, bearer);

        let connector = match request.uri().scheme_str() {
            Some("ws") => Connector::Plain,
            Some("wss") => Connector::Rustls(Arc::new(self.tls()?)),
            _ => return Err("the URL must start with ws:// or wss://".into()),
        };
        let limits = WebSocketConfig::default()
            .max_message_size(Some(MESSAGE_LIMIT))
            .max_frame_size(Some(MESSAGE_LIMIT));
        let no_delay = true;
        match connect_async_tls_with_config(request, Some(limits), no_delay, Some(connector)).await {
            Ok((socket, _)) => Ok(socket),
            Err(tungstenite::Error::Http(response)) if response.status() == StatusCode::UNAUTHORIZED => {
                Err("the token was refused (401)".into())
            }
            Err(cause) => Err(cause.into()),
        }
    }

    /// Names its provider, so that it neither needs nor sets the process's default.
    fn tls(&self) -> Result<ClientConfig, BoxError> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no cmake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = match &self.ca {
            None => builder.with_platform_verifier()?,
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                for certificate in CertificateDer::pem_slice_iter(pem) {
                    roots.add(certificate?)?;
                }
                if roots.is_empty() {
                    return Err("`ca` holds no certificate in PEM form".into());
                }
                builder.with_root_certificates(roots)
            }
        };
        Ok(builder.with_no_client_auth())
    }

    /// The URL without the parts that may hold a secret.
    fn address(&self) -> String {
        let url = self.url.split(['?', '#']).next().unwrap_or_default();
        match (url.split_once("//"), url.rsplit_once('@')) {
            (Some((scheme, _)), Some((_, place))) => format!("{scheme}//{place}"),
            _ => url.into(),
        }
    }
}

async fn write(mut outbox: Outbox, mut sink: SplitSink<Socket, Message>) -> tungstenite::Result<()> {
    loop {
        match timeout(PING_AFTER, outbox.recv()).await {
            Ok(Some(text)) => sink.send(text.into()).await?,
            Ok(None) => break,
            Err(_) => sink.send(Message::Ping(Default::default())).await?,
        }
    }
    sink.send(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))).await
}

struct Connected {
    frames: SplitStream<Socket>,
    _writer: AbortOnDropHandle<tungstenite::Result<()>>,
}

impl Transport for Connected {
    async fn receive(&mut self) -> Result<Vec<u8>> {
        let how = loop {
            match self.frames.next().await {
                Some(Ok(Message::Text(text))) => return Ok(text.as_bytes().into()),
                Some(Ok(Message::Close(Some(close)))) => {
                    break format!("closed with code {} {}", close.code, close.reason);
                }
                Some(Ok(Message::Close(None))) | None => break "closed".into(),
                Some(Ok(_)) => {}
                Some(Err(cause)) => break format!("failed: {cause}"),
            }
        };
        let message = format!("the connection to the agent {}", how.trim_end());
        Err(Error::Exited { message, status: None, stderr: String::new() })
    }

    async fn close(mut self) {
        drop(timeout(CLOSE, async { while let Some(Ok(_)) = self.frames.next().await {} }).await);
    }
}
