//! The program's functions as tools.

use futures::FutureExt;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::callback::{Callback, answer};
use crate::{BoxError, Context};

/// A function of this program that the model can call.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[must_use]
pub struct Function {
    name: String,
    description: String,
    #[schemars(with = "Map<String, Value>")]
    parameters: Value,
    #[serde(rename = "function")]
    #[schemars(with = "String")]
    pub(crate) callback: Callback,
    #[serde(skip_serializing_if = "Option::is_none")]
    confirm: Option<bool>,
}

impl Function {
    /// The arguments are a struct, whose schema and doc comments the model sees, or `()` for none.
    ///
    /// `run` returns any value that serialises. The model sees the message of an error or a panic. Calls can
    /// overlap, and a cancel drops the future.
    pub fn new<A, R, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
    {
        let schema = schema_of::<A>();
        let is_unit = schema["type"] == "null";
        let callback = Callback::new(move |params, context| {
            let arguments = if is_unit { &Value::Null } else { &params["arguments"] };
            let running = A::deserialize(arguments).map(|arguments| run(arguments, context));
            async move {
                let value = running.map_err(|cause| format!("the arguments are not valid: {cause}"))?.await?;
                answer("value", value)
            }
            .boxed()
        });
        let parameters = if is_unit { json!({"type": "object", "properties": {}}) } else { schema };
        Self { name: name.into(), description: description.into(), parameters, callback, confirm: None }
    }

    /// Shows the model this JSON Schema in place of the one of the arguments' type, which can then be a [`Value`].
    pub fn parameters(self, schema: Value) -> Self {
        Self { parameters: schema, ..self }
    }

    /// With `false`, it runs without asking the permission handler, unless a rule or hook asks.
    pub fn confirm(self, confirm: bool) -> Self {
        Self { confirm: Some(confirm), ..self }
    }
}

/// With nested types in place, since many models and servers don't follow `$ref`.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
