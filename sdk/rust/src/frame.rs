//! Bytes from the agent to a JSON-RPC message.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{Error, Result};

pub(crate) enum Frame {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: u64, outcome: Result<Value> },
}

impl Frame {
    /// `None` for what is no message, such as a banner.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let parsed = serde_json::from_slice(bytes).or_else(|_| serde_json::from_str(&well_formed(bytes)));
        let mut fields = match parsed {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => return None,
            Err(cause) => return Self::unreadable(bytes, &cause),
        };
        let mut take = |key| fields.get_mut(key).map(Value::take);
        let params = take("params").unwrap_or_default();
        match (take("id"), take("method")) {
            (Some(id), Some(Value::String(method))) => Some(Self::Request { id, method, params }),
            (None, Some(Value::String(method))) => Some(Self::Notification { method, params }),
            (Some(id), None) => {
                let outcome = match take("error").filter(|error| !error.is_null()) {
                    Some(error) => Err(Error::from_wire(&error)),
                    None => Ok(take("result").unwrap_or_default()),
                };
                Some(Self::Response { id: id.as_u64()?, outcome })
            }
            _ => None,
        }
    }

    /// Valid JSON can still be nested too deeply to build. Whoever waits for that message must hear of it.
    fn unreadable(bytes: &[u8], cause: &serde_json::Error) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            id: Value,
            method: Option<String>,
            #[serde(rename = "jsonrpc")]
            _version: IgnoredAny,
        }
        let Envelope { id, method, .. } = serde_json::from_slice(bytes).ok()?;
        let error = Error::Protocol(format!("the agent's answer could not be read: {cause}"));
        Some(match method {
            Some(method) => Self::Request { id, method, params: Value::Null },
            None => Self::Response { id: id.as_u64()?, outcome: Err(error) },
        })
    }
}

/// Puts U+FFFD for broken UTF-8, and for half a surrogate pair, which JSON can spell but a `String` can't hold.
fn well_formed(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut mended = String::with_capacity(text.len());
    let mut characters = text.chars();
    loop {
        let units = std::iter::from_fn(|| {
            let (digits, rest) = characters.as_str().strip_prefix("\\u")?.split_at_checked(4)?;
            let unit = u16::from_str_radix(digits, 16).ok().filter(|unit| (0xd800..0xe000).contains(unit))?;
            characters = rest.chars();
            Some(unit)
        });
        mended
            .extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)));
        match characters.next() {
            Some('\\') => mended.extend(std::iter::once('\\').chain(characters.next())),
            Some(character) => mended.push(character),
            None => return mended,
        }
    }
}
