//! Bytes to the format's types.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_path_to_error::{Segment, Track};
use serde_saphyr::{Error as YamlError, UserMessageFormatter};

use crate::error::{Error, Place, suggestion};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Reads an agent file or a text that one names, as UTF-8 or as its byte order mark says.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("the file is over the limit of 1 MiB"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        (_, _, true) => Err(io::Error::other("the file is not UTF-8; save it as UTF-8")),
    }
}

/// Parses YAML, and so JSON. Definitions from code come this way too, and so get the same messages.
pub(crate) fn parse<T: DeserializeOwned>(text: &str, top: &Place) -> Result<T, Error> {
    // YAML 1.1 would read the `no` and `on` in a tool's schema as booleans.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let mut track = Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        T::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    parsed.map_err(|error| {
        let place = track.path().iter().fold(top.clone(), |place, segment| match segment {
            Segment::Seq { index } => place.at(index),
            Segment::Map { key } => place.at(key),
            Segment::Enum { .. } | Segment::Unknown => place,
        });
        match error.location() {
            Some(location) => {
                let line = text.lines().nth((location.line() as usize).saturating_sub(1)).unwrap_or_default();
                place.error_at(Some(location), format!("{}{}", cause(&error), pasting_hint(line)))
            }
            None => place.error(cause(&error)),
        }
    })
}

/// What a copy from a web page or a chat leaves behind, which the parser's own words do not point to.
fn pasting_hint(line: &str) -> &'static str {
    match line {
        _ if line.starts_with("```") => " (this line is a Markdown fence; remove it)",
        _ if line.contains('\u{a0}') => " (this line has a no-break space, which is not a space to YAML)",
        _ => "",
    }
}

fn cause(error: &YamlError) -> String {
    use serde_saphyr::MessageFormatter;
    match error.without_snippet() {
        YamlError::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{field}`{}", suggestion(field, expected.iter().copied()))
        }
        YamlError::SerdeUnknownVariant { variant, expected, .. } => {
            format!("unknown name `{variant}`{}", suggestion(variant, expected.iter().copied()))
        }
        YamlError::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
        YamlError::Unexpected { expected: "sequence start", .. } => "expected a list, such as [a, b]".into(),
        YamlError::Unexpected { expected: "mapping start", .. } => {
            "expected a mapping of `key: value`".into()
        }
        YamlError::Unexpected { expected: "string scalar", .. } => {
            "expected text; try quotes around it".into()
        }
        YamlError::InvalidBooleanStrict { .. } => "expected true or false".into(),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}
