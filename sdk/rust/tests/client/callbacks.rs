use std::sync::{Arc, OnceLock};

use minime::{
    Agent, BoxError, BuiltIn, Definition, Function, Hook, HookEvent, HookOutput, Session, StopReason,
    ToolStatus,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use crate::support::{Scratch, call, soon};

#[derive(Deserialize, JsonSchema)]
struct Pair {
    a: u8,
    b: u8,
}

fn add() -> Function {
    Function::new("add", "Adds.", async |Pair { a, b }, _| Ok(u16::from(a) + u16::from(b)))
}

#[tokio::test]
async fn arguments_are_held_to_their_type() {
    let calls =
        [json!({"a": 300, "b": 1}), json!({"a": 200, "b": 100})].map(|arguments| call("add", arguments));
    let scratch = Scratch::new(json!([calls[0], calls[1], call("now", json!({})), {"text": "Done"}]));
    let now = Function::new("now", "Tells the time.", async |(), _| Ok("noon"));
    let agent = scratch.start(Definition::new().tool(add()).tool(now)).await.unwrap();

    let calls = agent.run("Go").await.unwrap().tool_calls;
    assert_eq!(calls[0].status, ToolStatus::Failed);
    assert!(calls[0].output.contains("255"), "{}", calls[0].output);
    assert_eq!([&calls[1].output, &calls[2].output], ["300", "noon"]);
    agent.close().await;
}

#[tokio::test]
async fn the_model_reads_a_panic() {
    let scratch = Scratch::new(json!([call("crash", json!({})), {"echo": "input"}]));
    let crash =
        Function::new("crash", "Crashes.", async |(), _| -> Result<(), BoxError> { panic!("out of tea") });
    let agent = scratch.start(Definition::new().tool(crash)).await.unwrap();
    assert!(agent.run("Go").await.unwrap().text.contains("out of tea"));
    agent.close().await;
}

#[tokio::test]
async fn the_runtime_understands_each_hook_output() {
    let scratch = Scratch::new(json!([call("add", json!({"a": 1, "b": 1})), {"echo": "input"}]));
    let agent = scratch.start(Definition::new().tool(add())).on_permission(async |_, _| false).await.unwrap();
    let cases = [
        (HookOutput::allow().updated_input(json!({"a": 20, "b": 22})), false, "42", 0),
        (HookOutput::allow().additional_context("Mind the gap"), false, "Mind the gap", 0),
        (HookOutput::block("Not today"), true, "Not today", 0),
        (HookOutput::ask(), true, "Refused", 1),
        (HookOutput::pass(), true, "2", 0),
        (HookOutput::pass(), false, "Refused", 1),
    ];
    for (output, yolo, read_by_model, refused) in cases {
        let hook = Hook::new(move |_, _| std::future::ready(Ok(output.clone())));
        let definition =
            Definition { yolo: Some(yolo), ..Definition::new() }.hook(HookEvent::PreToolUse, hook);
        let reply = agent.new_session().definition(definition).await.unwrap().run("Go").await.unwrap();
        assert!(reply.text.contains(read_by_model) && reply.refused.len() == refused, "{reply:#?}");
    }
    agent.close().await;
}

#[tokio::test]
async fn a_hook_can_halt_the_turn() {
    let scratch = Scratch::new(json!([call("add", json!({"a": 1, "b": 1})), {"text": "Too late"}]));
    let halt = Hook::new(async |_, _| Ok(HookOutput::halt("Over budget")));
    let agent =
        scratch.start(Definition::new().tool(add()).hook(HookEvent::PostToolUse, halt)).await.unwrap();
    let reply = agent.run("Go").await.unwrap();
    assert_eq!((reply.stop_reason, reply.text.as_str()), (StopReason::Refusal, ""));
    assert!(reply.reason.unwrap().contains("Over budget"));
    agent.close().await;
}

#[tokio::test]
async fn dropping_a_run_drops_its_function() {
    let scratch = Scratch::new(json!([call("wait", json!({}))]));
    let (report, mut reports) = mpsc::unbounded_channel();
    let wait = Function::new("wait", "Waits.", move |(), context| {
        let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
        report.send((context, dropped)).unwrap();
        async move {
            let _alive = alive;
            std::future::pending::<Result<(), BoxError>>().await
        }
    });
    let agent = scratch.start(Definition::new().tool(wait)).await.unwrap();
    let (context, dropped) = tokio::select! {
        reply = agent.run("Go") => panic!("{reply:?}"),
        report = reports.recv() => report.unwrap(),
    };
    assert!(soon(dropped).await.is_err() && context.is_cancelled());
    agent.close().await;
}

#[tokio::test]
async fn reentry_is_seen_through_another_turn() {
    let when = |prompt: &str, name| json!({"when": prompt, "calls": [{"name": name, "arguments": {}}]});
    let scratch = Scratch::new(json!([when("Outer", "outer"), when("Inner", "inner"), {"echo": "input"}]));
    let handles = Arc::new(OnceLock::<(Agent, Session)>::new());
    let prompting = |name: &'static str| {
        let handles = handles.clone();
        Function::new(name, "Prompts.", move |(), _| {
            let (agent, session) = handles.get().unwrap().clone();
            async move {
                Ok(if name == "outer" { agent.run("Inner").await } else { session.run("Hi").await }?.text)
            }
        })
    };
    let agent =
        scratch.start(Definition::new().tool(prompting("outer")).tool(prompting("inner"))).await.unwrap();
    let session = agent.new_session().await.unwrap();
    handles.set((agent.clone(), session.clone())).unwrap();
    assert!(soon(session.run("Outer")).await.unwrap().text.contains("cannot prompt its own session"));
    agent.close().await;
}

#[tokio::test]
async fn a_handler_can_close_its_agent() {
    let scratch = Scratch::new(json!([call("shell", json!({"command": "touch ran"}))]));
    let agent = scratch.start(Definition::new().tool(BuiltIn::Shell)).await.unwrap();
    let own = agent.clone();
    let session = agent.new_session().on_permission(move |_, _| {
        let agent = own.clone();
        async move {
            agent.close().await;
            true
        }
    });
    assert_eq!(soon(session.await.unwrap().run("Go")).await.unwrap().stop_reason, StopReason::Cancelled);
    soon(agent.close()).await;
    assert!(!scratch.dir().join("ran").exists());
}
