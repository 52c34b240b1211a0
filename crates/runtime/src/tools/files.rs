//! Reading, writing and editing one file, through the editor when there is one.

use std::io::{self, Read, Write};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
use mm_agent_file::format::BuiltIn;
use mm_model::Part;
use serde_json::Value;

use super::reading::{is_named_as_image, open, page, read};
use super::{Action, PAGE_BYTES, Tool, blocking};
use crate::Diff;
use crate::permissions::Subject;
use crate::turn::Frame;
use crate::workspace::Inside;

const MAX_EDITED_BYTES: u64 = 16 << 20;
const BOM: char = '\u{feff}';
/// Keeps an overwrite from passing for a new file.
const UNSHOWN: &str = "[all that the file holds now, which cannot be shown]\n";

impl Diff {
    pub(crate) fn of_edit(arguments: &Value) -> Option<Self> {
        Some(Self { old: Some(arguments["old"].as_str()?.into()), new: arguments["new"].as_str()?.into() })
    }
}

impl Frame<'_> {
    pub(super) async fn read_file(
        &self,
        path: &Inside,
        first: usize,
        count: Option<usize>,
    ) -> io::Result<Part> {
        if !is_named_as_image(&path.real)
            && let Some(text) = self.turn.host.read_file(&path.real).await
        {
            return page(text.map_err(io::Error::other)?.as_bytes(), first, count).map(Part::Text);
        }
        let path = path.clone();
        blocking(move || read(&path.open_root()?, path.relative(), first, count)).await
    }

    pub(super) async fn write_file(&self, path: &Inside, content: &str) -> io::Result<String> {
        // This is what `read_file` shows for bytes that are not UTF-8, and writing it back would lose them.
        if content.contains(char::REPLACEMENT_CHARACTER) && path.real.exists() {
            self.whole_text(path).await?;
        }
        let on_disk = path.clone();
        let start = blocking(move || {
            let mut start = Vec::new();
            open(&on_disk.open_root()?, on_disk.relative())?
                .take(PAGE_BYTES as u64)
                .read_to_end(&mut start)?;
            Ok(String::from_utf8_lossy(&start).into_owned())
        });
        let text = in_form_of(&start.await.unwrap_or_default(), content);
        let report = format!("Wrote {} bytes to {}", text.len(), path.relative().display());
        self.store_text(path, text).await.map(|()| report)
    }

    pub(super) async fn edit_file(&self, path: &Inside, old: &str, new: &str) -> io::Result<String> {
        let text = self.whole_text(path).await?;
        // A model writes LF whatever the file has, and in a file of mixed line ends either may be meant.
        let as_in_file = with_line_ends_of(&text, old);
        let old = if text.contains(&as_in_file) { &as_in_file } else { old };
        let at = text.find(old).filter(|_| !old.is_empty());
        let at = at.ok_or_else(|| io::Error::other("the `old` text is not in the file; read it again"))?;
        if text.rfind(old) != Some(at) {
            return Err(io::Error::other(
                "the `old` text occurs more than once; give more of what surrounds it",
            ));
        }
        let new = with_line_ends_of(if text[at..].contains('\n') { &text[at..] } else { &text }, new);
        self.store_text(path, [&text[..at], &new, &text[at + old.len()..]].concat()).await?;
        Ok(format!("Edited {}", path.relative().display()))
    }

    /// The change that a call would make, to show before it runs.
    pub async fn preview(&self, tool: &Tool, subject: &Subject, arguments: &Value) -> Option<Diff> {
        match (&tool.action, subject) {
            (Action::BuiltIn(BuiltIn::EditFile), _) => Diff::of_edit(arguments),
            (Action::BuiltIn(BuiltIn::WriteFile), Subject::Path(path)) => {
                let workspace = &self.turn.session.workspace;
                let is_secret =
                    |frame: &&Frame| frame.agent.rules.objection("read_file", subject, workspace).is_some();
                let new = arguments["content"].as_str()?.to_owned();
                if !path.real.exists() {
                    return Some(Diff { old: None, new });
                }
                let is_shown = !self.lineage().iter().any(is_secret);
                let old = if is_shown { self.whole_text(path).await.ok() } else { None };
                let old = old.unwrap_or(UNSHOWN.into());
                Some(Diff { new: in_form_of(&old, &new), old: Some(old) })
            }
            _ => None,
        }
    }

    async fn whole_text(&self, path: &Inside) -> io::Result<String> {
        if let Some(text) = self.turn.host.read_file(&path.real).await {
            return text.map_err(io::Error::other);
        }
        let path = path.clone();
        blocking(move || {
            let file = open(&path.open_root()?, path.relative())?;
            if file.metadata()?.len() > MAX_EDITED_BYTES {
                return Err(io::Error::other("the file is over the limit of 16 MiB for an edit"));
            }
            io::read_to_string(file).map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    io::Error::other("the file is not UTF-8, and an edit would damage it")
                }
                _ => error,
            })
        })
        .await
    }

    async fn store_text(&self, path: &Inside, text: String) -> io::Result<()> {
        if let Some(written) = self.turn.host.write_file(&path.real, &text).await {
            return written.map_err(io::Error::other);
        }
        let path = path.clone();
        blocking(move || replace(&path.open_root()?, path.relative(), text.as_bytes())).await
    }
}

/// `text` with the byte order mark and the line ends of `model`.
fn in_form_of(model: &str, text: &str) -> String {
    let bom = (model.starts_with(BOM) && !text.starts_with(BOM)).then_some(BOM);
    bom.into_iter().chain(with_line_ends_of(model, text).chars()).collect()
}

/// `text` with CRLF if the first line of `model` has it.
fn with_line_ends_of(model: &str, text: &str) -> String {
    match model.split_once('\n') {
        Some((first, _)) if first.ends_with('\r') => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        _ => text.into(),
    }
}

/// Replaces a file in one step, keeping its mode and owner, so that no reader or crash sees half of it.
fn replace(root: &Dir, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = root.metadata(path).ok();
    if path.as_os_str().is_empty() || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("not a regular file"));
    }
    if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
        return Err(io::Error::other("the file is read-only"));
    }
    if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
        root.create_dir_all(parent)?;
    }
    let draft = path.with_file_name(format!(".mm-{:016x}.tmp", fastrand::u64(..)));
    let mut file = root.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    let mut fill = || {
        if let Some(existing) = &existing {
            #[cfg(unix)]
            {
                use cap_std::fs::MetadataExt;
                // Only root can give a file away; for anyone else it stays their own.
                drop(std::os::unix::fs::fchown(&file, Some(existing.uid()), Some(existing.gid())));
            }
            file.set_permissions(existing.permissions())?;
        }
        file.write_all(bytes)?;
        file.sync_all()?;
        root.rename(&draft, root, path)
    };
    fill().inspect_err(|_| drop(root.remove_file(&draft)))
}
