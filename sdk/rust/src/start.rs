//! The options that every way of reaching an agent shares.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::agent::Defaults;
use crate::connection::Connection;
use crate::definition::OneDefinition;
use crate::permission::{self, Handler};
use crate::{Agent, Context, Decision, Definition, Error, Result, ToolCall};

/// What `mm` runs: an agent file's path, or a [`Definition`].
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) file: Option<PathBuf>,
    pub(crate) definition: Definition,
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(file: P) -> Self {
        Self { file: Some(file.as_ref().into()), definition: Definition::new() }
    }
}

impl From<Definition> for Source {
    fn from(definition: Definition) -> Self {
        Self { file: None, definition }
    }
}

/// An agent about to start. Set any options, then `.await` it. `Via` has those of the transport.
#[must_use = "the agent starts when this is awaited"]
pub struct Start<Via> {
    pub(crate) via: Via,
    pub(crate) options: Options,
}

pub(crate) struct Options {
    definition: OneDefinition,
    cwd: Option<PathBuf>,
    on_permission: Option<Handler>,
}

impl<Via> Start<Via> {
    pub(crate) fn new(via: Via, definition: Definition) -> Self {
        let options = Options { definition: OneDefinition::default(), cwd: None, on_permission: None };
        Self { via, options }.definition(definition)
    }

    /// Sets the agent's definition in code, which is added to its file if it has one. A second definition fails
    /// the start.
    pub fn definition(mut self, definition: Definition) -> Self {
        self.options.definition.set(definition);
        self
    }

    /// The folder that sessions work in unless they name another. By default it is the program's, or the one that a
    /// remote agent serves.
    pub fn cwd(mut self, cwd: impl Into<PathBuf>) -> Self {
        self.options.cwd = Some(cwd.into());
        self
    }

    /// Decides on the calls that need asking, with a [`Decision`] or a `bool`. It has no time limit. A panic
    /// refuses, and a cancel drops the future.
    pub fn on_permission<F>(mut self, decide: impl Fn(ToolCall, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Decision>> + Send + 'static,
    {
        self.options.on_permission = Some(permission::handler(decide));
        self
    }
}

impl<Via> fmt::Debug for Start<Via> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Start").field("cwd", &self.options.cwd).finish_non_exhaustive()
    }
}

impl Options {
    /// Checks the options, and only then connects.
    pub(crate) async fn start(
        self,
        machine: Machine,
        connect: impl Future<Output = Result<Arc<Connection>>>,
    ) -> Result<Agent> {
        let cwd = machine.locate(self.cwd.as_deref().unwrap_or(machine.default_folder()))?;
        if machine == Machine::Local && !Path::new(&cwd).is_dir() {
            return Err(Error::Start(format!("cwd {cwd} is not a folder")));
        }
        let definition = self.definition.get()?;
        let (callbacks, definition) = (definition.callbacks(), definition.encode()?);
        let defaults = Defaults { machine, cwd, callbacks, on_permission: self.on_permission };

        let agent = Agent::new(connect.await?, defaults);
        if let Err(error) = agent.connection().initialize(definition).await {
            agent.close().await;
            return Err(error);
        }
        Ok(agent)
    }
}

/// Where the agent's folders are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Machine {
    Local,
    #[cfg(feature = "remote")]
    Remote,
}

impl Machine {
    fn default_folder(self) -> &'static Path {
        Path::new(if self == Self::Local { "." } else { "/" })
    }

    /// A folder as the agent must be told it.
    pub(crate) fn locate(self, folder: &Path) -> Result<String> {
        let unusable = |why: &dyn fmt::Display| Error::Start(format!("cwd {}: {why}", folder.display()));
        let path = if self == Self::Local { std::path::absolute(folder) } else { Ok(folder.into()) };
        let path = path.map_err(|cause| unusable(&cause))?;
        path.into_os_string().into_string().map_err(|_| unusable(&"the path is not UTF-8"))
    }
}
