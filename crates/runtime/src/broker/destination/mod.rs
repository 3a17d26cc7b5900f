//! Where an agent's calls go, and with which credential: where the user's own claude or codex would
//! send them. Only the user's and the machine's settings are read, never the target's. A set-up that
//! cannot be followed is an error, so that nothing goes to the vendor in a gateway's place.
//!
//! Finding a destination sends nothing and runs no command of the user's.

mod claude;
mod claude_settings;
mod codex;
mod codex_config;
mod files;
mod managed;
mod models;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value};
use url::Url;

pub use self::files::{agent_logins, credential_paths};
pub use self::models::ModelNames;
use super::cloud::Cloud;
use super::credential::{CredentialSource, Signers};
use super::headers::{CustomHeaders, secrets_in};
use super::provider::{self, Provider, Signer};
use crate::agent::{Agent, Routing, adapter};
use crate::dialect::Api;
use doublecheck_core::types::{
    AgentKind, CredentialKind, Environment, hinted, is_clouds_claude_id,
};
use doublecheck_core::workspace::config::Settings;

/// What the user's settings for an agent say about its model calls.
pub struct Destination {
    kind: AgentKind,
    pub(super) api: Api,
    /// The host's variables, under those of the agent's settings.
    pub(super) env: Environment,
    service: Service,
    headers: CustomHeaders,
    /// What is sent beside the credential.
    beside: Vec<CredentialSource>,
    /// Fields that are added to each call's body.
    pub(super) extra_body: Map<String, Value>,
    /// What the agent must be told in its sandbox to ask as it would on the host. No secret is among them.
    pub(super) variables: Vec<(String, String)>,
    pub models: ModelNames,
}

enum Service {
    Cloud(Arc<dyn Cloud>),
    Server {
        /// `None` for the vendor's own.
        base: Option<Url>,
        /// The first that holds a credential is used.
        sources: Vec<CredentialSource>,
        /// What to do if none does.
        advice: &'static str,
    },
}

impl Destination {
    /// The destination of `kind` with this model, or with its default one.
    pub fn find(kind: AgentKind, model: Option<&str>, env: &Environment) -> Result<Self> {
        let model = model.unwrap_or_default();
        let usual = || Self::for_api(kind, adapter(kind).api(model), env);
        if adapter(kind).routing() != Routing::Sdk || model.starts_with("claude") {
            return usual();
        }
        // The name alone does not say where such a model is served.
        let has_openai_server = codex::base_url_variable(env)?.is_some();
        let is_clouds = is_clouds_claude_id(model);
        if !is_clouds && (has_openai_server || is_openais(model)) {
            return usual();
        }
        let claudes = Self::for_api(kind, Api::Messages, env)?;
        match (&claudes.service, is_clouds) {
            (Service::Cloud(_), true) => Ok(claudes),
            _ if has_openai_server => Self::for_api(kind, Api::Chat, env),
            (Service::Server { base: Some(_), .. }, true) => Ok(claudes),
            (Service::Server { base: None, .. }, false) => usual(),
            _ => Err(hinted(
                format!("it is not clear which server has `{model}`, so nothing was sent"),
                "turn on its cloud or set OPENAI_BASE_URL; for Claude under a name of your own, give `--model` \
                 Anthropic's name and map that in `modelOverrides` of claude's settings",
            )),
        }
    }

    fn for_api(kind: AgentKind, api: Api, env: &Environment) -> Result<Self> {
        let plain = Self {
            kind,
            api,
            env: env.clone(),
            service: Service::Server {
                base: None,
                sources: Vec::new(),
                advice: "",
            },
            headers: CustomHeaders::default(),
            beside: Vec::new(),
            extra_body: Map::new(),
            variables: Vec::new(),
            models: ModelNames::default(),
        };
        match (adapter(kind).routing(), api) {
            (routing @ Routing::Claude, _) | (routing @ Routing::Sdk, Api::Messages) => {
                claude::find(plain, routing)
            }
            (Routing::Codex, _) => codex::find(plain),
            (Routing::Sdk, _) => Ok(Self {
                service: openai_sdk(env)?,
                ..plain
            }),
        }
    }

    /// The agent, with the model that the user's own would ask for here.
    pub fn agent(&self, model: Option<&str>, settings: &Settings) -> Result<Agent> {
        let model = model.or(self.models.default.as_deref());
        let agent = Agent::configured(self.kind, model, settings)?;
        Ok(Agent {
            model: self.models.resolve(&agent.model)?,
            api: self.api,
            ..agent
        })
    }

    /// The same for mining and drafting, which get the agent's stronger model where that is served.
    pub fn agent_for_writing(&self, flag: Option<&str>, settings: &Settings) -> Result<Agent> {
        let usual = Agent::for_writing(flag, settings)?.model;
        let is_served = self.models.default.is_none() || self.models.is_known(&usual);
        let is_named = flag.is_some() || settings.model.as_ref() == Some(&usual);
        self.agent((is_named || is_served).then_some(&usual), settings)
    }

    /// Names where this agent's calls go and what is changed in them, for cache keys. It is alike for all
    /// spellings of an address, and has no part that may hold a secret.
    pub fn key(&self, agent: &Agent) -> String {
        let name =
            |url: &Url| url.origin().ascii_serialization() + url.path().trim_end_matches('/');
        let (address, mut variables) = match &self.service {
            Service::Cloud(cloud) => (name(cloud.base()), cloud.agent_variables()),
            Service::Server { base, .. } => {
                (base.as_ref().map_or("default".into(), name), Vec::new())
            }
        };
        variables.splice(..0, self.variables.clone());
        let mut parts = vec![address];
        let sent = agent.sent_model(&variables);
        parts.extend((sent != agent.sent_model(&[])).then(|| sent.into()));
        parts.extend(
            self.models
                .renames
                .iter()
                .map(|(from, to)| format!("{from}={to}")),
        );
        if !self.extra_body.is_empty() {
            let fields = Value::from(self.extra_body.clone()).to_string();
            parts.push(blake3::hash(fields.as_bytes()).to_string());
        }
        parts.join(" ")
    }

    /// Whether reading its credential may run a command of the user's, which may open a browser.
    pub fn runs_commands(&self) -> bool {
        let is_command =
            |source: &CredentialSource| matches!(source, CredentialSource::Command(..));
        match &self.service {
            Service::Cloud(_) => true,
            Service::Server { sources, .. } => sources.iter().chain(&self.beside).any(is_command),
        }
    }

    /// Reads the credential, which may run a command of the user's.
    pub(super) fn open(&self) -> Result<(Arc<dyn Provider>, Signers)> {
        let (provider, main): (Arc<dyn Provider>, Arc<dyn Signer>) = match &self.service {
            Service::Cloud(cloud) => (cloud.clone(), cloud.signer()?),
            Service::Server {
                base,
                sources,
                advice,
            } => {
                let mut found = sources.iter().map(|source| source.read(&self.env));
                let Some(credential) = found.find_map(Result::transpose).transpose()? else {
                    return Err(self.no_credential(advice));
                };
                let credential = Arc::new(credential);
                let provider = provider::at(self.api, base.clone(), credential.kind());
                (provider, Arc::new(credential))
            }
        };
        let mut beside = Vec::new();
        for source in &self.beside {
            beside.extend(source.read(&self.env)?.map(Arc::new));
        }
        let headers = self.headers.clone();
        let in_address = secrets_in(provider.base());
        Ok((
            provider,
            Signers {
                headers,
                in_address,
                beside,
                main,
            },
        ))
    }

    /// The server's own name for a model. A cloud renames models by its own rules.
    pub(super) fn rename(&self, model: &str) -> Option<&str> {
        let renamed = self.models.renames.get(model);
        let by_us = matches!(self.service, Service::Server { .. });
        renamed.filter(|_| by_us).map(String::as_str)
    }

    /// Names what is missing, and what else is ready to use.
    fn no_credential(&self, advice: &str) -> anyhow::Error {
        let flags_if_ready = |other: &AgentKind| {
            let model = adapter(*other).default_model();
            let found = Self::find(*other, model, &self.env).ok()?;
            let is_ready = match &found.service {
                Service::Cloud(_) => true,
                Service::Server { sources, .. } => {
                    sources.iter().any(|source| source.is_present(&found.env))
                }
            };
            let model_flag = model.map_or(" --model NAME", |_| "");
            is_ready.then(|| format!("`--agent {other}{model_flag}`"))
        };
        let ready = Vec::from_iter(AgentKind::ALL.iter().filter_map(flags_if_ready));
        let ready = match ready.is_empty() {
            true => String::new(),
            false => format!("; ready to use: {}", ready.join(", ")),
        };
        hinted(
            format!("no credential for {}", self.kind),
            format!("{advice}{ready}"),
        )
    }
}

/// Whether OpenAI may have a model of this name. With none, it is the agent that will complain.
fn is_openais(model: &str) -> bool {
    let is_o_series = model
        .strip_prefix('o')
        .is_some_and(|it| it.starts_with(char::is_numeric));
    let starts = ["gpt-", "chatgpt-", "codex-", "ft:"];
    model.is_empty() || is_o_series || starts.iter().any(|start| model.starts_with(start))
}

/// What OpenAI's SDKs read.
fn openai_sdk(env: &Environment) -> Result<Service> {
    let base = codex::base_url_variable(env)?;
    let key = CredentialSource::variable(env, "OPENAI_API_KEY", CredentialKind::OpenAiKey);
    let keyless = base.as_ref().map(|_| CredentialSource::Keyless {
        advice: "check OPENAI_API_KEY, which is not set".into(),
    });
    Ok(Service::Server {
        base,
        sources: key.into_iter().chain(keyless).collect(),
        advice: "set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server",
    })
}

/// `None` if `url` is the vendor's own address, which is `vendors`.
fn unless_vendors(url: Url, vendors: &str) -> Option<Url> {
    (url.as_str().trim_end_matches('/') != vendors).then_some(url)
}

fn unreadable(agent: &str, path: &Path, error: anyhow::Error) -> anyhow::Error {
    hinted(
        format!(
            "cannot read {agent}'s settings in `{}`: {error:#}",
            path.display()
        ),
        "correct those settings first, because they may say where model calls must go",
    )
}

/// The error for a set-up that the agent can use and doublecheck cannot.
fn cannot_follow(what: &str, instead: &str) -> anyhow::Error {
    hinted(
        format!("{what}, which doublecheck cannot follow, so nothing was sent"),
        instead,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_base_url(api: Api, url: &str) -> Result<Destination> {
        let env = Environment::from_iter([("OPENAI_BASE_URL", url), ("OPENAI_API_KEY", "made-up")]);
        Destination::for_api(AgentKind::Builtin, api, &env)
    }

    #[test]
    fn a_destination_has_one_key_and_no_secret() {
        for (url, key) in [
            ("", "default"),
            ("https://api.openai.com", "default"),
            ("https://a.example/v1", "https://a.example/v1"),
            ("HTTPS://A.Example:443/v1/", "https://a.example/v1"),
            ("https://a.example", "https://a.example/v1"),
            ("https://me:pw@a.example/v1?key=k#f", "https://a.example/v1"),
            ("http://a.example:8080/Team/", "http://a.example:8080/Team"),
        ] {
            let destination = with_base_url(Api::Chat, url).unwrap();
            let agent = destination.agent(Some("m"), &Settings::default()).unwrap();
            assert_eq!(destination.key(&agent), key, "{url}");
        }
        assert!(with_base_url(Api::Chat, "me:pw@a.example").is_err());
    }

    #[test]
    fn only_openais_own_address_counts_as_its_chat() {
        for (api, url, expected) in [
            (Api::Chat, "", true),
            (Api::Chat, "https://API.openai.com/v1/", true),
            (Api::Chat, "https://api.openai.com.example/v1", false),
            (Api::Chat, "http://localhost:11434", false),
            (Api::Responses, "", false),
        ] {
            let (provider, _) = with_base_url(api, url).unwrap().open().unwrap();
            assert_eq!(provider.wants_prompt_cache_key(), expected, "{url}");
        }
    }
}
