//! AWS's credentials, found in the order of claude's own SDK, and the signature that they make.
//!
//! The library's default chain is not used. It prefers keys in variables to AWS_PROFILE, and moves on
//! to another identity when one fails.

use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use hyper::Method;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, PercentEncodingMode,
    Profile, RequestSigner, SSOCredentialProvider, SharedConfig, StaticCredentialProvider,
};
use reqsign_core::SignRequest;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::super::call::{COUNT_TOKENS, MESSAGES};
use super::super::{Setup, is_label, is_on};
use super::{Grant, Host, Source, command};
use crate::broker::provider::ProviderRequest;

pub const API_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const EXPORT: &str = "awsCredentialExport";
const SESSION_NAME: &str = "doublecheck";
const MAX_ROLE_CHAIN: usize = 8;

pub struct Aws {
    region: String,
    export: Option<String>,
    /// It keeps the session's token once it has refreshed it.
    sso: SSOCredentialProvider,
}

impl Aws {
    pub(in super::super) fn new(region: &str, setup: &Setup) -> Self {
        let mut sso = SSOCredentialProvider::new();
        let moved = ["AWS_ENDPOINT_URL_SSO", "AWS_ENDPOINT_URL"];
        if let Some(url) = moved.into_iter().find_map(|name| setup.env().text(name)) {
            sso = sso.with_endpoint(format!(
                "{}/federation/credentials",
                url.trim_end_matches('/')
            ));
        }
        Self {
            region: region.into(),
            export: command(setup, EXPORT),
            sso,
        }
    }

    async fn grant(&self, host: &Host) -> Result<Grant> {
        if let Some(key) = host.env().text(API_KEY) {
            return Grant::bearer(key, format!("the Bedrock API key in {API_KEY}"));
        }
        let keys = self.keys(host).await;
        let (keys, description) = keys.context("no credential for Amazon Bedrock")?;
        Grant::aws_keys(keys, &self.region, description)
    }

    async fn keys(&self, host: &Host) -> Result<(Credential, String)> {
        let env = host.env();
        let is_set = |variable| env.text(variable).is_some();
        if let Some(export) = &self.export {
            let keys = printed_keys(host, EXPORT, export).await?;
            return Ok((keys, format!("the AWS keys from `{EXPORT}`")));
        }
        if !is_set("AWS_PROFILE") && is_set("AWS_ACCESS_KEY_ID") && is_set("AWS_SECRET_ACCESS_KEY")
        {
            let keys = host.ask(&EnvCredentialProvider::new()).await?;
            return Ok((keys, "the AWS keys in AWS_ACCESS_KEY_ID".into()));
        }
        let name = profile_name(host);
        let described = format!("the AWS profile `{name}`");
        let keys = self.profile_keys(host, name, MAX_ROLE_CHAIN).await;
        if let Some(keys) = keys.with_context(|| described.clone())? {
            return Ok((keys, described));
        }
        let (keys, described) = if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && is_set("AWS_ROLE_ARN") {
            let role = self.web_identity(env.text("AWS_ROLE_SESSION_NAME"));
            (host.ask(&role).await, "the AWS role in AWS_ROLE_ARN")
        } else if is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI")
        {
            (container_keys(host).await, "the container's AWS role")
        } else if is_on(env, "AWS_EC2_METADATA_DISABLED") {
            bail!("{described} gives no credential");
        } else {
            let keys = instance_keys(host).await;
            let keys =
                keys.with_context(|| format!("{described} gives no credential, nor does EC2"))?;
            return Ok((keys, "the EC2 instance's role".into()));
        };
        Ok((keys.context(described)?, described.into()))
    }

    /// `None` if the profile names no way to a credential. `depth` more roles may lie behind it.
    fn profile_keys<'a>(
        &'a self,
        host: &'a Host,
        name: &'a str,
        depth: usize,
    ) -> BoxFuture<'a, Result<Option<Credential>>> {
        Box::pin(async move {
            let profile = profile(host, name)?;
            let own = own_keys(&profile);
            // As the source of a role, a profile that has keys stands for those.
            let is_source = depth < MAX_ROLE_CHAIN;
            let role = profile
                .get("role_arn")
                .filter(|_| !(is_source && own.is_some()));
            Ok(Some(if let Some(role) = role {
                self.assume(host, &profile, role, depth).await?
            } else if let Some(own) = own {
                own
            } else if let Some(process) = profile.get("credential_process") {
                printed_keys(host, "credential_process", process).await?
            } else if profile
                .get("sso_session")
                .or(profile.get("sso_start_url"))
                .is_some()
            {
                host.ask(&self.sso.clone().with_profile(name)).await?
            } else if profile.get("login_session").is_some() {
                bail!(
                    "doublecheck cannot read the session of `aws login`; {}",
                    exporting(name)
                );
            } else {
                return Ok(None);
            }))
        })
    }

    async fn assume(
        &self,
        host: &Host,
        profile: &Profile,
        role: &str,
        depth: usize,
    ) -> Result<Credential> {
        let session = profile.get("role_session_name");
        if let Some(file) = profile.get("web_identity_token_file") {
            let identity = self.web_identity(session).with_role_arn(role);
            return host.ask(&identity.with_web_identity_token_file(file)).await;
        }
        ensure!(
            profile.get("mfa_serial").is_none(),
            "doublecheck cannot ask for the code that `mfa_serial` needs; {}",
            exporting(profile.name())
        );
        ensure!(
            depth > 0,
            "its `source_profile`s form a circle, or a chain of more than {MAX_ROLE_CHAIN}"
        );
        let source = match (
            profile.get("source_profile"),
            profile.get("credential_source"),
        ) {
            (Some(source), _) => {
                (self.profile_keys(host, source, depth - 1).await?).with_context(|| {
                    format!("its source, the profile `{source}`, gives no credential")
                })?
            }
            (None, Some("Environment")) => host.ask(&EnvCredentialProvider::new()).await?,
            (None, Some("EcsContainer")) => container_keys(host).await?,
            (None, Some("Ec2InstanceMetadata")) => instance_keys(host).await?,
            _ => bail!("its `role_arn` has no `source_profile`, nor a known `credential_source`"),
        };
        let mut keys =
            StaticCredentialProvider::new(&source.access_key_id, &source.secret_access_key);
        if let Some(token) = &source.session_token {
            keys = keys.with_session_token(token);
        }
        let signer = RequestSigner::new("sts", &self.region);
        let signer = reqsign_core::Signer::new(host.context(), keys, signer);
        let mut assumed = AssumeRoleCredentialProvider::new(role.into(), signer)
            .with_role_session_name(session.unwrap_or(SESSION_NAME).into())
            .with_region(self.region.clone())
            .with_regional_sts_endpoint();
        if let Some(id) = profile.get("external_id") {
            assumed = assumed.with_external_id(id.into());
        }
        if let Some(seconds) = profile.get("duration_seconds") {
            let seconds = seconds
                .parse()
                .context("its `duration_seconds` is not a number")?;
            assumed = assumed.with_duration_seconds(seconds);
        }
        host.ask(&assumed).await
    }

    fn web_identity(&self, session: Option<&str>) -> AssumeRoleWithWebIdentityCredentialProvider {
        AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_role_session_name(session.unwrap_or(SESSION_NAME).into())
            .with_region(self.region.clone())
            .with_regional_sts_endpoint()
    }
}

impl Source for Aws {
    fn fetch<'a>(&'a self, host: &'a Host) -> BoxFuture<'a, Result<Grant>> {
        Box::pin(self.grant(host))
    }

    fn advice(&self) -> &'static str {
        "sign in with `aws sso login` or `aws configure`, and check AWS_PROFILE; or set AWS_BEARER_TOKEN_BEDROCK"
    }

    fn refresh_setting(&self, host: &Host) -> Option<&'static str> {
        host.env()
            .text(API_KEY)
            .is_none()
            .then_some("awsAuthRefresh")
    }
}

/// The region as claude finds it. It only reads files.
pub fn region(host: &Host) -> Result<String> {
    let variables = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter();
    let mut named = variables.filter_map(|variable| host.env().text(variable));
    if let Some(region) = named.find(|region| is_label(region)) {
        return Ok(region.into());
    }
    let profile = profile(host, profile_name(host))?;
    let region = profile.get("region").filter(|region| is_label(region));
    Ok(region.unwrap_or("us-east-1").into())
}

/// Adds a signature of version 4.
pub async fn sign(
    method: Method,
    request: &mut ProviderRequest,
    keys: &Credential,
    region: &str,
    host: &Host,
) -> Result<()> {
    let path = request.url.path();
    let service = match path.ends_with(MESSAGES) || path.ends_with(COUNT_TOKENS) {
        true => "bedrock-mantle",
        false => "bedrock",
    };
    // Only these are signed, since a proxy on the way may change the guest's other headers.
    let mut head = hyper::Request::builder()
        .method(method)
        .uri(request.url.as_str())
        .header(
            "x-amz-content-sha256",
            hex::encode(Sha256::digest(&request.body)),
        );
    for (name, value) in &request.headers {
        if name == "content-type" || name.as_str().starts_with("x-amz") {
            head = head.header(name, value);
        }
    }
    let (mut head, ()) = head.body(())?.into_parts();
    RequestSigner::new(service, region)
        // The library's default is S3's.
        .with_percent_encoding_mode(PercentEncodingMode::Double)
        .sign_request(&host.context(), &mut head, Some(keys), None)
        .await?;
    // The client sends it, in the form that its version of HTTP wants.
    head.headers.remove("host");
    request.headers.extend(head.headers);
    Ok(())
}

fn profile_name(host: &Host) -> &str {
    host.env().text("AWS_PROFILE").unwrap_or("default")
}

fn profile(host: &Host, name: &str) -> Result<Profile> {
    let (config, context) = (SharedConfig::new().with_profile(name), host.context());
    let profile = config.load(&context).now_or_never();
    let profile = profile.expect("the host reads a file at once");
    profile.context("cannot read AWS's `config` and `credentials` files")
}

fn own_keys(profile: &Profile) -> Option<Credential> {
    Some(Credential {
        access_key_id: profile.get("aws_access_key_id")?.into(),
        secret_access_key: profile.get("aws_secret_access_key")?.into(),
        session_token: profile.get("aws_session_token").map(Into::into),
        expires_in: None,
    })
}

/// The keys that a command prints, alone or as `aws sts assume-role` wraps them.
async fn printed_keys(host: &Host, setting: &str, script: &str) -> Result<Credential> {
    // A parser's error could quote a secret.
    let printed: Value =
        serde_json::from_str(&host.run(setting, script).await?).unwrap_or_default();
    let printed = printed.get("Credentials").unwrap_or(&printed);
    let field = |name: &str| printed[name].as_str().filter(|value| !value.is_empty());
    let (Some(id), Some(secret)) = (field("AccessKeyId"), field("SecretAccessKey")) else {
        bail!("`{setting}` printed no JSON with `AccessKeyId` and `SecretAccessKey`");
    };
    Ok(Credential {
        access_key_id: id.into(),
        secret_access_key: secret.into(),
        session_token: field("SessionToken").map(Into::into),
        expires_in: field("Expiration").and_then(|moment| moment.parse().ok()),
    })
}

async fn container_keys(host: &Host) -> Result<Credential> {
    host.for_metadata().ask(&ECSCredentialProvider::new()).await
}

async fn instance_keys(host: &Host) -> Result<Credential> {
    host.for_metadata()
        .ask(&IMDSv2CredentialProvider::new())
        .await
}

fn exporting(profile: &str) -> String {
    format!(
        "set `{EXPORT}` in claude's settings to `aws configure export-credentials --profile {profile}`"
    )
}
