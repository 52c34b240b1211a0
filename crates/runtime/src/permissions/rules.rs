//! One agent's rules, held against commands and paths.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mm_agent_file::{Definition, Error, Located, Verdict};

use super::Subject;
use super::command_pattern::CommandPattern;
use super::shell::{Script, Word};
use crate::workspace::{Inside, Workspace};

pub(crate) struct Rules {
    own: Vec<Rule>,
    granted: Vec<Rule>,
}

struct Rule {
    written: mm_agent_file::Rule,
    pattern: Pattern,
}

enum Pattern {
    Any,
    Command(CommandPattern),
    Path(Gitignore),
}

impl Rules {
    pub fn new(definition: &Definition) -> Result<Self, Error> {
        let compile = |rules: &[_]| rules.iter().map(Rule::new).collect::<Result<_, _>>();
        Ok(Self { own: compile(&definition.rules)?, granted: compile(&definition.granted)? })
    }

    /// The strictest deny or ask that applies, with its rule. A rule that may apply, asks.
    pub fn objection(&self, tool: &str, subject: &Subject, workspace: &Workspace) -> Option<(Verdict, &str)> {
        let mut script = None;
        let guards =
            self.own.iter().filter(|rule| rule.written.verdict != Verdict::Allow && rule.binds(tool));
        let objections = guards.filter_map(|rule| {
            let verdict = match (&rule.pattern, subject) {
                (Pattern::Any, _) => rule.written.verdict,
                (Pattern::Path(_), Subject::Path(path)) => {
                    let covered = rule.covers(&path.real, workspace) || rule.covers(&path.named, workspace);
                    covered.then_some(rule.written.verdict)?
                }
                (Pattern::Command(pattern), Subject::Command(command)) => {
                    let script = script.get_or_insert_with(|| Script::parse(command));
                    let opens_it = script.files.iter().any(|file| pattern.catches_file(file));
                    if opens_it || script.commands.iter().any(|words| pattern.catches(words)) {
                        rule.written.verdict
                    } else {
                        let may_match = script.commands.iter().any(|words| pattern.may_catch(words));
                        // A remote client answers its own questions, so a doubt must count against it.
                        let in_doubt =
                            if workspace.is_served() { rule.written.verdict } else { Verdict::Ask };
                        (may_match || !script.can_be_judged()).then_some(in_doubt)?
                    }
                }
                _ => return None,
            };
            Some((verdict, rule.written.text.as_str()))
        });
        objections.max_by_key(|(verdict, _)| *verdict)
    }

    /// Whether allow rules cover all of a call. `root` has the grants that hold for every agent.
    pub fn allows(&self, tool: &str, subject: &Subject, root: &Self) -> bool {
        let rules = self.own.iter().chain(&root.granted);
        let rules = rules.filter(|rule| rule.written.verdict == Verdict::Allow && rule.binds(tool));
        let any = |matches: &dyn Fn(&Pattern) -> bool| rules.clone().any(|rule| matches(&rule.pattern));
        any(&|pattern| matches!(pattern, Pattern::Any))
            || match subject {
                Subject::Path(path) => {
                    any(&|pattern| matches!(pattern, Pattern::Path(p) if allows_path(p, path)))
                }
                Subject::Command(command) => {
                    let script = Script::parse(command);
                    let allowed =
                        |words: &Vec<Word>| any(&|p| matches!(p, Pattern::Command(p) if p.allows(words)));
                    script.only_runs_its_commands() && script.commands.iter().all(allowed)
                }
                Subject::None => false,
            }
    }

    /// Whether `tool` must leave this file out of what it shows. `searched` is the path that the call named.
    pub fn hides(&self, tool: &str, file: &Path, searched: &Path, workspace: &Workspace) -> bool {
        let mut guards = self.own.iter().filter(|rule| rule.written.verdict != Verdict::Allow);
        guards.any(|rule| {
            let applies = match (rule.binds(tool), rule.written.verdict) {
                // The person who allowed this call has answered for what it named, and for no more.
                (true, Verdict::Ask) => !rule.covers(searched, workspace),
                (true, _) => true,
                (false, _) => tool == "search" && rule.binds("read_file"),
            };
            applies && rule.covers(file, workspace)
        })
    }
}

impl Rule {
    fn new(rule: &Located<mm_agent_file::Rule>) -> Result<Self, Error> {
        let pattern = match &rule.pattern {
            None => Pattern::Any,
            Some(pattern) if rule.tool.matches("shell") => Pattern::Command(CommandPattern::new(pattern)),
            Some(pattern) => {
                let line = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern);
                let mut builder = GitignoreBuilder::new("");
                // On a disk that ignores case, `.ENV` is `.env`.
                let built = builder
                    .case_insensitive(rule.verdict != Verdict::Allow)
                    .and_then(|builder| builder.allow_unclosed_class(false).add_line(None, line)?.build());
                Pattern::Path(built.map_err(|error| rule.place.error(error))?)
            }
        };
        Ok(Self { written: rule.value.clone(), pattern })
    }

    fn binds(&self, tool: &str) -> bool {
        let names = |name| self.written.tool.matches(name);
        let denies_reading = self.written.verdict == Verdict::Deny && names("read_file");
        names(tool)
            || (tool == "edit_file" && names("write_file"))
            || (matches!(tool, "edit_file" | "search") && denies_reading)
    }

    /// Whether the pattern covers an absolute path, seen from any of the session's folders.
    fn covers(&self, path: &Path, workspace: &Workspace) -> bool {
        let Pattern::Path(pattern) = &self.pattern else { return true };
        let written = Path::new(self.written.pattern.as_deref().unwrap_or_default());
        workspace.anchors().any(|anchor| {
            // In gitignore a leading slash is the folder, but people also write the whole path.
            let whole = written.starts_with(anchor).then(|| path.strip_prefix("/").ok()).flatten();
            let seen = path.strip_prefix(anchor).ok().into_iter().chain(whole);
            seen.into_iter().any(|seen| pattern.matched_path_or_any_parents(seen, path.is_dir()).is_ignore())
        })
    }
}

fn allows_path(pattern: &Gitignore, path: &Inside) -> bool {
    pattern.matched_path_or_any_parents(path.relative(), path.real.is_dir()).is_ignore()
}
