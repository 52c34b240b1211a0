//! What a turn is asked, and how.

use std::fmt::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::connection::Connection;
use crate::feature::Feature;
use crate::function::schema_of;
use crate::transport::MESSAGE_LIMIT;
use crate::{Error, Result};

/// Text with attachments and options. A plain string converts into one. `T` is the typed answer, if any.
///
/// Attachments are read when the turn starts, and fail it if they can't be.
#[must_use]
pub struct Prompt<T = ()> {
    pub(crate) request: Request,
    output: PhantomData<fn() -> T>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    parts: Vec<Part>,
    pub(crate) output: Option<Value>,
    pub(crate) timeout: Option<Duration>,
    traceparent: Option<String>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Image(PathBuf),
    ImageBytes(Vec<u8>),
    File(PathBuf),
}

impl Prompt {
    /// A prompt that begins with this text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { request: Request::default(), output: PhantomData }.text(text)
    }

    /// Asks for a typed answer. The reply's `output` is then a `T`, or the turn fails with [`Error::Output`].
    pub fn output<T: JsonSchema>(self) -> Prompt<T> {
        self.output_schema(schema_of::<T>())
    }

    /// The same, with a JSON Schema in place of the type's own.
    pub fn output_schema<T>(self, schema: Value) -> Prompt<T> {
        Prompt { request: Request { output: Some(schema), ..self.request }, output: PhantomData }
    }
}

impl<T> Prompt<T> {
    /// Adds more text.
    pub fn text(self, text: impl Into<String>) -> Self {
        self.and(Part::Text(text.into()))
    }

    /// Adds a PNG, JPEG, GIF or WebP image from a file.
    pub fn image(self, path: impl Into<PathBuf>) -> Self {
        self.and(Part::Image(path.into()))
    }

    /// Adds such an image from memory.
    pub fn image_bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.and(Part::ImageBytes(bytes.into()))
    }

    /// Adds a file's content, so the agent needs no access to it.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        self.and(Part::File(path.into()))
    }

    /// Cancels the turn after this long. Unlike with `tokio::time::timeout`, the reply so far is kept.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.request.timeout = Some(timeout);
        self
    }

    /// The W3C trace for the agent to continue.
    pub fn traceparent(mut self, traceparent: impl Into<String>) -> Self {
        self.request.traceparent = Some(traceparent.into());
        self
    }

    fn and(mut self, part: Part) -> Self {
        self.request.parts.push(part);
        self
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl<T> Clone for Prompt<T> {
    fn clone(&self) -> Self {
        Self { request: self.request.clone(), output: PhantomData }
    }
}

impl<T> fmt::Debug for Prompt<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.request.fmt(formatter)
    }
}

impl Request {
    /// The parameters of `session/prompt`, but for the session's id.
    pub(crate) async fn into_params(self, connection: &Connection) -> Result<Value> {
        let mut params = json!({});
        if let Some(schema) = self.output {
            connection.require(Feature::TypedAnswers)?;
            params["_meta"]["mm"]["output"] = schema;
        }
        if let Some(traceparent) = self.traceparent {
            params["_meta"]["traceparent"] = traceparent.into();
        }
        let mut blocks = Vec::new();
        for part in self.parts {
            blocks.push(part.into_block(connection).await?);
        }
        params["prompt"] = blocks.into();
        Ok(params)
    }
}

impl Part {
    async fn into_block(self, connection: &Connection) -> Result<Value> {
        match self {
            Self::Text(text) => Ok(json!({"type": "text", "text": text})),
            Self::Image(path) => image(&read(&path).await?, path.display(), connection),
            Self::ImageBytes(bytes) => image(&bytes, "the attachment", connection),
            Self::File(path) => {
                connection.require(Feature::Files)?;
                let bytes = read(&path).await?;
                let uri = file_uri(&path);
                let resource = match (media_type(&bytes), str::from_utf8(&bytes)) {
                    (None, Ok(text)) if !text.contains('\0') => json!({"uri": uri, "text": text}),
                    (media, _) => {
                        json!({"uri": uri, "mimeType": media, "blob": BASE64_STANDARD.encode(&bytes)})
                    }
                };
                Ok(json!({"type": "resource", "resource": resource}))
            }
        }
    }
}

fn image(bytes: &[u8], name: impl fmt::Display, connection: &Connection) -> Result<Value> {
    connection.require(Feature::Images)?;
    match media_type(bytes).filter(|media| media.starts_with("image/")) {
        Some(media) => Ok(json!({"type": "image", "mimeType": media, "data": BASE64_STANDARD.encode(bytes)})),
        None => Err(Error::Attachment(format!("{name} is not a PNG, JPEG, GIF or WebP image"))),
    }
}

/// Stops just past the limit, since a pipe or a device has no size to ask for.
async fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause| Error::Attachment(format!("cannot read {}: {cause}", path.display()));
    let mut file = tokio::fs::File::open(path).await.map_err(unreadable)?.take(MESSAGE_LIMIT as u64 + 1);
    let mut bytes = Vec::new();
    if file.read_to_end(&mut bytes).await.map_err(unreadable)? > MESSAGE_LIMIT {
        return Err(Error::Limit(format!("{} is over the protocol's limit of 64 MiB", path.display())));
    }
    Ok(bytes)
}

fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some("application/pdf"),
        _ => None,
    }
}

fn file_uri(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut uri = String::from(if cfg!(windows) { "file:///" } else { "file://" });
    for &byte in path.as_os_str().as_encoded_bytes() {
        match char::from(byte) {
            separator if std::path::is_separator(separator) => uri.push('/'),
            plain if plain.is_ascii_alphanumeric() || "-._~:".contains(plain) => uri.push(plain),
            _ => _ = write!(uri, "%{byte:02X}"),
        }
    }
    uri
}
