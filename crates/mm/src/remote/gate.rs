//! Who may come in.

use hyper::header::{AUTHORIZATION, HeaderMap, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use reqwest::Url;
use ring::digest::{Digest, SHA256, digest};

use super::TOKEN_VARIABLE;

const NAMED: &str = "name:";

pub struct Gate {
    /// Each token's hash, and the tenant whose sessions it opens.
    tokens: Vec<(Digest, String)>,
    origins: Vec<String>,
}

impl Gate {
    /// A token of the form `name:secret` keeps its sessions when the secret changes.
    pub fn new(tokens: &str, origins: &[String]) -> Result<Self, String> {
        let mut known: Vec<(Digest, String)> = Vec::new();
        for token in tokens.split(',').map(str::trim).filter(|token| !token.is_empty()) {
            let hash = digest(&SHA256, token.as_bytes());
            let tenant = match token.split_once(':') {
                Some((name, secret)) if !name.is_empty() && !secret.is_empty() => format!("{NAMED}{name}"),
                Some(_) => {
                    return Err(format!("a token in {TOKEN_VARIABLE} has nothing on one side of its colon"));
                }
                None => hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect(),
            };
            if known.iter().any(|(_, other)| *other == tenant) {
                return Err(format!("two tokens in {TOKEN_VARIABLE} are the same, or have the same name"));
            }
            known.push((hash, tenant));
        }
        if known.is_empty() {
            return Err(format!(
                "-listen needs a bearer token in {TOKEN_VARIABLE}; `openssl rand -hex 32` makes one"
            ));
        }
        Ok(Self {
            tokens: known,
            origins: origins.iter().map(|origin| origin.trim_end_matches('/').into()).collect(),
        })
    }

    pub fn is_shared(&self) -> bool {
        self.tokens.len() > 1
    }

    /// Browsers say which page is asking; other clients say nothing.
    pub fn admits_origin(&self, headers: &HeaderMap) -> bool {
        headers.get_all(ORIGIN).iter().all(|origin| self.origins.iter().any(|listed| origin == listed))
    }

    /// Hashes are compared, so the time that it takes says nothing of a token.
    pub fn tenant(&self, headers: &HeaderMap) -> Option<&str> {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer =
            header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token = bearer.map(String::from).or_else(|| offered_token(headers))?;
        let hash = digest(&SHA256, token.as_bytes());
        self.tokens
            .iter()
            .find(|(known, _)| known.as_ref() == hash.as_ref())
            .map(|(_, tenant)| tenant.as_str())
    }
}

/// The part of a `name:secret` token that may be logged.
pub fn token_name(tenant: &str) -> Option<&str> {
    tenant.strip_prefix(NAMED)
}

/// A browser cannot set a header on a WebSocket, so it offers its token as a subprotocol. That is percent-encoded,
/// as a subprotocol cannot hold `:`, `/` or `=`.
fn offered_token(headers: &HeaderMap) -> Option<String> {
    let encoded = subprotocols(headers).find_map(|name| name.strip_prefix("bearer."))?;
    let query = Url::parse(&format!("offer:?token={encoded}")).ok()?;
    query.query_pairs().next().map(|(_, token)| token.into_owned())
}

pub fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}
