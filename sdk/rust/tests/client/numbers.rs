//! Integers arrive exactly, or fail.

use std::collections::HashMap;

use minime::{Definition, Error, Function, Hook, HookEvent, HookInput, HookOutput, Prompt};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::support::{Scratch, call};

/// No `f64` holds these.
fn huge() -> Value {
    json!({"id": (1_u64 << 53) + 1, "low": i64::MIN + 1, "high": u64::MAX})
}

#[tokio::test]
async fn they_pass_through_a_hook_and_a_function() {
    let scratch = Scratch::new(json!([call("mirror", huge()), {"echo": "input"}]));
    let mirror = Function::new("mirror", "Mirrors.", async |arguments: Map<String, Value>, _| Ok(arguments));
    let rewrite =
        Hook::new(async |input: HookInput, _| Ok(HookOutput::pass().updated_input(input.tool_input)));
    let definition = Definition::new().tool(mirror).hook(HookEvent::PreToolUse, rewrite);
    let agent = scratch.start(definition).await.unwrap();

    let reply = agent.run("Go").await.unwrap();
    assert_eq!(reply.text, huge().to_string());
    assert_eq!(reply.tool_calls[0].arguments, huge());
    agent.close().await;
}

#[tokio::test]
async fn a_result_keeps_its_digits_beyond_64_bits() {
    let scratch = Scratch::new(json!([call("count", json!({})), {"echo": "input"}]));
    let count = Function::new("count", "Counts.", async |(), _| {
        Ok((u128::MAX, RawValue::from_string("[\n123456789012345678901234567890\n]".into())?, 0.1_f32))
    });
    let agent = scratch.start(Definition::new().tool(count)).await.unwrap();
    let text = agent.run("Go").await.unwrap().text;
    for digits in [&u128::MAX.to_string(), "123456789012345678901234567890", "0.1]"] {
        assert!(text.contains(digits), "{text}");
    }
    agent.close().await;
}

#[tokio::test]
async fn a_typed_answer_holds_them_or_fails() {
    let scratch = Scratch::new(json!([call("final_answer", huge())]));
    let agent = scratch.start(Definition::new()).await.unwrap();
    let reply = agent.run(Prompt::new("Go").output::<HashMap<String, i128>>()).await.unwrap();
    assert_eq!(json!(reply.output), huge());

    let error = agent.run(Prompt::new("Go").output::<HashMap<String, i64>>()).await.unwrap_err();
    assert!(
        matches!(&error, Error::Output { message, .. } if message.contains(&u64::MAX.to_string())),
        "{error}"
    );
    agent.close().await;
}
