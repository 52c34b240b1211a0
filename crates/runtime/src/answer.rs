//! Typed answers. The model gives one by calling a tool, which every API and the embedded model can hold to a
//! schema, and which leaves it free to call other tools first.

use std::sync::Arc;

use mm_agent_file::ANSWER_TOOL;
use mm_model::{Part, ToolCall, ToolResult, ToolSpec};
use serde_json::{Value, json};

use crate::Error;
use crate::history::{Entry, History};
use crate::tools::{Schema, Toolbox, portable};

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
            parameters: portable(if wrapped { wrap(schema) } else { schema }),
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
        let answers: Vec<_> = calls.extract_if(.., |call| call.name == ANSWER_TOOL).collect();
        if !calls.is_empty() {
            answers.iter().for_each(|call| {
                reply_to(call, Err("answer once you have your other calls' results"), history)
            });
            return Ok(false);
        }
        let judged =
            if answers.is_empty() { self.judge_text(history) } else { self.judge_calls(&answers, history) };
        match judged {
            Ok(value) => self.value = Some(value),
            Err(_) if self.failures + 1 < MAX_TRIES => self.failures += 1,
            Err(fault) => return Err(Error::Output(format!("{fault} (after {MAX_TRIES} tries)"))),
        }
        Ok(self.value.is_some())
    }

    fn judge_text(&self, history: &mut History) -> Result<Value, String> {
        json_in(history.last_text()).and_then(|value| self.judge(value)).inspect_err(|fault| {
            history.push(Entry::Note(format!("Give your answer by calling {ANSWER_TOOL}; {fault}.")));
        })
    }

    /// The last valid answer, or else the last fault.
    fn judge_calls(&self, calls: &[ToolCall], history: &mut History) -> Result<Value, String> {
        let judged = calls.iter().map(|call| {
            // A model that forgets the wrapper must not be read as having answered null.
            let value = call.arguments.get("value").filter(|_| self.wrapped).unwrap_or(&call.arguments);
            let judged = call.malformed.clone().map_or_else(|| self.judge(value.clone()), Err);
            reply_to(call, judged.as_ref().map(drop).map_err(String::as_str), history);
            judged
        });
        judged.max_by_key(Result::is_ok).unwrap_or_else(|| Err("there is no answer".into()))
    }

    fn judge(&self, mut value: Value) -> Result<Value, String> {
        self.schema.check(&mut value).map(|()| value)
    }
}

fn reply_to(call: &ToolCall, verdict: Result<(), &str>, history: &mut History) {
    let text = verdict.map_or_else(|fault| format!("Not accepted: {fault}"), |()| "Accepted.".into());
    let (call_id, content) = (call.id.clone(), vec![Part::Text(text)]);
    history.push(Entry::Result(ToolResult { call_id, content, is_error: verdict.is_err() }));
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
fn json_in(text: &str) -> Result<Value, String> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let json = fenced.map_or(text, |inner| inner.trim_start_matches("json"));
    let value = serde_json::from_str(json).map_err(|_| "the reply is text, not JSON")?;
    mm_model::json::check_integers(json).map(|()| value)
}
