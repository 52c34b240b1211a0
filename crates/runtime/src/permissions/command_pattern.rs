//! A rule's pattern for `shell`: a glob over one command's words, joined by single spaces.

use wildmatch::WildMatch;

use super::shell::{Word, base_name};

pub(super) struct CommandPattern {
    as_written: WildMatch,
    by_base_name: WildMatch,
    program: WildMatch,
    arguments: Vec<String>,
}

impl CommandPattern {
    pub fn new(pattern: &str) -> Self {
        let words: Vec<_> = pattern.split_whitespace().map(|word| word.replace(['"', '\''], "")).collect();
        let (program, arguments) = (base_name(&words[0]), words[1..].to_vec());
        let rest = if arguments.is_empty() { "*".into() } else { arguments.join(" ") };
        // A lone `*.env*` is meant for the whole line, and a lone `rm` for any use of the program.
        let guard = if arguments.is_empty() && words[0].starts_with('*') {
            words[0].clone()
        } else {
            format!("{program} {rest}")
        };
        Self {
            as_written: WildMatch::new(&words.join(" ")),
            by_base_name: WildMatch::new(&guard),
            program: WildMatch::new(program),
            arguments,
        }
    }

    /// For an allow rule: the command as it is written.
    pub fn allows(&self, words: &[Word]) -> bool {
        matches_line(&self.as_written, &words[0].text, &words[1..])
    }

    /// For a deny or ask rule: the command, wherever its program lives.
    pub fn catches(&self, words: &[Word]) -> bool {
        matches_line(&self.by_base_name, base_name(&words[0].text), &words[1..])
    }

    /// Whether a pattern for the whole line, such as `*.env*`, names a file that a redirection opens.
    pub fn catches_file(&self, file: &str) -> bool {
        self.by_base_name.matches(&format!("> {file}"))
    }

    /// Whether this may be the same command in another spelling: `git $VERB`, `git -C . push`, `rm -r -f`.
    pub fn may_catch(&self, words: &[Word]) -> bool {
        let given = &words[1..];
        if !self.program.matches(base_name(&words[0].text)) || self.has_another_verb(given) {
            return false;
        }
        given.iter().any(|word| word.expands) || self.arguments.iter().all(|wanted| occurs(wanted, given))
    }

    /// `git add …` is no `git push`, whatever follows.
    fn has_another_verb(&self, given: &[Word]) -> bool {
        let verb = self.arguments.first().filter(|verb| verb.starts_with(char::is_alphanumeric));
        let first = given.first().filter(|first| !first.expands && !first.text.starts_with('-'));
        verb.zip(first).is_some_and(|(verb, first)| !WildMatch::new(verb).matches(&first.text))
    }
}

/// `rm *` also matches a bare `rm`.
fn matches_line(glob: &WildMatch, program: &str, arguments: &[Word]) -> bool {
    let line = arguments.iter().fold(program.to_owned(), |line, word| line + " " + &word.text);
    glob.matches(&line) || glob.matches(&(line + " "))
}

/// Whether a pattern's word is among a command's. Options go by their letters, so `-rf` is in `-R --force`.
fn occurs(wanted: &str, given: &[Word]) -> bool {
    if wanted.starts_with('-') {
        let letters: String = given.iter().flat_map(|word| option_letters(&word.text)).collect();
        return option_letters(wanted).all(|letter| letters.contains(letter));
    }
    let glob = WildMatch::new(wanted);
    wanted == "*" || given.iter().any(|word| glob.matches(&word.text))
}

/// Each letter of a cluster of short options, or the first of a long one.
fn option_letters(word: &str) -> impl Iterator<Item = char> {
    let count = match word.bytes().take_while(|&byte| byte == b'-').count() {
        0 => 0,
        1 => usize::MAX,
        _ => 1,
    };
    word.chars().filter(char::is_ascii_alphanumeric).take(count).map(|letter| letter.to_ascii_lowercase())
}
