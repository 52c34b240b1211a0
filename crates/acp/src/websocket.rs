//! ACP over WebSocket: one message in each text frame.

use std::io;
use std::path::Path;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::{Sink, SinkExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error as SocketError, Message};
use tokio_util::sync::CancellationToken;

use crate::{MAX_MESSAGE_BYTES, Server, Visitor, connection, lines};

/// A peer that has been silent for this many pings is dead.
const MISSED_PINGS: u32 = 3;
const CLOSING_TIME: Duration = Duration::from_secs(2);

/// The limits for a socket of either side.
pub fn socket_config() -> WebSocketConfig {
    let limit = Some(MAX_MESSAGE_BYTES);
    WebSocketConfig::default().read_buffer_size(8 << 10).max_message_size(limit).max_frame_size(limit)
}

impl Server {
    /// Serves one remote client on an upgraded connection, until it leaves, falls silent or `stop` fires.
    /// By then its sessions are closed.
    pub async fn serve_socket(
        self: &Arc<Self>,
        io: impl AsyncRead + AsyncWrite + Unpin + Send,
        visitor: Visitor,
        ping: Duration,
        stop: CancellationToken,
    ) {
        let (alive, stop) = (Notify::new(), stop.child_token());
        let io = Watched { io, alive: &alive, was_full: false };
        let mut socket = WebSocketStream::from_raw_socket(io, Role::Server, Some(socket_config())).await;
        let (sink, mut stream) = (&mut socket).split();
        let sink = Mutex::new(sink);
        let mut farewell = (CloseCode::Away, "the server closed the connection");
        let incoming =
            futures::stream::unfold((&mut stream, &mut farewell), |(stream, farewell)| async move {
                *farewell = loop {
                    match stream.next().await? {
                        Ok(Message::Text(text)) => {
                            return Some((Vec::from(text.as_bytes()), (stream, farewell)));
                        }
                        Err(SocketError::Capacity(_)) => {
                            break (CloseCode::Size, "the message is over the limit of 64 MiB");
                        }
                        Err(SocketError::Utf8(_)) => break (CloseCode::Invalid, "the text is not UTF-8"),
                        Ok(Message::Close(_)) | Err(_) => return None,
                        Ok(_) => {}
                    }
                };
                None
            });
        let outgoing = futures::sink::unfold(&sink, |shared, batch: Vec<u8>| async move {
            let mut sink = shared.lock().await;
            for line in String::from_utf8_lossy(&batch).split_terminator('\n') {
                sink.feed(Message::text(line)).await?;
            }
            sink.flush().await.map(|()| shared)
        });
        // Boxed, since the compiler cannot otherwise prove these closures fit for another thread.
        let (incoming, outgoing) =
            (incoming.boxed(), Box::pin(outgoing) as Pin<Box<dyn Sink<_, Error = _> + Send>>);
        let pings = async {
            loop {
                sleep(ping).await;
                drop(sink.lock().await.send(Message::Ping(Default::default())).await);
            }
        };
        let silence = async {
            while timeout(ping * MISSED_PINGS, alive.notified()).await.is_ok() {}
            tracing::warn!("dropping a client that has been silent for {MISSED_PINGS} pings");
            stop.cancel();
        };
        tokio::select! {
            // A client's bad definition has answered its `initialize`, and is no fault of the server's.
            _ = connection::serve(self.clone(), Some(visitor), incoming, outgoing, stop.clone()) => {}
            _ = futures::future::join(pings, silence) => {}
        }
        drop((sink, stream));
        drop(timeout(CLOSING_TIME, close(socket, farewell)).await);
    }
}

async fn close(
    mut socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    (code, reason): (CloseCode, &str),
) -> io::Result<u64> {
    let close = Message::Close(Some(CloseFrame { code, reason: reason.into() }));
    drop((socket.send(close).await, socket.flush().await));
    while let Some(Ok(_)) = socket.next().await {}
    // Closing with input unread would reset the connection, and could lose our last frames.
    let io = socket.get_mut();
    io.shutdown().await?;
    tokio::io::copy(io, &mut tokio::io::sink()).await
}

/// Reports each sign of life: a byte from the peer, or room in a full socket. On a slow link a ping and its answer
/// can wait behind one message for minutes, so they alone would not do.
struct Watched<'a, Io> {
    io: Io,
    alive: &'a Notify,
    was_full: bool,
}

impl<Io: AsyncRead + Unpin> AsyncRead for Watched<'_, Io> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.io).poll_read(cx, buffer));
        self.alive.notify_one();
        Poll::Ready(read)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Watched<'_, Io> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.io).poll_write(cx, bytes);
        if std::mem::replace(&mut self.was_full, written.is_pending()) && written.is_ready() {
            self.alive.notify_one();
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

/// Carries a local client's lines to a remote server and back, until the client's input ends.
/// Fails, with the cause, if the server leaves first. `here` is the local folder, which stands for the served one.
pub async fn bridge(
    socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    here: &Path,
    ping: Duration,
) -> Result<(), String> {
    let (mut sink, mut stream) = socket.split();
    let up = async {
        let mut input = pin!(lines::read(input));
        loop {
            let message = match timeout(ping, input.next()).await {
                Ok(Some(line)) => Message::text(for_server(&String::from_utf8_lossy(&line), here)),
                Ok(None) => break,
                Err(_) => Message::Ping(Default::default()),
            };
            if sink.send(message).await.is_err() {
                // The other half finds out why.
                std::future::pending::<()>().await;
            }
        }
        drop(timeout(CLOSING_TIME, sink.close()).await);
    };
    let mut down = pin!(async {
        loop {
            match timeout(ping * MISSED_PINGS, stream.next()).await.map_err(|_| "the server fell silent")? {
                Some(Ok(Message::Text(text))) => {
                    let written =
                        output.write_all(format!("{text}\n").as_bytes()).await.and(output.flush().await);
                    written.map_err(|error| format!("cannot write to the client: {error}"))?;
                }
                Some(Ok(Message::Close(Some(frame)))) => {
                    return Err(format!("the connection ended: {}", frame.reason));
                }
                Some(Err(error)) => return Err(format!("the connection was lost: {error}")),
                None => return Err("the connection was lost".into()),
                Some(Ok(_)) => {}
            }
        }
    });
    tokio::select! {
        () = up => {}
        lost = &mut down => return lost,
    }
    // The server answers our close once it has let go of our sessions.
    drop(timeout(CLOSING_TIME, down).await);
    Ok(())
}

/// An editor names its own project as `cwd`, which the server does not have.
fn for_server(line: &str, here: &Path) -> String {
    let parsed = line.contains("\"cwd\"").then(|| serde_json::from_str::<Value>(line).ok()).flatten();
    let is_here = |cwd: &Value| {
        cwd.as_str().is_some_and(|cwd| Path::new(cwd).canonicalize().is_ok_and(|cwd| cwd == here))
    };
    match parsed {
        Some(mut frame) if is_here(&frame["params"]["cwd"]) => {
            frame["params"]["cwd"] = "/".into();
            frame.to_string()
        }
        _ => line.into(),
    }
}
