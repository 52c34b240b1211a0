//! A conversation, written as the model's prompt.

mod prompted;
mod template;

use mm_model::{Message, Part, Request, ToolSpec};
use serde_json::{Value, json};

use self::template::Template;
use crate::checkpoint::ChatFormat;
use crate::error::{Result, unusable};
use crate::tokenizer::Tokenizer;

pub const CALL_START: &str = "<tool_call>";
pub const CALL_END: &str = "</tool_call>";

/// A [`Request`] that another thread can hold.
pub struct Conversation {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    required_tool: Option<String>,
}

impl Conversation {
    /// The tool that the reply must call.
    pub fn required(&self) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| Some(&tool.name) == self.required_tool.as_ref())
    }
}

impl From<Request<'_>> for Conversation {
    fn from(request: Request) -> Self {
        Self {
            system: request.system.to_owned(),
            messages: request.messages.to_vec(),
            tools: request.tools.to_vec(),
            required_tool: request.required_tool.map(str::to_owned),
        }
    }
}

/// How a model hears of tools and calls them.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Its template lists the tools. Each call is an object between its own pair of tags.
    Native,
    /// We list the tools in the system prompt. One pair of tags holds a list of calls.
    Prompted,
}

pub struct Chat {
    pub dialect: Dialect,
    template: Template,
    bos: String,
    eos: String,
}

impl Chat {
    pub fn new(format: &ChatFormat) -> Result<Self> {
        let source = format.template.clone();
        let source =
            source.ok_or_else(|| unusable("it has no chat template; take the model's Instruct version"))?;
        let is_native = source.contains("tools") && source.contains(CALL_START);
        Ok(Self {
            dialect: if is_native { Dialect::Native } else { Dialect::Prompted },
            template: Template::new(source)?,
            bos: format.bos.clone(),
            eos: format.eos.clone(),
        })
    }

    /// The tools that the model knows of, and so may choose from.
    pub fn offered<'a>(&self, tools: &'a [ToolSpec]) -> Vec<&'a ToolSpec> {
        match self.dialect {
            Dialect::Native => tools.iter().collect(),
            Dialect::Prompted => prompted::listed(tools),
        }
    }

    /// The prompt. Its only markers are the template's own.
    pub fn render(
        &self,
        conversation: &Conversation,
        thinking: Option<bool>,
        tokenizer: &Tokenizer,
    ) -> Result<String> {
        let mut variables = match self.dialect {
            Dialect::Native => native_variables(conversation),
            Dialect::Prompted => json!({"messages": prompted::messages(conversation)}),
        };
        quote(&mut variables, tokenizer);
        variables["bos_token"] = json!(self.bos);
        variables["eos_token"] = json!(self.eos);
        variables["add_generation_prompt"] = json!(true);
        if let Some(thinking) = thinking {
            variables["enable_thinking"] = json!(thinking);
        }
        self.template.render(&variables)
    }
}

fn native_variables(conversation: &Conversation) -> Value {
    let Conversation { system, messages, tools, .. } = conversation;
    let system = (!system.is_empty()).then(|| turn("system", system));
    let messages = messages.iter().map(|message| match message {
        Message::User(parts) => turn("user", &Part::join(parts)),
        Message::Tool(result) => turn("tool", &Part::join(&result.content)),
        Message::Assistant(reply) => {
            let mut turn = turn("assistant", &reply.text);
            turn["reasoning_content"] = json!(reply.thought);
            if !reply.calls.is_empty() {
                let calls =
                    reply.calls.iter().map(|call| json!({"name": call.name, "arguments": call.arguments}));
                turn["tool_calls"] = calls.map(function).collect();
            }
            turn
        }
    });
    let mut variables = json!({"messages": system.into_iter().chain(messages).collect::<Value>()});
    if !tools.is_empty() {
        variables["tools"] = tools.iter().map(|tool| function(json!(tool))).collect();
    }
    variables
}

fn turn(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

fn function(details: Value) -> Value {
    json!({"type": "function", "function": details})
}

/// Quotes every string in `value`, keys too.
fn quote(value: &mut Value, tokenizer: &Tokenizer) {
    match value {
        Value::String(text) => *text = tokenizer.quote(text),
        Value::Array(items) => items.iter_mut().for_each(|item| quote(item, tokenizer)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| quote(member, tokenizer));
            *members =
                std::mem::take(members).into_iter().map(|(key, v)| (tokenizer.quote(&key), v)).collect();
        }
        _ => {}
    }
}
