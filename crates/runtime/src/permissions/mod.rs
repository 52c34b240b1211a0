//! Who decides whether a call runs: a deny, then an ask, then an allow, and otherwise a person.

mod rules;
mod shell;

use std::path::{Path, PathBuf};

use mm_agent_file::format::{BuiltIn, ShortOr};
use mm_agent_file::{Definition, Verdict};

pub(crate) use rules::Rules;
use shell::Script;

use crate::Call;
use crate::tools::{Action, Tool};
use crate::turn::Frame;
use crate::workspace::{Inside, real_path};

/// What a rule's pattern is held against.
pub(crate) enum Subject {
    Command(String),
    Path(Inside),
    /// The tool takes no pattern.
    None,
}

impl Subject {
    pub fn location(&self) -> Option<PathBuf> {
        match self {
            Self::Path(path) => Some(path.real.clone()),
            _ => None,
        }
    }

    /// What an "always" covers: just what the person saw.
    pub fn key(&self) -> String {
        match self {
            Self::Command(command) => command.clone(),
            Self::Path(path) => path.real.to_string_lossy().into(),
            Self::None => String::new(),
        }
    }
}

/// A call that is not refused outright.
pub(crate) struct Ruling {
    pub verdict: Verdict,
    /// A rule or hook wants the question asked, whatever was answered before.
    pub insists: bool,
}

impl Frame<'_> {
    /// Fails for a path outside the session's folders.
    pub fn subject(&self, tool: &Tool, call: &Call) -> Result<Subject, String> {
        let text = |key: &str| call.arguments[key].as_str();
        Ok(match tool.action {
            Action::BuiltIn(BuiltIn::Shell) => Subject::Command(text("command").unwrap_or_default().into()),
            Action::BuiltIn(_) => {
                Subject::Path(self.turn.session.workspace.resolve(text("path").unwrap_or("."))?)
            }
            _ => Subject::None,
        })
    }

    /// Has this agent and each caller judge a call; the strictest wins. `hooks` has each one's hooks' verdict.
    pub fn judge(&self, tool: &Tool, subject: &Subject, hooks: &[Option<Verdict>]) -> Result<Ruling, String> {
        let session = self.turn.session;
        let name = &tool.spec.name;
        let mut ruling = Ruling { verdict: Verdict::Allow, insists: false };
        if let (Action::BuiltIn(BuiltIn::WriteFile | BuiltIn::EditFile), Subject::Path(path)) =
            (&tool.action, subject)
            && self.is_protected(path)
        {
            // A remote client answers its own questions, so asking it would guard nothing.
            if session.runtime.served.is_some() {
                return Err(format!("Refused: {} decides what the server runs", path.relative().display()));
            }
            ruling.insists = true;
        }
        let trusted = match tool.action {
            Action::Function { confirm, .. } => !confirm || session.allow_functions,
            Action::Skill => true,
            _ => false,
        };
        for (frame, hook) in self.lineage().into_iter().zip(hooks) {
            let rules = &frame.agent.rules;
            match rules.objection(name, subject, &session.workspace) {
                Some((Verdict::Deny, rule)) => return Err(format!("Refused by the rule `{rule}`")),
                objection => ruling.insists |= objection.is_some() || *hook == Some(Verdict::Ask),
            }
            let yolo = frame.agent.definition.yolo == Some(true) && !tool.is_from_host_server();
            let allowed = rules.allows(name, subject, &session.agent.rules);
            if ruling.insists || !(trusted || yolo || allowed || *hook == Some(Verdict::Allow)) {
                ruling.verdict = Verdict::Ask;
            }
        }
        Ok(ruling)
    }

    /// Whether writing here would change what runs later: git's hooks, an agent file, or a script that one names.
    fn is_protected(&self, path: &Inside) -> bool {
        let session = self.turn.session;
        let in_git =
            |path: &Path| path.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git"));
        let same = |file: &Path| file.as_os_str().eq_ignore_ascii_case(&path.real);
        let family = session.agent.definition.family();
        in_git(&path.real)
            || in_git(&path.named)
            || family
                .iter()
                .flat_map(|agent| own_files(agent, session.workspace.trusted_dir()))
                .any(|f| same(&f))
    }
}

/// An agent's file, and each word of its commands taken as a path.
fn own_files(agent: &Definition, cwd: &Path) -> Vec<PathBuf> {
    let hooks = agent.hooks.iter().map(|(_, hook)| (&hook.run, hook.place.dir()));
    let tools = agent.tools.iter().filter_map(|tool| match &tool.value {
        ShortOr::Long(own) => Some((&own.run, tool.place.dir())),
        ShortOr::Short(_) => None,
    });
    let mut words: Vec<String> = Vec::new();
    for (run, dir) in hooks.chain(tools) {
        let dir = dir.to_string_lossy();
        let script = Script::parse(run.as_deref().unwrap_or_default());
        let in_full =
            |word: &shell::Word| word.text.replace("${MM_AGENT_DIR}", &dir).replace("$MM_AGENT_DIR", &dir);
        words.extend(script.commands.iter().flatten().map(in_full));
    }
    for server in agent.mcp.values() {
        let named = server.command.iter().chain(&server.args);
        words.extend(
            named.flat_map(|word| [word.clone(), server.place.dir().join(word).to_string_lossy().into()]),
        );
    }
    let scripts = words.iter().filter_map(|word| real_path(&cwd.join(word)).ok());
    scripts.chain(agent.file.clone()).collect()
}
