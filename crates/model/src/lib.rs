//! Messages in, a stream of deltas out.

mod api;
mod calls;
mod error;
mod http;
pub mod json;
mod message;
mod remote;
mod script;
mod text;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use error::{Error, ErrorKind};
pub use http::{Http, tls_config, tls_config_trusting};
pub use message::{Blob, IMAGE_TYPES, Message, Part, Reply, ToolCall, ToolResult};
pub use script::Recorder;

/// The model that `settings` name: a script, whose path is relative to `dir`, or one on a server.
///
/// This uses no network, and a missing key is an error only at the first request.
pub fn open(
    settings: &Settings,
    dir: &Path,
    env: &BTreeMap<String, String>,
    http: &Http,
) -> Result<Arc<dyn Model>, Error> {
    match settings.name.strip_prefix("script/").filter(|_| settings.base_url.is_none()) {
        Some(file) => Ok(Arc::new(script::Script::load(dir.join(file), settings.context)?)),
        None => Ok(Arc::new(remote::Remote::new(settings, env, http)?)),
    }
}

/// Anything that answers a conversation.
pub trait Model: Send + Sync {
    /// Streams one reply. The last item is [`Delta::End`] or an error. Dropping the stream cancels it.
    fn stream<'a>(&'a self, request: Request<'a>) -> BoxStream<'a, Result<Delta, Error>>;

    /// The context size in tokens, where it is known.
    fn context(&self) -> Option<u64>;

    /// Gets ready for a first request in the background, if that takes no network and leaves no trace.
    fn warm_up(&self) {}
}

/// What a model is asked.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The system prompt; may be empty.
    pub system: &'a str,
    /// Starts with a user message and ends with a user message or tool results. Roles alternate, every call
    /// has its result in the calls' order, no user message follows a result, and no reply is empty.
    pub messages: &'a [Message],
    /// The tools on offer. Their names are at most 64 letters, digits, `_` and `-`.
    pub tools: &'a [ToolSpec],
    /// A tool that the reply must call, where the model can be held to that.
    pub required_tool: Option<&'a str>,
}

/// A tool, as the model sees it.
#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    /// What the model calls it by.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// A JSON Schema of `type: object`.
    pub parameters: Value,
}

/// A piece of a streamed reply.
#[derive(Clone, Debug)]
pub enum Delta {
    /// More of the answer.
    Text(String),
    /// More of the reasoning.
    Thought(String),
    /// The reply is whole.
    End(End),
}

/// What is known only once a reply is whole.
#[derive(Clone, Debug, Default)]
pub struct End {
    /// Becomes [`Reply::calls`].
    pub calls: Vec<ToolCall>,
    /// Becomes [`Reply::replay`].
    pub replay: Option<Value>,
    /// Why the model stopped.
    pub finish: Finish,
    /// Zeroes where the server did not say.
    pub usage: Usage,
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// It was done, with or without calls.
    #[default]
    Stop,
    /// It reached its token limit.
    Length,
    /// It or its provider declined.
    Refusal,
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    /// The whole request, cached tokens included.
    pub input: u64,
    /// The reply, reasoning included.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    pub cached: u64,
}

/// The `model` key of an agent file, with its variables expanded.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// The name, with its provider prefix unless `base_url` is set.
    pub name: String,
    /// A server that is not in the provider table.
    pub base_url: Option<String>,
    /// Replaces the provider's API.
    pub api: Option<Api>,
    /// Replaces the provider's key variable.
    pub api_key: Option<String>,
    /// Sampling temperature.
    pub temperature: Option<f64>,
    /// The longest reply.
    pub max_tokens: Option<u64>,
    /// The context size.
    pub context: Option<u64>,
    /// How many requests may be under way at once.
    pub concurrency: Option<usize>,
    /// Merged into each request's body.
    pub extra: Map<String, Value>,
}

/// The HTTP APIs that models are served over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// OpenAI's chat completions, which most servers speak.
    Chat,
    /// Anthropic's Messages.
    Anthropic,
    /// OpenAI's Responses.
    Responses,
}
