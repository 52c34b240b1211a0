//! The conversation, in a form that no provider owns. The store saves these as JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

const BRIDGE: &str = "bridge";

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What a person or a program asked.
    User(Vec<Part>),
    /// What the model answered.
    Assistant(Reply),
    /// What one of the preceding reply's calls gave.
    Tool(ToolResult),
}

/// A piece of a prompt or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Plain text.
    Text(String),
    /// A picture.
    Image(Blob),
    /// A document that is not text, such as a PDF.
    File(Blob),
}

impl Part {
    /// The parts as one text, with a short description in place of each that is not text.
    pub fn join(parts: &[Part]) -> String {
        let texts = parts.iter().map(|part| match part {
            Part::Text(text) => text.clone(),
            Part::Image(blob) | Part::File(blob) => format!("[{}: {}]", blob.mime_type, blob.name),
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// The kinds of image that providers take.
pub const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Binary content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    /// A file name, or a word such as `image` where there is none.
    pub name: String,
    /// Such as `image/png`.
    pub mime_type: String,
    /// The bytes, in base64.
    pub data: String,
}

/// One answer of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The words for the user.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The model's reasoning.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thought: String,
    /// The tools to run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// What the endpoint wants back in later requests, such as signed thinking. Opaque outside this crate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

impl Reply {
    /// What stands between a tool's result and a user message, which strict templates keep apart.
    /// Its mark tells it from a model's reply, so that a script does not count it.
    pub fn bridge() -> Self {
        Self { text: "(no answer)".to_owned(), replay: Some(BRIDGE.into()), ..Self::default() }
    }

    pub(crate) fn is_bridge(&self) -> bool {
        self.replay.as_ref().is_some_and(|mark| mark == BRIDGE)
    }
}

/// The model's wish to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The provider's id, or one from [`ToolCall::new_id`]. Unique within its reply.
    pub id: String,
    /// The tool, which may not exist.
    pub name: String,
    /// Always an object, so that the call can be replayed; empty when `malformed` is set.
    pub arguments: Value,
    /// Why the arguments could not be read. Such a call must not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

impl ToolCall {
    /// A call with a new id, from its arguments as the model wrote them.
    pub fn written(name: String, arguments: &str) -> Self {
        crate::calls::judge(Self::new_id(), name, arguments, false)
    }

    /// Nine alphanumerics: the one form that every provider accepts, Mistral included.
    pub fn new_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }
}

/// What a call gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The [`ToolCall::id`] that this answers.
    pub call_id: String,
    /// The output, or the reason for the failure.
    pub content: Vec<Part>,
    /// Whether the call failed or was refused.
    pub is_error: bool,
}
