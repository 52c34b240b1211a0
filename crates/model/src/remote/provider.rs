//! The provider table, and the way from a model's settings to an endpoint.

use std::collections::BTreeMap;

use url::Url;

use crate::api::quirks::{CallIds, Quirks, Reasoning};
use crate::http::variable;
use crate::{Api, Error, ErrorKind, Settings};

/// A row of the table.
pub struct Provider {
    pub prefix: &'static str,
    url: &'static str,
    pub url_variable: &'static str,
    pub key_variable: &'static str,
    api: Api,
    quirks: Quirks,
    /// Set for a server that users run themselves, which needs no key.
    pub local: Option<Local>,
}

/// The likely mends for a server that users run themselves.
pub struct Local {
    pub to_start: &'static str,
    /// `{}` stands for the model.
    pub to_get_model: &'static str,
}

const fn hosted(prefix: &'static str, url: &'static str, variables: [&'static str; 2]) -> Provider {
    let [url_variable, key_variable] = variables;
    Provider { prefix, url, url_variable, key_variable, api: Api::Chat, quirks: Quirks::USUAL, local: None }
}

static PROVIDERS: [Provider; 11] = [
    Provider {
        quirks: Quirks { max_tokens_key: "max_completion_tokens", call_ids: CallIds::Plain, ..Quirks::USUAL },
        ..hosted("openai", "https://api.openai.com/v1", ["OPENAI_BASE_URL", "OPENAI_API_KEY"])
    },
    Provider {
        api: Api::Anthropic,
        ..hosted("anthropic", "https://api.anthropic.com/v1", ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"])
    },
    Provider {
        quirks: Quirks { wants_signed_calls: true, ..Quirks::USUAL },
        ..hosted(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            ["GEMINI_BASE_URL", "GEMINI_API_KEY"],
        )
    },
    hosted("openrouter", "https://openrouter.ai/api/v1", ["OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"]),
    Provider {
        quirks: Quirks { reasoning: Reasoning::Never, ..Quirks::USUAL },
        ..hosted("groq", "https://api.groq.com/openai/v1", ["GROQ_BASE_URL", "GROQ_API_KEY"])
    },
    Provider {
        quirks: Quirks {
            call_ids: CallIds::Nine,
            asks_usage: false,
            reasoning: Reasoning::Never,
            ..Quirks::USUAL
        },
        ..hosted("mistral", "https://api.mistral.ai/v1", ["MISTRAL_BASE_URL", "MISTRAL_API_KEY"])
    },
    Provider {
        quirks: Quirks { reasoning: Reasoning::Always, ..Quirks::USUAL },
        ..hosted("deepseek", "https://api.deepseek.com/v1", ["DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY"])
    },
    Provider {
        quirks: Quirks { cuts_prompts: true, ..Quirks::USUAL },
        local: Some(Local { to_start: "run `ollama serve`", to_get_model: "run `ollama pull {}`" }),
        ..hosted("ollama", "http://127.0.0.1:11434/v1", ["OLLAMA_HOST", "OLLAMA_API_KEY"])
    },
    Provider {
        local: Some(Local {
            to_start: "turn on Docker Model Runner with TCP access",
            to_get_model: "run `docker model pull {}`",
        }),
        ..hosted("dmr", "http://127.0.0.1:12434/engines/v1", ["MODEL_RUNNER_HOST", "DMR_API_KEY"])
    },
    Provider {
        local: Some(Local { to_start: "run `llama-server`", to_get_model: "start `llama-server` with {}" }),
        ..hosted("llamacpp", "http://127.0.0.1:8080/v1", ["LLAMACPP_BASE_URL", "LLAMA_API_KEY"])
    },
    Provider {
        local: Some(Local { to_start: "run `lms server start`", to_get_model: "run `lms get {}`" }),
        ..hosted("lmstudio", "http://127.0.0.1:1234/v1", ["LMSTUDIO_BASE_URL", "LM_API_TOKEN"])
    },
];

/// Where a model's requests go, and in what form.
pub struct Endpoint {
    /// Absent with `base_url`.
    pub provider: Option<&'static Provider>,
    pub url: Url,
    pub api: Api,
    /// The model, as the server knows it.
    pub model: String,
    pub key: Option<String>,
    /// The setting or variable that the key is read from.
    pub key_source: &'static str,
    pub quirks: Quirks,
}

impl Endpoint {
    pub fn resolve(settings: &Settings, env: &BTreeMap<String, String>) -> Result<Self, Error> {
        let own_key = settings.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let (provider, model, base) = match &settings.base_url {
            Some(base_url) => (None, settings.name.as_str(), parse_url(base_url, "base_url")?),
            None => {
                let (provider, model) = split_name(&settings.name)?;
                (Some(provider), model, provider.base_url(env)?)
            }
        };
        if model.is_empty() {
            return Err(config(format!("the model name {:?} names no model", settings.name)));
        }
        let key = own_key.or_else(|| variable(env, provider?.key_variable)).map(str::to_owned);
        let key_source =
            provider.filter(|_| own_key.is_none()).map_or("api_key", |provider| provider.key_variable);
        let known = provider.or_else(|| PROVIDERS.iter().find(|provider| provider.serves(&base)));
        let api = settings.api.or(provider.map(|provider| provider.api)).unwrap_or(Api::Chat);
        let mut quirks = known.map_or(Quirks::USUAL, |provider| provider.quirks);
        if api != Api::Chat && quirks.call_ids == CallIds::Any {
            quirks.call_ids = CallIds::Plain;
        }
        Ok(Self {
            provider,
            url: with_route(base, api),
            api,
            model: model.to_owned(),
            key,
            key_source,
            quirks,
        })
    }

    /// The key to send. Only a hosted provider is known to need one.
    pub fn key(&self) -> Result<Option<&str>, Error> {
        match self.provider.filter(|provider| provider.local.is_none() && self.key.is_none()) {
            Some(Provider { prefix, key_variable, .. }) => Err(Error::new(
                ErrorKind::Auth,
                format!("{prefix}/{} needs a key: set {key_variable}, or the model's api_key", self.model),
            )),
            None => Ok(self.key.as_deref()),
        }
    }

    /// The URL without the parts that can hold a secret.
    pub fn address(&self) -> String {
        address(&self.url)
    }

    /// Who wrote a reply. What is kept for replay goes back only to the same.
    pub fn author(&self) -> String {
        format!("{} {} {}", route(self.api), self.url.host_str().unwrap_or_default(), self.model)
    }
}

/// `url` without its user, password and query.
pub fn address(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

impl Provider {
    /// The table's URL, unless the variable moves it. Like `OLLAMA_HOST`, that may leave parts out.
    fn base_url(&self, env: &BTreeMap<String, String>) -> Result<Url, Error> {
        let usual = parse_url(self.url, self.prefix)?;
        let Some(given) = variable(env, self.url_variable) else { return Ok(usual) };
        let whole = if given.contains("://") {
            given.to_owned()
        } else {
            let (authority, path) = given.split_at(given.find('/').unwrap_or(given.len()));
            let host = if authority.starts_with(':') { "127.0.0.1" } else { "" };
            let has_port = authority.contains(':') && !authority.ends_with(']');
            let port = usual.port().filter(|_| !has_port).map(|port| format!(":{port}")).unwrap_or_default();
            format!("{}://{host}{authority}{port}{path}", usual.scheme())
        };
        let mut url = parse_url(&whole, self.url_variable)?;
        if url.path() == "/" {
            url.set_path(usual.path());
        }
        Ok(url)
    }

    fn serves(&self, url: &Url) -> bool {
        Url::parse(self.url).is_ok_and(|usual| match usual.port() {
            Some(port) => url.port() == Some(port),
            None => url.host() == usual.host(),
        })
    }
}

fn split_name(name: &str) -> Result<(&'static Provider, &str), Error> {
    let (prefix, model) = name.split_once('/').unwrap_or((name, ""));
    if let Some(provider) = PROVIDERS.iter().find(|provider| provider.prefix == prefix) {
        return Ok((provider, model));
    }
    let prefixes = || PROVIDERS.iter().map(|provider| provider.prefix).chain(["embedded", "script"]);
    let typed = prefix.split(':').next().unwrap_or(prefix).to_lowercase();
    let nearest = prefixes().map(|known| (strsim::damerau_levenshtein(&typed, known), known)).min();
    let guess = match nearest {
        Some((distance, known)) if distance <= known.len() / 2 => format!(" (did you mean `{known}/`?)"),
        _ => String::new(),
    };
    let choices = prefixes().collect::<Vec<_>>().join("/, ");
    Err(config(format!(
        "the model {name:?} has no known provider{guess}; start its name with one of {choices}/, or set base_url"
    )))
}

/// The error leaves the text out, as it may hold a password.
fn parse_url(text: &str, source: &str) -> Result<Url, Error> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(config(format!("{source} must start with http:// or https://")))
        }
        Err(cause) => Err(config(format!("{source} is not a URL: {cause}"))),
    }
}

fn route(api: Api) -> &'static str {
    match api {
        Api::Chat => "chat/completions",
        Api::Anthropic => "messages",
        Api::Responses => "responses",
    }
}

fn with_route(mut url: Url, api: Api) -> Url {
    let path = url.path().trim_end_matches('/');
    let base = path.strip_suffix(&format!("/{}", route(api))).unwrap_or(path);
    // Anthropic's own clients take a base URL without the version.
    let version = if api == Api::Anthropic && !base.ends_with("/v1") { "/v1" } else { "" };
    url.set_path(&format!("{base}{version}/{}", route(api)));
    url
}

fn config(message: String) -> Error {
    Error::new(ErrorKind::Config, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url_with(name: &str, variable: &str, value: &str) -> String {
        let settings = Settings { name: name.to_owned(), ..Settings::default() };
        Endpoint::resolve(&settings, &[(variable.to_owned(), value.to_owned())].into()).unwrap().url.into()
    }

    #[test]
    fn a_variable_may_leave_parts_of_the_url_out() {
        for (host, base) in [
            ("", "http://127.0.0.1:11434/v1"),
            ("box", "http://box:11434/v1"),
            (":9", "http://127.0.0.1:9/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("https://box/", "https://box/v1"),
            ("box:9/proxy/v1/", "http://box:9/proxy/v1"),
            ("http://box/v1/chat/completions", "http://box/v1"),
        ] {
            assert_eq!(url_with("ollama/x", "OLLAMA_HOST", host), format!("{base}/chat/completions"));
        }
        assert_eq!(
            url_with("anthropic/x", "ANTHROPIC_BASE_URL", "box/claude"),
            "https://box/claude/v1/messages"
        );
    }
}
