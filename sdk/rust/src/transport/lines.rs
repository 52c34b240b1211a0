//! Messages as lines on a byte stream.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::{MESSAGE_LIMIT, Outbox};
use crate::{Error, Result};

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    /// Kept here, so that a dropped `next` loses nothing.
    unfinished: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(64 << 10, reader), unfinished: Vec::new() }
    }

    /// `None` when the stream has ended or broken.
    pub(super) async fn next(&mut self) -> Option<Result<Vec<u8>>> {
        let room = MESSAGE_LIMIT + 1 - self.unfinished.len();
        (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.unfinished).await.ok()?;
        let line = std::mem::take(&mut self.unfinished);
        if line.len() > MESSAGE_LIMIT && !line.ends_with(b"\n") {
            return Some(Err(Error::Protocol("the agent sent a message over the limit of 64 MiB".into())));
        }
        (!line.is_empty()).then_some(Ok(line))
    }

    /// Reads to the end, so that a full pipe doesn't keep the agent from exiting.
    pub(super) async fn discard(&mut self) {
        drop(tokio::io::copy_buf(&mut self.reader, &mut tokio::io::sink()).await);
    }
}

pub(super) async fn write(mut outbox: Outbox, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
    while let Some(mut line) = outbox.recv().await {
        line.push('\n');
        writer.write_all(line.as_bytes()).await?;
    }
    writer.shutdown().await
}
