//! A model on a server: waiting for a slot, asking, and asking again where that can help.

mod exchange;
mod explain;
mod failure;
pub mod provider;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_stream::try_stream;
use futures::stream::BoxStream;
use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use tokio::sync::Semaphore;

use self::exchange::{Exchange, Patience};
use self::explain::explain;
use self::failure::Failure;
use self::provider::Endpoint;
use crate::api::quirks::{self, Quirks, Remedy};
use crate::api::{self, RESERVED_KEYS, Target};
use crate::{Api, Delta, End, Error, ErrorKind, Http, Message, Model, Part, Request, Settings};

const MOST_ATTEMPTS: u32 = 5;
const MOST_REMEDIES: usize = 4;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait has, in effect, said no.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Remote {
    endpoint: Endpoint,
    author: String,
    settings: Settings,
    http: Http,
    patience: Patience,
    slots: Semaphore,
    learned: Mutex<Learned>,
}

/// What the server's errors have taught.
struct Learned {
    quirks: Quirks,
    context: Option<u64>,
}

/// The tries at one reply.
struct Tries {
    quirks: Quirks,
    remedies: Vec<&'static Remedy>,
    attempts: u32,
    /// Once anything has been passed on, a second try would repeat it.
    has_spoken: bool,
}

impl Model for Remote {
    fn stream<'a>(&'a self, request: Request<'a>) -> BoxStream<'a, Result<Delta, Error>> {
        Box::pin(try_stream! {
            let slot = self.slots.acquire().await;
            let quirks = self.learned().quirks;
            let mut tries = Tries { quirks, remedies: Vec::new(), attempts: 1, has_spoken: false };
            let end = 'reply: loop {
                let post = self.post(&request, tries.quirks)?;
                let failure = match Exchange::start(post, self.endpoint.api, &self.patience).await {
                    Err(failure) => failure,
                    Ok(mut exchange) => loop {
                        match exchange.next().await {
                            Ok(Delta::End(end)) => break 'reply end,
                            Ok(delta) => {
                                tries.has_spoken = true;
                                yield delta;
                            }
                            Err(failure) => break failure,
                        }
                    },
                };
                self.recover(&failure, &request, &mut tries).await?;
            };
            // The caller may keep this stream while it runs calls that need a slot themselves.
            drop(slot);
            yield Delta::End(self.accept(end, &request, &tries)?);
        })
    }

    fn context(&self) -> Option<u64> {
        self.settings.context.or(self.learned().context)
    }

    fn warm_up(&self) {
        self.http.warm_up(&self.endpoint.url);
    }
}

impl Remote {
    pub fn new(settings: &Settings, env: &BTreeMap<String, String>, http: &Http) -> Result<Self, Error> {
        if let Some(key) = RESERVED_KEYS.iter().find(|&&key| settings.extra.contains_key(key)) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("`extra` cannot set `{key}`, which mm fills in"),
            ));
        }
        if settings.concurrency == Some(0) {
            return Err(Error::new(ErrorKind::Config, "`concurrency` must be at least 1"));
        }
        let endpoint = Endpoint::resolve(settings, env)?;
        Ok(Self {
            author: endpoint.author(),
            settings: settings.clone(),
            http: http.clone(),
            patience: Patience::new(env)?,
            slots: Semaphore::new(settings.concurrency.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)),
            learned: Mutex::new(Learned { quirks: endpoint.quirks, context: None }),
            endpoint,
        })
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn body(&self, request: &Request, quirks: Quirks) -> Result<Vec<u8>, Error> {
        let target =
            Target { model: &self.endpoint.model, author: &self.author, settings: &self.settings, quirks };
        api::body(self.endpoint.api, request, &target)
            .map_err(|cause| Error::new(ErrorKind::Request, format!("cannot write the request: {cause}")))
    }

    fn post(&self, request: &Request, quirks: Quirks) -> Result<RequestBuilder, Error> {
        let Endpoint { url, api, key_source, .. } = &self.endpoint;
        let key = self.endpoint.key()?;
        let mut post =
            self.http.client(url.as_str())?.post(url.clone()).header(CONTENT_TYPE, "application/json");
        if *api == Api::Anthropic {
            post = post.header("anthropic-version", "2023-06-01");
        }
        if let Some(key) = key {
            let (name, value) = match api {
                Api::Anthropic => ("x-api-key", key.to_owned()),
                Api::Chat | Api::Responses => (AUTHORIZATION.as_str(), format!("Bearer {key}")),
            };
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                Error::new(
                    ErrorKind::Auth,
                    format!("the key in {key_source} holds a line break or control character"),
                )
            })?;
            value.set_sensitive(true);
            post = post.header(name, value);
        }
        Ok(post.body(self.body(request, quirks)?))
    }

    /// Returns once another try is worth making.
    async fn recover(
        &self,
        failure: &Failure,
        request: &Request<'_>,
        tries: &mut Tries,
    ) -> Result<(), Error> {
        if failure.context.is_some() {
            self.learned().context = failure.context;
        }
        let error = explain(failure, &self.endpoint, tries.attempts);
        if tries.has_spoken {
            return Err(error);
        }
        if self.remedy(failure, request, tries)? {
            tracing::info!("asking again in another form: {error}");
            return Ok(());
        }
        let back_off =
            || (FIRST_BACK_OFF * 2u32.pow(tries.attempts - 1)).mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = failure.retry_after.unwrap_or_else(back_off);
        if !failure.is_transient || tries.attempts == MOST_ATTEMPTS || wait > LONGEST_WAIT {
            return Err(error);
        }
        tracing::info!("asking again in {wait:.1?}: {error}");
        tries.attempts += 1;
        tokio::time::sleep(wait).await;
        Ok(())
    }

    /// Takes up the first remedy for this refusal that changes the request, if there is one.
    fn remedy(&self, failure: &Failure, request: &Request, tries: &mut Tries) -> Result<bool, Error> {
        let is_bad = failure.kind == ErrorKind::Request;
        // llama.cpp refuses with 500, and OpenRouter with 404.
        let is_refusal = is_bad
            || (matches!(failure.status, Some(404 | 500)) && failure.kind != ErrorKind::ContextOverflow);
        if !is_refusal || tries.remedies.len() == MOST_REMEDIES {
            return Ok(false);
        }
        for remedy in quirks::remedies(&failure.words, is_bad) {
            let mut changed = tries.quirks;
            (remedy.apply)(&mut changed);
            let is_new = !tries.remedies.iter().any(|&tried| std::ptr::eq(tried, remedy));
            if is_new && self.body(request, changed)? != self.body(request, tries.quirks)? {
                tries.quirks = changed;
                tries.remedies.push(remedy);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn accept(&self, mut end: End, request: &Request, tries: &Tries) -> Result<End, Error> {
        for remedy in tries.remedies.iter().filter(|remedy| remedy.lasts) {
            (remedy.apply)(&mut self.learned().quirks);
        }
        if tries.quirks.cuts_prompts && was_cut(request, end.usage.input) {
            let message = format!(
                "{} read only {} tokens of the prompt and dropped the rest; start Ollama with a larger \
                 OLLAMA_CONTEXT_LENGTH, and set the model's `context` to the same",
                self.endpoint.address(),
                end.usage.input,
            );
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        end.replay = end.replay.map(|replay| api::sign(replay, &self.author));
        Ok(end)
    }
}

/// Whether a server counted fewer tokens than the request can have: tokenizers give each word at least one.
fn was_cut(request: &Request, counted: u64) -> bool {
    let parts = |parts: &[Part]| {
        parts.iter().map(|part| if let Part::Text(text) = part { words(text) } else { 0 }).sum()
    };
    let messages = request.messages.iter().map(|message| match message {
        Message::User(content) => parts(content),
        Message::Assistant(reply) => words(&reply.text),
        Message::Tool(result) => parts(&result.content),
    });
    counted > 0 && counted < (words(request.system) + messages.sum::<u64>()) * 9 / 10
}

fn words(text: &str) -> u64 {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).count() as u64
}
