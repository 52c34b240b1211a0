//! What dropping things does.

use minime::{Agent, Definition, Error, Hook, HookEvent, HookOutput};
use serde_json::json;
use tokio::sync::mpsc;

use crate::support::{Scratch, mm, soon};

#[tokio::test]
async fn the_last_handle_ends_the_session_and_then_the_process() {
    let scratch = Scratch::new(json!([{"text": "Hello"}]));
    let (report, mut reports) = mpsc::unbounded_channel();
    let from_stderr = report.clone();
    let at_end = Hook::new(move |input, _| {
        report.send(input.hook_event_name).unwrap();
        async { Ok(HookOutput::pass()) }
    });
    let start = Agent::spawn(["sh", "-c", r#""$0" -acp; printf "exit $?" >&2"#, mm().to_str().unwrap()])
        .definition(Definition::new().hook(HookEvent::SessionEnd, at_end))
        .on_stderr(move |bytes| from_stderr.send(String::from_utf8_lossy(bytes).into()).unwrap());

    let turn = scratch.confine(start).await.unwrap().new_session().await.unwrap().stream("Hi");
    assert_eq!(turn.reply().await.unwrap().text, "Hello");
    for expected in [Some("SessionEnd"), Some("exit 0"), None] {
        assert_eq!(soon(reports.recv()).await.as_deref(), expected);
    }
}

#[tokio::test]
async fn a_session_is_busy_until_it_is_dropped() {
    let scratch = Scratch::new(json!([{"echo": "conversation", "repeat": true}]));
    let agent = scratch.start(Definition::new()).await.unwrap();
    let session = agent.new_session().await.unwrap();
    let id = session.id().to_owned();
    session.run("First").await.unwrap();
    assert!(matches!(agent.resume_session(&id).await, Err(Error::Busy { .. })));

    drop(session);
    assert_eq!(agent.resume_session(&id).await.unwrap().run("Second").await.unwrap().text, "First\nSecond");
    assert_eq!(agent.list_sessions_in(scratch.dir()).await.unwrap()[0].id, id);
    assert_eq!(agent.list_sessions_in(scratch.dir().join("home")).await.unwrap(), []);
    agent.close().await;
}

#[test]
fn an_agent_that_outlives_its_runtime_fails_at_once() {
    let scratch = Scratch::new(json!([{"text": ["one", {"pause": 600}]}]));
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (agent, turn) = runtime().block_on(async {
        let agent = scratch.start(Definition::new()).await.unwrap();
        let mut turn = agent.stream("Count");
        turn.next().await.unwrap().unwrap();
        (agent, turn)
    });
    runtime().block_on(async {
        assert!(matches!(soon(turn.reply()).await, Err(Error::Closed(_))));
        assert!(matches!(soon(agent.run("Hi")).await, Err(Error::Closed(_))));
        soon(agent.close()).await;
    });
}
