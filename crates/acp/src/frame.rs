//! One line to one JSON-RPC message. No line, however broken, ends a connection.

use std::borrow::Cow;
use std::fmt;

use mm_model::json::{mend_surrogates, quote_huge_integers};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use crate::MAX_MESSAGE_BYTES;
use crate::fault::Fault;

pub(crate) enum Frame {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The error is its message.
    Response {
        id: Value,
        outcome: Result<Value, String>,
    },
    /// To be answered with `fault`. The id is null if it could not be read.
    Broken {
        id: Value,
        fault: Fault,
    },
}

/// `None` for a blank line.
pub(crate) fn parse(line: &[u8]) -> Option<Frame> {
    let mut fields = Fields::default();
    let fault = if line.len() > MAX_MESSAGE_BYTES {
        drop(fields.read(&String::from_utf8_lossy(&line[..1024])));
        Some(mm_runtime::Error::Limit("the message is over the limit of 64 MiB".into()).into())
    } else {
        let text = String::from_utf8_lossy(line);
        let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty())?;
        fields.read_exactly(&mend_surrogates(text)).err().map(Fault::unreadable)
    };
    let Fields { id, method, params, is_response, result, error } = fields;
    let id = id.filter(|id| id.is_string() || id.is_i64() || id.is_null());
    Some(match (fault, id, method) {
        (Some(fault), Some(id), None) if is_response => Frame::Response { id, outcome: Err(fault.message) },
        (Some(fault), id, _) => Frame::Broken { id: id.unwrap_or_default(), fault },
        (None, Some(id), Some(method)) => Frame::Request { id, method, params },
        (None, None, Some(method)) => Frame::Notification { method, params },
        (None, Some(id), None) if is_response && error.is_null() => {
            Frame::Response { id, outcome: Ok(result) }
        }
        (None, Some(id), None) if is_response => {
            Frame::Response { id, outcome: Err(error["message"].as_str().unwrap_or("it failed").into()) }
        }
        (None, id, None) => Frame::Broken { id: id.unwrap_or_default(), fault: Fault::not_a_request() },
    })
}

/// Filled in as the text is read, so that a message which breaks halfway can still be answered by its id.
#[derive(Default)]
struct Fields {
    id: Option<Value>,
    method: Option<String>,
    params: Value,
    is_response: bool,
    result: Value,
    error: Value,
}

impl Fields {
    /// What a function returns is for the model to read, so its digits matter more than its types.
    fn read_exactly(&mut self, text: &str) -> serde_json::Result<()> {
        let read = self.read(text);
        match self.is_response.then(|| quote_huge_integers(text)) {
            Some(Cow::Owned(quoted)) => self.read(&quoted),
            _ => read,
        }
    }

    fn read(&mut self, text: &str) -> serde_json::Result<()> {
        let mut json = serde_json::Deserializer::from_str(text);
        json.deserialize_map(self)?;
        json.end()
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Id,
    Method,
    Params,
    Result,
    Error,
    #[serde(other)]
    Other,
}

impl<'de> Visitor<'de> for &mut Fields {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key()? {
            self.is_response |= key == Key::Result || key == Key::Error;
            match key {
                Key::Id => self.id = Some(map.next_value()?),
                Key::Method => self.method = Some(map.next_value()?),
                Key::Params => self.params = map.next_value()?,
                Key::Result => self.result = map.next_value()?,
                Key::Error => self.error = map.next_value()?,
                Key::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
