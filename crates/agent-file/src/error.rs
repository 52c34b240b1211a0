//! What is wrong with a definition, and where.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

/// A fault in a definition: the file, line and column, or the key for one given in code, then the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// Where a definition came from.
struct Origin {
    dir: PathBuf,
    /// The path as the user gave it, and the text.
    file: Option<(PathBuf, String)>,
}

/// A key in a definition.
#[derive(Clone)]
pub struct Place {
    origin: Arc<Origin>,
    keys: Vec<String>,
}

impl Place {
    /// The top of a definition that is given in code, with paths relative to `dir`.
    pub fn in_code(dir: &Path) -> Self {
        Self { origin: Arc::new(Origin { dir: dir.into(), file: None }), keys: Vec::new() }
    }

    pub(crate) fn in_file(path: &Path, dir: &Path, text: String) -> Self {
        Self {
            origin: Arc::new(Origin { dir: dir.into(), file: Some((path.into(), text)) }),
            keys: Vec::new(),
        }
    }

    /// The folder that paths here are relative to.
    pub fn dir(&self) -> &Path {
        &self.origin.dir
    }

    /// The text of its file, if it is in one.
    pub fn text(&self) -> Option<&str> {
        self.origin.file.as_ref().map(|(_, text)| text.as_str())
    }

    /// The place of a key or an index below this one.
    pub fn at(&self, key: impl Display) -> Self {
        let mut place = self.clone();
        place.keys.push(key.to_string());
        place
    }

    /// An error at this place. Its line is looked up only now, so a good file is parsed once.
    pub fn error(&self, cause: impl Display) -> Error {
        self.error_at(self.text().and_then(|text| locate(text, &self.keys)), cause)
    }

    pub(crate) fn error_at(&self, location: Option<Location>, cause: impl Display) -> Error {
        let source = match (&self.origin.file, location) {
            (Some((path, _)), Some(at)) => format!("{}:{}:{}: ", path.display(), at.line(), at.column()),
            (Some((path, _)), None) => format!("{}: ", path.display()),
            (None, _) => String::new(),
        };
        match self.keys.as_slice() {
            [] => Error(format!("{source}{cause}")),
            keys => Error(format!("{source}{}: {cause}", keys.join("."))),
        }
    }
}

/// The end of a sentence about an unknown `word`: the nearest of the `known` ones, or else all of them.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let word: String = word.to_lowercase().chars().take(100).collect();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("; did you mean `{name}`?"),
        Some(_) => format!("; expected one of {}", known.join(", ")),
        None => String::new(),
    }
}

fn locate(text: &str, keys: &[String]) -> Option<Location> {
    serde_saphyr::with_deserializer_from_str(text, |yaml| Finder(keys).deserialize(yaml)).ok().flatten()
}

/// Walks down a YAML document by these keys.
struct Finder<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Finder<'_> {
    type Value = Option<Location>;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            let found: Spanned<IgnoredAny> = serde::Deserialize::deserialize(yaml)?;
            return Ok(Some(found.referenced));
        }
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Finder<'_> {
    type Value = Option<Location>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a mapping or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            if key.value == self.0[0] {
                found = map.next_value_seed(Finder(&self.0[1..]))?.or(Some(key.referenced));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        for _ in 0..self.0[0].parse().unwrap_or(0) {
            list.next_element::<IgnoredAny>()?;
        }
        let found = list.next_element_seed(Finder(&self.0[1..]))?.flatten();
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self::Value, E> {
        Ok(None)
    }
}
