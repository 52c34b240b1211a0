//! `list_files` and `search`: a walk that follows no link and shows nothing that a rule hides.

use std::fmt::Write;
use std::io;
use std::path::Path;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, SearcherBuilder};
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use mm_agent_file::format::BuiltIn;
use tokio_util::sync::CancellationToken;

use super::{PAGE_BYTES, blocking};
use crate::turn::Frame;
use crate::workspace::Inside;

const MAX_SHOWN_LINE_BYTES: usize = 500;
/// The searcher holds a whole line in memory.
const MAX_SEARCHED_LINE_BYTES: usize = 16 << 20;

impl Frame<'_> {
    pub(super) async fn walk(
        &self,
        tool: BuiltIn,
        start: &Inside,
        glob: &str,
        pattern: &str,
    ) -> io::Result<String> {
        let rules: Vec<_> = self.lineage().iter().map(|frame| frame.agent.rules.clone()).collect();
        let workspace = self.turn.session.workspace.clone();
        let (start, glob, pattern) = (start.real.clone(), glob.to_owned(), pattern.to_owned());
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        blocking(move || {
            start.metadata()?;
            let wanted = Wanted::new(&glob).map_err(io::Error::other)?;
            let matcher = RegexMatcherBuilder::new()
                .multi_line(true)
                .crlf(true)
                .build(&pattern)
                .map_err(io::Error::other)?;
            let mut searcher = SearcherBuilder::new();
            // A file that was asked for by name is searched whatever it holds.
            let binary = if start.is_file() { BinaryDetection::convert(0) } else { BinaryDetection::quit(0) };
            searcher.binary_detection(binary).heap_limit(Some(MAX_SEARCHED_LINE_BYTES));
            let mut searcher = searcher.line_terminator(grep_matcher::LineTerminator::crlf()).build();

            let (mut found, mut nothing) = (String::new(), "Nothing found.");
            for file in files(&start, workspace.store_dir()).take_while(|_| !abandoned.is_cancelled()) {
                let path = file.path();
                let is_hidden = rules.iter().any(|rules| rules.hides(tool.name(), path, &start, &workspace));
                if !wanted.includes(path, [&start, workspace.cwd()]) {
                    continue;
                }
                if is_hidden {
                    nothing = "Nothing found in the files that the rules let this tool see.";
                    continue;
                }
                let name = path.strip_prefix(workspace.cwd()).unwrap_or(path).display();
                if tool == BuiltIn::ListFiles {
                    let _ = writeln!(found, "{name}");
                } else if !file.path_is_symlink() && file.file_type().is_some_and(|kind| kind.is_file()) {
                    let sink = Lossy(|number, line: &str| {
                        let (shown, rest) = line.split_at(line.floor_char_boundary(MAX_SHOWN_LINE_BYTES));
                        let mark = if rest.trim().is_empty() { "" } else { " [line cut]" };
                        let _ = writeln!(found, "{name}:{number}:{}{mark}", shown.trim_end());
                        Ok(found.len() <= PAGE_BYTES)
                    });
                    if let Err(error) = searcher.search_path(&matcher, path, sink) {
                        let _ = writeln!(found, "[{name} was not searched: {error}]");
                    }
                }
                if found.len() > PAGE_BYTES {
                    found.truncate(found[..found.floor_char_boundary(PAGE_BYTES)].rfind('\n').unwrap_or(0));
                    return Ok(found + "\n[cut at the limit of 64 KiB; narrow the path, glob or pattern]");
                }
            }
            Ok(if found.is_empty() { nothing.into() } else { found })
        })
        .await
    }
}

/// The `glob` argument: a gitignore pattern for the files to keep or, after `!`, to leave out.
struct Wanted {
    pattern: Gitignore,
    negated: bool,
}

impl Wanted {
    fn new(glob: &str) -> Result<Self, ignore::Error> {
        let line = glob.trim_start_matches('!').trim_start_matches("./");
        let pattern = GitignoreBuilder::new("").add_line(None, line)?.build()?;
        Ok(Self { pattern, negated: line.is_empty() || glob.starts_with('!') })
    }

    /// Models write a glob from the searched folder or from the working one.
    fn includes(&self, file: &Path, bases: [&Path; 2]) -> bool {
        let mut seen = bases.into_iter().filter_map(|base| file.strip_prefix(base).ok());
        seen.any(|seen| self.pattern.matched_path_or_any_parents(seen, false).is_ignore()) != self.negated
    }
}

/// Everything but folders under `start`, in order, without what git ignores.
fn files(start: &Path, store_dir: &Path) -> impl Iterator<Item = ignore::DirEntry> {
    let store_dir = store_dir.to_owned();
    // Only when git is required does the search for `.gitignore` files end at the repository's root.
    let in_repository = start.ancestors().any(|dir| dir.join(".git").exists());
    let mut walk = WalkBuilder::new(start);
    walk.hidden(false).ignore(false).git_global(false).require_git(in_repository).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| entry.file_name() != ".git" && entry.path() != store_dir);
    walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
}
