//! Amazon Bedrock. Its Invoke API takes the model in the path and streams frames of its own, and its
//! Mantle endpoint takes plain Messages.

mod event_stream;
mod profiles;

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Map, Value, json};
use url::Url;

use super::call::{Call, INTERLEAVED_THINKING};
use super::login::aws::{self, Aws};
use super::login::{Gateway, Login};
use super::models::{self, ClaudeModel};
use super::{Cloud, Setup, is_on, reply};
use crate::broker::provider::{ModelCall, Provider, ProviderRequest, Signer, base_url, below};
use doublecheck_core::types::{Environment, hinted};

#[cfg(fuzzing)]
pub use self::event_stream::events as bedrock_events;

pub const INVOKE_SWITCH: &str = "CLAUDE_CODE_USE_BEDROCK";
pub const MANTLE_SWITCH: &str = "CLAUDE_CODE_USE_MANTLE";
const BASE_URL: &str = "ANTHROPIC_BEDROCK_BASE_URL";
const SKIP_INVOKE_AUTH: &str = "CLAUDE_CODE_SKIP_BEDROCK_AUTH";
const SKIP_MANTLE_AUTH: &str = "CLAUDE_CODE_SKIP_MANTLE_AUTH";
const STREAM: &str = "invoke-with-response-stream";
const COUNT: &str = "count-tokens";

/// The Invoke API reads betas from the body, and refuses one that it does not know.
const BODY_BETAS: [&str; 2] = [INTERLEAVED_THINKING, "context-1m-2025-08-07"];

pub struct Bedrock {
    setup: Setup,
    region: String,
    endpoints: Endpoints,
    /// The ids of the account's inference profiles, once there is a credential to list them with.
    profiles: OnceLock<Vec<String>>,
}

enum Endpoints {
    Invoke(Url),
    Mantle(Url),
    Both { invoke: Url, mantle: Url },
}

impl Bedrock {
    pub fn new(setup: Setup) -> Result<Self> {
        let (env, region) = (setup.env(), aws::region(&setup.host)?);
        let endpoints = match (is_on(env, INVOKE_SWITCH), is_on(env, MANTLE_SWITCH)) {
            (true, false) => Endpoints::Invoke(invoke_url(env, &region)?),
            (false, _) => Endpoints::Mantle(mantle_url(env, &region)?),
            (true, true) => {
                ensure!(
                    is_on(env, SKIP_INVOKE_AUTH) == is_on(env, SKIP_MANTLE_AUTH),
                    hinted(
                        "Bedrock and Mantle are both turned on, and a gateway signs for only one",
                        format!("set both or neither of {SKIP_INVOKE_AUTH} and {SKIP_MANTLE_AUTH}"),
                    )
                );
                Endpoints::Both {
                    invoke: invoke_url(env, &region)?,
                    mantle: mantle_url(env, &region)?,
                }
            }
        };
        Ok(Self {
            setup,
            region,
            endpoints,
            profiles: OnceLock::new(),
        })
    }

    fn prefix(&self) -> &str {
        profiles::preferred_prefix(self.setup.env(), &self.region)
    }

    fn listed(&self) -> &[String] {
        self.profiles.get().map_or(&[], Vec::as_slice)
    }

    /// The id to send. One that is not Anthropic's own, such as an ARN, stays as it is.
    fn id(&self, model: &str) -> String {
        let usual = || {
            let model = ClaudeModel::parse(model)?;
            if let Endpoints::Mantle(_) = self.endpoints {
                return model.on_mantle();
            }
            Some(profiles::choose(
                &model.on_bedrock()?,
                self.prefix(),
                self.listed(),
            ))
        };
        let id = self.setup.overrides.get(model).or_else(usual);
        id.unwrap_or_else(|| model.into())
    }

    fn invoke(&self, mut call: Call, base: &Url, id: &str) -> Result<ProviderRequest> {
        let streamed = call.is_streamed();
        call.body.shift_remove("stream");
        call.body
            .insert("anthropic_version".into(), "bedrock-2023-05-31".into());
        call.drop_interleaving_if_unserved();
        let is_for_body = |beta: &mut String| BODY_BETAS.contains(&beta.as_str());
        let betas: Vec<_> = call.betas.extract_if(.., is_for_body).collect();
        if !betas.is_empty() {
            call.body.insert("anthropic_beta".into(), betas.into());
        }
        if let Some(tier) = self.setup.env().text("ANTHROPIC_BEDROCK_SERVICE_TIER") {
            call.headers
                .insert("x-amzn-bedrock-service-tier", HeaderValue::from_str(tier)?);
        }
        let path = if call.counts {
            call.body = count_request(call.body);
            ["model", profiles::foundation_model(id), COUNT]
        } else {
            ["model", id, if streamed { STREAM } else { "invoke" }]
        };
        call.into_request(below(base, path))
    }
}

impl Provider for Bedrock {
    fn base(&self) -> &Url {
        match &self.endpoints {
            Endpoints::Invoke(base)
            | Endpoints::Mantle(base)
            | Endpoints::Both { invoke: base, .. } => base,
        }
    }

    fn name(&self) -> Option<&'static str> {
        Some(match self.endpoints {
            Endpoints::Invoke(_) => "Amazon Bedrock",
            Endpoints::Mantle(_) => "Amazon Bedrock (Mantle)",
            Endpoints::Both { .. } => "Amazon Bedrock (some models on Mantle)",
        })
    }

    fn address(&self, call: ModelCall<'_>) -> Result<ProviderRequest> {
        let call = Call::new(call)?;
        let id = self.id(&call.model);
        match &self.endpoints {
            Endpoints::Mantle(mantle) => call.into_messages(mantle, id),
            Endpoints::Both { mantle, .. } if is_mantle_id(&id) => call.into_messages(mantle, id),
            _ => self.invoke(call, self.base(), &id),
        }
    }

    fn restate(&self, reply: reqwest::Response) -> reqwest::Response {
        let reply = reply::restate(reply);
        let status = reply.status();
        // A gateway may have made events of the frames already, or have dropped their media type.
        let media_type = reply.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let is_events = media_type.is_some_and(|it| it.starts_with(b"text/event-stream"));
        match reply.url().path().rsplit('/').next() {
            Some(STREAM) if status.is_success() && !is_events => {
                reply::map_body(reply, status, "text/event-stream", event_stream::events)
            }
            Some(COUNT) if status.is_success() => reply::map_json(
                reply,
                status,
                |count| json!({"input_tokens": count["inputTokens"]}),
            ),
            _ => reply,
        }
    }

    fn agent_variables(&self) -> Vec<(String, String)> {
        let mut variables = models::agent_variables(self.setup.env(), models::HAIKU, "opus");
        if !matches!(self.endpoints, Endpoints::Mantle(_)) {
            variables.extend(profiles::held_back(
                &self.setup,
                self.prefix(),
                self.listed(),
            ));
        }
        variables
    }
}

impl Cloud for Bedrock {
    fn signer(&self) -> Result<Arc<dyn Signer>> {
        let env = self.setup.env();
        let skip = match self.endpoints {
            Endpoints::Mantle(_) => SKIP_MANTLE_AUTH,
            _ => SKIP_INVOKE_AUTH,
        };
        let login = if is_on(env, skip) && env.text(aws::API_KEY).is_none() {
            // claude sends the key only beside a token, and never to Mantle.
            let with_key = matches!(self.endpoints, Endpoints::Invoke(_))
                && env.text("ANTHROPIC_AUTH_TOKEN").is_some();
            let gateway = Gateway::new(skip, &self.setup).with_api_key(with_key);
            Login::new(gateway, &self.setup)?
        } else {
            Login::new(Aws::new(&self.region, &self.setup), &self.setup)?
        };
        if !matches!(self.endpoints, Endpoints::Mantle(_)) {
            let usual = format!("https://bedrock.{}.amazonaws.com", self.region);
            let control = base_url(env, BASE_URL, &usual)?;
            self.profiles
                .get_or_init(|| profiles::list(&control, &login, &self.setup.host));
        }
        Ok(Arc::new(login))
    }
}

fn invoke_url(env: &Environment, region: &str) -> Result<Url> {
    let moved = ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"].into_iter();
    let moved = moved.filter(|variable| env.text(variable).is_some());
    let fips = Some("AWS_USE_FIPS_ENDPOINT").filter(|variable| is_on(env, variable));
    if let (Some(variable), None) = (moved.chain(fips).next(), env.text(BASE_URL)) {
        bail!(hinted(
            format!(
                "{variable} gives AWS's tools another address for Bedrock, so it is unclear where calls should go"
            ),
            format!("set {BASE_URL} to the address that you want"),
        ));
    }
    let usual = format!("https://bedrock-runtime.{region}.amazonaws.com");
    base_url(env, BASE_URL, &usual)
}

fn mantle_url(env: &Environment, region: &str) -> Result<Url> {
    let usual = format!("https://bedrock-mantle.{region}.api.aws/anthropic");
    base_url(env, "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", &usual)
}

/// Mantle's ids have neither a profile's prefix nor a version such as `-v1:0`.
fn is_mantle_id(id: &str) -> bool {
    let last = id.rsplit('-').next().unwrap_or_default();
    id.starts_with("anthropic.") && !matches!(last.as_bytes(), [b'v', b'0'..=b'9', ..])
}

/// Bedrock counts the tokens of a whole call, which must leave room for its thinking.
fn count_request(mut call: Map<String, Value>) -> Map<String, Value> {
    let thinking = call.get("thinking").unwrap_or_default();
    let budget = thinking["budget_tokens"].as_u64().unwrap_or(0);
    call.insert("max_tokens".into(), budget.saturating_add(1).into());
    let body = BASE64_STANDARD.encode(Value::from(call).to_string());
    Map::from_iter([("input".into(), json!({"invokeModel": {"body": body}}))])
}
