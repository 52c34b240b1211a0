//! The YAML of a script.

use std::fmt;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{ErrorKind, Finish, Usage};

/// The size of the largest script, in bytes.
pub const SIZE_LIMIT: usize = 256 << 20;

/// Reads a script. The error has the line and column.
pub fn parse(yaml: &str) -> Result<Vec<Entry>, String> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: SIZE_LIMIT,
            max_nodes: SIZE_LIMIT,
            max_total_scalar_bytes: SIZE_LIMIT,
        },
    };
    let entries: Option<Vec<Entry>> =
        serde_saphyr::from_str_with_options(yaml, options).map_err(|cause| cause.to_string())?;
    Ok(entries.unwrap_or_default())
}

/// One reply.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a reply, such as `text: Hello`")]
pub struct Entry {
    pub conversation: Option<String>,
    pub when: Option<String>,
    pub repeat: bool,
    pub pause: Option<Pause>,
    pub thought: Chunks,
    pub text: Chunks,
    pub echo: Option<Echo>,
    pub calls: Vec<Call>,
    pub error: Option<Failure>,
    pub finish: Finish,
    pub usage: Usage,
}

/// A part of the request to say back.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Echo {
    Input,
    Conversation,
    System,
    Tools,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub name: String,
    /// A string stands for the raw text that a model wrote, which may be broken.
    #[serde(default)]
    pub arguments: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    pub kind: Option<ErrorKind>,
    pub status: Option<u16>,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Pause(pub Duration);

impl TryFrom<f64> for Pause {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self).map_err(|_| "a pause is zero or more seconds")
    }
}

/// A wait, then a text that is sent `times` times.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Chunk {
    pub pause: Option<Pause>,
    pub text: String,
    pub times: u64,
}

impl Default for Chunk {
    fn default() -> Self {
        Self { pause: None, text: String::new(), times: 1 }
    }
}

/// A string, a [`Chunk`], or a list of them. An untagged enum would lose the place and cause of a mistake.
#[derive(Default)]
pub struct Chunks(pub Vec<Chunk>);

impl<'de> Deserialize<'de> for Chunks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ChunksVisitor).map(Self)
    }
}

struct ChunksVisitor;

impl<'de> Visitor<'de> for ChunksVisitor {
    type Value = Vec<Chunk>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string (put it in quotes), `{pause}`, `{text, times}`, or a list of these")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![Chunk { text: text.to_owned(), ..Chunk::default() }])
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Ok(vec![Chunk::deserialize(MapAccessDeserializer::new(map))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        let items = Vec::<Chunks>::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(items.into_iter().flat_map(|chunks| chunks.0).collect())
    }
}
