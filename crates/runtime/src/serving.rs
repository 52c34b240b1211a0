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
        let has_tools =
            definition.family().iter().any(|agent| !agent.tools.is_empty() || !agent.mcp.is_empty());
        // Service managers and containers start there unless they are told otherwise.
        if has_tools && self.served.as_ref().is_some_and(|served| served.parent().is_none()) {
            return Err(Error::Request(
                "-listen serves the working folder, and will not serve the root; start it in another".into(),
            ));
        }
        if let Some(url) = definition.store.as_ref().filter(|store| has_tools && store.contains("://")) {
            self.check_hidden(url, agent).map_err(|cause| url.place.error(cause))?;
        }
        if shared { self.check_confined(definition, definition, &[]) } else { Ok(()) }
    }

    fn check_hidden(&self, url: &Located<String>, agent: &Agent) -> Result<(), String> {
        let shows =
            |text: &str| text.contains(&url.value) || password(url).is_some_and(|it| text.contains(it));
        if url.place.text().is_some_and(shows) {
            return Err("tools could read this URL in the agent file; give it as a ${VARIABLE}".into());
        }
        let family = agent.definition.family();
        let is_part = |name, value: &str| agent.definition.secrets.contains(name) && url.contains(value);
        let is_passed =
            |name| agent.child_env.contains_key(name) || family.iter().any(|a| a.env.contains(name));
        if let Some((name, _)) =
            self.env.iter().find(|(name, value)| is_passed(*name) && (shows(value) || is_part(*name, value)))
        {
            return Err(format!("tools could read this URL in {name}; unset it, or take it out of `env`"));
        }
        let mut servers = family.iter().flat_map(|agent| &agent.mcp);
        match servers
            .find(|(_, server)| server.args.iter().chain(server.env.values()).any(|text| shows(text)))
        {
            Some((name, _)) => {
                Err(format!("the MCP server `{name}` is given this URL; give it a role of its own"))
            }
            None => Ok(()),
        }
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
        let is_open_database =
            root.store.as_ref().is_some_and(|url| url.contains("://") && password(url).is_none());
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

/// The part of a PostgreSQL URL that gives its password: `:secret@` or `password=secret`.
fn password(url: &str) -> Option<&str> {
    let (address, query) =
        url.split_once("://").map(|(_, rest)| rest.split_once('?').unwrap_or((rest, "")))?;
    let inline = address.find(':').zip(address.find('@')).and_then(|(colon, at)| address.get(colon..=at));
    let mut given = inline.into_iter().chain(query.split('&').filter(|pair| pair.starts_with("password=")));
    given.find(|part| !["", ":@", "password="].contains(part))
}
