//! What a server has done, for Prometheus.

use std::time::Duration;

use mm_model::Usage;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Counters with one label, whose values are ours and never a client's.
type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    pub connections: Gauge,
    pub sessions: Gauge,
    pub running: Gauge,
    turns: Counters,
    tokens: Counters,
    calls: Counters,
    seconds: Histogram,
}

/// Counts in a gauge while it lives.
pub(crate) struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    pub fn new() -> Self {
        let (connections, sessions, running, turns, tokens, calls) = Default::default();
        let seconds = Histogram::new(exponential_buckets(0.125, 2.0, 14));
        Self { connections, sessions, running, turns, tokens, calls, seconds }
    }

    pub fn turn_ended(&self, outcome: &'static str, usage: Usage, took: Duration) {
        self.turns.get_or_create(&[("outcome", outcome)]).inc();
        self.tokens.get_or_create(&[("type", "input")]).inc_by(usage.input);
        self.tokens.get_or_create(&[("type", "output")]).inc_by(usage.output);
        self.seconds.observe(took.as_secs_f64());
    }

    pub fn call_ended(&self, failed: bool) {
        self.calls.get_or_create(&[("status", if failed { "failed" } else { "completed" })]).inc();
    }

    pub fn render(&self) -> String {
        let mut registry = Registry::with_prefix("mm");
        registry.register("connections", "Open connections", self.connections.clone());
        registry.register("sessions", "Open sessions", self.sessions.clone());
        registry.register("turns_running", "Turns that are running or waiting", self.running.clone());
        registry.register("turns", "Turns that have ended, by stop reason or error", self.turns.clone());
        registry.register("tokens", "Tokens of the turns that have ended", self.tokens.clone());
        registry.register("tool_calls", "Tool calls that have ended", self.calls.clone());
        registry.register(
            "turn_duration_seconds",
            "Time from a prompt to its response",
            self.seconds.clone(),
        );
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
