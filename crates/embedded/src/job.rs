//! What blocking work knows of its caller: whether it still waits, and where progress goes.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::error::{Context, Error, Result, failed};
use crate::{OnProgress, Progress};

/// The pause between two progress reports, and between two tries for a lock.
const TICK: Duration = Duration::from_millis(100);

pub struct Job {
    /// The model's name, for progress labels.
    pub model: String,
    pub cancel: CancellationToken,
    pub progress: Option<OnProgress>,
    pub runtime: Handle,
}

impl Job {
    /// Fails once the caller has gone.
    pub fn check(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// Blocks on `future`, unless the caller goes first.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.check()?;
        self.runtime.block_on(self.cancel.run_until_cancelled(future)).ok_or_else(cancelled)
    }

    /// Waits until no other process holds the lock at `path`. Dropping the file, or dying, frees it.
    pub fn lock(&self, path: &Path) -> Result<File> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).at(folder)?;
        }
        let file = File::options().append(true).create(true).open(path).at(path)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => self.wait(async { tokio::time::sleep(TICK).await })?,
                Err(TryLockError::Error(cause)) => return Err(cause).at(path),
            }
        }
    }

    pub fn meter(&self, verb: &str, total: u64) -> Meter<'_> {
        let progress = Progress { label: format!("{verb} {}", self.model), done: 0, total };
        Meter { report: self.progress.as_ref(), progress, reported: None }
    }
}

fn cancelled() -> Error {
    failed("cancelled")
}

/// Reports a task's first step, its last, and a few each second between them.
pub struct Meter<'a> {
    report: Option<&'a OnProgress>,
    progress: Progress,
    reported: Option<Instant>,
}

impl Meter<'_> {
    pub fn advance(&mut self, bytes: u64) {
        self.progress.done += bytes;
        let due =
            self.progress.done == self.progress.total || self.reported.is_none_or(|at| at.elapsed() > TICK);
        if let (true, Some(report)) = (due, self.report) {
            report(self.progress.clone());
            self.reported = Some(Instant::now());
        }
    }

    /// Takes back work that has to be done again.
    pub fn retreat(&mut self, bytes: u64) {
        self.progress.done -= bytes;
    }
}
