//! Typed answers. The model gives one by calling a tool, which every API and the embedded model can hold to a
//! schema, and which leaves it free to call other tools first.

use std::sync::Arc;

use mm_agent_file::ANSWER_TOOL;
use mm_model::{Part, ToolCall, ToolResult, ToolSpec};
use serde_json::{Value, json};

use crate::Error;
use crate::history::{Entry, History};
use crate::tools::{Schema, Toolbox};

const MAX_TRIES: usize = 3;

pub(crate) struct TypedAnswer {
    schema: Schema,
    spec: ToolSpec,
    /// A tool's arguments are an object, so any other answer travels as `{"value": …}`.
    wrapped: bool,
    failures: usize,
    pub value: Option<Value>,
}

impl TypedAnswer {
    pub fn new(schema: Value) -> Result<Self, Error> {
        let compiled =
            Schema::new(&schema).map_err(|cause| Error::Request(format!("the output schema: {cause}")))?;
        let wrapped = schema["type"] != "object";
        let spec = ToolSpec {
            name: ANSWER_TOOL.into(),
            description: "Give your final answer. Call this once, after any other tools that you need."
                .into(),
            parameters: if wrapped { wrap(schema) } else { schema },
        };
        Ok(Self { schema: compiled, spec, wrapped, failures: 0, value: None })
    }

    /// Adds the answer's tool, and names it if the model has no other choice left.
    pub fn offer(&self, tools: &mut Arc<Toolbox>) -> Option<&'static str> {
        let required = tools.specs.is_empty() || self.failures > 0;
        Arc::make_mut(tools).specs.push(self.spec.clone());
        required.then_some(ANSWER_TOOL)
    }

    /// Takes the answer out of the latest reply's calls or text. False means that the model must go on.
    pub fn take_from(&mut self, calls: &mut Vec<ToolCall>, history: &mut History) -> Result<bool, Error> {
        self.value = None;
        let mut fault = None;
        if calls.is_empty() {
            let given = json_in(history.last_text()).ok_or_else(|| "the reply is text, not JSON".to_owned());
            fault = given.and_then(|value| self.accept(value)).err();
            if let Some(fault) = &fault {
                history.push(Entry::Note(format!("Give your answer by calling {ANSWER_TOOL}; {fault}.")));
            }
        }
        let answers: Vec<_> = calls.extract_if(.., |call| call.name == ANSWER_TOOL).collect();
        for mut call in answers {
            let verdict = if !calls.is_empty() {
                Err("answer once you have the results of your other calls".to_owned())
            } else {
                let value = if self.wrapped { call.arguments["value"].take() } else { call.arguments };
                let verdict = call.malformed.map_or_else(|| self.accept(value), Err);
                fault = verdict.clone().err();
                verdict
            };
            let is_error = verdict.is_err();
            let text = verdict.map_or_else(|fault| format!("Not accepted: {fault}"), |()| "Accepted.".into());
            history.push(Entry::Result(ToolResult {
                call_id: call.id,
                content: vec![Part::Text(text)],
                is_error,
            }));
        }
        if let Some(fault) = fault.filter(|_| self.value.is_none()) {
            self.failures += 1;
            if self.failures == MAX_TRIES {
                return Err(Error::Output(format!("{fault} (after {MAX_TRIES} tries)")));
            }
        }
        Ok(self.value.is_some())
    }

    fn accept(&mut self, value: Value) -> Result<(), String> {
        self.schema.check(&value)?;
        self.value = Some(value);
        Ok(())
    }
}

/// Nests a schema under `value`, and points its references to itself at the new place.
fn wrap(mut schema: Value) -> Value {
    fn repoint(schema: &mut Value) {
        match schema {
            Value::Object(map) => {
                if let Some(Value::String(target)) = map.get_mut("$ref")
                    && (target == "#" || target.starts_with("#/"))
                    && !target.starts_with("#/$defs/")
                {
                    target.replace_range(..1, "#/properties/value");
                }
                map.values_mut().for_each(repoint);
            }
            Value::Array(items) => items.iter_mut().for_each(repoint),
            _ => {}
        }
    }
    repoint(&mut schema);
    let mut outer = json!({"type": "object", "required": ["value"]});
    for key in ["$defs", "$schema"] {
        if let Some(moved) = schema.as_object_mut().and_then(|inner| inner.shift_remove(key)) {
            outer[key] = moved;
        }
    }
    outer["properties"] = json!({"value": schema});
    outer
}

/// The JSON that a reply consists of, with or without a Markdown fence.
fn json_in(text: &str) -> Option<Value> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    serde_json::from_str(fenced.map_or(text, |inner| inner.trim_start_matches("json"))).ok()
}
