//! `${VAR}` in `model`, `mcp` and `store`.

use serde_json::Value;

use crate::{Env, Error, Place};

/// Expands variables, and remembers which of them held secrets.
pub(crate) struct Variables<'a> {
    pub env: &'a Env,
    pub secrets: Vec<String>,
}

impl Variables<'_> {
    pub fn expand(&self, text: &mut String, place: &Place) -> Result<(), Error> {
        self.replace(text, place).map(drop)
    }

    pub fn expand_secret(&mut self, text: &mut String, place: &Place) -> Result<(), Error> {
        let names = self.replace(text, place)?;
        self.secrets.extend(names);
        Ok(())
    }

    pub fn expand_json(&self, value: &mut Value, place: &Place) -> Result<(), Error> {
        match value {
            Value::String(text) => self.expand(text, place),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.expand_json(item, place)),
            Value::Object(map) => map.values_mut().try_for_each(|item| self.expand_json(item, place)),
            _ => Ok(()),
        }
    }

    /// Returns the names that it used. `$${` stands for a literal `${`.
    fn replace(&self, text: &mut String, place: &Place) -> Result<Vec<String>, Error> {
        let (mut expanded, mut names) = (String::new(), Vec::new());
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let (name, after) =
                after.split_once('}').ok_or_else(|| place.error("`${` has no closing `}`"))?;
            let unset = || place.error(format!("the environment variable {name} is not set"));
            match name {
                "MM_AGENT_DIR" => expanded.push_str(&place.dir().to_string_lossy()),
                _ => expanded.push_str(self.env.get(name).ok_or_else(unset)?),
            }
            names.push(name.to_owned());
            rest = after;
        }
        *text = expanded + rest;
        Ok(names)
    }
}
