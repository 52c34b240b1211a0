//! What must hold of an agent before it is served to remote clients.

use std::path::PathBuf;

use mm_agent_file::format::{BuiltIn, Sandbox, ShortOr};
use mm_agent_file::{Definition, Located};

use crate::permissions::unconfined_files;
use crate::workspace::real_path;
use crate::{Agent, Error, Runtime};

impl Runtime {
    /// Fails if a tool could learn the store's URL or, when `shared` by several tenants, read another's sessions.
    pub fn check_serving(&self, agent: &Agent, shared: bool) -> Result<(), Error> {
        let definition = &agent.definition;
        if let Some(url) = definition.store.as_ref().filter(|store| store.contains("://")) {
            let is_written_out = url.place.text().is_some_and(|text| text.contains(&url.value));
            let holds_it = |name: &String| {
                definition.secrets.contains(name) && self.env.get(name).is_some_and(|v| url.contains(v))
            };
            if is_written_out || definition.family().iter().flat_map(|agent| &agent.env).any(holds_it) {
                return Err(url
                    .place
                    .error("tools could read this URL; give it as a ${VARIABLE} that `env` does not list")
                    .into());
            }
        }
        if shared { self.check_confined(definition, definition, &[]) } else { Ok(()) }
    }

    fn check_confined(
        &self,
        root: &Definition,
        agent: &Definition,
        above: &[&Located<Sandbox>],
    ) -> Result<(), Error> {
        let sandboxes: Vec<_> = above.iter().copied().chain(&agent.sandbox).collect();
        let runs_commands = |tool: &&Located<_>| match &tool.value {
            ShortOr::Short(built_in) => *built_in == BuiltIn::Shell,
            own => !own.is_function(),
        };
        if let Some(tool) = agent.tools.iter().find(runs_commands)
            && let Err(cause) = self.check_walls(root, &sandboxes)
        {
            return Err(tool.place.error(format!("with several tokens, {cause}")).into());
        }
        agent.agents.values().try_for_each(|called| self.check_confined(root, called, &sandboxes))
    }

    fn check_walls(&self, root: &Definition, sandboxes: &[&Located<Sandbox>]) -> Result<(), String> {
        let Some(served) = self.served.as_ref().filter(|_| !sandboxes.is_empty()) else {
            return Err("this tool needs a `sandbox`, which hides the store from it".into());
        };
        let has_password = |url: &str| reqwest::Url::parse(url).is_ok_and(|url| url.password().is_some());
        let is_open_database =
            root.store.as_ref().is_some_and(|url| url.contains("://") && !has_password(url));
        if is_open_database && sandboxes.iter().all(|sandbox| sandbox.network) {
            return Err(
                "this tool could reach a database that has no password; set one, or `network: false`".into(),
            );
        }
        let granted = sandboxes
            .iter()
            .flat_map(|sandbox| sandbox.write.iter().map(|path| sandbox.place.dir().join(path)));
        let writable: Vec<PathBuf> =
            granted.filter_map(|path| real_path(&path).ok()).chain([served.clone()]).collect();
        // What runs outside the sandbox must not be writable from inside it.
        let unconfined = root
            .family()
            .into_iter()
            .flat_map(|agent| unconfined_files(agent, served))
            .filter(|file| file.is_file());
        match unconfined
            .chain(real_path(&self.store_dir))
            .find(|path| writable.iter().any(|dir| path.starts_with(dir)))
        {
            Some(path) => Err(format!(
                "this tool must not be able to write to {}; move that out of the served folder",
                path.display()
            )),
            None => Ok(()),
        }
    }
}
