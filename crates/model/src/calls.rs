//! Tool calls, put together from whatever pieces a server sends and judged once the stream ends.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::json::{check_integers, mend_surrogates};
use crate::text::excerpt;
use crate::{Finish, ToolCall};

/// A piece of a call. A field that the server left out is empty.
#[derive(Default)]
pub struct Fragment<'a> {
    pub index: Option<u64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

/// The calls of one reply so far.
#[derive(Default)]
pub struct Calls {
    drafts: Vec<Draft>,
}

#[derive(Default)]
struct Draft {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl Draft {
    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Whether `next`, which has this call's index or none, starts another call.
    fn is_followed_by(&self, next: &Fragment) -> bool {
        if !next.id.is_empty() && !self.id.is_empty() {
            // Some servers give each piece an id of its own.
            return !next.name.is_empty() || self.is_whole();
        }
        // A name may come in pieces too. A server that gave this call an id would give the next one too.
        let may_be_more_name = !self.id.is_empty() && self.arguments.is_empty();
        if next.name.is_empty() || self.name.is_empty() || may_be_more_name {
            return false;
        }
        // Some servers repeat the name in each piece.
        next.name != self.name || (next.arguments.trim_start().starts_with('{') && self.is_whole())
    }
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    /// Takes a piece, and returns the position of the call that it belongs to.
    pub fn add(&mut self, fragment: &Fragment) -> usize {
        let position = self.owner(fragment).unwrap_or_else(|| {
            self.drafts.push(Draft { index: fragment.index, ..Draft::default() });
            self.drafts.len() - 1
        });
        let draft = &mut self.drafts[position];
        if draft.id.is_empty() {
            draft.id.push_str(fragment.id);
        }
        if draft.name != fragment.name {
            draft.name.push_str(fragment.name);
        }
        draft.arguments.push_str(fragment.arguments);
        position
    }

    fn owner(&self, fragment: &Fragment) -> Option<usize> {
        let in_place = |draft: &Draft| fragment.index.is_none() || draft.index == fragment.index;
        let same_id = |draft: &Draft| {
            draft.id == fragment.id
                && (fragment.name.is_empty() || draft.name.is_empty() || draft.name == fragment.name)
        };
        if !fragment.id.is_empty()
            && let Some(position) = self.drafts.iter().rposition(|draft| in_place(draft) && same_id(draft))
        {
            return Some(position);
        }
        match self.drafts.iter().rposition(in_place) {
            Some(position) => (!self.drafts[position].is_followed_by(fragment)).then_some(position),
            // Some servers count pieces, not calls.
            None if fragment.name.is_empty() && fragment.id.is_empty() => self.drafts.len().checked_sub(1),
            None => None,
        }
    }

    /// The finished calls, in the order of their positions, each with an id of its own.
    pub fn finish(self, finish: Finish) -> Vec<ToolCall> {
        let count = self.drafts.len();
        let mut calls: Vec<ToolCall> = Vec::with_capacity(count);
        for Draft { id, name, arguments, .. } in self.drafts {
            let usable = !id.is_empty() && calls.iter().all(|call| call.id != id);
            let cut_off = finish == Finish::Length && calls.len() + 1 == count;
            calls.push(judge(if usable { id } else { ToolCall::new_id() }, name, &arguments, cut_off));
        }
        calls
    }
}

/// Arguments as text, from a server that may have sent them as an object.
pub fn arguments_text(arguments: &Value) -> Cow<'_, str> {
    match arguments {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// A call from the text of its arguments. `cut_off` says that the token limit fell within or just after it.
pub fn judge(id: String, name: String, text: &str, cut_off: bool) -> ToolCall {
    let verdict = match read_arguments(&mend_surrogates(text)) {
        _ if name.is_empty() => Err("the call names no tool".to_owned()),
        Ok(Some(arguments)) => check_arguments(text).map(|()| arguments),
        _ if cut_off => Err("the arguments were cut off at the reply's token limit".to_owned()),
        Ok(None) => Ok(Map::new()),
        Err(cause) => Err(format!("the arguments are not a JSON object ({cause}): {}", excerpt(text, 200))),
    };
    let malformed = verdict.as_ref().err().cloned();
    ToolCall { id, name, arguments: Value::Object(verdict.unwrap_or_default()), malformed }
}

fn check_arguments(text: &str) -> Result<(), String> {
    check_integers(&serde_json::from_str::<String>(text).map_or(Cow::Borrowed(text), Cow::Owned))
}

/// Also takes an object that is encoded twice, sent twice, or sent beside an empty one.
fn read_arguments(text: &str) -> Result<Option<Map<String, Value>>, String> {
    let mut found: Option<Map<String, Value>> = None;
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        let object = match value.map_err(|cause| cause.to_string())? {
            Value::Null => continue,
            Value::Object(object) => object,
            Value::String(inner) => serde_json::from_str(&inner).map_err(|_| "found a string")?,
            _ => return Err("found another kind of value".to_owned()),
        };
        match &found {
            Some(first) if object.is_empty() || *first == object => {}
            Some(first) if !first.is_empty() => return Err("found several objects".to_owned()),
            _ => found = Some(object),
        }
    }
    Ok(found)
}
