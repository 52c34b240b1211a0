//! JSON Schemas for arguments and answers.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value, json};

const MAX_FAULTS: usize = 5;
const MAX_FAULT_CHARS: usize = 300;

/// A compiled schema. It resolves no reference outside itself.
pub(crate) struct Schema(jsonschema::Validator);

impl Schema {
    /// Holds values to `format` too, since the program that reads them will.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let compiled = jsonschema::options().should_validate_formats(true).build(schema);
        compiled.map(Self).map_err(|error| format!("not a valid JSON Schema: {error}"))
    }

    /// For a schema that its owner checks again, and may read more loosely than we would.
    pub fn lenient(schema: &Value) -> Option<Self> {
        jsonschema::options().should_validate_formats(false).build(schema).ok().map(Self)
    }

    /// Gives the first few faults, in words that a model can act on.
    pub fn check(&self, value: &mut Value) -> Result<(), String> {
        write_integers_plainly(value);
        let faults: Vec<_> =
            self.0.iter_errors(value).take(MAX_FAULTS).map(|fault| describe(&fault)).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

/// `3.0` is an integer to JSON Schema, but not to Go, Rust or a shell.
fn write_integers_plainly(value: &mut Value) {
    const EXACT_BELOW: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Array(items) => items.iter_mut().for_each(write_integers_plainly),
        Value::Object(map) => map.values_mut().for_each(write_integers_plainly),
        _ => {
            if let Some(whole) =
                value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < EXACT_BELOW)
            {
                *value = (whole as i64).into();
            }
        }
    }
}

fn describe(fault: &ValidationError) -> String {
    let path = fault.instance_path().as_str();
    // "Not valid under any of the schemas" says nothing; the branch that got furthest says what to mend.
    if let ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } =
        fault.kind()
    {
        let reach = |inner: &&ValidationError| {
            (inner.instance_path().as_str().len(), !matches!(inner.kind(), ValidationErrorKind::Type { .. }))
        };
        if let Some(furthest) = context.iter().flatten().rev().max_by_key(reach) {
            return describe(furthest);
        }
    }
    let whole = fault.to_string();
    let cause = if whole.len() > MAX_FAULT_CHARS { fault.masked().to_string() } else { whole };
    if path.is_empty() { cause } else { format!("{path}: {cause}") }
}

/// Adds the two keys without which providers refuse a tool.
pub(crate) fn object_schema(mut schema: Map<String, Value>) -> Value {
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}
