//! A definition made ready to run. Sessions share it.

use std::path::Path;
use std::sync::Arc;

use mm_agent_file::format::ShortOr;
use mm_agent_file::{Definition, Env, Place};
use mm_model::Model;
use uuid::Uuid;

use crate::permissions::Rules;
use crate::process::sandbox;
use crate::tools::{Tool, Toolbox};
use crate::{Error, Runtime, models};

/// An agent, ready to run.
pub struct Agent {
    pub(crate) definition: Definition,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) model_name: String,
    pub(crate) system: String,
    pub(crate) tools: Arc<Toolbox>,
    pub(crate) rules: Arc<Rules>,
    /// What its tools, hooks and MCP servers start with.
    pub(crate) child_env: Arc<Env>,
}

impl Runtime {
    /// Checks a definition and makes it ready. `dir` is where a path in `MM_MODEL` starts.
    pub fn agent(&self, definition: Definition, dir: &Path) -> Result<Arc<Agent>, Error> {
        definition.check()?;
        let secrets = definition.secrets_in(&self.env);
        let fallback = || {
            let model =
                self.models.open_fallback(dir).map_err(|e| Place::in_code(dir).at("MM_MODEL").error(e))?;
            Ok((model, self.models.fallback().name))
        };
        self.build(definition, &fallback, &secrets)
    }

    /// Downloads and prepares the embedded models that an agent and those below it use.
    pub async fn pull(&self, definition: &Definition, dir: &Path) -> Result<(), Error> {
        if definition.model.is_none() {
            self.models.pull(&self.models.fallback(), dir).await?;
        }
        for model in definition.family().into_iter().filter_map(|agent| agent.model.as_ref()) {
            self.models.pull(&models::settings(model), model.place.dir()).await?;
        }
        Ok(())
    }

    fn build(
        &self,
        definition: Definition,
        inherit: &Inherit,
        secrets: &[String],
    ) -> Result<Arc<Agent>, Error> {
        let (model, model_name) = match &definition.model {
            Some(named) => {
                let opened = self.models.open(models::settings(named), named.place.dir());
                (opened.map_err(|error| named.place.error(error))?, named.name.clone())
            }
            None => inherit()?,
        };
        if let Some(sandbox) = &definition.sandbox {
            sandbox::check(sandbox).map_err(|cause| sandbox.place.error(cause))?;
        }
        let mut tools = Toolbox::default();
        for tool in &definition.tools {
            tools.add(match &tool.value {
                ShortOr::Short(built_in) => Tool::built_in(*built_in),
                ShortOr::Long(own) => Tool::own(own, &tool.place)?,
            });
        }
        let own_model = (model.clone(), model_name.clone());
        let inherit = move || Ok(own_model.clone());
        for (name, called) in &definition.agents {
            tools.add(Tool::agent(name, self.build(called.value.clone(), &inherit, secrets)?));
        }
        if !definition.skills.is_empty() {
            tools.add(Tool::skill(&definition.skills));
        }
        Ok(Arc::new(Agent {
            system: definition.system.join("\n\n"),
            tools: Arc::new(tools),
            rules: Arc::new(Rules::new(&definition)?),
            child_env: Arc::new(child_env(&self.env, secrets, &definition.env)),
            definition,
            model,
            model_name,
        }))
    }
}

/// Gives the model, and its name, for an agent that names none.
type Inherit<'a> = dyn Fn() -> Result<(Arc<dyn Model>, String), Error> + 'a;

fn child_env(env: &Env, secrets: &[String], passed: &[String]) -> Env {
    // A stray ARG_* would pass for a command tool's argument.
    let kept = |name: &String| passed.contains(name) || !(secrets.contains(name) || name.starts_with("ARG_"));
    env.iter().filter(|(name, _)| kept(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Agent {
    /// What it was built from.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The name of its model.
    pub fn model_name(&self) -> &str {
        &self.model_name
    }

    /// Starts on what its model's first request would otherwise wait for.
    pub fn warm_up(&self) {
        self.model.warm_up();
    }

    /// Whether it saves sessions.
    pub fn saves(&self) -> bool {
        self.definition.store_address().is_some()
    }

    /// What its saved sessions are filed under. A local file is known by its path, since many share a name.
    /// On a shared database the name comes first, since each replica may have the file elsewhere.
    pub fn identity(&self) -> String {
        let Definition { file, name, system, tools, .. } = &self.definition;
        match (file, name) {
            (Some(file), _) if name.is_none() || self.definition.store_address() == Some("sqlite") => {
                format!("file:{}", file.display())
            }
            (_, Some(name)) => format!("name:{name}"),
            (_, None) => {
                let traits = (system, tools.iter().map(|tool| tool.name()).collect::<Vec<_>>());
                format!(
                    "code:{}",
                    Uuid::new_v5(&Uuid::nil(), serde_json::json!(traits).to_string().as_bytes())
                )
            }
        }
    }
}
