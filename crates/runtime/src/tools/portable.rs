//! A tool's schema in a form that every provider takes. One that a provider refuses fails each request, whichever
//! tool the model wants. The form may allow more, so arguments are checked against the original.

use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

pub(crate) fn portable(mut schema: Value) -> Value {
    flatten_root(&mut schema);
    give_arrays_items(&mut schema);
    schema
}

/// Anthropic and OpenAI take no combinator at the root. Its branches' properties move up, and it is told in words.
fn flatten_root(schema: &mut Value) {
    for combinator in COMBINATORS {
        if schema.get(combinator).is_none() {
            continue;
        }
        keep_references_into(combinator, schema);
        let branches =
            schema.as_object_mut().and_then(|root| root.shift_remove(combinator)).unwrap_or_default();
        let mut offered: Map<String, Value> = Map::new();
        for branch in branches.as_array().into_iter().flatten() {
            let named = branch["$ref"].as_str().and_then(|target| schema.pointer(target.strip_prefix('#')?));
            for (name, property) in named.unwrap_or(branch)["properties"].as_object().into_iter().flatten() {
                let known = offered.entry(name).or_insert_with(|| property.clone());
                if known != property {
                    *known = json!({"anyOf": [known.take(), property]});
                }
            }
        }
        offered.extend(schema["properties"].as_object().cloned().unwrap_or_default());
        schema["properties"] = offered.into();
        let said = schema["description"].as_str().unwrap_or_default();
        schema["description"] =
            format!("{said} It must also fit {}", json!({combinator: branches})).trim().into();
    }
    if let Some(root) = schema.as_object_mut().filter(|root| !root.contains_key("properties")) {
        root.insert("properties".into(), json!({}));
        root.entry("additionalProperties").or_insert(true.into());
    }
}

/// References into a root combinator lead to a copy of it under `$defs` from now on.
fn keep_references_into(combinator: &str, schema: &mut Value) {
    let (old, new) = (format!(r##""#/{combinator}/"##), format!(r##""#/$defs/{combinator}/{combinator}/"##));
    let text = schema.to_string();
    if let Some(Ok(repointed)) = text.contains(&old).then(|| serde_json::from_str(&text.replace(&old, &new)))
    {
        *schema = repointed;
        let mut definitions = schema["$defs"].as_object().cloned().unwrap_or_default();
        definitions.insert(combinator.into(), json!({combinator: schema[combinator]}));
        schema["$defs"] = definitions.into();
    }
}

/// OpenAI and Gemini want one schema under each array's `items`, a tuple's too.
fn give_arrays_items(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if let Some(tuple) = keywords.get("items").filter(|items| items.is_array()).cloned() {
        keywords.retain(|keyword, _| keyword != "items" && keyword != "additionalItems");
        keywords.insert("prefixItems".into(), tuple);
    }
    let kinds = keywords
        .get("type")
        .map_or(&[][..], |kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
    if kinds.contains(&"array".into()) && !keywords.contains_key("items") {
        let items = keywords.get("prefixItems").map_or(json!({}), |tuple| json!({"anyOf": tuple}));
        keywords.insert("items".into(), items);
    }
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(give_arrays_items);
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(list)) => {
                list.iter_mut().for_each(give_arrays_items);
            }
            ("items" | "additionalProperties", inner) => give_arrays_items(inner),
            _ => {}
        }
    }
}
