//! What an agent may offer beyond the basics, and where its answer to `initialize` says so.

use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) enum Feature {
    Definitions,
    TypedAnswers,
    SystemPrompt,
    Close,
    Resume,
    Load,
    List,
    Delete,
    Images,
    Files,
    Steering,
}

impl Feature {
    /// Completes "this agent doesn't offer".
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Definitions => "definitions, functions or hooks from code",
            Self::TypedAnswers => "typed answers",
            Self::SystemPrompt => "a system prompt from the client",
            Self::Close => "closing sessions",
            Self::Resume => "resuming sessions",
            Self::Load => "loading sessions",
            Self::List => "listing sessions",
            Self::Delete => "deleting sessions",
            Self::Images => "images",
            Self::Files => "attached files",
            Self::Steering => "steering",
        }
    }

    pub(crate) fn is_in(self, offer: &Value) -> bool {
        let agent = &offer["agentCapabilities"];
        let extensions = agent["_meta"]["mm"]["extensions"].as_array();
        let extension = |name: &str| extensions.into_iter().flatten().any(|listed| listed == name);
        let session =
            |name: &str| !matches!(agent["sessionCapabilities"][name], Value::Null | Value::Bool(false));
        match self {
            Self::Definitions => extension("agent"),
            Self::TypedAnswers => extension("output"),
            Self::SystemPrompt => session("systemPrompt"),
            Self::Close => session("close"),
            Self::Resume => session("resume"),
            Self::Load => agent["loadSession"] == true,
            Self::List => session("list"),
            Self::Delete => session("delete"),
            Self::Images => agent["promptCapabilities"]["image"] == true,
            Self::Files => agent["promptCapabilities"]["embeddedContext"] == true,
            Self::Steering => {
                [offer, agent].iter().any(|place| place["_meta"]["steering"]["supported"] == true)
            }
        }
    }
}
