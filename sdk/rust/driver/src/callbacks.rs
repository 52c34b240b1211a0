//! A plan's callbacks as functions, hooks and permission handlers.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use minime::definition::CalledAgent;
use minime::{BoxError, Context, Decision, Definition, Function, Hook, ToolCall};
use serde_json::{Value, json};

use crate::plan::{Callback, Callbacks};
use crate::{Driver, print};

impl Driver {
    pub fn add_callbacks(&'static self, mut definition: Definition, callbacks: &Callbacks) -> Definition {
        for plan in callbacks.functions.iter().cloned() {
            let run = move |arguments: Value, context: Context| {
                let seen = json!({"arguments": arguments, "sessionId": context.session_id(), "callId": context.call_id()});
                self.act(plan.callback.clone(), seen, context)
            };
            let function = Function::new(plan.name, plan.description, run).parameters(plan.parameters);
            let owner = match plan.agent.and_then(|name| definition.agents.get_mut(&name)) {
                Some(CalledAgent::Defined(called)) => &mut called.tools,
                _ => &mut definition.tools,
            };
            owner.push(plan.confirm.into_iter().fold(function, Function::confirm).into());
        }
        for plan in callbacks.hooks.iter().cloned() {
            let hook = Hook::new(move |input, context| {
                let answer = self.act(plan.callback.clone(), json!({"input": input}), context);
                async { Ok(serde_json::from_value(answer.await?)?) }
            });
            let hook = plan.r#match.into_iter().fold(hook, Hook::matching);
            let hook = plan.timeout.map(Duration::from_secs_f64).into_iter().fold(hook, Hook::timeout);
            definition = definition.hook(plan.event, hook);
        }
        definition
    }

    pub fn handler(
        &'static self,
        plan: Callback,
    ) -> impl Fn(ToolCall, Context) -> BoxFuture<'static, Decision> {
        move |call, context| {
            let seen =
                json!({"name": call.name, "arguments": call.arguments, "sessionId": context.session_id()});
            let decide = |answer: Result<Value, BoxError>| match answer {
                Err(error) => panic!("{error}"), // A handler has no other way to fail.
                Ok(answer) if answer == "always" => Decision::Always,
                Ok(answer) => match answer["reason"].as_str() {
                    Some(reason) => Decision::RefuseBecause(reason.into()),
                    None => (answer == true).into(),
                },
            };
            self.act(plan.clone(), seen, context).map(decide).boxed()
        }
    }

    async fn act(&'static self, plan: Callback, seen: Value, context: Context) -> Result<Value, BoxError> {
        print(plan.id, seen);
        let steps = async move {
            self.perform_all(plan.steps).await;
            if let Some(steps) = plan.on_cancel {
                context.cancelled().await;
                self.perform_all(steps).await;
            }
        };
        Unstoppable(Some(steps.boxed())).run().await;
        plan.throw.map_or(Ok(plan.answer), |message| Err(message.into()))
    }
}

/// Steps that go on in a task of their own when a cancel drops their callback, as the plans expect.
struct Unstoppable(Option<BoxFuture<'static, ()>>);

impl Unstoppable {
    async fn run(mut self) {
        if let Some(steps) = &mut self.0 {
            steps.await;
        }
        self.0 = None;
    }
}

impl Drop for Unstoppable {
    fn drop(&mut self) {
        self.0.take().map(tokio::spawn);
    }
}
