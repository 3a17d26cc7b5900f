//! Claude on a cloud: Amazon Bedrock, Google Vertex AI and Microsoft Foundry. The guest speaks plain
//! Messages, and a cloud rewrites each call as claude would have sent it there.

mod bedrock;
mod call;
mod foundry;
mod login;
mod models;
mod reply;
mod vertex;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use self::bedrock::Bedrock;
#[cfg(fuzzing)]
pub use self::bedrock::bedrock_events;
use self::foundry::Foundry;
use self::login::Host;
pub use self::models::Overrides;
use self::vertex::Vertex;
use super::provider::{Provider, Signer};
use doublecheck_core::types::Environment;

/// A provider that has credentials of its own.
pub trait Cloud: Provider {
    /// Fails if the user has no credential for it. It may run the user's programs and ask the cloud
    /// for a token, so a dry run never asks.
    fn signer(&self) -> Result<Arc<dyn Signer>>;
}

/// The cloud that claude would use with these variables and settings, if any. It only reads files.
pub fn select(env: &Environment, settings: &Value) -> Result<Option<Box<dyn Cloud>>> {
    let setup = || {
        anyhow::Ok(Setup {
            host: Host::new(env),
            overrides: Overrides::read(settings)?,
            settings: settings.clone(),
        })
    };
    // claude's own order, where several are on.
    Ok(Some(if is_on(env, bedrock::INVOKE_SWITCH) {
        Box::new(Bedrock::new(setup()?)?)
    } else if is_on(env, "CLAUDE_CODE_USE_FOUNDRY") {
        Box::new(Foundry::new(setup()?)?)
    } else if is_on(env, bedrock::MANTLE_SWITCH) {
        Box::new(Bedrock::new(setup()?)?)
    } else if is_on(env, "CLAUDE_CODE_USE_VERTEX") {
        Box::new(Vertex::new(setup()?)?)
    } else {
        return Ok(None);
    }))
}

/// The files and folders in which this user's cloud credentials may lie, whether a cloud is in use
/// or not. No sandbox may show them.
pub fn credential_paths(env: &Environment) -> Vec<PathBuf> {
    let named = [
        "AWS_CONFIG_FILE",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AZURE_CLIENT_CERTIFICATE_PATH",
        "AZURE_CONFIG_DIR",
        "AZURE_FEDERATED_TOKEN_FILE",
        "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
        "CLOUDSDK_CONFIG",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ];
    let named = named.into_iter().filter_map(|variable| env.path(variable));
    let usual = [".aws", ".azure", ".config/gcloud"].into_iter();
    let usual = usual.filter_map(|folder| Some(env.path("HOME")?.join(folder)));
    let subject_token = login::google::subject_token_file(env);
    named.chain(usual).chain(subject_token).collect()
}

/// What the user has told claude, which every cloud needs.
struct Setup {
    host: Host,
    overrides: Overrides,
    settings: Value,
}

impl Setup {
    fn env(&self) -> &Environment {
        self.host.env()
    }
}

/// Reads a switch as claude does.
pub fn is_on(env: &Environment, variable: &str) -> bool {
    let value = env.text(variable).unwrap_or_default().to_ascii_lowercase();
    matches!(&*value, "1" | "true" | "yes" | "on")
}

/// Whether the text can be one label of a host's name. claude passes over a region that cannot.
fn is_label(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    !text.is_empty() && text.bytes().all(allowed)
}

#[cfg(test)]
mod tests;
