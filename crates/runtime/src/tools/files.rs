//! Reading, writing and editing one file, through the editor when there is one.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use cap_std::fs::{Dir, File, OpenOptions};
use mm_agent_file::format::BuiltIn;
use mm_model::{Blob, Part};
use serde_json::Value;

use super::{Action, MAX_BLOB_BYTES, PAGE_BYTES, Tool, blocking};
use crate::Diff;
use crate::permissions::Subject;
use crate::turn::Frame;
use crate::workspace::Inside;

const MAX_EDITED_BYTES: u64 = 16 << 20;
const BOM: char = '\u{feff}';

impl Frame<'_> {
    pub(super) async fn read_file(
        &self,
        path: &Inside,
        first: usize,
        count: Option<usize>,
    ) -> io::Result<Part> {
        if image_type(&path.real).is_none()
            && let Some(text) = self.turn.host.read_file(&path.real).await
        {
            return page(text.map_err(io::Error::other)?.as_bytes(), first, count).map(Part::Text);
        }
        let path = path.clone();
        blocking(move || read(&path.open_root()?, path.relative(), first, count)).await
    }

    pub(super) async fn write_file(&self, path: &Inside, content: &str) -> io::Result<String> {
        let on_disk = path.clone();
        let start = blocking(move || {
            let mut start = Vec::new();
            open(&on_disk.open_root()?, on_disk.relative())?
                .take(PAGE_BYTES as u64)
                .read_to_end(&mut start)?;
            Ok(String::from_utf8_lossy(&start).into_owned())
        });
        let start = start.await.unwrap_or_default();
        let bom = (start.starts_with(BOM) && !content.starts_with(BOM)).then_some(BOM);
        let text: String = bom.into_iter().chain(with_line_ends_of(&start, content).chars()).collect();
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
        let text = |key: &str| arguments[key].as_str().map(String::from);
        match (&tool.action, subject) {
            (Action::BuiltIn(BuiltIn::EditFile), _) => Some(Diff { old: text("old"), new: text("new")? }),
            (Action::BuiltIn(BuiltIn::WriteFile), Subject::Path(path)) => {
                let workspace = &self.turn.session.workspace;
                let is_secret =
                    |frame: &&Frame| frame.agent.rules.objection("read_file", subject, workspace).is_some();
                let is_shown = path.real.exists() && !self.lineage().iter().any(is_secret);
                let old = if is_shown { self.whole_text(path).await.ok() } else { None };
                Some(Diff { old, new: text("content")? })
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

/// Reads some lines of a text file, or all of an image.
pub(super) fn read(root: &Dir, path: &Path, first: usize, count: Option<usize>) -> io::Result<Part> {
    let file = open(root, path)?;
    let Some(mime_type) = image_type(path) else {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        return page(BufReader::new(decoded), first, count).map(Part::Text);
    };
    let mut bytes = Vec::new();
    file.take(MAX_BLOB_BYTES as u64).read_to_end(&mut bytes)?;
    let name = path.to_string_lossy().into();
    Ok(Part::Image(Blob { name, mime_type: mime_type.into(), data: BASE64_STANDARD.encode(bytes) }))
}

/// Opens a regular file. A pipe or a device could block for ever.
fn open(root: &Dir, path: &Path) -> io::Result<File> {
    if path.as_os_str().is_empty() || !root.metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    root.open(path)
}

fn image_type(path: &Path) -> Option<&'static str> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}

/// As many of the lines asked for as fit in a result, and where to go on.
fn page(mut reader: impl BufRead, first: usize, count: Option<usize>) -> io::Result<String> {
    for line in 1..first {
        if reader.skip_until(b'\n')? == 0 || reader.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!("the file ends at line {line}")));
        }
    }
    let mut bytes = Vec::new();
    reader.take(PAGE_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("this is a binary file"));
    }
    let text = String::from_utf8_lossy(&bytes);
    let shown = &text[..text.floor_char_boundary(PAGE_BYTES)];
    let mut lines: Vec<_> = shown.split_inclusive('\n').take(count.unwrap_or(usize::MAX)).collect();
    let is_cut = text.len() >= PAGE_BYTES && (Some(lines.len()) != count || !lines.concat().ends_with('\n'));
    if !is_cut {
        return Ok(lines.concat());
    }
    if lines.len() > 1 {
        lines.pop();
    }
    let (shown, next) = (lines.concat(), first + lines.len());
    let cut =
        if shown.ends_with('\n') { "cut".into() } else { format!("the rest of line {first} is left out") };
    Ok(format!("{shown}\n[{cut} at the limit of 64 KiB; go on with offset {next}]"))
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
