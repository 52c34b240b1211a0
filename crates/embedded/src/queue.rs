//! One model's queue. Requests run in order of arrival, off the I/O threads; the first loads the model.

use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::OnProgress;
use crate::engine::Engine;
use crate::error::{Error, Result, failed};
use crate::hub::Hub;
use crate::job::Job;
use crate::network::Memory;
use crate::source::{Files, Source};

pub struct Queue {
    /// The context that the model was trained on, once it is loaded.
    pub context: OnceLock<usize>,
    name: String,
    source: Source,
    hub: Hub,
    progress: Option<OnProgress>,
    loaded: Arc<Mutex<Option<Loaded>>>,
}

struct Loaded {
    engine: Engine,
    memory: Memory,
    threads: ThreadPool,
}

impl Queue {
    pub fn new(name: &str, source: Source, hub: Hub, progress: Option<OnProgress>) -> Self {
        Self {
            context: OnceLock::new(),
            name: name.to_owned(),
            source,
            hub,
            progress,
            loaded: Arc::default(),
        }
    }

    /// Runs `work` when its turn comes. Dropping the future leaves the queue, or cancels the job.
    pub async fn run<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Engine, &mut Memory, &Job) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut slot = self.loaded.clone().lock_owned().await;
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let job = Job {
            model: self.name.clone(),
            cancel,
            progress: self.progress.clone(),
            runtime: Handle::current(),
        };
        let task = tokio::task::spawn_blocking(move || {
            let named = |error: Error| Error { message: format!("embedded/{}: {error}", self.name), ..error };
            let Loaded { engine, memory, threads } = match &mut *slot {
                Some(loaded) => loaded,
                empty => empty.insert(self.load(&job).map_err(named)?),
            };
            threads.install(|| work(engine, memory, &job)).map_err(named)
        });
        task.await.map_err(failed)?
    }

    fn load(&self, job: &Job) -> Result<Loaded> {
        let files = match &self.source {
            Source::Local(path) => Files::local(path)?,
            Source::Hub(repo) => self.hub.fetch(repo, job)?,
        };
        let prepared = self.hub.prepared(&files)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = ThreadPoolBuilder::new().num_threads(cores).thread_name(|_| "mm-embedded".into());
        let threads = threads.build().map_err(failed)?;
        let engine = threads.install(|| Engine::load(&files, &prepared, job))?;
        self.context.get_or_init(|| engine.context);
        Ok(Loaded { memory: engine.network.empty_memory(), engine, threads })
    }
}
