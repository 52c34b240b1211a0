use std::net::Ipv4Addr;

use minime::{Agent, Definition, Error, Prompt, StopReason};
use serde_json::json;

use crate::support::{Scratch, call, mm, soon};

#[tokio::test]
async fn a_bad_attachment_fails_its_turn_alone() {
    let scratch = Scratch::new(json!([{"echo": "input"}]));
    let agent = scratch.start(Definition::new()).await.unwrap();
    let session = agent.new_session().await.unwrap();
    let note = scratch.write("a note #1.txt", "Buy milk");
    let huge = scratch.write("huge", "");
    std::fs::File::options().write(true).open(&huge).unwrap().set_len(1 << 40).unwrap();

    let cases = [
        (Prompt::new("See").image(&note), "attachment", "a note #1.txt is not a PNG"),
        (Prompt::new("See").file(scratch.dir().join("absent")), "attachment", "absent"),
        (Prompt::new("See").file(huge), "limit", "64 MiB"),
    ];
    for (prompt, kind, words) in cases {
        let error = session.run(prompt).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
    let text = session.run(Prompt::new("See").file(note)).await.unwrap().text;
    assert!(text.contains("Buy milk") && text.contains("/a%20note%20%231.txt"), "{text}");
    agent.close().await;
}

#[tokio::test]
async fn a_typed_answer_is_the_native_type_or_an_error() {
    let answer =
        |when: &str| json!({"when": when, "calls": [{"name": "final_answer", "arguments": {"value": when}}]});
    let scratch = Scratch::new(json!([
        answer("127.0.0.1"),
        answer("home"),
        call("final_answer", json!({"value": null}))
    ]));
    let agent = scratch.start(Definition::new()).await.unwrap();
    let ask = |text| agent.run(Prompt::new(text).output_schema::<Ipv4Addr>(json!({"type": "string"})));

    assert_eq!(ask("127.0.0.1").await.unwrap().output, Ipv4Addr::LOCALHOST);
    let error = ask("home").await.unwrap_err();
    assert!(
        matches!(&error, Error::Output { reply: Some(reply), .. } if reply.stop_reason == StopReason::EndTurn)
    );
    assert_eq!(agent.run(Prompt::new("Any?").output::<Option<u8>>()).await.unwrap().output, None);
    agent.close().await;
}

#[tokio::test]
async fn a_cancel_takes_one_turn_or_the_whole_queue() {
    let slow = json!({"when": "Slow", "text": ["one", {"pause": 600}]});
    let scratch = Scratch::new(json!([slow, slow, {"echo": "conversation"}]));
    let agent = scratch.start(Definition::new()).await.unwrap();
    let session = agent.new_session().await.unwrap();

    let [mut first, skipped, mut third, last] =
        ["Slow 1", "Skipped", "Slow 3", "Last"].map(|text| session.stream(text));
    first.next().await.unwrap().unwrap();
    skipped.cancel();
    assert_eq!(soon(skipped.reply()).await.unwrap().stop_reason, StopReason::Cancelled);
    drop(first);
    soon(third.next()).await.unwrap().unwrap();
    session.cancel();
    for turn in [third, last] {
        assert_eq!(soon(turn.reply()).await.unwrap().stop_reason, StopReason::Cancelled);
    }
    assert_eq!(session.run("Well?").await.unwrap().text, "Slow 1\nSlow 3\nWell?");
    agent.close().await;
}

#[tokio::test]
async fn a_response_nested_too_deeply_is_an_error() {
    let scratch = Scratch::new(json!([]));
    let response =
        format!(r#"{{"jsonrpc": "2.0", "id": 1, "result": {}{}}}"#, "[".repeat(500), "]".repeat(500));
    let test_double = Agent::spawn(["sh", "-c", r#"read request; echo "$0"; read end"#, &response]);
    let error = soon(scratch.confine(test_double)).await.unwrap_err();
    assert!(matches!(&error, Error::Protocol(why) if why.contains("recursion limit")), "{error:?}");
}

#[tokio::test]
async fn steering_right_behind_a_prompt_reaches_its_turn() {
    let scratch = Scratch::new(json!([{"pause": 600}]));
    let agent = scratch.start(Definition::new()).await.unwrap();
    let session = agent.new_session().await.unwrap();
    let _turn = session.stream("Count");
    assert!(soon(session.steer("In French")).await.unwrap());
    agent.close().await;
}

#[tokio::test]
async fn a_traceparent_is_sent_where_the_runtime_reads_it() {
    let trace = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    let scratch = Scratch::new(json!([{"text": "Hello"}]));
    let sent = scratch.dir().join("sent");
    let tapped =
        Agent::spawn(["sh", "-c", r#"tee "$0" | "$1" -acp"#, sent.to_str().unwrap(), mm().to_str().unwrap()]);
    let agent = scratch.confine(tapped).await.unwrap();
    agent.run(Prompt::new("Hi").traceparent(trace)).await.unwrap();
    agent.close().await;
    let sent = std::fs::read_to_string(sent).unwrap();
    assert!(sent.contains(&format!(r#""_meta":{{"traceparent":"{trace}"}}"#)), "{sent}");
}

#[tokio::test]
async fn a_cancel_does_not_wait_for_ever_on_a_deaf_agent() {
    let deaf = r#"
        read line; echo '{"id": 1, "result": {"protocolVersion": 1}}'
        read line; echo '{"id": 2, "result": {"sessionId": "s"}}'
        read line; echo '{"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": "plan"}}}'
        cat >/dev/null"#;
    let scratch = Scratch::new(json!([]));
    let agent = scratch.confine(Agent::spawn(["sh", "-c", deaf])).await.unwrap();
    let mut turn = agent.stream("Hi");
    soon(turn.next()).await.unwrap().unwrap();
    turn.cancel();
    assert_eq!(soon(turn.reply()).await.unwrap().stop_reason, StopReason::Cancelled);
}
