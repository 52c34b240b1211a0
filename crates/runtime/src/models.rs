//! From a definition's `model` to something that answers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use futures::StreamExt;
use futures::stream::BoxStream;
use mm_agent_file::{Env, format};
use mm_model::{Api, Delta, Error, ErrorKind, Http, Model, Recorder, Request, Settings};

use crate::{Progress, lock};

const DEFAULT: &str = "embedded/HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// The open models. Equal settings share one, so that `concurrency` holds across agents and sessions.
pub(crate) struct Models {
    env: Arc<Env>,
    http: Http,
    watched: bool,
    recorder: Option<Recorder>,
    open: Mutex<Vec<Opened>>,
    engines: embedded::Engines,
}

/// A model, with its settings and the folder that their paths start at.
type Opened = (Settings, PathBuf, Weak<dyn Model>);

impl Models {
    pub fn new(
        env: Arc<Env>,
        http: Http,
        progress: Option<Progress>,
        watched: bool,
        recorder: Option<Recorder>,
    ) -> Self {
        let engines = embedded::engines(env.clone(), http.clone(), progress);
        Self { env, http, watched, recorder, open: Mutex::default(), engines }
    }

    pub fn open(&self, settings: Settings, dir: &Path) -> Result<Arc<dyn Model>, Error> {
        let mut open = lock(&self.open);
        open.retain(|(_, _, model)| model.strong_count() > 0);
        let known = open.iter().find(|(known, known_dir, _)| *known == settings && known_dir == dir);
        if let Some(model) = known.and_then(|(_, _, model)| model.upgrade()) {
            return Ok(model);
        }
        let mut model = match embedded_source(&settings) {
            Some(source) => self.engines.open(source, dir, &settings)?,
            None => mm_model::open(&settings, dir, &self.env, &self.http)?,
        };
        if let Some(recorder) = &self.recorder {
            model = recorder.wrap(model);
        }
        open.push((settings, dir.into(), Arc::downgrade(&model)));
        Ok(model)
    }

    /// The settings for an agent that names no model.
    pub fn fallback(&self) -> Settings {
        let name = self.env.get("MM_MODEL").filter(|name| !name.is_empty());
        Settings { name: name.map_or(DEFAULT, String::as_str).into(), ..Settings::default() }
    }

    /// Opens the fallback, unless that would start a large download that nobody chose and nobody sees.
    pub fn open_fallback(&self, dir: &Path) -> Result<Arc<dyn Model>, Error> {
        let settings = self.fallback();
        let chosen = self.watched || self.env.get("MM_MODEL") == Some(&settings.name);
        match embedded_source(&settings) {
            Some(source) if !chosen && !self.engines.is_cached(source) => Ok(Arc::new(Unchosen)),
            _ => self.open(settings, dir),
        }
    }

    /// Downloads and prepares an embedded model. Others need nothing.
    pub async fn pull(&self, settings: &Settings, dir: &Path) -> Result<(), Error> {
        match embedded_source(settings) {
            Some(source) => self.engines.pull(source, dir).await,
            None => Ok(()),
        }
    }
}

fn embedded_source(settings: &Settings) -> Option<&str> {
    settings.name.strip_prefix("embedded/").filter(|_| settings.base_url.is_none())
}

pub(crate) fn settings(model: &format::Model) -> Settings {
    Settings {
        name: model.name.clone(),
        base_url: model.base_url.clone(),
        api: model.api.map(|api| match api {
            format::Api::Chat => Api::Chat,
            format::Api::Anthropic => Api::Anthropic,
            format::Api::Responses => Api::Responses,
        }),
        api_key: model.api_key.clone(),
        temperature: model.temperature,
        max_tokens: model.max_tokens.map(Into::into),
        context: model.context.map(Into::into),
        concurrency: model.concurrency.map(Into::into),
        extra: model.extra.clone(),
    }
}

/// Fails each request with the choices. It fails no sooner, since a session may yet name a model.
struct Unchosen;

impl Model for Unchosen {
    fn stream<'a>(&'a self, _: Request<'a>) -> BoxStream<'a, Result<Delta, Error>> {
        let message = format!(
            "no model is set. Set `model` in the agent, pass -model, or set MM_MODEL, for example to \
             ollama/qwen3:8b; or run `mm -pull` once to download the default, {DEFAULT} (3.4 GB)"
        );
        futures::stream::iter([Err(Error::new(ErrorKind::Config, message))]).boxed()
    }

    fn context(&self) -> Option<u64> {
        None
    }
}

#[cfg(feature = "embedded")]
mod embedded {
    pub use mm_embedded::Engines;

    use super::{Arc, Env, Http, Progress};

    pub fn engines(env: Arc<Env>, http: Http, progress: Option<Progress>) -> Engines {
        let report =
            |to: Progress| Arc::new(move |at: mm_embedded::Progress| to(&at.label, at.done, at.total)) as _;
        Engines::new(env, http, progress.map(report))
    }
}

#[cfg(not(feature = "embedded"))]
mod embedded {
    use super::{Arc, Env, Error, ErrorKind, Http, Model, Path, Progress, Settings};

    /// Takes the engines' place in a build without them.
    pub struct Engines;

    pub fn engines(_: Arc<Env>, _: Http, _: Option<Progress>) -> Engines {
        Engines
    }

    fn absent() -> Error {
        Error::new(
            ErrorKind::Config,
            "this build has no embedded models; turn on the `embedded` cargo feature",
        )
    }

    impl Engines {
        pub fn open(&self, _: &str, _: &Path, _: &Settings) -> Result<Arc<dyn Model>, Error> {
            Err(absent())
        }

        pub fn is_cached(&self, _: &str) -> bool {
            false
        }

        pub async fn pull(&self, _: &str, _: &Path) -> Result<(), Error> {
            Err(absent())
        }
    }
}
