//! What an agent may spend in one turn, and the clock that stops while a person decides.

use std::num::NonZero;
use std::sync::Mutex;
use std::time::Duration;

use mm_agent_file::format::Limits;
use mm_model::Usage;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::{Stop, lock};

const DEFAULT_STEPS: u64 = 50;

/// One agent's pot. The agents that it calls pay into it too.
pub(crate) struct Budget {
    limits: Limits,
    spent: Mutex<(u64, Usage)>,
}

impl Budget {
    /// Only the session's own agent has a default, since the agents that it calls share its pot.
    pub fn new(mut limits: Limits, is_root: bool) -> Self {
        limits.steps = limits.steps.or(NonZero::new(DEFAULT_STEPS).filter(|_| is_root));
        Self { limits, spent: Mutex::default() }
    }

    /// The limit that forbids another model request, if one does.
    pub fn exhausted(&self) -> Option<Stop> {
        let (steps, usage) = *lock(&self.spent);
        let max_steps = self.limits.steps.map_or(u64::MAX, Into::into);
        match self.limits.tokens.map(u64::from) {
            Some(max) if usage.input.saturating_add(usage.output) >= max => Some(Stop::Tokens(max)),
            _ => (steps >= max_steps).then_some(Stop::Steps(max_steps)),
        }
    }

    pub fn count_step(&self) {
        lock(&self.spent).0 += 1;
    }

    pub fn count_tokens(&self, more: Usage) {
        let usage = &mut lock(&self.spent).1;
        usage.input = usage.input.saturating_add(more.input);
        usage.output = usage.output.saturating_add(more.output);
        usage.cached = usage.cached.saturating_add(more.cached);
    }

    pub fn usage(&self) -> Usage {
        lock(&self.spent).1
    }

    /// Resolves once the time is up; never, without a limit.
    pub async fn time_up(&self, clock: &Clock) -> Stop {
        let Some(seconds) = self.limits.seconds else { return std::future::pending().await };
        let mut left = Duration::from_secs_f64(seconds);
        let mut paused = clock.0.subscribe();
        loop {
            drop(paused.wait_for(|paused| !paused).await);
            let resumed = Instant::now();
            tokio::select! {
                () = sleep(left) => return Stop::Seconds(seconds),
                _ = paused.changed() => left = left.saturating_sub(resumed.elapsed()),
            }
        }
    }
}

/// Whether a turn is waiting for a person.
#[derive(Default)]
pub(crate) struct Clock(watch::Sender<bool>);

impl Clock {
    /// Stops the clock until the guard is dropped.
    pub fn pause(&self) -> Pause<'_> {
        self.0.send_replace(true);
        Pause(self)
    }
}

pub(crate) struct Pause<'a>(&'a Clock);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.0.send_replace(false);
    }
}
