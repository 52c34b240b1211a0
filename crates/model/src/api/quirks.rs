//! How servers that speak one API differ, and what their refusals teach.

/// The differences that shape a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quirks {
    /// The chat API's name for the longest reply.
    pub max_tokens_key: &'static str,
    /// Whether to send `stream_options`, without which most servers count no tokens.
    pub asks_usage: bool,
    /// Whether the model can be held to a tool.
    pub takes_tool_choice: bool,
    /// Whether to ask the Responses API for encrypted reasoning.
    pub asks_encrypted_reasoning: bool,
    /// Whether what a reply kept for replay is sent back.
    pub takes_replay: bool,
    /// Whether images and files are sent again after their turn, and from tools. Else they are described.
    pub takes_all_media: bool,
    /// Gemini refuses a call that has no thought signature.
    pub wants_signed_calls: bool,
    /// Ollama drops what does not fit its context, and says nothing.
    pub cuts_prompts: bool,
    pub reasoning: Reasoning,
    pub call_ids: CallIds,
}

/// When the chat API gets a reply's reasoning back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reasoning {
    Never,
    /// With the reply's calls, under the key that it came in.
    AsReceived,
    /// With every reply, as `reasoning_content`, even when it is empty.
    Always,
}

/// The call ids that a server accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallIds {
    Any,
    /// At most 40 letters, digits, `_` and `-`.
    Plain,
    /// Exactly nine letters and digits.
    Nine,
}

impl Quirks {
    pub const USUAL: Self = Self {
        max_tokens_key: "max_tokens",
        asks_usage: true,
        takes_tool_choice: true,
        asks_encrypted_reasoning: true,
        takes_replay: true,
        takes_all_media: true,
        wants_signed_calls: false,
        cuts_prompts: false,
        reasoning: Reasoning::AsReceived,
        call_ids: CallIds::Any,
    };
}

/// A change to a request that a server refused. A proxy or a `base_url` hides who the server is, and
/// models of one provider differ, so the table cannot know all of these beforehand.
pub struct Remedy {
    /// Words of the refusal, in lower case.
    signs: &'static [&'static str],
    pub apply: fn(&mut Quirks),
    /// Whether it holds for the model, and not for one conversation only.
    pub lasts: bool,
}

const fn lasting(signs: &'static [&'static str], apply: fn(&mut Quirks)) -> Remedy {
    Remedy { signs, apply, lasts: true }
}

const fn passing(signs: &'static [&'static str], apply: fn(&mut Quirks)) -> Remedy {
    Remedy { signs, apply, lasts: false }
}

static REMEDIES: [Remedy; 9] = [
    lasting(&["use 'max_completion_tokens'"], |quirks| quirks.max_tokens_key = "max_completion_tokens"),
    lasting(&["max_completion_tokens"], |quirks| quirks.max_tokens_key = "max_tokens"),
    lasting(&["stream_options"], |quirks| quirks.asks_usage = false),
    lasting(&["tool_choice", "tool choice"], |quirks| quirks.takes_tool_choice = false),
    lasting(&["encrypted content is not supported"], |quirks| quirks.asks_encrypted_reasoning = false),
    lasting(&["tool call id", "tool_calls[0].id"], |quirks| quirks.call_ids = CallIds::Nine),
    lasting(&["missing a thought_signature"], |quirks| quirks.wants_signed_calls = true),
    lasting(&["must be passed back", "missing `reasoning_content`"], |quirks| {
        quirks.reasoning = Reasoning::Always
    }),
    // Signed reasoning is bound to an account, and by some models to all that came before it.
    passing(&["signature", "thinking", "reasoning", "encrypted", "different conversation"], |quirks| {
        quirks.takes_replay = false;
    }),
];

static WITHOUT_MEDIA: Remedy =
    passing(&["image", "multimodal", "vision", "pdf", "file", "invalid message format"], |quirks| {
        quirks.takes_all_media = false;
    });

/// The remedies that a refusal's words point to, the likeliest first. A model that cannot see refuses an image in
/// too many ways to list, so any request that `is_bad` is worth a try without them.
pub fn remedies(refusal: &str, is_bad: bool) -> impl Iterator<Item = &'static Remedy> + use<> {
    let refusal = refusal.to_lowercase();
    let is_named = move |remedy: &&Remedy| remedy.signs.iter().any(|sign| refusal.contains(sign));
    REMEDIES.iter().chain([&WITHOUT_MEDIA]).filter(is_named).chain(is_bad.then_some(&WITHOUT_MEDIA))
}
