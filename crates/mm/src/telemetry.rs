//! Logs on stderr, and traces when the standard `OTEL_*` variables ask for them.

use std::collections::HashMap;
use std::io::IsTerminal;

use mm_agent_file::Env;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing::{Metadata, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

/// Sends the last traces when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

/// A server logs more by default, and as JSON unless a person is reading.
pub fn start(env: &Env, is_server: bool) -> Telemetry {
    let default = if is_server { LevelFilter::INFO } else { LevelFilter::WARN };
    let level = env.get("MM_LOG").and_then(|level| level.parse().ok()).unwrap_or(default);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let as_json = is_server && !std::io::stderr().is_terminal();
    let lines = if as_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let logs = lines.with_filter(filter_fn(|at| at.is_event()));

    let provider = wants_traces(env).then(|| provider(env)).transpose();
    let traces = provider.iter().flatten().next().map(|provider| {
        let layer = tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("mm"))
            .with_location(false)
            .with_threads(false);
        layer.with_filter(filter_fn(|at| at.is_span()))
    });
    // A layer's own filter only hides a span from it. This one keeps the span from being made.
    let is_tracing = traces.is_some();
    let wanted =
        filter_fn(move |at| is_ours(at) && if at.is_span() { is_tracing } else { *at.level() <= level });
    tracing_subscriber::registry().with(logs).with(traces).with(wanted).init();
    Telemetry(provider.inspect_err(|cause| tracing::warn!("traces are off: {cause}")).ok().flatten())
}

/// Libraries stay silent, as some log headers.
fn is_ours(at: &Metadata) -> bool {
    at.target().starts_with("mm")
}

/// An exporter's setting for traces, or else for all signals.
fn setting<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
    names.iter().filter_map(|name| env.get(name)).map(String::as_str).find(|value| !value.is_empty())
}

fn wants_traces(env: &Env) -> bool {
    let value = |name: &str| env.get(name).map_or("", String::as_str);
    let is_off =
        value("OTEL_SDK_DISABLED").eq_ignore_ascii_case("true") || value("OTEL_TRACES_EXPORTER") == "none";
    !is_off && (setting(env, "ENDPOINT").is_some() || value("OTEL_TRACES_EXPORTER") == "otlp")
}

fn provider(env: &Env) -> Result<SdkTracerProvider, Box<dyn std::error::Error>> {
    if let Some(other) = setting(env, "PROTOCOL").filter(|protocol| *protocol != "http/protobuf") {
        return Err(format!("mm sends OTLP as http/protobuf, not as {other}").into());
    }
    // The exporter cannot read these itself, as they are erased from the process like any other secret.
    let headers =
        setting(env, "HEADERS").unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    let headers = headers.map(|(name, value)| (name.trim().into(), value.trim().into())).collect();
    let client =
        reqwest::blocking::Client::builder().tls_backend_preconfigured(mm_model::tls_config()?).build()?;
    let exporter =
        SpanExporter::builder().with_http().with_http_client(client).with_headers(headers).build()?;
    let is_named = env.contains_key("OTEL_SERVICE_NAME")
        || env.get("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("mm") };
    Ok(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build())
}

/// Makes a span part of the trace that a client's W3C `traceparent` names.
pub fn continue_trace(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    drop(span.set_parent(TraceContextPropagator::new().extract(&carrier)));
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!("the last traces were not sent: {error}");
        }
    }
}
