use std::sync::{Arc, OnceLock, mpsc};

use minime::blocking::{Agent, Session, callback};
use minime::{Definition, Error, Event, Function, Hook, HookEvent, StopReason};
use serde_json::json;

use crate::support::{Scratch, call};

#[test]
fn threads_share_an_agent_and_dropping_it_waits_for_the_close() {
    let scratch = Scratch::new(json!([{"echo": "input"}]));
    let definition = Definition::new().hook(HookEvent::SessionEnd, Hook::command("echo end >> ended"));
    let agent = Agent::new(scratch.start(definition)).unwrap();
    std::thread::scope(|scope| {
        for word in ["one", "two", "three"] {
            let agent = &agent;
            scope.spawn(move || {
                assert_eq!(
                    agent.stream(word).collect::<Result<Vec<_>, _>>().unwrap(),
                    [Event::Text(word.into())]
                );
            });
        }
    });
    drop(agent);
    assert_eq!(std::fs::read_to_string(scratch.dir().join("ended")).unwrap(), "end\n".repeat(3));
}

#[test]
fn a_callback_can_block_on_the_agent_but_not_on_its_own_session() {
    let scratch = Scratch::new(
        json!([{"when": "Again", "text": "Still here"}, call("consult", json!({})), {"echo": "input"}]),
    );
    let agent = Agent::new(scratch.start(Definition::new())).unwrap();
    let slot = Arc::new(OnceLock::<Session>::new());
    let (own_agent, own_session) = (agent.clone(), slot.clone());
    let consult = callback(move |(), _| {
        assert!(matches!(own_session.get().unwrap().run("Again"), Err(Error::Reentrant)));
        Ok(own_agent.run("Again")?.text)
    });
    let definition = Definition::new().tool(Function::new("consult", "Consults.", consult));
    let session =
        slot.get_or_init(|| agent.open_session(|agent| agent.new_session().definition(definition)).unwrap());
    assert_eq!(session.run("Go").unwrap().text, "Still here");
    agent.close();
    assert!(matches!(session.run("Go"), Err(Error::Closed(_))));
}

#[test]
fn a_cancel_reaches_a_callback_that_blocks() {
    let scratch = Scratch::new(json!([call("wait", json!({}))]));
    let (report, contexts) = mpsc::channel();
    let release = Arc::new(OnceLock::<()>::new());
    let released = release.clone();
    let wait = callback(move |(), context| {
        report.send(context)?;
        released.wait();
        Ok(())
    });
    let agent =
        Agent::new(scratch.start(Definition::new().tool(Function::new("wait", "Waits.", wait)))).unwrap();
    let turn = agent.stream("Go");
    let context = contexts.recv().unwrap();
    turn.canceller().cancel();
    assert_eq!(turn.reply().unwrap().stop_reason, StopReason::Cancelled);
    assert!(context.is_cancelled());
    drop(agent); // Must not wait for the callback.
    release.set(()).unwrap();
}
