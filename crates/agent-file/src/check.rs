//! What can be judged only once a definition is whole.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::format::{BuiltIn, Hook, McpServer, ShortOr, Tool};
use crate::{ANSWER_TOOL, Definition, Error, HookEvent, Located, Place, SKILL_TOOL, Verdict, suggestion};

const MAX_SECONDS: f64 = 365.0 * 24.0 * 3600.0;

impl Definition {
    /// Checks this agent and those that it calls.
    pub fn check(&self) -> Result<(), Error> {
        self.check_names()?;
        for tool in &self.tools {
            if let ShortOr::Long(own) = &tool.value {
                check_tool(own, &tool.place)?;
            }
        }
        self.mcp.values().try_for_each(check_server)?;
        let reach = Reach::of(self);
        for rule in self.rules.iter().chain(&self.granted) {
            reach.check(&rule.tool.to_string(), &rule.place)?;
        }
        for (event, hook) in &self.hooks {
            check_hook(*event, hook, &reach)?;
        }
        if let Some(store) = &self.store {
            let postgres = store.starts_with("postgres://") || store.starts_with("postgresql://");
            if !postgres && !["sqlite", "none"].contains(&store.as_str()) {
                return Err(store.place.error("expected `sqlite`, `none` or a postgres:// URL"));
            }
        }
        self.agents.values().try_for_each(|agent| agent.check())
    }

    /// Fails if a deny or ask rule, or a hook, has the exact name of a tool that this MCP server does not list.
    pub fn check_guards_on(&self, server: &str, listed: &[&str]) -> Result<(), Error> {
        let rules = self.rules.iter().filter(|rule| rule.verdict != Verdict::Allow);
        let rules = rules.map(|rule| (rule.text.trim(), &rule.place));
        let hooks = self.hooks.iter().flat_map(|(_, hook)| hook.globs().map(|glob| (glob, &hook.place)));
        let prefix = format!("{server}__");
        let is_stray =
            |name: &str| name.starts_with(&prefix) && !name.contains(['*', '?']) && !listed.contains(&name);
        let Some((name, place)) = rules.chain(hooks).find(|(name, _)| is_stray(name)) else { return Ok(()) };
        let nearest = suggestion(name, listed.iter().copied());
        Err(place.error(format!(
            "`{name}` names no tool of that server{nearest} (end it with * for one that may come later)"
        )))
    }

    fn check_names(&self) -> Result<(), Error> {
        let tools = self.tools.iter().map(|tool| (tool.name(), &tool.place));
        let agents = self.agents.iter().map(|(name, agent)| (name.as_str(), &agent.place));
        let mut taken = BTreeSet::from([ANSWER_TOOL, SKILL_TOOL]);
        for (name, place) in tools.chain(agents) {
            check_name(name, 64, place)?;
            let of_server = name.split_once("__").is_some_and(|(server, _)| self.mcp.contains_key(server));
            if of_server || !taken.insert(name) {
                return Err(place.error(format!("the tool name `{name}` is taken")));
            }
        }
        let mut skills = BTreeSet::new();
        if let Some(twin) = self.skills.iter().find(|skill| !skills.insert(&skill.name)) {
            return Err(twin.place.error(format!("two skills are named `{}`", twin.name)));
        }
        self.mcp.iter().try_for_each(|(name, server)| check_name(name, 32, &server.place))
    }
}

fn check_name(name: &str, longest: usize, place: &Place) -> Result<(), Error> {
    let fits = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    if name.is_empty() || name.len() > longest || !name.chars().all(fits) {
        return Err(
            place.error(format!("the name `{name}` must be 1 to {longest} letters, digits, `_` or `-`"))
        );
    }
    Ok(())
}

fn check_tool(tool: &Tool, place: &Place) -> Result<(), Error> {
    check_action(&tool.run, &tool.function, place)?;
    if BuiltIn::ALL.map(BuiltIn::name).contains(&tool.name.as_str()) {
        return Err(place.error(format!("`{}` is the name of a built-in tool", tool.name)));
    }
    if tool.confirm.is_some() && tool.function.is_none() {
        return Err(place
            .at("confirm")
            .error("only functions take this; list the tool in `permissions.allow`"));
    }
    match tool.parameters.as_ref().and_then(|schema| schema.get("type")) {
        Some(kind) if kind != "object" => Err(place.at("parameters").error("must be of `type: object`")),
        _ => Ok(()),
    }
}

fn check_hook(event: HookEvent, hook: &Located<Hook>, reach: &Reach) -> Result<(), Error> {
    check_action(&hook.run, &hook.function, &hook.place)?;
    seconds(hook.timeout, &hook.place.at("timeout"))?;
    match (&hook.r#match, event) {
        (None, _) => Ok(()),
        (Some(_), HookEvent::PreToolUse | HookEvent::PostToolUse) => {
            hook.globs().try_for_each(|glob| reach.check(glob, &hook.place.at("match")))
        }
        (Some(_), _) => {
            Err(hook.place.at("match").error("only `pre_tool_use` and `post_tool_use` take this"))
        }
    }
}

fn check_action(run: &Option<String>, function: &Option<String>, place: &Place) -> Result<(), Error> {
    match (run, function) {
        (_, Some(_)) if place.text().is_some() => Err(place
            .at("function")
            .error("a file cannot name a function; add the tool from code, or use `run`")),
        (Some(_), Some(_)) => Err(place.error("give `run` or `function`, not both")),
        (None, None) => Err(place.error("the key `run` is missing")),
        _ => Ok(()),
    }
}

fn check_server(server: &Located<McpServer>) -> Result<(), Error> {
    let cause = match (&server.command, &server.url) {
        (Some(_), None) if !server.headers.is_empty() => "`headers` go with `url`, not with `command`",
        (Some(command), None)
            if command.contains(' ')
                && !command.split(' ').next().unwrap_or_default().contains(['/', '\\']) =>
        {
            "`command` is the program alone; put the rest in `args`"
        }
        (None, Some(_)) if !server.args.is_empty() || !server.env.is_empty() => {
            "`args` and `env` go with `command`"
        }
        (None, Some(url)) if !url.starts_with("http://") && !url.starts_with("https://") => {
            "`url` must start with http:// or https://"
        }
        (Some(_), None) | (None, Some(_)) => return Ok(()),
        _ => "give either `command` or `url`",
    };
    Err(server.place.error(cause))
}

pub(crate) fn seconds(seconds: Option<f64>, place: &Place) -> Result<(), Error> {
    match seconds {
        Some(seconds) if !(seconds > 0.0 && seconds <= MAX_SECONDS) => {
            Err(place.error("expected a number of seconds, above 0 and at most a year"))
        }
        _ => Ok(()),
    }
}

/// The tools that an agent's rules and hooks can bind: its own and those of the agents below it.
struct Reach {
    tools: BTreeSet<String>,
    /// `server__` for each MCP server, whose tools are known only once it runs.
    prefixes: Vec<String>,
}

impl Reach {
    fn of(definition: &Definition) -> Self {
        let fixed = BuiltIn::ALL.map(BuiltIn::name).into_iter().chain([SKILL_TOOL]);
        let mut reach = Self { tools: fixed.map(String::from).collect(), prefixes: Vec::new() };
        for agent in definition.family() {
            reach.tools.extend(agent.tools.iter().map(|tool| tool.name().to_owned()));
            reach.tools.extend(agent.agents.keys().cloned());
            reach.prefixes.extend(agent.mcp.keys().map(|server| format!("{server}__")));
        }
        reach
    }

    fn check(&self, glob: &str, place: &Place) -> Result<(), Error> {
        let pattern = WildMatch::new(glob);
        let fixed_start = glob.split(['*', '?']).next().unwrap_or_default();
        let opens = |prefix: &String| fixed_start != glob && prefix.starts_with(fixed_start);
        let of_server = self.prefixes.iter().any(|prefix| glob.starts_with(prefix) || opens(prefix));
        // `*__name` is how a rule reaches the servers that a client supplies.
        let of_any_server = fixed_start.is_empty() && glob.contains("__");
        let spellable = glob.chars().all(|c| c.is_ascii_alphanumeric() || "_-*?".contains(c));
        if spellable && (of_server || of_any_server || self.tools.iter().any(|tool| pattern.matches(tool))) {
            return Ok(());
        }
        let servers: Vec<String> = self.prefixes.iter().map(|prefix| format!("{prefix}*")).collect();
        let known = self.tools.iter().chain(&servers).map(String::as_str);
        Err(place.error(format!("`{glob}` can name no tool{}", suggestion(glob, known))))
    }
}
