//! A model that runs inside the process.
//!
//! `source` and `hub` find the files, and `checkpoint` reads them. A request waits in the model's `queue`;
//! then the `engine` has `chat` and the `tokenizer` make a prompt, and the `writer` draws a reply from the
//! `network`, which `prose` sorts and `grammar` constrains.

mod chat;
mod checkpoint;
mod engine;
mod error;
mod grammar;
mod hub;
mod job;
mod network;
mod options;
mod prose;
mod queue;
mod sampler;
mod source;
mod tokenizer;
mod writer;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use futures::stream::BoxStream;
use mm_model::{Delta, Error, Http, Model, Request, Settings};

use self::chat::Conversation;
use self::hub::Hub;
use self::options::Options;
use self::queue::Queue;
use self::source::{Repo, Source};

/// How far a download or a quantisation has come.
#[derive(Clone, Debug)]
pub struct Progress {
    /// What is being done, and to which model.
    pub label: String,
    /// Bytes so far. Equals `total` in a task's last report.
    pub done: u64,
    /// Bytes in all.
    pub total: u64,
}

/// Hears of [`Progress`] a few times a second, on a worker thread.
pub type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// The embedded models of one runtime. Each is loaded once, however many agents use it.
pub struct Engines {
    hub: Hub,
    progress: Option<OnProgress>,
    queues: Mutex<HashMap<Source, Arc<Queue>>>,
}

impl Engines {
    /// Does no I/O. Hugging Face's variables are taken from `env`.
    pub fn new(env: Arc<BTreeMap<String, String>>, http: Http, progress: Option<OnProgress>) -> Self {
        Self { hub: Hub { env, http }, progress, queues: Mutex::default() }
    }

    /// The model `embedded/<source>`: a repository, or a path from `dir`. It is loaded at its first request.
    pub fn open(&self, source: &str, dir: &Path, settings: &Settings) -> Result<Arc<dyn Model>, Error> {
        Ok(Arc::new(Embedded { options: Options::new(settings)?, queue: self.queue(source, dir)? }))
    }

    /// Whether the repository `source` can run without a download.
    pub fn is_cached(&self, source: &str) -> bool {
        Repo::parse(source).is_some_and(|repo| self.hub.cached(&repo).is_some())
    }

    /// Downloads, quantises and loads `source` now.
    pub async fn pull(&self, source: &str, dir: &Path) -> Result<(), Error> {
        self.queue(source, dir)?.run(|_, _, _| Ok(())).await
    }

    fn queue(&self, name: &str, dir: &Path) -> Result<Arc<Queue>, Error> {
        let source = Source::parse(name, dir)?;
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        let new = |source: &Source| Queue::new(name, source.clone(), self.hub.clone(), self.progress.clone());
        Ok(queues.entry(source).or_insert_with_key(|source| Arc::new(new(source))).clone())
    }
}

struct Embedded {
    queue: Arc<Queue>,
    options: Options,
}

impl Model for Embedded {
    fn stream<'a>(&'a self, request: Request<'a>) -> BoxStream<'a, Result<Delta, Error>> {
        let (conversation, options) = (Conversation::from(request), self.options);
        Box::pin(async_stream::stream! {
            // `max_tokens` bounds this. A tighter bound would let one slow reader hold up the whole queue.
            let (sender, mut deltas) = tokio::sync::mpsc::unbounded_channel();
            let reply = self.queue.clone().run(move |engine, memory, job| {
                engine.answer(&conversation, &options, memory, job, &|delta| drop(sender.send(delta)))
            });
            let mut reply = std::pin::pin!(reply);
            loop {
                tokio::select! {
                    Some(delta) = deltas.recv() => yield Ok(delta),
                    end = &mut reply => {
                        while let Ok(delta) = deltas.try_recv() {
                            yield Ok(delta);
                        }
                        yield end.map(Delta::End);
                        break;
                    }
                }
            }
        })
    }

    fn context(&self) -> Option<u64> {
        let loaded = self.queue.context.get().map(|&trained| self.options.context_within(trained) as u64);
        loaded.or(self.options.context)
    }
}
