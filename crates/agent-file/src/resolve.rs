//! From the format's types to a [`Definition`]: variables, files and called agents.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::format::{Agent, Hooks, McpServer, Model, Permissions, Sandbox, ShortOr};
use crate::parse::{parse, read_text};
use crate::variables::Variables;
use crate::{Definition, Env, Error, HookEvent, Located, Place, Rule, Verdict, skill};

const MAX_DEPTH: usize = 5;
/// Files that name each other many times over would otherwise multiply without bound.
const MAX_AGENTS: usize = 256;

impl Definition {
    /// Reads an agent file and the files that it names. A model that will be replaced needs no variables set.
    pub fn read(path: &Path, env: &Env, model_is_replaced: bool) -> Result<Self, Error> {
        Resolver { model_is_replaced, ..Resolver::new(env) }.file(path, &Place::in_code(Path::new("")), 0)
    }

    /// Reads a definition that was given in code. Its paths are relative to `dir`.
    pub fn from_json(value: &Value, dir: &Path, env: &Env) -> Result<Self, Error> {
        let top = Place::in_code(dir);
        Resolver::new(env).agent(parse(&yaml_safe(value), &top)?, &top, 0)
    }
}

/// JSON is YAML, but for a few characters that YAML wants escaped.
fn yaml_safe(value: &Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => text.push(character),
        }
    }
    text
}

struct Resolver<'a> {
    variables: Variables<'a>,
    /// The files being read, outermost first.
    open: Vec<PathBuf>,
    agents: usize,
    model_is_replaced: bool,
}

impl<'a> Resolver<'a> {
    fn new(env: &'a Env) -> Self {
        Self {
            variables: Variables { env, secrets: Vec::new() },
            open: Vec::new(),
            agents: 0,
            model_is_replaced: false,
        }
    }

    fn file(&mut self, path: &Path, named_at: &Place, depth: usize) -> Result<Definition, Error> {
        let unreadable = |error| named_at.error(format!("cannot read {}: {error}", path.display()));
        let text = read_text(path).map_err(unreadable)?;
        // A pipe, as from `-config <(…)`, has no real path.
        let real = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(unreadable)?;
        if let Some(start) = self.open.iter().position(|open| *open == real) {
            let cycle: Vec<_> =
                self.open[start..].iter().chain([&real]).map(|p| p.to_string_lossy()).collect();
            return Err(named_at.error(format!("these agent files form a cycle: {}", cycle.join(" -> "))));
        }
        let top = Place::in_file(path, real.parent().unwrap_or(&real), text);
        let agent: Option<Agent> = parse(top.text().unwrap_or_default(), &top)?;
        self.open.push(real);
        let definition = self.agent(agent.unwrap_or_default(), &top, depth)?;
        Ok(Definition { file: self.open.pop(), ..definition })
    }

    fn agent(&mut self, agent: Agent, top: &Place, depth: usize) -> Result<Definition, Error> {
        let model = match agent.model.map(|model| self.model(model, top.at("model"))).transpose() {
            Err(_) if depth == 0 && self.model_is_replaced => None,
            model => model?,
        };
        let mut definition = Definition {
            name: agent.name,
            description: agent.description,
            model,
            system: agent.system.into_iter().collect(),
            yolo: agent.yolo,
            tools: listed(agent.tools, top.at("tools")).collect(),
            rules: rules(agent.permissions, &top.at("permissions"))?,
            env: agent.env,
            hooks: hooks(agent.hooks, &top.at("hooks")),
            sandbox: agent.sandbox.map(|value| sandbox(value, top.at("sandbox"))).transpose()?,
            limits: agent.limits,
            store: agent.store.map(|value| Located { value, place: top.at("store") }),
            ..Definition::default()
        };
        crate::check::seconds(agent.limits.seconds, &top.at("limits").at("seconds"))?;
        if let Some(store) = &mut definition.store {
            self.variables.expand_secret(&mut store.value, &store.place)?;
        }
        for file in listed(agent.system_files, top.at("system_files")) {
            let text = read_text(&top.dir().join(&*file));
            definition
                .system
                .push(text.map_err(|e| file.place.error(format!("cannot read {}: {e}", *file)))?);
        }
        for dir in listed(agent.skills, top.at("skills")) {
            let skills = skill::find(&top.dir().join(&*dir), &dir.place)?;
            definition
                .skills
                .extend(skills.into_iter().map(|value| Located { value, place: dir.place.clone() }));
        }
        for (name, server) in agent.mcp {
            definition.mcp.insert(name.clone(), self.server(server, top.at("mcp").at(name))?);
        }
        for (name, called) in agent.agents {
            definition
                .agents
                .insert(name.clone(), self.called(called, top.at("agents").at(name), depth + 1)?);
        }
        definition.secrets = self.variables.secrets.clone();
        Ok(definition)
    }

    fn called(
        &mut self,
        agent: ShortOr<String, Agent>,
        place: Place,
        depth: usize,
    ) -> Result<Located<Definition>, Error> {
        self.agents += 1;
        if depth > MAX_DEPTH {
            return Err(place.error(format!("agents are nested past the limit of {MAX_DEPTH} deep")));
        }
        if self.agents > MAX_AGENTS {
            return Err(place.error(format!("there are more called agents than the limit of {MAX_AGENTS}")));
        }
        let value = match agent {
            ShortOr::Short(path) => self.file(&place.dir().join(path), &place, depth)?,
            ShortOr::Long(agent) => self.agent(agent, &place, depth)?,
        };
        Ok(Located { value, place })
    }

    fn model(&mut self, model: ShortOr<String, Model>, place: Place) -> Result<Located<Model>, Error> {
        let mut model = match model {
            ShortOr::Short(name) => Model { name, ..Model::default() },
            ShortOr::Long(model) => model,
        };
        self.variables.expand(&mut model.name, &place)?;
        if let Some(url) = &mut model.base_url {
            self.variables.expand(url, &place.at("base_url"))?;
        }
        if let Some(key) = &mut model.api_key {
            self.variables.expand_secret(key, &place.at("api_key"))?;
        }
        for (key, value) in &mut model.extra {
            self.variables.expand_json(value, &place.at("extra").at(key))?;
        }
        Ok(Located { value: model, place })
    }

    fn server(&mut self, mut server: McpServer, place: Place) -> Result<Located<McpServer>, Error> {
        let plain = server.command.iter_mut().chain(&mut server.url).chain(&mut server.args);
        for text in plain.chain(server.env.values_mut()) {
            self.variables.expand(text, &place)?;
        }
        for (name, value) in &mut server.headers {
            self.variables.expand_secret(value, &place.at("headers").at(name))?;
        }
        Ok(Located { value: server, place })
    }
}

fn listed<T>(items: Vec<T>, place: Place) -> impl Iterator<Item = Located<T>> {
    items.into_iter().enumerate().map(move |(index, value)| Located { value, place: place.at(index) })
}

/// Its folders are resolved once, here, so that no link made later can move them.
fn sandbox(mut sandbox: Sandbox, place: Place) -> Result<Located<Sandbox>, Error> {
    for (index, path) in sandbox.write.iter_mut().enumerate() {
        let hint =
            if path.starts_with(['~', '$']) { "; `~` and variables are not expanded here" } else { "" };
        let missing = |error| place.at("write").at(index).error(format!("cannot use {path}: {error}{hint}"));
        *path = place.dir().join(&path).canonicalize().map_err(missing)?.to_string_lossy().into();
    }
    Ok(Located { value: sandbox, place })
}

fn rules(permissions: Permissions, place: &Place) -> Result<Vec<Located<Rule>>, Error> {
    let Permissions { allow, ask, deny } = permissions;
    let lists = [("allow", Verdict::Allow, allow), ("ask", Verdict::Ask, ask), ("deny", Verdict::Deny, deny)];
    let parsed = lists.into_iter().flat_map(|(key, verdict, texts)| {
        listed(texts, place.at(key)).map(move |Located { value, place }| match Rule::parse(verdict, &value) {
            Ok(value) => Ok(Located { value, place }),
            Err(cause) => Err(place.error(cause)),
        })
    });
    parsed.collect()
}

fn hooks(hooks: Hooks, place: &Place) -> Vec<(HookEvent, Located<crate::format::Hook>)> {
    let lists = [
        ("session_start", HookEvent::SessionStart, hooks.session_start),
        ("user_prompt_submit", HookEvent::UserPromptSubmit, hooks.user_prompt_submit),
        ("pre_tool_use", HookEvent::PreToolUse, hooks.pre_tool_use),
        ("post_tool_use", HookEvent::PostToolUse, hooks.post_tool_use),
        ("stop", HookEvent::Stop, hooks.stop),
        ("session_end", HookEvent::SessionEnd, hooks.session_end),
    ];
    let located = |(key, event, hooks)| listed(hooks, place.at(key)).map(move |hook| (event, hook));
    lists.into_iter().flat_map(located).collect()
}
