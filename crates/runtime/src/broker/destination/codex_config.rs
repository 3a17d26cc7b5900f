//! codex's configuration of the user and the machine, merged as codex merges it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::managed::{self, merge};
use super::unreadable;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::files;

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// What matters here of `config.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CodexConfig {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub openai_base_url: Option<String>,
    pub forced_login_method: Option<String>,
    pub cli_auth_credentials_store: Option<String>,
    /// Each is read only if it is the chosen one.
    pub model_providers: BTreeMap<String, Value>,
}

/// A table of `model_providers`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProviderTable {
    pub base_url: Option<String>,
    pub wire_api: Option<String>,
    pub env_key: Option<String>,
    pub experimental_bearer_token: Option<String>,
    pub auth: Option<AuthTable>,
    pub requires_openai_auth: bool,
    pub query_params: BTreeMap<String, String>,
    pub http_headers: BTreeMap<String, String>,
    pub env_http_headers: BTreeMap<String, String>,
}

/// A provider's command that prints a bearer token.
#[derive(Deserialize)]
pub struct AuthTable {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub timeout_ms: Option<u64>,
    pub refresh_interval_ms: Option<u64>,
}

impl CodexConfig {
    pub fn read(env: &Environment) -> Result<Self> {
        let system = Path::new("/etc/codex");
        let mut config = Value::Object(Default::default());
        let users = env.codex_dir().map(|home| home.join("config.toml"));
        let layers = [
            Some(system.join("config.toml")),
            users,
            Some(system.join("managed_config.toml")),
        ];
        for file in layers.iter().flatten() {
            merge(&mut config, read(file, parse)?);
        }
        // Older releases of codex choose a profile here.
        let profile = config["profile"]
            .as_str()
            .map(|name| config["profiles"][name].clone());
        merge(&mut config, profile.unwrap_or_default());
        let preferences = managed::preferences("com.openai.codex", env)?.unwrap_or_default();
        let preference = |key: &str| {
            let encoded =
                BASE64_STANDARD.decode(preferences[key].as_str().unwrap_or_default().trim())?;
            parse(&files::decode(&encoded)?).context("cannot read codex's managed preferences")
        };
        merge(&mut config, preference("config_toml_base64")?);
        merge(&mut config, read(&system.join("requirements.toml"), parse)?);
        merge(&mut config, preference("requirements_toml_base64")?);
        fields(config, "codex's `config.toml`")
    }
}

/// serde's own message would quote the value, which may be a secret.
pub fn fields<T: serde::de::DeserializeOwned>(table: Value, name: &str) -> Result<T> {
    serde_json::from_value(table).map_err(|_| {
        hinted(
            format!("{name} has a value of the wrong type, or lacks one"),
            "run `codex`, whose own error names the key",
        )
    })
}

/// `env` under the `.env` file in codex's home, which cannot set codex's own variables.
pub fn variables(env: &Environment) -> Result<Environment> {
    let parse = |text: &str| {
        let lines = dotenvy::from_read_iter(text.as_bytes());
        // As in codex, a line that cannot be read is passed over.
        Ok(Vec::from_iter(lines.flatten()))
    };
    let set = match env.codex_dir() {
        Some(home) => read(&home.join(".env"), parse)?,
        None => Vec::new(),
    };
    let set = (set.into_iter())
        .filter(|(name, _)| !name.to_ascii_uppercase().starts_with("CODEX_"))
        .map(|(name, value)| (OsString::from(name), OsString::from(value)));
    let own = (env.variables()).map(|(name, value)| (name.clone(), value.clone()));
    Ok(own.chain(set).collect())
}

/// The error names the line and does not quote it, since it may hold a secret.
fn parse(text: &str) -> Result<Value> {
    toml::from_str(text).map_err(|error| {
        let start = error.span().unwrap_or_default().start;
        let line = text[..text.floor_char_boundary(start)]
            .matches('\n')
            .count()
            + 1;
        anyhow!("line {line}: {}", error.message())
    })
}

fn read<T: Default>(path: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    let read = || match files::if_present(files::read_text(path, MAX_CONFIG_BYTES))? {
        Some(text) => parse(&text),
        None => Ok(T::default()),
    };
    read().map_err(|error| unreadable("codex", path, error))
}
