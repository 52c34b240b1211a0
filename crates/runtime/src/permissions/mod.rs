//! Who decides whether a call runs: a deny, then an ask, then an allow, and otherwise a person.

mod command_pattern;
mod rules;
mod shell;

use std::path::{Path, PathBuf};

use mm_agent_file::format::{BuiltIn, ShortOr};
use mm_agent_file::{Definition, Verdict};

pub(crate) use rules::Rules;
use shell::{Script, Word};

use crate::Call;
use crate::tools::{Action, Tool};
use crate::turn::Frame;
use crate::workspace::{Inside, real_path};

/// Programs that run none of the files that they are given.
const DATA_PROGRAMS: [&str; 12] =
    ["[", "cat", "diff", "echo", "grep", "head", "ls", "tail", "tee", "test", "touch", "wc"];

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
    /// Why the question must be asked, whatever is allowed or was answered before.
    pub caution: Option<String>,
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
        let mut ruling = Ruling { verdict: Verdict::Allow, caution: None };
        if let (Action::BuiltIn(BuiltIn::WriteFile | BuiltIn::EditFile), Subject::Path(path)) =
            (&tool.action, subject)
            && self.is_protected(path)
        {
            // A remote client answers its own questions, so asking it would guard nothing.
            if session.workspace.is_served() {
                return Err(format!("Refused: {} decides what the server runs", path.relative().display()));
            }
            ruling.caution = Some("this file decides what git or the agent runs".into());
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
                Some((_, rule)) => ruling.caution = Some(format!("the rule `{rule}` may cover this")),
                None if *hook == Some(Verdict::Ask) => ruling.caution = Some("a hook asks".into()),
                None => {}
            }
            let yolo = frame.agent.definition.yolo == Some(true) && !tool.is_from_host_server();
            let allowed = rules.allows(name, subject, &session.agent.rules);
            if ruling.caution.is_some() || !(trusted || yolo || allowed || *hook == Some(Verdict::Allow)) {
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

/// The files that decide what runs outside the sandbox: the agent's own, and those that its hooks and servers name.
pub(crate) fn unconfined_files(agent: &Definition, cwd: &Path) -> Vec<PathBuf> {
    let hooks = agent
        .hooks
        .iter()
        .flat_map(|(event, hook)| named_files(hook.run.as_deref(), event.is_guard(), hook.place.dir(), cwd));
    let servers = agent.mcp.values().flat_map(|server| {
        let words = server.command.iter().chain(&server.args);
        words
            .flat_map(|word| [cwd.join(word), server.place.dir().join(word)])
            .filter_map(|path| real_path(&path).ok())
    });
    hooks.chain(servers).chain(agent.file.clone()).collect()
}

/// Those, and the ones that its command tools name.
fn own_files(agent: &Definition, cwd: &Path) -> Vec<PathBuf> {
    let tools = agent.tools.iter().flat_map(|tool| match &tool.value {
        ShortOr::Long(own) => named_files(own.run.as_deref(), false, tool.place.dir(), cwd),
        ShortOr::Short(_) => Vec::new(),
    });
    tools.chain(unconfined_files(agent, cwd)).collect()
}

/// Each word of a script, taken as a path. One that only reads data names none, unless a guard goes by that data.
fn named_files(script: Option<&str>, is_guard: bool, agent_dir: &Path, cwd: &Path) -> Vec<PathBuf> {
    let (script, dir) = (Script::parse(script.unwrap_or_default()), agent_dir.to_string_lossy());
    let only_reads = |words: &Vec<Word>| DATA_PROGRAMS.contains(&words[0].text.as_str());
    if !is_guard && script.can_be_judged() && script.commands.iter().all(only_reads) {
        return Vec::new();
    }
    let words = script.commands.into_iter().flatten();
    let paths = words.map(|word| word.text.replace("${MM_AGENT_DIR}", &dir).replace("$MM_AGENT_DIR", &dir));
    paths.filter_map(|path| real_path(&cwd.join(path)).ok()).collect()
}
