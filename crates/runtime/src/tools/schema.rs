//! JSON Schemas for arguments and answers.

use serde_json::{Map, Value, json};

const MAX_FAULTS: usize = 5;
const MAX_FAULT_CHARS: usize = 300;

/// A compiled schema. It resolves no reference outside itself.
pub(crate) struct Schema(jsonschema::Validator);

impl Schema {
    pub fn new(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema)
            .map(Self)
            .map_err(|error| format!("not a valid JSON Schema: {error}"))
    }

    /// The first few faults, in words that a model can act on.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let describe = |fault: jsonschema::ValidationError| {
            let whole = fault.to_string();
            let cause = if whole.len() > MAX_FAULT_CHARS { fault.masked().to_string() } else { whole };
            match fault.instance_path().as_str() {
                "" => cause,
                path => format!("{path}: {cause}"),
            }
        };
        let faults: Vec<_> = self.0.iter_errors(value).take(MAX_FAULTS).map(describe).collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

/// Adds the two keys without which providers refuse a tool.
pub(crate) fn object_schema(mut schema: Map<String, Value>) -> Value {
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}
