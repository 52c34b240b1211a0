//! Errors, as JSON-RPC carries them.

use mm_runtime::Error;
use serde::Serialize;
use serde_json::{Value, json};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
const RESOURCE_NOT_FOUND: i32 = -32002;

#[derive(Serialize)]
pub(crate) struct Fault {
    code: i32,
    pub message: String,
    data: Value,
}

impl Fault {
    fn of_request(code: i32, message: String) -> Self {
        Self { code, message, data: json!({"mm": {"kind": "request"}}) }
    }

    pub fn unreadable(error: serde_json::Error) -> Self {
        let code = if error.is_data() { INVALID_REQUEST } else { PARSE_ERROR };
        Self::of_request(code, format!("the message is unreadable: {error}"))
    }

    pub fn not_a_request() -> Self {
        Self::of_request(INVALID_REQUEST, "the message has neither a method nor a result".into())
    }

    pub fn panic() -> Self {
        Self::of_request(INTERNAL_ERROR, "mm hit a bug of its own; its stderr has the details".into())
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::of_request(METHOD_NOT_FOUND, format!("mm has no method {method}"))
    }

    pub fn with_usage(mut self, usage: Value) -> Self {
        self.data["mm"]["usage"] = usage;
        self
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (code, kind) = match error {
            Error::Config(_) => (INVALID_PARAMS, "config"),
            Error::Model(_) => (INTERNAL_ERROR, "model"),
            Error::Output(_) => (INTERNAL_ERROR, "output"),
            Error::NotFound(_) => (RESOURCE_NOT_FOUND, "not_found"),
            Error::Busy(_) => (INTERNAL_ERROR, "busy"),
            Error::Store(_) => (INTERNAL_ERROR, "store"),
            Error::Mcp(_) => (INTERNAL_ERROR, "mcp"),
            Error::Forbidden(_) => (INVALID_PARAMS, "forbidden"),
            Error::ShuttingDown => (INTERNAL_ERROR, "shutting_down"),
            Error::Limit(_) => (INVALID_REQUEST, "limit"),
            Error::Request(_) => (INVALID_PARAMS, "request"),
        };
        let mut details = json!({"kind": kind});
        if let Error::Model(failure) = &error {
            details["cause"] = json!(failure.kind);
            if let Some(status) = failure.status {
                details["status"] = status.into();
            }
        }
        Self { code, message: error.to_string(), data: json!({"mm": details}) }
    }
}
