//! From a handler's decision to one of the options that the agent offered.

use std::sync::{Arc, Once};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tracing::subscriber::NoSubscriber;

use crate::{Context, ToolCall};

/// A permission handler's answer. `true` converts to `Allow`, and `false` to `Refuse`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The call runs.
    Allow,
    /// The call runs, and so does the same call later in the session.
    Always,
    /// The call doesn't run.
    Refuse,
    /// The call doesn't run, and the model reads why.
    RefuseBecause(String),
}

impl From<bool> for Decision {
    fn from(allowed: bool) -> Self {
        if allowed { Self::Allow } else { Self::Refuse }
    }
}

impl Decision {
    pub(crate) fn allows(&self) -> bool {
        matches!(self, Self::Allow | Self::Always)
    }

    /// Never picks an option that allows more than the decision does.
    pub(crate) fn outcome(self, options: &Value) -> Value {
        let kinds: &[&str] = match self {
            Self::Allow => &["allow_once"],
            Self::Always => &["allow_always", "allow_once"],
            Self::Refuse | Self::RefuseBecause(_) => &["reject_once", "reject_always"],
        };
        let option_of = |kind: &&str| options.as_array()?.iter().find(|option| option["kind"] == *kind);
        let Some(option) = kinds.iter().find_map(option_of) else { return cancelled() };
        let mut answer = json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}});
        if let Self::RefuseBecause(reason) = self {
            answer["_meta"]["mm"]["reason"] = reason.into();
        }
        answer
    }
}

pub(crate) fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}

pub(crate) type Handler = Arc<dyn Fn(ToolCall, Context) -> BoxFuture<'static, Decision> + Send + Sync>;

pub(crate) fn handler<F>(decide: impl Fn(ToolCall, Context) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output: Into<Decision>> + Send + 'static,
{
    Arc::new(move |call, context| decide(call, context).map(Into::into).boxed())
}

/// Stands in for a missing handler.
pub(crate) fn refuse_and_warn_once() -> Handler {
    let warned = Once::new();
    handler(move |call, _| {
        warned.call_once(|| {
            let mend = "set on_permission, or allow it in the agent's permissions";
            let warning =
                format!("a call of {:?} was refused because nobody could be asked: {mend}", call.name);
            if tracing::dispatcher::get_default(|logger| logger.is::<NoSubscriber>()) {
                eprintln!("mini-me: {warning}");
            } else {
                tracing::warn!("{warning}");
            }
        });
        std::future::ready(Decision::Refuse)
    })
}
