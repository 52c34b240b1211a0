//! Finds the simple commands in a shell script.
//!
//! It reads the part of the language on which dash and bash agree, in linear time and bounded depth. Whatever
//! lies outside that part marks the script as not understood, and so never passes for harmless.

const MAX_DEPTH: usize = 16;

/// Programs that run their arguments or their input as another command.
const LAUNCHERS: &[&str] = &[
    ".", "alias", "ash", "bash", "builtin", "busybox", "chroot", "chrt", "command", "csh", "dash", "doas",
    "env", "eval", "exec", "fish", "flock", "hash", "ionice", "ksh", "nice", "nohup", "nsenter", "parallel",
    "runuser", "script", "setsid", "sh", "source", "stdbuf", "strace", "su", "sudo", "taskset", "tcsh",
    "time", "timeout", "trap", "unshare", "watch", "xargs", "zsh",
];
const FIND_ACTIONS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];
/// Keywords that only arrange the commands around them.
const JOINERS: &[&str] = &["!", "{", "}", "do", "done", "elif", "else", "fi", "if", "then", "until", "while"];
const UNREAD_KEYWORDS: &[&str] = &["[[", "case", "coproc", "function", "select"];

/// A word with its quotes removed. Expansions stay as they were written.
#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    pub text: String,
    /// Its value is known only when it runs.
    pub expands: bool,
    quoted: bool,
}

#[derive(Debug, Default)]
pub(super) struct Script {
    /// At any depth. None is empty.
    pub commands: Vec<Vec<Word>>,
    /// What its redirections open.
    pub files: Vec<String>,
    not_understood: bool,
    sets_variables: bool,
}

impl Script {
    pub fn parse(text: &str) -> Self {
        let mut script = Self::default();
        Scanner { rest: text, script: &mut script, depth: 0 }.list(false);
        script
    }

    /// Whether `commands` names every program that the shell will start.
    pub fn can_be_judged(&self) -> bool {
        let hides_a_program = |words: &Vec<Word>| {
            let program = base_name(&words[0].text);
            let runs_found =
                |word: &Word| FIND_ACTIONS.contains(&word.text.as_str()) || word.text.contains('$');
            words[0].expands
                || LAUNCHERS.contains(&program)
                || (program == "find" && words.iter().any(runs_found))
        };
        !self.not_understood && !self.commands.iter().any(hides_a_program)
    }

    /// Whether allowing each of `commands` allows all that it does.
    pub fn only_runs_its_commands(&self) -> bool {
        let is_plain = |words: &Vec<Word>| !words[0].expands && !words[0].text.contains(char::is_whitespace);
        !self.not_understood
            && !self.sets_variables
            && self.files.is_empty()
            && !self.commands.is_empty()
            && self.commands.iter().all(is_plain)
    }
}

struct Scanner<'a> {
    rest: &'a str,
    script: &'a mut Script,
    depth: usize,
}

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn give_up(&mut self) {
        self.script.not_understood = true;
    }

    /// Reads commands up to the end or, when `nested`, the closing bracket.
    fn list(&mut self, nested: bool) {
        let (mut words, mut documents) = (Vec::new(), Vec::new());
        loop {
            self.skip_blanks();
            match self.rest.chars().next() {
                Some('#') => self.rest = self.rest.trim_start_matches(|c| c != '\n'),
                Some('<' | '>') => documents.extend(self.redirection()),
                Some(operator @ ('\n' | ';' | '&' | '|' | '(' | ')')) => {
                    // `&>` differs between shells, and a bracket after a word defines a function.
                    if self.rest.starts_with("&>") || (operator == '(' && !without_joiners(&words).is_empty())
                    {
                        self.give_up();
                    }
                    self.next();
                    self.command(std::mem::take(&mut words));
                    match operator {
                        '\n' => documents.drain(..).for_each(|(end, tabs)| self.here_document(&end, tabs)),
                        '(' => self.nested_list(),
                        ')' if nested && documents.is_empty() => return,
                        ')' => self.give_up(),
                        _ => {}
                    }
                }
                Some(_) => {
                    let word = self.word();
                    let is_number = !word.quoted && word.text.bytes().all(|byte| byte.is_ascii_digit());
                    match (is_number && self.rest.starts_with(['<', '>']), word.text.len()) {
                        (true, 1) => {}
                        (true, _) => self.give_up(),
                        (false, _) => words.push(word),
                    }
                }
                None => {
                    self.script.not_understood |= nested;
                    return self.command(words);
                }
            }
        }
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn nested_list(&mut self) {
        // `((` is arithmetic to bash and two subshells to dash.
        self.script.not_understood |= self.rest.starts_with('(');
        if self.depth == MAX_DEPTH {
            self.rest = "";
            return self.give_up();
        }
        self.depth += 1;
        self.list(true);
        self.depth -= 1;
    }

    fn command(&mut self, words: Vec<Word>) {
        let words = without_joiners(&words);
        let assignments = words.iter().take_while(|word| is_assignment(&word.text)).count();
        self.script.sets_variables |= assignments > 0;
        match &words[assignments..] {
            [] => {}
            [first, rest @ ..] if first.text == "for" && !first.quoted => {
                self.script.sets_variables = true;
                self.script.not_understood |= rest.get(1).is_some_and(|word| word.text != "in");
            }
            [first, ..] if UNREAD_KEYWORDS.contains(&first.text.as_str()) => self.give_up(),
            command => self.script.commands.push(command.to_vec()),
        }
    }

    /// Returns the end of a here-document that the next line starts, and whether it strips tabs.
    fn redirection(&mut self) -> Option<(Word, bool)> {
        let operators = ["<<<", "<<-", "<<", ">>", "<&", ">&", "<>", ">|", "<", ">"];
        let operator = operators.into_iter().find(|operator| self.eat(operator))?;
        self.skip_blanks();
        let target = self.word();
        self.script.not_understood |= operator == "<<<" || target.text.is_empty();
        if matches!(operator, "<<" | "<<-") {
            self.script.not_understood |= target.expands;
            return Some((target, operator == "<<-"));
        }
        let is_descriptor = operator.ends_with('&') && matches!(target.text.as_str(), "0" | "1" | "2" | "-");
        if !is_descriptor && target.text != "/dev/null" {
            self.script.files.push(target.text);
        }
        None
    }

    fn here_document(&mut self, end: &Word, strips_tabs: bool) {
        while !self.rest.is_empty() {
            let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            if end.text == if strips_tabs { line.trim_start_matches('\t') } else { line } {
                return;
            }
            // Inside `$(…)`, bash also ends the document at a line that only starts with its end.
            let may_end = self.depth > 0 && line.trim_start().starts_with(&end.text);
            let may_run = ["$(", "${", "$[", "`", "\\"].iter().any(|start| line.contains(start));
            self.script.not_understood |= may_end || (may_run && !end.quoted);
        }
    }

    fn word(&mut self) -> Word {
        let (mut word, mut has_opened) = (Word::default(), false);
        while !self.rest.starts_with([' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>']) {
            let Some(next) = self.next() else { break };
            match next {
                '\\' if self.eat("\n") => {}
                '\\' => {
                    word.quoted = true;
                    word.text.extend(self.next());
                }
                '\'' => {
                    word.quoted = true;
                    let text = self.until('\'');
                    word.text.push_str(&text);
                }
                '"' => self.double_quoted(&mut word),
                '$' | '`' => self.expansion(next, &mut word),
                _ => {
                    // `[` alone is a program, and `{` alone a keyword; closed, they are patterns.
                    let is_home = next == '~' && (word.text.is_empty() || word.text.ends_with(['=', ':']));
                    word.expands |= is_home || "*?".contains(next) || (has_opened && "]}".contains(next));
                    has_opened |= "[{".contains(next);
                    word.text.push(next);
                }
            }
        }
        word
    }

    fn double_quoted(&mut self, word: &mut Word) {
        word.quoted = true;
        loop {
            match self.next() {
                Some('"') => return,
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest.starts_with(['$', '`', '"', '\\']) => word.text.extend(self.next()),
                Some('$') if self.rest.starts_with(['"', '\'']) => word.text.push('$'),
                Some(start @ ('$' | '`')) => self.expansion(start, word),
                Some(other) => word.text.push(other),
                None => return self.give_up(),
            }
        }
    }

    fn expansion(&mut self, start: char, word: &mut Word) {
        word.expands = true;
        word.text.push(start);
        if start == '`' {
            let inner = self.until('`');
            self.script.not_understood |= inner.contains(['\\', '\'', '"', '#']);
            Scanner { rest: &inner, script: self.script, depth: self.depth }.list(false);
        } else if self.eat("(") {
            self.nested_list();
        } else if self.eat("{") {
            let name = self.until('}');
            self.script.not_understood |= !is_name(&name);
            word.text.push_str(&format!("{{{name}}}"));
        } else if self.rest.starts_with(['\'', '"', '[', '\\']) {
            self.give_up();
        } else {
            self.eat("$");
        }
    }

    fn until(&mut self, close: char) -> String {
        let (inner, rest) = self.rest.split_once(close).unwrap_or_else(|| {
            self.script.not_understood = true;
            (self.rest, "")
        });
        self.rest = rest;
        inner.into()
    }
}

fn without_joiners(words: &[Word]) -> &[Word] {
    &words[words.iter().take_while(|word| !word.quoted && JOINERS.contains(&word.text.as_str())).count()..]
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| is_name(name.trim_end_matches('+')))
}

pub(super) fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}
