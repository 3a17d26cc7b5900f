//! Where codex sends its calls, by its configuration.

use std::time::Duration;

use anyhow::Result;
use url::Url;

use super::codex_config::{self, AuthTable, CodexConfig, ProviderTable};
use super::{Destination, ModelNames, Service, cannot_follow, unless_vendors};
use crate::broker::credential::{CommandOutput, CredentialSource, TokenCommand};
use crate::broker::headers::CustomHeaders;
use crate::broker::provider::{self, OPENAI};
use doublecheck_core::types::{CredentialKind, Environment, hinted};

const BASE_URL: &str = "OPENAI_BASE_URL";
const LOG_IN: &str = "run `codex login` (with its credentials in `auth.json`, not the keyring), or set CODEX_API_KEY or OPENAI_API_KEY";
/// Keys of a provider that sign in by a way that we do not have.
const OTHER_WAYS: [&str; 4] = ["aws", "gateway_oauth", "location", "project_id"];
const USE_A_KEY: &str =
    "give codex a provider with a `base_url`, and its key in `env_key` or from an `auth` command";

/// Fills in `plain`.
pub fn find(plain: Destination) -> Result<Destination> {
    let env = codex_config::variables(&plain.env)?;
    let config = CodexConfig::read(&plain.env)?;
    let id = config.model_provider.as_deref().unwrap_or("openai");
    let name = format!("codex's provider `{id}`");
    let table = provider_table(id, &name, &config, &env)?;
    let setting = format!("the base URL of {name}");
    let base = (table.base_url.as_ref()).map(|url| provider::parse_base(url, &setting, OPENAI));
    let mut base = base
        .transpose()?
        .and_then(|url| unless_vendors(url, OPENAI));
    if !table.query_params.is_empty() {
        let url = base.get_or_insert_with(|| Url::parse(OPENAI).expect("a valid URL"));
        url.query_pairs_mut().extend_pairs(&table.query_params);
    }

    let mut headers = CustomHeaders::default();
    let from_env = (table.env_http_headers.iter())
        .filter_map(|(header, variable)| Some((header, env.text(variable)?)));
    for (header, value) in (table
        .http_headers
        .iter()
        .map(|(header, value)| (header, &**value)))
    .chain(from_env)
    {
        headers.set(header, value, &name)?;
    }
    let own = own_credential(&table, &name, &env)?;
    let models = ModelNames {
        // Another server has deployments or models of its own.
        default: config.model.clone().filter(|_| base.is_some()),
        ..ModelNames::default()
    };
    let keyless = CredentialSource::Keyless {
        advice: format!("check the credential of {name}"),
    };
    let sources = match own {
        Some(source) => {
            headers.0.remove("authorization");
            vec![source]
        }
        None if !table.requires_openai_auth => vec![keyless],
        None => logins(&config, &env, &mut base, keyless)?,
    };
    Ok(Destination {
        service: Service::Server {
            base,
            sources,
            advice: LOG_IN,
        },
        env,
        headers,
        models,
        ..plain
    })
}

/// The server in `OPENAI_BASE_URL`, unless that is the vendor's.
pub fn base_url_variable(env: &Environment) -> Result<Option<Url>> {
    let Some(text) = env.text(BASE_URL) else {
        return Ok(None);
    };
    let mut url = provider::parse_base(text, BASE_URL, OPENAI)?;
    if url.path() == "/" {
        url.set_path("/v1");
    }
    Ok(unless_vendors(url, OPENAI))
}

fn provider_table(
    id: &str,
    name: &str,
    config: &CodexConfig,
    env: &Environment,
) -> Result<ProviderTable> {
    let local = |port: &str| {
        let port = env.text("CODEX_OSS_PORT").unwrap_or(port);
        let url = env.text("CODEX_OSS_BASE_URL").map(String::from);
        ProviderTable {
            base_url: Some(url.unwrap_or(format!("http://localhost:{port}/v1"))),
            ..ProviderTable::default()
        }
    };
    let written = match (id, config.model_providers.get(id)) {
        ("openai", _) => {
            let headers = [
                ("OpenAI-Organization", "OPENAI_ORGANIZATION"),
                ("OpenAI-Project", "OPENAI_PROJECT"),
            ];
            return Ok(ProviderTable {
                base_url: config.openai_base_url.clone().filter(|url| !url.is_empty()),
                requires_openai_auth: true,
                env_http_headers: headers
                    .map(|(header, variable)| (header.into(), variable.into()))
                    .into(),
                ..ProviderTable::default()
            });
        }
        ("ollama", _) => return Ok(local("11434")),
        ("lmstudio", _) => return Ok(local("1234")),
        (id, Some(table)) if !id.starts_with("amazon-bedrock") => table,
        _ => {
            return Err(cannot_follow(
                &format!("{name} is built into codex, or is not defined under `[model_providers]`"),
                USE_A_KEY,
            ));
        }
    };
    if let Some(key) = OTHER_WAYS.iter().find(|key| !written[key].is_null()) {
        return Err(cannot_follow(
            &format!("{name} signs in with `{key}`"),
            USE_A_KEY,
        ));
    }
    let table: ProviderTable = codex_config::fields(written.clone(), name)?;
    match table.wire_api.as_deref() {
        None | Some("responses") => Ok(table),
        Some(other) => Err(cannot_follow(
            &format!("{name} has `wire_api = \"{other}\"`"),
            "use `--agent builtin`, with the provider's address in OPENAI_BASE_URL",
        )),
    }
}

fn own_credential(
    table: &ProviderTable,
    name: &str,
    env: &Environment,
) -> Result<Option<CredentialSource>> {
    let kind = CredentialKind::OpenAiKey;
    if let Some(variable) = &table.env_key {
        return match CredentialSource::variable(env, variable, kind) {
            None => Err(hinted(
                format!("no credential for {name}"),
                format!("set {variable}, which is its `env_key`"),
            )),
            found => Ok(found),
        };
    }
    let written = table.experimental_bearer_token.as_ref();
    let command = |auth: &AuthTable| {
        let home = env.codex_dir().unwrap_or("/".into());
        let interval = auth.refresh_interval_ms.unwrap_or(300_000);
        TokenCommand {
            name: format!("the `auth` of {name}"),
            program: auth.command.clone(),
            args: auth.args.clone(),
            env: env.clone(),
            directory: auth.cwd.as_ref().map(|cwd| home.join(cwd)).unwrap_or(home),
            deadline: Duration::from_millis(auth.timeout_ms.unwrap_or(5000)),
            lifetime: (interval > 0).then(|| Duration::from_millis(interval)),
            output: CommandOutput::Token {
                api_key: false,
                bearer: true,
            },
        }
    };
    Ok(
        (written.map(|token| CredentialSource::fixed(kind, token, name))).or_else(|| {
            Some(CredentialSource::Command(
                kind,
                command(table.auth.as_ref()?),
            ))
        }),
    )
}

/// Where to look for a credential of OpenAI's own. `OPENAI_BASE_URL` may yet name the server.
fn logins(
    config: &CodexConfig,
    env: &Environment,
    base: &mut Option<Url>,
    keyless: CredentialSource,
) -> Result<Vec<CredentialSource>> {
    let key = |name| CredentialSource::variable(env, name, CredentialKind::OpenAiKey);
    let mut sources = Vec::from_iter(key("CODEX_API_KEY"));
    sources.push(CredentialSource::CodexKey);
    let named = base_url_variable(env)?;
    match (&*base, named) {
        (None, None) => {
            sources.push(CredentialSource::ChatGptLogin);
            sources.extend(key("OPENAI_API_KEY"));
        }
        // codex does not read the variable, so it has never sent a credential of its own there.
        (None, named) => {
            let own = [sources, vec![CredentialSource::ChatGptLogin]].concat();
            sources = Vec::from_iter(key("OPENAI_API_KEY"));
            if sources.is_empty() && own.iter().any(|source| source.is_present(env)) {
                return Err(hinted(
                    format!("codex's own login is not sent to the server in {BASE_URL}"),
                    format!(
                        "set OPENAI_API_KEY to that server's key, or unset {BASE_URL} to call OpenAI"
                    ),
                ));
            }
            *base = named;
        }
        (Some(configured), named) => {
            sources.push(CredentialSource::ChatGptLogin);
            // codex does not read this key, so it goes only to the server that it was set with.
            sources.extend(key("OPENAI_API_KEY").filter(|_| named.as_ref() == Some(configured)));
            let is_out_of_reach = env.text("CODEX_ACCESS_TOKEN").is_some()
                || matches!(
                    config.cli_auth_credentials_store.as_deref(),
                    Some("keyring" | "auto")
                );
            sources.extend((!is_out_of_reach).then_some(keyless));
        }
    }
    let is_login = |source: &CredentialSource| matches!(source, CredentialSource::ChatGptLogin);
    match config.forced_login_method.as_deref() {
        Some("chatgpt") => sources.retain(is_login),
        Some("api") => sources.retain(|source| !is_login(source)),
        _ => {}
    }
    Ok(sources)
}
