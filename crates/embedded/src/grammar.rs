//! Holds a tool call to the tools' names and schemas, token by token.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory, TokenParser};
use mm_model::ToolSpec;
use serde_json::{Value, json};

use crate::chat::{CALL_END, Dialect};
use crate::error::{Result, failed};
use crate::tokenizer::{Token, Tokenizer};

/// How many calls may follow the first in a list. A small model can repeat one without end.
const MORE_CALLS: usize = 7;

pub struct Grammars(ParserFactory);

impl Grammars {
    pub fn new(tokenizer: Arc<Tokenizer>, stop: Token) -> Result<Self> {
        let control = |token| [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<{token}>").as_bytes()].concat();
        let words: Vec<_> = (tokenizer.spellings().iter().enumerate())
            .map(|(token, spelling)| if spelling.is_empty() { control(token) } else { spelling.clone() })
            .collect();
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, stop), &words);
        let tokens: TokEnv = Arc::new(Tokens { trie, tokenizer });
        let mut factory = ParserFactory::new(&tokens, Default::default(), &[]).map_err(failed)?;
        factory.quiet();
        Ok(Self(factory))
    }

    /// What may follow the opening tag. `single` allows one call only.
    pub fn calls(&self, tools: &[&ToolSpec], dialect: Dialect, single: bool) -> Result<Matcher> {
        let start = match (dialect, single) {
            (Dialect::Native, _) => r#""\n" call "\n""#.to_owned(),
            (Dialect::Prompted, true) => format!(r#""[" call "]{CALL_END}""#),
            (Dialect::Prompted, false) => format!(r#""[" call (", " call){{0,{MORE_CALLS}}} "]{CALL_END}""#),
        };
        let parser = |schemas: &[String]| {
            let calls = tools.iter().zip(schemas).map(|(tool, schema)| {
                let head = format!(r#"{{"name": {}, "arguments": "#, json!(tool.name));
                format!(r#"{} {schema} "}}""#, json!(head))
            });
            self.parser(format!("start: {start}\ncall: {}", calls.collect::<Vec<_>>().join(" | ")))
        };
        let mut schemas: Vec<_> = tools.iter().map(|tool| rule(&tool.parameters)).collect();
        let parser = parser(&schemas).or_else(|_| {
            // A schema that has no grammar must not cost the others theirs. The runtime still validates.
            for schema in schemas.iter_mut().filter(|schema| self.parser(format!("start: {schema}")).is_err())
            {
                *schema = rule(&json!({"type": "object"}));
            }
            parser(&schemas)
        });
        Ok(Matcher::new(Ok(parser?)))
    }

    fn parser(&self, lark: String) -> Result<TokenParser> {
        self.0.create_parser(TopLevelGrammar::from_lark(lark)).map_err(failed)
    }
}

/// Spacing is fixed, so that a model cannot wander off in white space and its call reads back the same.
fn rule(schema: &Value) -> String {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({"type": "object"}) };
    if !schema.to_string().contains(r#""allOf""#) {
        close(&mut schema);
    }
    schema["x-guidance"] = json!({
        "item_separator": ", ",
        "key_separator": ": ",
        "whitespace_flexible": false,
        "coerce_one_of": true,
        "lenient": true,
    });
    format!("%json {schema}")
}

/// Forbids unlisted properties where the schema is silent on them, since small models invent them.
fn close(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let is_composed = ["anyOf", "oneOf", "$ref"].iter().any(|&keyword| keywords.contains_key(keyword));
    if keywords.contains_key("properties") && !is_composed {
        keywords.entry("additionalProperties").or_insert(json!(false));
    }
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(close)
            }
            ("items", item) => close(item),
            _ => {}
        }
    }
}

struct Tokens {
    trie: TokTrie,
    tokenizer: Arc<Tokenizer>,
}

impl TokenizerEnv for Tokens {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        let tokens = str::from_utf8(bytes).ok().and_then(|text| self.tokenizer.encode_plain(text).ok());
        tokens.unwrap_or_else(|| self.trie.greedy_tokenize(bytes))
    }
}
