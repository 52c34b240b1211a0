//! The syntax of a permission rule.

use wildmatch::WildMatch;

use crate::format::BuiltIn;

/// What a rule says of a call, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Run it.
    Allow,
    /// Ask a person.
    Ask,
    /// Refuse it.
    Deny,
}

/// `tool` or `tool(pattern)`.
#[derive(Clone)]
pub struct Rule {
    /// The list that it stands in.
    pub verdict: Verdict,
    /// The rule as written.
    pub text: String,
    /// The tools that it binds.
    pub tool: WildMatch,
    /// A command pattern for `shell`; a gitignore pattern for a file tool.
    pub pattern: Option<String>,
}

impl Rule {
    /// Parses a rule. The error is the cause.
    pub fn parse(verdict: Verdict, text: &str) -> Result<Self, String> {
        let (tool, pattern) = match text.split_once('(') {
            None => (text.trim(), None),
            Some((tool, rest)) => {
                let pattern =
                    rest.trim_end().strip_suffix(')').ok_or(format!("`{text}` has no closing `)`"))?;
                check_pattern(verdict, tool.trim(), pattern.trim())?;
                (tool.trim(), Some(pattern.trim().to_owned()))
            }
        };
        Ok(Self { verdict, text: text.into(), tool: WildMatch::new(tool), pattern })
    }
}

/// Refuses patterns that could never match, since a deny rule that silently does nothing is a hole.
fn check_pattern(verdict: Verdict, tool: &str, pattern: &str) -> Result<(), String> {
    let built_ins = BuiltIn::ALL.map(BuiltIn::name);
    if !built_ins.contains(&tool) {
        return Err(format!(
            "`{tool}` is not a tool that takes a pattern{}",
            crate::suggestion(tool, built_ins)
        ));
    }
    if pattern.is_empty() {
        return Err(format!("the pattern is empty; write `{tool}` for every call"));
    }
    match (tool, pattern.strip_suffix(":*")) {
        ("shell", Some(start)) if verdict != Verdict::Allow || !start.contains(' ') => Err(format!(
            "write `shell({start} *)`, or `shell({start}:?*)` if the colon is part of the command"
        )),
        ("shell", _) if pattern.contains(['<', '>']) => {
            Err("a redirection is no part of a command's words; write `shell(*FILE*)`".into())
        }
        ("shell", _) if pattern.split_whitespace().any(|word| ["|", "||", "&&", ";"].contains(&word)) => {
            Err("a rule judges one command at a time; write a rule for each part".into())
        }
        ("shell", _) => Ok(()),
        _ if pattern.starts_with(['!', '#', '~']) || pattern.split('/').any(|part| part == "..") => {
            Err("a path pattern cannot start with `!`, `#` or `~`, or hold `..`".into())
        }
        _ => Ok(()),
    }
}
