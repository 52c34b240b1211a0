//! A file as a tool's result: a page of its text, or the image that it is.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use cap_std::fs::{Dir, File};
use mm_model::{Blob, Part};

use super::{MAX_BLOB_BYTES, PAGE_BYTES};

/// Reads some lines of a text file, or all of an image.
pub(super) fn read(root: &Dir, path: &Path, first: usize, count: Option<usize>) -> io::Result<Part> {
    let mut file = BufReader::new(open(root, path)?);
    let Some(mime_type) = image_type(file.fill_buf()?) else {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        return page(BufReader::new(decoded), first, count).map(Part::Text);
    };
    let mut bytes = Vec::new();
    file.take(MAX_BLOB_BYTES as u64).read_to_end(&mut bytes)?;
    let name = path.to_string_lossy().into();
    Ok(Part::Image(Blob { name, mime_type: mime_type.into(), data: BASE64_STANDARD.encode(bytes) }))
}

/// Opens a regular file. A pipe or a device could block for ever.
pub(super) fn open(root: &Dir, path: &Path) -> io::Result<File> {
    if path.as_os_str().is_empty() || !root.metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    root.open(path)
}

/// By its first bytes, since a provider refuses an image whose name has lied about its type.
fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        _ if start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP") => Some("image/webp"),
        _ => None,
    }
}

pub(super) fn is_named_as_image(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["png", "jpg", "jpeg", "gif", "webp"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// As many of the lines asked for as fit in a result, and where to go on.
pub(super) fn page(mut reader: impl BufRead, first: usize, count: Option<usize>) -> io::Result<String> {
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
