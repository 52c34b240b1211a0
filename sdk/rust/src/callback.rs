//! How the program's own code is called: with a context, stoppably, and with its panics contained.

use std::collections::HashMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::sync::CancellationToken;

use crate::BoxError;

/// Tells a function, hook or permission handler on whose behalf it runs.
///
/// When the answer is no longer wanted, the callback's future is dropped. Work that it gave to another task or
/// thread can watch [`cancelled`](Self::cancelled).
#[derive(Clone, Debug)]
pub struct Context {
    session_id: Arc<str>,
    call_id: Option<Arc<str>>,
    withdrawn: CancellationToken,
}

impl Context {
    pub(crate) fn new(session_id: Arc<str>, call_id: Option<Arc<str>>, withdrawn: CancellationToken) -> Self {
        Self { session_id, call_id, withdrawn }
    }

    /// The session that is waiting for the answer.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// The [`ToolCall::id`](crate::ToolCall::id), for a function or a permission handler.
    pub fn call_id(&self) -> Option<&str> {
        self.call_id.as_deref()
    }

    /// Whether the answer is no longer wanted.
    pub fn is_cancelled(&self) -> bool {
        self.withdrawn.is_cancelled()
    }

    /// Waits until the answer is no longer wanted.
    pub async fn cancelled(&self) {
        self.withdrawn.cancelled().await;
    }
}

/// Functions and hooks by id.
pub(crate) type Callbacks = HashMap<String, Callback>;

type Answer = BoxFuture<'static, Result<Box<RawValue>, BoxError>>;

/// An object of one key, as text: a [`Value`] can't hold an integer beyond 64 bits.
pub(crate) fn answer(key: &str, value: impl Serialize) -> Result<Box<RawValue>, BoxError> {
    Ok(to_raw_value(&HashMap::from([(key, value)]))?)
}

/// Answers `_mm/function` or `_mm/hook`. In a definition it travels as its id.
#[derive(Clone)]
pub(crate) struct Callback {
    pub(crate) id: String,
    run: Arc<dyn Fn(Value, Context) -> Answer + Send + Sync>,
}

impl Callback {
    pub(crate) fn new(run: impl Fn(Value, Context) -> Answer + Send + Sync + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: format!("f{}", NEXT_ID.fetch_add(1, Ordering::Relaxed)), run: Arc::new(run) }
    }

    pub(crate) fn call(&self, params: Value, context: Context) -> Answer {
        (self.run)(params, context)
    }
}

impl PartialEq for Callback {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Serialize for Callback {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id.serialize(serializer)
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.id)
    }
}

tokio::task_local! {
    static CALLERS: Callers;
}

/// The callbacks that some code runs inside of, directly or through turns that they began.
#[derive(Clone, Default)]
pub(crate) struct Callers(Vec<Caller>);

#[derive(Clone)]
struct Caller {
    session_id: Arc<str>,
    ended: CancellationToken,
}

impl Callers {
    pub(crate) fn current() -> Self {
        CALLERS.try_with(Self::clone).unwrap_or_default()
    }

    /// Carries them to another thread.
    pub(crate) fn around<T>(self, work: impl FnOnce() -> T) -> T {
        CALLERS.sync_scope(self, work)
    }

    /// Whether that session is waiting for one of them, so that a new turn in it would wait for ever.
    pub(crate) fn hold_up(&self, session_id: &str) -> bool {
        self.0.iter().any(|caller| *caller.session_id == *session_id && !caller.ended.is_cancelled())
    }

    /// Runs one more callback. `None` if it is withdrawn first; an error or a panic gives its message.
    pub(crate) async fn enter<T, F>(
        mut self,
        context: Context,
        callback: impl FnOnce(Context) -> F,
    ) -> Option<Result<T, String>>
    where
        F: Future<Output = Result<T, BoxError>>,
    {
        let ended = CancellationToken::new();
        self.0.push(Caller { session_id: context.session_id.clone(), ended: ended.clone() });
        let _ended = ended.drop_guard();

        let withdrawn = context.withdrawn.clone();
        let unanswered = withdrawn.clone().drop_guard();
        let run = AssertUnwindSafe(CALLERS.scope(self, async { callback(context).await })).catch_unwind();
        let outcome = withdrawn.run_until_cancelled(run).await?;
        unanswered.disarm();

        Some(match outcome {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(panic) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                let words = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
                Err(format!("the callback panicked: {}", words.unwrap_or("no message")))
            }
        })
    }
}
