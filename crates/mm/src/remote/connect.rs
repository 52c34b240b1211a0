//! `-connect`: a remote agent on stdin and stdout, for clients that have no WebSocket.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::AUTHORIZATION;
use tokio_tungstenite::tungstenite::Error as SocketError;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::{Connector, connect_async_tls_with_config};

use super::TOKEN_VARIABLE;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// The error is the cause.
pub async fn connect(url: &str, token: &str, here: &Path, ping: Duration) -> Result<(), String> {
    if token.is_empty() {
        return Err(format!("-connect needs the server's bearer token in {TOKEN_VARIABLE}"));
    }
    let failed =
        |cause: &dyn std::fmt::Display| format!("cannot connect to {}: {cause}", without_secrets(url));
    let mut request = url.into_client_request().map_err(|error| failed(&error))?;
    let bearer = format!("Bearer {}", token.trim())
        .parse()
        .map_err(|_| failed(&"the token is not fit for a header"))?;
    request.headers_mut().insert(AUTHORIZATION, bearer);
    let connector = match request.uri().scheme_str() {
        Some("wss") => Connector::Rustls(Arc::new(mm_model::tls_config().map_err(|error| failed(&error))?)),
        Some("ws") => Connector::Plain,
        _ => return Err(failed(&"the URL must start with ws:// or wss://")),
    };
    let connecting =
        connect_async_tls_with_config(request, Some(mm_acp::socket_config()), true, Some(connector));
    let socket = match tokio::time::timeout(CONNECT_LIMIT, connecting).await {
        Ok(Ok((socket, _))) => socket,
        Ok(Err(SocketError::Http(refusal))) => {
            let words = String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default());
            return Err(failed(&format!(
                "HTTP {} {}",
                refusal.status(),
                words.lines().next().unwrap_or_default()
            )));
        }
        Ok(Err(error)) => return Err(failed(&error)),
        Err(_) => return Err(failed(&"no answer within 30 seconds")),
    };
    let (input, output) = crate::process::stdio();
    mm_acp::bridge(socket, input, output, here, ping).await
}

fn without_secrets(url: &str) -> String {
    let address = url.split(['?', '#']).next().unwrap_or_default();
    match address.split_once("://").zip(address.rsplit_once('@')) {
        Some(((scheme, _), (_, rest))) => format!("{scheme}://{rest}"),
        None => address.into(),
    }
}
