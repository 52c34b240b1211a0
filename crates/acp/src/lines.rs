//! Messages as lines on a byte stream.

use futures::{Sink, Stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::MAX_MESSAGE_BYTES;

/// Splits at the newline byte. A line over the limit comes cut just past it, and the rest of it is skipped.
pub(crate) fn read(input: impl AsyncRead + Unpin) -> impl Stream<Item = Vec<u8>> {
    let start = (BufReader::with_capacity(64 << 10, input), false);
    futures::stream::unfold(start, async |(mut input, mut cut)| {
        loop {
            let mut line = Vec::new();
            let count =
                (&mut input).take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await.ok()?;
            let is_a_rest = cut;
            cut = line.pop_if(|last| *last == b'\n').is_none();
            match (count, is_a_rest) {
                (0, _) => return None,
                (_, true) => {}
                (_, false) => return Some((line, (input, cut))),
            }
        }
    })
}

/// Takes batches of whole lines.
pub(crate) fn write(output: impl AsyncWrite + Unpin) -> impl Sink<Vec<u8>> {
    futures::sink::unfold(output, async |mut output, batch: Vec<u8>| {
        output.write_all(&batch).await?;
        output.flush().await.map(|()| output)
    })
}
