//! An agent with its variables expanded and its files read.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;

use crate::format::{BuiltIn, Hook, Limits, McpServer, Model, Sandbox, ShortOr, Tool};
use crate::{Env, Place, Rule, Skill};

const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "_HEADERS"];

/// A resolved agent. Its fields mean what the keys of [`format::Agent`](crate::format::Agent) do.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "the format documents each key")]
pub struct Definition {
    /// The agent file's real path.
    pub file: Option<PathBuf>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub model: Option<Located<Model>>,
    /// `system`, then the text of each of `system_files`.
    pub system: Vec<String>,
    pub skills: Vec<Located<Skill>>,
    pub yolo: Option<bool>,
    pub tools: Vec<Located<ShortOr<BuiltIn, Tool>>>,
    pub mcp: BTreeMap<String, Located<McpServer>>,
    pub agents: BTreeMap<String, Located<Definition>>,
    pub rules: Vec<Located<Rule>>,
    /// Allow rules from the command line. Unlike `rules`, they also answer for called agents.
    pub granted: Vec<Located<Rule>>,
    pub env: Vec<String>,
    pub hooks: Vec<(HookEvent, Located<Hook>)>,
    pub sandbox: Option<Located<Sandbox>>,
    pub limits: Limits,
    pub store: Option<Located<String>>,
    /// The variables that keys, headers and the store's URL were read from.
    pub secrets: Vec<String>,
}

/// A value, and where it was written.
#[derive(Clone)]
pub struct Located<T> {
    /// The value.
    pub value: T,
    /// For errors and relative paths.
    pub place: Place,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// When a hook runs. `Debug` gives the name that the hook reads in `hook_event_name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the format documents each event")]
pub enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
    SessionEnd,
}

impl HookEvent {
    /// Whether its hooks block when they fail.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::PreToolUse | Self::UserPromptSubmit)
    }
}

impl Definition {
    /// Adds to this agent: lists and `system` are appended, mappings are merged, other values are replaced.
    /// A function replaces an earlier one of its name, so that a session can have its own. So does a built-in tool.
    pub fn merge(&mut self, more: Self) {
        let replaces = |new: &ShortOr<BuiltIn, Tool>, old: &ShortOr<BuiltIn, Tool>| {
            new.name() == old.name()
                && (matches!(old, ShortOr::Short(_)) || (old.is_function() && new.is_function()))
        };
        self.tools.retain(|old| !more.tools.iter().any(|new| replaces(new, old)));
        for (name, agent) in more.agents {
            match self.agents.get_mut(&name) {
                Some(known) => known.value.merge(agent.value),
                None => drop(self.agents.insert(name, agent)),
            }
        }
        self.tools.extend(more.tools);
        self.system.extend(more.system);
        self.skills.extend(more.skills);
        self.mcp.extend(more.mcp);
        self.rules.extend(more.rules);
        self.env.extend(more.env);
        self.hooks.extend(more.hooks);
        self.secrets.extend(more.secrets);
        self.name = more.name.or(self.name.take());
        self.description = more.description.or(self.description.take());
        self.model = more.model.or(self.model.take());
        self.yolo = more.yolo.or(self.yolo);
        self.sandbox = more.sandbox.or(self.sandbox.take());
        self.store = more.store.or(self.store.take());
        self.limits = Limits {
            steps: more.limits.steps.or(self.limits.steps),
            tokens: more.limits.tokens.or(self.limits.tokens),
            seconds: more.limits.seconds.or(self.limits.seconds),
        };
    }

    /// The variables that hold secrets: those that look it, and those that any agent here reads a key from.
    pub fn secrets_in(&self, env: &Env) -> Vec<String> {
        let family = self.family();
        let is_secret = |name: &&String| {
            let upper = name.to_uppercase();
            // These name git settings, and git fails if one of them is missing.
            let looks_it =
                SECRET_WORDS.iter().any(|word| upper.contains(word)) && !name.starts_with("GIT_CONFIG_KEY_");
            looks_it || family.iter().any(|a| a.secrets.contains(name))
        };
        env.keys().filter(is_secret).cloned().collect()
    }

    /// `sqlite` or a URL; `None` if it saves nothing.
    pub fn store_address(&self) -> Option<&str> {
        Some(self.store.as_ref().map_or("sqlite", |store| store.as_str()))
            .filter(|&address| address != "none")
    }

    /// This agent and all that it can call, at any depth.
    pub fn family(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.agents.values().flat_map(|agent| agent.family())).collect()
    }
}
