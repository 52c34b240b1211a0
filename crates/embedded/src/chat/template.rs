//! A model's Jinja chat template, run as the Transformers library would run it.

use std::io::{self, Write};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

use crate::error::{Error, Result, unusable};

/// Ends a template that loops without end; a conversation of 10,000 messages needs a fraction of it.
const FUEL: u64 = 10_000_000;

pub struct Template(Environment<'static>);

impl Template {
    pub fn new(source: String) -> Result<Self> {
        let mut jinja = Environment::new();
        jinja.set_syntax(
            SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(faulty)?,
        );
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", |value: Serde<Value>, _: Kwargs| spaced_json(&value));
        jinja.add_function("raise_exception", |message: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_template_owned("chat", source).map_err(faulty)?;
        Ok(Self(jinja))
    }

    pub fn render(&self, variables: &Value) -> Result<String> {
        self.0.get_template("chat").and_then(|template| template.render(Serde(variables))).map_err(faulty)
    }
}

fn faulty(cause: minijinja::Error) -> Error {
    unusable(format!("the chat template failed: {cause}"))
}

/// JSON as Python writes it, which is what models were trained on.
pub fn spaced_json(value: &Value) -> String {
    let mut bytes = Vec::new();
    // Writing a `Value` to memory cannot fail.
    let _ = value.serialize(&mut Serializer::with_formatter(&mut bytes, Spaced));
    String::from_utf8_lossy(&bytes).into_owned()
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
