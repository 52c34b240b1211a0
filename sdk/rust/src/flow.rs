//! When to read from the agent. All sessions share one pipe, so reading pauses for a slow consumer only while
//! nothing else is awaited.

use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// A request, or a turn whose consumer keeps up.
    Awaited,
    /// A turn whose consumer has fallen behind.
    Stalled,
}

#[derive(Default)]
struct Tally {
    awaited: usize,
    stalled: usize,
}

impl Tally {
    fn of(&mut self, need: Need) -> &mut usize {
        match need {
            Need::Awaited => &mut self.awaited,
            Need::Stalled => &mut self.stalled,
        }
    }

    fn is_open(&self) -> bool {
        self.awaited > 0 || self.stalled == 0
    }
}

#[derive(Clone, Default)]
pub(crate) struct Flow(watch::Sender<Tally>);

impl Flow {
    pub(crate) fn claim(&self, need: Need) -> Claim {
        self.0.send_modify(|tally| *tally.of(need) += 1);
        Claim { flow: self.clone(), need }
    }

    /// Waits until the next message should be read.
    pub(crate) async fn open(&self) {
        drop(self.0.subscribe().wait_for(Tally::is_open).await);
    }
}

/// A need, counted for as long as this lives.
pub(crate) struct Claim {
    flow: Flow,
    need: Need,
}

impl Claim {
    pub(crate) fn need(&self) -> Need {
        self.need
    }

    pub(crate) fn change(&mut self, need: Need) {
        if need != self.need {
            *self = self.flow.claim(need);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.flow.0.send_modify(|tally| *tally.of(self.need) -= 1);
    }
}
