//! The calls that the host has heard of and not yet seen end. Each one ends, even if its future was dropped.

use std::sync::Mutex;

use mm_model::Part;

use crate::history::INTERRUPTED;
use crate::{Call, Event, Host, lock};

pub(crate) struct OpenCalls<'a> {
    host: &'a dyn Host,
    calls: Mutex<Vec<Call>>,
}

impl<'a> OpenCalls<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, calls: Mutex::default() }
    }

    pub async fn begin(&self, call: &Call) {
        self.host.emit(Event::CallMade(call)).await;
        lock(&self.calls).push(call.clone());
    }

    pub async fn end(&self, call: &Call, content: &[Part], failed: bool) {
        self.host.emit(Event::CallEnded { call, content, failed }).await;
        lock(&self.calls).retain(|open| open.id != call.id);
    }

    /// Ends those that the called agent of `parent` left open, or all of them; inner ones first.
    pub async fn interrupt(&self, parent: Option<&Call>) {
        while let Some(call) = self.innermost(parent) {
            self.end(&call, &[Part::Text(INTERRUPTED.into())], true).await;
        }
    }

    fn innermost(&self, below: Option<&Call>) -> Option<Call> {
        let calls = lock(&self.calls);
        let child_of = |parent: Option<&Call>| {
            calls.iter().find(|call| call.parent.as_ref() == parent.map(|parent| &parent.id))
        };
        std::iter::successors(child_of(below), |call| child_of(Some(call))).last().cloned()
    }
}
