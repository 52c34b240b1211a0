//! A failure as an error for people: the address, the server's words, the likely mend, and no secret.

use super::failure::Failure;
use super::provider::Endpoint;
use crate::text::excerpt;
use crate::{Error, ErrorKind};

/// Anything shorter is a placeholder, such as `x` or `ollama`, and hiding it would garble the message.
const SHORTEST_SECRET: usize = 8;

pub fn explain(failure: &Failure, endpoint: &Endpoint, attempts: u32) -> Error {
    let mut message = format!("{} {}", endpoint.address(), failure.event);
    if attempts > 1 {
        message += &format!(" ({attempts} attempts)");
    }
    if !failure.words.is_empty() {
        message += &format!(": {}", excerpt(&redact(&failure.words, endpoint), 1000));
    }
    if let Some(mend) = mend(failure, endpoint) {
        message = format!("{}; {mend}", message.trim_end_matches('.'));
    }
    Error { kind: failure.kind, status: failure.status, message }
}

fn mend(failure: &Failure, endpoint: &Endpoint) -> Option<String> {
    let provider = endpoint.provider;
    let local = provider.and_then(|provider| provider.local.as_ref());
    let url_source = provider.map_or("base_url", |provider| provider.url_variable);
    Some(match (failure.kind, local) {
        (ErrorKind::Connection, Some(local)) => format!("{}, or set {url_source}", local.to_start),
        (ErrorKind::Connection, None) => {
            format!("check that the server is up, the network, and {url_source}")
        }
        (ErrorKind::Auth, _) => format!("check the key in {}", endpoint.key_source),
        (ErrorKind::NotFound, Some(local)) => local.to_get_model.replace("{}", &endpoint.model),
        (ErrorKind::NotFound, None) => {
            format!("check the model's name ({}) and {url_source}", endpoint.model)
        }
        (ErrorKind::RateLimit, _) => format!("try again in {} s", failure.retry_after?.as_secs().max(1)),
        _ => return None,
    })
}

fn redact(words: &str, endpoint: &Endpoint) -> String {
    let url = &endpoint.url;
    let decoded: Vec<_> = url.query_pairs().map(|(_, value)| value).collect();
    let as_sent =
        url.query().into_iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.split('=').nth(1));
    let secrets = endpoint.key.as_deref().into_iter().chain(url.password()).chain(as_sent);
    secrets
        .chain(decoded.iter().map(AsRef::as_ref))
        .filter(|secret| secret.len() >= SHORTEST_SECRET)
        .fold(words.to_owned(), |words, secret| words.replace(secret, "[redacted]"))
}
