//! One request and its response, under the time limits.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{RequestBuilder, Response};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::failure::Failure;
use super::provider::address;
use crate::api::reader::{Progress, Reader};
use crate::http::variable;
use crate::{Api, Delta, Error, ErrorKind};

/// How long to wait for what is not needed: token counts after the finish, or the rest of an error's body.
const GRACE: Duration = Duration::from_secs(3);
const ERROR_BODY_LIMIT: usize = 64 << 10;

/// How long a server may stay silent. Both are generous: a local model can read a prompt for many
/// minutes, and some servers send nothing while the model writes a call.
pub struct Patience {
    first_token: Limit,
    idle: Limit,
}

#[derive(Clone, Copy)]
struct Limit {
    variable: &'static str,
    duration: Duration,
}

impl Patience {
    pub fn new(env: &BTreeMap<String, String>) -> Result<Self, Error> {
        Ok(Self {
            first_token: Limit::new(env, "MM_FIRST_REPLY_TIMEOUT", 1800)?,
            idle: Limit::new(env, "MM_IDLE_TIMEOUT", 600)?,
        })
    }
}

impl Limit {
    fn new(env: &BTreeMap<String, String>, name: &'static str, usual_seconds: u64) -> Result<Self, Error> {
        let duration = match variable(env, name).map(str::parse::<f64>) {
            None => Duration::from_secs(usual_seconds),
            Some(Ok(seconds)) if seconds > 0.0 => Duration::from_secs_f64(seconds.min(f64::from(u32::MAX))),
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::Config,
                    format!("{name} must be a number of seconds above 0"),
                ));
            }
        };
        Ok(Self { variable: name, duration })
    }

    fn passed(self) -> Failure {
        let (seconds, variable) = (self.duration.as_secs_f64(), self.variable);
        Failure::new(ErrorKind::Timeout, format!("was silent for {seconds} s; set {variable} to wait longer"))
    }
}

/// A response that is being read.
pub struct Exchange<'a> {
    response: Response,
    reader: Reader,
    patience: &'a Patience,
    /// One timer for the whole response: moving it later is far cheaper than making one for each read.
    timer: Pin<Box<Sleep>>,
    has_begun: bool,
    /// Comes after the deltas that were read before it.
    failure: Option<Failure>,
}

impl<'a> Exchange<'a> {
    pub async fn start(request: RequestBuilder, api: Api, patience: &'a Patience) -> Result<Self, Failure> {
        let response = timeout(patience.first_token.duration, request.send())
            .await
            .map_err(|_| patience.first_token.passed())?
            .map_err(|error| Failure::unanswered(&error))?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let timer = Box::pin(sleep(Duration::ZERO));
        Ok(Self { response, reader: Reader::new(api), patience, timer, has_begun: false, failure: None })
    }

    /// The next delta. Not to be called after [`Delta::End`] or a failure.
    pub async fn next(&mut self) -> Result<Delta, Failure> {
        loop {
            if let Some(delta) = self.reader.pop() {
                self.has_begun = true;
                return Ok(delta);
            }
            if let Some(failure) = self.failure.take() {
                return Err(failure);
            }
            self.failure = self.read().await.err();
        }
    }

    async fn read(&mut self) -> Result<(), Failure> {
        let has_begun = self.has_begun || self.reader.has_calls();
        let limit = if has_begun { self.patience.idle } else { self.patience.first_token };
        let is_needed = match self.reader.progress() {
            Progress::Writing => true,
            Progress::Stopped => false,
            Progress::Done => return Ok(self.reader.close()?),
        };
        // The clock starts here, so the time that our own reader takes is not held against the server.
        self.timer.as_mut().reset(Instant::now() + if is_needed { limit.duration } else { GRACE });
        tokio::select! {
            biased;
            chunk = self.response.chunk() => match chunk {
                Ok(Some(bytes)) => return Ok(self.reader.push(&bytes)?),
                Err(error) if is_needed => return Err(Failure::broken(&error)),
                Ok(None) | Err(_) => {}
            },
            () = &mut self.timer => if is_needed {
                return Err(limit.passed());
            },
        }
        Ok(self.reader.close()?)
    }
}

async fn refusal(mut response: Response) -> Failure {
    let mut body = Vec::new();
    let read_body = async {
        while body.len() < ERROR_BODY_LIMIT
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend_from_slice(&bytes);
        }
    };
    // The status is worth reporting even if the body never ends.
    timeout(GRACE, read_body).await.ok();
    let (status, headers) = (response.status(), response.headers());
    let mut failure = Failure::refused(status.as_u16(), headers, &String::from_utf8_lossy(&body));
    let location =
        headers.get(LOCATION).and_then(|location| response.url().join(location.to_str().ok()?).ok());
    if let Some(location) = location.filter(|_| status.is_redirection()) {
        failure.words =
            format!("it redirects to {}, and a request is not followed there", address(&location));
    }
    failure
}
