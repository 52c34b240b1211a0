//! What the agents and sessions of one host share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use mm_agent_file::{Definition, Env};
use mm_model::{Http, Recorder};
use tokio_util::task::TaskTracker;

use crate::models::Models;
use crate::store::{self, Store};
use crate::{lock, mcp};

/// Hears of a model's download and preparation: a label, the bytes done, the bytes in all.
pub type Progress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

/// How to set up a [`Runtime`].
#[derive(Default)]
pub struct Options {
    /// The environment. The runtime never reads the process's own.
    pub env: Env,
    /// Hears of downloads.
    pub progress: Option<Progress>,
    /// Whether a person is watching, which lets the default model start its download.
    pub watched: bool,
    /// Saves every model's replies as a script.
    pub recorder: Option<Recorder>,
    /// Set when clients are remote: the folder that their sessions are confined to.
    pub served: Option<PathBuf>,
}

/// Builds agents and opens sessions. Everything in it starts at first use.
pub struct Runtime {
    pub(crate) env: Arc<Env>,
    pub(crate) served: Option<PathBuf>,
    pub(crate) store_dir: PathBuf,
    pub(crate) http: Http,
    pub(crate) models: Models,
    pub(crate) shared_servers: mcp::Servers,
    /// Clean-up that outlives a dropped future.
    pub(crate) chores: TaskTracker,
    stores: Mutex<HashMap<String, Arc<dyn Store>>>,
}

impl Runtime {
    /// Does no I/O.
    pub fn new(options: Options) -> Arc<Self> {
        let env = Arc::new(options.env);
        let http = Http::new(env.clone());
        Arc::new(Self {
            models: Models::new(
                env.clone(),
                http.clone(),
                options.progress,
                options.watched,
                options.recorder,
            ),
            served: options.served,
            store_dir: home(&env).join("sessions"),
            shared_servers: mcp::Servers::default(),
            chores: TaskTracker::new(),
            stores: Mutex::default(),
            env,
            http,
        })
    }

    /// The environment that the runtime was given.
    pub fn env(&self) -> &Env {
        &self.env
    }

    /// The folder that remote sessions are confined to.
    pub fn served(&self) -> Option<&std::path::Path> {
        self.served.as_deref()
    }

    /// Ends shared MCP servers and waits for ended children. Close the sessions first.
    pub async fn shut_down(&self) {
        self.shared_servers.close(true).await;
        self.chores.close();
        self.chores.wait().await;
        lock(&self.stores).clear();
    }

    /// Starts to open an agent's store, so that its first session need not wait for that.
    pub fn warm_up(&self, definition: &Definition) {
        self.store(definition).inspect(|store| store.warm_up());
    }

    pub(crate) fn store(&self, definition: &Definition) -> Option<Arc<dyn Store>> {
        let address = definition.store_address()?;
        let mut stores = lock(&self.stores);
        Some(stores.entry(address.into()).or_insert_with(|| store::open(address, &self.store_dir)).clone())
    }
}

/// Where data lives: `MM_HOME`, or else the platform's data folder.
fn home(env: &Env) -> PathBuf {
    let folder = |name: &str| env.get(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let data = match std::env::consts::OS {
        "windows" => folder("LOCALAPPDATA"),
        "macos" => folder("HOME").map(|home| home.join("Library/Application Support")),
        _ => folder("XDG_DATA_HOME").or_else(|| folder("HOME").map(|home| home.join(".local/share"))),
    };
    folder("MM_HOME").unwrap_or_else(|| data.map_or(".mini-me".into(), |data| data.join("mini-me")))
}
