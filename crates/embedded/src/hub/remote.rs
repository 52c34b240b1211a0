//! A repository on the hub: its list of files, and downloads that resume and are checked.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::header::{LOCATION, RANGE};
use reqwest::{Response, StatusCode, Url};
use ring::digest::{self, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Hub;
use crate::error::{Context, Error, ErrorKind, Result, unusable};
use crate::job::{Job, Meter};
use crate::source::{Repo, is_plain_name};

const MOST_REDIRECTS: usize = 5;
/// How many tries in a row may bring no new byte.
const MOST_IDLE_TRIES: usize = 2;
const LONGEST_LISTING: usize = 16 << 20;
const SILENCE_SECONDS: u64 = 60;

#[derive(Deserialize)]
pub struct Listed {
    pub path: String,
    #[serde(default)]
    pub size: u64,
    /// Git's name for the file.
    oid: String,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    /// The SHA-256 of the content.
    oid: String,
}

impl Listed {
    pub fn checksum(&self) -> &str {
        let hex = self.lfs.as_ref().map_or(&self.oid, |large| &large.oid);
        // A gated repository masks these from those without access, whose download then fails.
        if is_plain_name(hex) { hex } else { "unknown" }
    }

    fn matches(&self, path: &Path, job: &Job) -> Result<bool> {
        let mut hash =
            digest::Context::new(if self.lfs.is_some() { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
        if self.lfs.is_none() {
            hash.update(format!("blob {}\0", self.size).as_bytes());
        }
        let (mut file, mut buffer) = (File::open(path).at(path)?, vec![0; 1 << 20]);
        loop {
            job.check()?;
            match file.read(&mut buffer).at(path)? {
                0 => return Ok(super::hex(hash.finish().as_ref()) == self.checksum()),
                count => hash.update(&buffer[..count]),
            }
        }
    }
}

pub struct Remote<'a> {
    hub: &'a Hub,
    repo: &'a Repo,
    job: &'a Job,
    endpoint: Url,
    token: Option<String>,
    patience: Duration,
}

impl<'a> Remote<'a> {
    pub fn new(hub: &'a Hub, repo: &'a Repo, job: &'a Job) -> Result<Self> {
        let endpoint = hub.variable("HF_ENDPOINT").unwrap_or("https://huggingface.co").trim_end_matches('/');
        let endpoint =
            Url::parse(&format!("{endpoint}/")).map_err(|_| unusable("HF_ENDPOINT is not a URL"))?;
        let saved =
            || Some(fs::read_to_string(hub.folder("HF_TOKEN_PATH", "token").ok()?).ok()?.trim().to_owned());
        let token =
            hub.variable("HF_TOKEN").map(str::to_owned).or_else(saved).filter(|token| !token.is_empty());
        let seconds = hub.variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let patience = Duration::from_secs(seconds.unwrap_or(SILENCE_SECONDS));
        Ok(Self { hub, repo, job, endpoint, token, patience })
    }

    /// The newest commit, and the files at its top.
    pub fn list(&self) -> Result<(String, Vec<Listed>)> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        let Revision { sha } = self.json(&format!("api/models/{}/revision/main", self.repo.id))?;
        if !is_plain_name(&sha) {
            return Err(broken("the hub named no commit"));
        }
        let mut files: Vec<Listed> = self.json(&format!("api/models/{}/tree/{sha}", self.repo.id))?;
        files.retain(|file| is_plain_name(&file.path));
        Ok((sha, files))
    }

    /// Completes `partial`. What arrived before a failure is kept for the next try, unless it is wrong.
    pub fn download(&self, commit: &str, file: &Listed, partial: &Path, meter: &mut Meter) -> Result<()> {
        let out = File::options().append(true).create(true).open(partial).at(partial)?;
        let length = || out.metadata().map(|metadata| metadata.len()).at(partial);
        meter.advance(length()?.min(file.size));
        let (mut idle_tries, mut furthest) = (0, length()?);
        while length()? < file.size {
            let Err(error) = self.resume(commit, file, &out, partial, meter) else { break };
            idle_tries = if length()? > furthest { 0 } else { idle_tries + 1 };
            furthest = furthest.max(length()?);
            let may_pass = matches!(error.kind, ErrorKind::Connection | ErrorKind::Timeout);
            if !may_pass || idle_tries == MOST_IDLE_TRIES {
                return Err(Error { message: format!("downloading {}: {error}", file.path), ..error });
            }
        }
        if !file.matches(partial, self.job)? {
            fs::remove_file(partial).at(partial)?;
            return Err(broken(format!("{} arrived damaged and was discarded; try again", file.path)));
        }
        out.sync_all().at(partial)
    }

    fn resume(
        &self,
        commit: &str,
        file: &Listed,
        mut out: &File,
        path: &Path,
        meter: &mut Meter,
    ) -> Result<()> {
        let mut length = out.metadata().at(path)?.len();
        let mut response = self.get(&format!("{}/resolve/{commit}/{}", self.repo.id, file.path), length)?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            out.set_len(0).at(path)?;
            meter.retreat(std::mem::take(&mut length));
        }
        while length < file.size {
            let chunk = self.wait(response.chunk())?;
            let chunk = chunk.ok_or_else(|| Error::new(ErrorKind::Connection, "the file ended early"))?;
            out.write_all(&chunk).at(path)?;
            meter.advance((chunk.len() as u64).min(file.size - length));
            length += chunk.len() as u64;
        }
        Ok(())
    }

    fn json<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let (mut response, mut body) = (self.get(path, 0)?, Vec::new());
        while let Some(chunk) = self.wait(response.chunk())? {
            body.extend_from_slice(&chunk);
            if body.len() > LONGEST_LISTING {
                return Err(broken("the hub's list of files is over 16 MiB"));
            }
        }
        serde_json::from_slice(&body)
            .map_err(|cause| broken(format!("the hub's answer is unreadable: {cause}")))
    }

    /// Follows redirects by hand, since large files lie on other hosts, which must not see the token.
    fn get(&self, path: &str, first_byte: u64) -> Result<Response> {
        let mut next = self.endpoint.join(path);
        for _ in 0..=MOST_REDIRECTS {
            let url = next.map_err(|cause| broken(format!("the hub gave a bad address: {cause}")))?;
            let mut request = self.hub.http.client(url.as_str())?.get(url.clone());
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == self.endpoint.origin()) {
                request = request.bearer_auth(token);
            }
            if first_byte > 0 {
                request = request.header(RANGE, format!("bytes={first_byte}-"));
            }
            let response = self.wait(async { request.send().await })?;
            match response.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
                _ if response.status().is_success() => return Ok(response),
                Some(location) if response.status().is_redirection() => next = response.url().join(location),
                _ => return Err(refusal(response.status())),
            }
        }
        Err(broken("the hub redirected too many times"))
    }

    fn wait<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T> {
        let host = self.endpoint.host_str().unwrap_or_default();
        let Ok(outcome) = self.job.wait(async { tokio::time::timeout(self.patience, step).await })? else {
            let message = format!("{host} was silent for {:?} (HF_HUB_DOWNLOAD_TIMEOUT)", self.patience);
            return Err(Error::new(ErrorKind::Timeout, message));
        };
        outcome.map_err(|error| {
            // A download's address may be signed, which makes it a secret.
            let error = error.without_url();
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Error::new(ErrorKind::Connection, format!("the connection to {host} failed: {cause}"))
        })
    }
}

fn refusal(status: StatusCode) -> Error {
    let (kind, advice) = match status.as_u16() {
        401 | 403 => (ErrorKind::Auth, "check the name; a private or gated model needs HF_TOKEN"),
        404 => (ErrorKind::NotFound, "check the name, or start it with ./ for a folder"),
        429 => (ErrorKind::RateLimit, "try again later, or set HF_TOKEN"),
        _ => (ErrorKind::Server, "try again later"),
    };
    Error { kind, status: Some(status.as_u16()), message: format!("the hub answered {status}; {advice}") }
}

fn broken(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Stream, message)
}
