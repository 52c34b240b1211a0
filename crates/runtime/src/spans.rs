//! Spans in OpenTelemetry's `gen_ai` conventions. They hold names and counts, never content, and cost nothing
//! unless a subscriber wants them.

use mm_model::{End, Error};
use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::Call;
use crate::turn::Frame;

pub(crate) fn agent(frame: &Frame) -> Span {
    let called_as = frame.caller.map(|(_, call)| call.name.as_str());
    let name = frame.agent.definition.name.as_deref().or(called_as).unwrap_or("mm");
    info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = name,
        gen_ai.conversation.id = frame.turn.session.id(),
        otel.status_code = Empty,
        error.type = Empty,
    )
}

pub(crate) fn chat(name: &str) -> Span {
    let (provider, model) = match name.split_once('/') {
        Some(("gemini", model)) => ("gcp.gemini", model),
        Some(("mistral", model)) => ("mistral_ai", model),
        other => other.unwrap_or(("custom", name)),
    };
    info_span!(
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider,
        gen_ai.request.model = model,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        otel.status_code = Empty,
        error.type = Empty,
    )
}

pub(crate) fn end_chat(span: &Span, outcome: &Result<End, Error>) {
    match outcome {
        Ok(end) => {
            span.record("gen_ai.usage.input_tokens", end.usage.input.cast_signed());
            span.record("gen_ai.usage.output_tokens", end.usage.output.cast_signed());
        }
        Err(error) => fail(span, serde_json::json!(error.kind).as_str().unwrap_or_default()),
    }
}

pub(crate) fn tool(call: &Call) -> Span {
    info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {}", call.name),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.id,
        otel.status_code = Empty,
        error.type = Empty,
    )
}

pub(crate) fn fail(span: &Span, kind: &str) {
    span.record("otel.status_code", "error").record("error.type", kind);
}
