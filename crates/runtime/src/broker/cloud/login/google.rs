//! Google's application default credentials: a file that a variable names, gcloud's own, or the
//! machine's service account.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use futures::future::BoxFuture;
use reqsign_core::ProvideCredentialDyn;
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider, VmMetadataCredentialProvider,
};
use serde::Deserialize;
use serde_json::Value;

use super::host::read;
use super::{Grant, Host, Source, grant};
use doublecheck_core::types::Environment;

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

pub struct Google;

impl Source for Google {
    fn fetch<'a>(&'a self, host: &'a Host) -> BoxFuture<'a, Result<Grant>> {
        Box::pin(async {
            fetch(host)
                .await
                .context("no credential for Google Vertex AI")
        })
    }

    fn advice(&self) -> &'static str {
        "run `gcloud auth application-default login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS"
    }

    fn refresh_setting(&self, _: &Host) -> Option<&'static str> {
        Some("gcpAuthRefresh")
    }
}

/// The project that Google's own variables or the credential's file name.
pub fn project(env: &Environment) -> Result<Option<String>> {
    if let Some(project) = env
        .text("GCLOUD_PROJECT")
        .or(env.text("GOOGLE_CLOUD_PROJECT"))
    {
        return Ok(Some(project.into()));
    }
    let file = credential_file(env)?.unwrap_or_default().1;
    let project = file["project_id"].as_str().or(quota_project(env, &file));
    Ok(project.map(Into::into))
}

/// The file with the token that a federated identity is exchanged for, if there is one.
pub fn subject_token_file(env: &Environment) -> Option<PathBuf> {
    let (_, file) = credential_file(env).ok()??;
    Some(file["credential_source"]["file"].as_str()?.into())
}

async fn fetch(host: &Host) -> Result<Grant> {
    let env = host.env();
    let (credential, description, file) = match credential_file(env)? {
        Some((path, file)) => {
            let description = format!("the Google credential in `{}`", path.display());
            let credential = exchange(&file, host).await;
            (
                credential.with_context(|| description.clone())?,
                description,
                file,
            )
        }
        None => {
            let absent = "there is no file of application default credentials";
            let detection = env.text("METADATA_SERVER_DETECTION").unwrap_or_default();
            ensure!(!detection.eq_ignore_ascii_case("none"), absent);
            let credential = machine_account(host).await;
            let credential = credential.with_context(|| format!("{absent}, nor a service account"));
            let description = "the machine's Google service account".into();
            (credential?, description, Value::Null)
        }
    };
    let token = credential.token.context("Google gave no token")?;
    let grant =
        Grant::bearer(&token.access_token, description)?.until(grant::end(token.expires_at));
    Ok(match quota_project(env, &file) {
        Some(project) => grant.header("x-goog-user-project", project),
        None => grant,
    })
}

fn credential_file(env: &Environment) -> Result<Option<(PathBuf, Value)>> {
    let gclouds = || {
        let folder = env.directory("CLOUDSDK_CONFIG", ".config/gcloud")?;
        Some(folder.join("application_default_credentials.json")).filter(|path| path.exists())
    };
    let Some(path) = env.path("GOOGLE_APPLICATION_CREDENTIALS").or_else(gclouds) else {
        return Ok(None);
    };
    // CI jobs often put the key itself there, and an error would print it.
    ensure!(
        !path.to_string_lossy().contains('{'),
        "GOOGLE_APPLICATION_CREDENTIALS holds JSON, and must name a file"
    );
    let file = serde_json::from_str(&read(&path)?);
    let file = file.with_context(|| format!("`{}` is not JSON", path.display()))?;
    Ok(Some((path, file)))
}

fn quota_project<'a>(env: &'a Environment, file: &'a Value) -> Option<&'a str> {
    env.text("GOOGLE_CLOUD_QUOTA_PROJECT")
        .or(file["quota_project_id"].as_str())
}

async fn exchange(file: &Value, host: &Host) -> Result<Credential> {
    ensure!(
        file["credential_source"]["certificate"].is_null(),
        "doublecheck cannot sign in with an X.509 certificate"
    );
    let url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
    let provider: Box<dyn ProvideCredentialDyn<Credential = Credential>> =
        match file["type"].as_str() {
            Some("service_account") => Box::new(
                ServiceAccountTokenCredentialProvider::new(Deserialize::deserialize(file)?)
                    .with_token_uri(url)?,
            ),
            Some("authorized_user") => Box::new(
                AuthorizedUserCredentialProvider::new(Deserialize::deserialize(file)?)
                    .with_token_uri(url)?,
            ),
            Some("external_account" | "impersonated_service_account") => {
                Box::new(StaticCredentialProvider::new(file.to_string()))
            }
            _ => bail!(
                "doublecheck cannot use a credential whose `type` is {}",
                file["type"]
            ),
        };
    host.ask(&*provider).await
}

async fn machine_account(host: &Host) -> Result<Credential> {
    let mut provider = VmMetadataCredentialProvider::new();
    // The library reads GCE_METADATA_HOST by itself.
    if let Some(address) = host.env().text("GCE_METADATA_IP") {
        provider = provider.with_endpoint(address);
    }
    host.for_metadata().ask(&provider).await
}
