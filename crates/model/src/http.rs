//! HTTP clients that cost nothing until they are used.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, NoProxy, Proxy};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Host, Url};

use crate::{Error, ErrorKind};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 5;

/// Lazily built clients, which clones share.
#[derive(Clone)]
pub struct Http {
    env: Arc<BTreeMap<String, String>>,
    clients: Arc<Mutex<HashMap<Route, Client>>>,
}

/// What sets one client apart from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    secure: bool,
    loopback: bool,
}

impl Route {
    fn to(url: &Url) -> Self {
        Self { secure: url.scheme() == "https", loopback: is_loopback(url) }
    }
}

impl Http {
    /// Takes `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either case, from `env`.
    pub fn new(env: Arc<BTreeMap<String, String>>) -> Self {
        Self { env, clients: Arc::default() }
    }

    /// A client for `url`. It follows redirects only within the origin, so that no key is carried elsewhere.
    pub fn client(&self, url: &str) -> Result<Client, Error> {
        let url = Url::parse(url).map_err(|cause| config(format!("not a URL: {cause}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(config("the URL must start with http:// or https://"));
        }
        let route = Route::to(&url);
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&route) {
            return Ok(client.clone());
        }
        let client = self.build(route)?;
        clients.insert(route, client.clone());
        Ok(client)
    }

    /// Reads the TLS roots on another thread if `url` needs them, since that takes longer than all else at
    /// start-up. A failure comes up again, and is reported, at first use.
    pub(crate) fn warm_up(&self, url: &Url) {
        let route = Route::to(url);
        if route.secure && self.clients.try_lock().is_ok_and(|clients| !clients.contains_key(&route)) {
            let (http, url) = (self.clone(), url.clone());
            tokio::task::spawn_blocking(move || http.client(url.as_str()));
        }
    }

    fn build(&self, route: Route) -> Result<Client, Error> {
        let proxy = self.proxy(route);
        let tls = if route.secure || proxy.is_some_and(|(_, url)| url.starts_with("https:")) {
            let mut tls = tls_config()?;
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            tls
        } else {
            tls_config_trusting(RootCertStore::empty())?
        };
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("mini-me/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            .redirect(same_origin())
            .no_proxy();
        if let Some((variable, url)) = proxy {
            // The value may hold a password, so the error names only the variable.
            let proxy = Proxy::all(url).map_err(|_| config(format!("{variable} is not a URL")))?;
            let exceptions = self.first_set(&["no_proxy", "NO_PROXY"]);
            builder =
                builder.proxy(proxy.no_proxy(exceptions.and_then(|(_, list)| NoProxy::from_string(list))));
        }
        builder.build().map_err(|cause| config(format!("cannot set up HTTP: {cause}")))
    }

    fn proxy(&self, route: Route) -> Option<(&'static str, &str)> {
        match route {
            Route { loopback: true, .. } => None,
            Route { secure: true, .. } => {
                self.first_set(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])
            }
            Route { secure: false, .. } => {
                self.first_set(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"])
            }
        }
    }

    fn first_set(&self, variables: &[&'static str]) -> Option<(&'static str, &str)> {
        variables.iter().find_map(|&name| Some((name, variable(&self.env, name)?)))
    }
}

/// TLS with the ring provider and the system's roots, and no ALPN.
pub fn tls_config() -> Result<ClientConfig, Error> {
    let builder = ring()?.with_platform_verifier().map_err(|cause| {
        config(format!(
            "cannot load the system's TLS roots: {cause}; install ca-certificates or set SSL_CERT_FILE"
        ))
    })?;
    Ok(builder.with_no_client_auth())
}

/// A TLS client that trusts only these roots.
pub fn tls_config_trusting(roots: RootCertStore) -> Result<ClientConfig, Error> {
    Ok(ring()?.with_root_certificates(roots).with_no_client_auth())
}

/// A variable's value without the space around it. An empty one counts as unset.
pub(crate) fn variable<'a>(env: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
fn ring() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|cause| config(format!("cannot set up TLS: {cause}")))
}

fn same_origin() -> Policy {
    Policy::custom(|attempt| {
        let at_home =
            attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if at_home && attempt.previous().len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
    })
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

fn config(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_follows_the_scheme_and_spares_loopback() {
        let env = [("HTTPS_PROXY", "http://secure"), ("http_proxy", ""), ("ALL_PROXY", "http://any")];
        let http = Http::new(Arc::new(env.map(|(name, value)| (name.to_owned(), value.to_owned())).into()));
        for (url, proxy) in [
            ("https://models.example", Some("http://secure")),
            ("http://localhost.example", Some("http://any")),
            ("https://localhost", None),
            ("http://127.0.0.2", None),
            ("http://[::1]", None),
            ("http://0.0.0.0", None),
        ] {
            assert_eq!(http.proxy(Route::to(&Url::parse(url).unwrap())).map(|(_, url)| url), proxy, "{url}");
        }
    }
}
