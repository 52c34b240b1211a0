//! What depending on the crate brings: its dependencies, and the types of a definition.

use std::collections::BTreeSet;
use std::process::Command;

use minime::{Definition, Error};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::support::{Scratch, mm};

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_feature_compiles_only_what_it_needs() {
    let heavy = |features: &str| {
        let tree = "tree --offline --package mini-me --edges no-dev --prefix none --features";
        let tree = stdout_of(Command::new(env!("CARGO")).args(tree.split(' ')).arg(features));
        let mut names = vec!["mm-runtime", "mm-embedded", "rustls", "aws-lc-sys", "openssl-sys"];
        names.retain(|name| tree.lines().any(|line| line.split(' ').next() == Some(name)));
        names
    };
    assert_eq!(heavy(""), [""; 0]);
    assert_eq!(heavy("remote"), ["rustls"]);
    assert_eq!(heavy("in-process"), ["mm-runtime", "rustls"]);
    assert_eq!(heavy("embedded"), ["mm-runtime", "mm-embedded", "rustls"]);
}

/// Every place in a definition with what can stand there, such as `.limits.steps: "integer"`.
fn places(root: &Value, schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    // A called agent repeats the whole; one level shows that it does.
    if path.matches(".agents").count() > 1 {
        return;
    }
    if let Some(reference) = schema["$ref"].as_str() {
        places(root, root.pointer(&reference[1..]).unwrap(), path, found);
    }
    let list = |key: &str| match &schema[key] {
        Value::Array(items) => items.clone(),
        Value::Null => Vec::new(),
        single => vec![single.clone()],
    };
    let leaves =
        ["type", "enum", "const"].into_iter().flat_map(list).filter(|leaf| leaf != "null" && !leaf.is_null());
    found.extend(leaves.map(|leaf| format!("{path}: {leaf}")));
    for (key, step) in [("anyOf", ""), ("oneOf", ""), ("items", "[]"), ("additionalProperties", ".*")] {
        list(key).iter().for_each(|inner| places(root, inner, &format!("{path}{step}"), found));
    }
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        places(root, inner, &format!("{path}.{key}"), found);
    }
}

#[test]
fn the_definition_has_not_drifted_from_the_runtime() {
    let theirs = serde_json::from_str(&stdout_of(Command::new(mm()).arg("-schema"))).unwrap();
    let ours =
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Definition>();
    let [theirs, ours] = [theirs, ours.to_value()].map(|schema| {
        let mut found = BTreeSet::new();
        places(&schema, &schema, "", &mut found);
        found
    });
    assert!(theirs.contains(r#".hooks.pre_tool_use[].timeout: "number""#), "{theirs:#?}");
    let (lacking, extra) = (&theirs - &ours, &ours - &theirs);
    assert!(lacking.is_empty() && extra.is_empty(), "the client lacks {lacking:#?}, and mm lacks {extra:#?}");
}

#[tokio::test]
async fn a_second_definition_never_replaces_the_first() {
    let scratch = Scratch::new(json!([]));
    let start = scratch.start(Definition::new().deny("shell")).definition(Definition::new().system("Hi"));
    assert!(matches!(start.await, Err(Error::Config(why)) if why.contains("two definitions")));

    let agent = scratch.start(Definition::new()).await.unwrap();
    let open = agent.new_session().definition(Definition::new().deny("shell")).definition(Definition::new());
    assert!(matches!(open.await, Err(Error::Config(why)) if why.contains("two definitions")));
    agent.close().await;
}
