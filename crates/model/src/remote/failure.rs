//! What went wrong in one exchange, from whatever a server or the network said.

use std::io;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::ErrorKind;
use crate::api::reader::{Fault, HOLD_LIMIT};

/// How servers say that the prompt is too long, in lower case.
const OVERFLOW_SIGNS: [&str; 17] = [
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceeds the context",
    "exceed context limit",
    "available context size",
    "than the context length",
    "context length of only",
    "context length is only",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "reduce the length of the messages",
];

/// What comes before the context's size in those messages.
const SIZE_SIGNS: [&str; 10] = [
    "n_ctx",
    "maximum context length is",
    "maximum prompt length is",
    "maximum model length of",
    "tokens >",
    "too large for model with",
    "tokens allowed",
    "context length of only",
    "context length is only",
    "model token limit",
];

/// How servers say that the money has run out. Anthropic says it with the status of a bad request.
const QUOTA_SIGNS: [&str; 3] = ["insufficient_quota", "credit balance is too low", "api usage limits"];

/// What an error is when its status does not tell, or tells wrongly.
const KIND_SIGNS: [(&str, ErrorKind); 9] = [
    // Groq checks the model's calls itself, and blames the request for a bad one.
    ("tool_use_failed", ErrorKind::Server),
    ("rate_limit", ErrorKind::RateLimit),
    ("authentication_error", ErrorKind::Auth),
    ("invalid_api_key", ErrorKind::Auth),
    ("api key not valid", ErrorKind::Auth),
    ("valid api key", ErrorKind::Auth),
    ("model_not_found", ErrorKind::NotFound),
    ("invalid_model", ErrorKind::NotFound),
    ("invalid_request_error", ErrorKind::Request),
];

#[derive(Debug)]
pub struct Failure {
    pub kind: ErrorKind,
    pub status: Option<u16>,
    /// What the server did, to follow its address in a sentence.
    pub event: String,
    /// What the server or the network said. It may hold a secret, and be of any length.
    pub words: String,
    /// Whether the same request may succeed later.
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
    /// The context size that an overflow named.
    pub context: Option<u64>,
}

impl Failure {
    pub fn new(kind: ErrorKind, event: impl Into<String>) -> Self {
        let (event, words) = (event.into(), String::new());
        Self { kind, status: None, event, words, is_transient: false, retry_after: None, context: None }
    }

    /// An answer whose status is no success.
    pub fn refused(status: u16, headers: &HeaderMap, body: &str) -> Self {
        // Gemini's, rounded up.
        let delay_in_body = || {
            number_after(body, r#""retryDelay""#)
                .map(|seconds| Duration::from_secs(seconds.saturating_add(1)))
        };
        Self {
            retry_after: retry_after(headers).or_else(delay_in_body),
            ..Self::said(Some(status), body, format!("answered {status}"))
        }
    }

    fn said(status: Option<u16>, body: &str, event: String) -> Self {
        let json = serde_json::from_str(body).unwrap_or(Value::Null);
        let words = match message_in(&json) {
            Some(message) => message,
            None if body.trim_start().starts_with('<') => without_tags(body),
            None => body.trim().to_owned(),
        };
        // An error within a stream may name the status that it stands for.
        let named =
            json.get("error").unwrap_or(&json)["code"].as_u64().filter(|code| (400..600).contains(code));
        let status = status.or(named.map(|code| code as u16));
        let all = format!("{words} {body}").to_lowercase();
        let kind = classify(status, &all);
        Self {
            status,
            words,
            is_transient: matches!(kind, ErrorKind::RateLimit | ErrorKind::Server)
                && !matches!(status, Some(402 | 501))
                && !has_any(&all, &QUOTA_SIGNS),
            context: SIZE_SIGNS
                .iter()
                .filter(|_| kind == ErrorKind::ContextOverflow)
                .find_map(|sign| number_after(&all, sign)),
            ..Self::new(kind, event)
        }
    }

    /// No answer came.
    pub fn unanswered(error: &reqwest::Error) -> Self {
        let was_dropped = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|cause| {
            matches!(cause.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::UnexpectedEof)
        });
        // Nobody is there, or nobody that we trust: saying so at once helps more than trying again.
        let is_transient = was_dropped || !error.is_connect();
        let event = if is_transient { "dropped the connection" } else { "cannot be reached" };
        Self { words: root_cause(error), is_transient, ..Self::new(ErrorKind::Connection, event) }
    }

    /// The body broke off.
    pub fn broken(error: &reqwest::Error) -> Self {
        Self { words: root_cause(error), ..Fault::Cut.into() }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Reported(body) => Self::said(None, &body, "reported an error".to_owned()),
            Fault::Unreadable(body) => Self {
                words: Self::said(None, &body, String::new()).words,
                ..Self::new(ErrorKind::Stream, "sent something that is no reply")
            },
            Fault::Cut => Self { is_transient: true, ..Self::new(ErrorKind::Stream, "cut its reply off") },
            Fault::TooLong => Self::new(
                ErrorKind::Stream,
                format!("passed the limit of {} MiB for an event or for calls", HOLD_LIMIT >> 20),
            ),
        }
    }
}

fn classify(status: Option<u16>, text: &str) -> ErrorKind {
    let by_words = KIND_SIGNS.iter().find(|(sign, _)| text.contains(sign)).map(|&(_, kind)| kind);
    match status {
        // More than a minute's allowance of tokens, which no wait will mend.
        Some(429) if text.contains("request too large") => ErrorKind::ContextOverflow,
        Some(403) if text.contains("input was flagged") => ErrorKind::Request,
        Some(402 | 429) => ErrorKind::RateLimit,
        Some(401 | 403) => ErrorKind::Auth,
        Some(413) => ErrorKind::ContextOverflow,
        _ if has_any(text, &QUOTA_SIGNS) => ErrorKind::RateLimit,
        _ if has_any(text, &OVERFLOW_SIGNS) => ErrorKind::ContextOverflow,
        Some(404) => ErrorKind::NotFound,
        Some(408 | 500..) => ErrorKind::Server,
        Some(_) => by_words.unwrap_or(ErrorKind::Request),
        None => by_words.unwrap_or(ErrorKind::Server),
    }
}

fn has_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

/// The sentence for people in an error body, wherever this server puts it.
fn message_in(json: &Value) -> Option<String> {
    match json {
        Value::String(message) => Some(message.trim().to_owned()).filter(|message| !message.is_empty()),
        Value::Array(items) => items.iter().find_map(message_in),
        Value::Object(fields) => {
            let message = ["error", "message", "detail", "choices"]
                .iter()
                .find_map(|&key| message_in(fields.get(key)?))?;
            // OpenRouter keeps the words of the provider behind it apart.
            Some(match json["metadata"]["raw"].as_str() {
                Some(raw) => format!("{message}: {raw}"),
                None => message,
            })
        }
        _ => None,
    }
}

fn without_tags(html: &str) -> String {
    let is_code = |tag: &str| tag.starts_with("style") || tag.starts_with("script");
    let texts = html.split('<').filter_map(|piece| piece.split_once('>')).filter(|(tag, _)| !is_code(tag));
    texts.flat_map(|(_, text)| text.split_whitespace()).collect::<Vec<_>>().join(" ")
}

fn number_after(text: &str, sign: &str) -> Option<u64> {
    let rest = text.split_once(sign)?.1.trim_start_matches([' ', ':', '=', '(', '"']);
    let digits = rest.chars().take_while(|&c| c.is_ascii_digit() || c == ',').filter(char::is_ascii_digit);
    digits.collect::<String>().parse().ok().filter(|&size| size > 0)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds =
        |name, unit: f64| Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok();
    seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
        let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(std::error::Error::source(error), |cause| cause.source())
}

/// The outermost error is left out, as it shows the whole URL.
fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_tells_the_context_size() {
        for (body, size) in [
            (
                r#"{"error":{"type":"exceed_context_size_error","n_prompt_tokens":9,"n_ctx":4096}}"#,
                Some(4096),
            ),
            ("This model's maximum context length is 128,000 tokens, but you sent 130000", Some(128_000)),
            (r#"{"message":"prompt is too long: 210000 tokens \u003e 200000 maximum"}"#, Some(200_000)),
            ("Prompt contains 9 tokens, too large for model with 8 maximum context length", Some(8)),
            ("The input token count (9) exceeds the maximum number of tokens allowed (8).", Some(8)),
            ("Your input exceeds the context window of this model.", None),
        ] {
            let failure = Failure::refused(400, &HeaderMap::new(), body);
            assert_eq!((failure.kind, failure.context), (ErrorKind::ContextOverflow, size), "{body}");
        }
    }
}
