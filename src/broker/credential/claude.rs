//! claude's own login. It is only ever read: its refresh token works once, and belongs to claude.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::{Credential, Source, Token, read_login};
use crate::model::{CredentialKind, Environment, hinted};

pub const ADVICE: &str =
    "start claude once to renew it, or run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN";

pub struct Login {
    file: PathBuf,
}

pub fn find(env: &Environment) -> Result<Option<Credential>> {
    let Some(directory) = env.claude_dir() else {
        return Ok(None);
    };
    let login = Login {
        file: directory.join(".credentials.json"),
    };
    let token = login.stored()?;
    Ok(token
        .map(|token| Credential::new(CredentialKind::ClaudeOauth, Source::Claude(login), token)))
}

impl Login {
    pub fn read(&self) -> Result<Token> {
        self.stored()?
            .ok_or_else(|| hinted("claude is no longer signed in", ADVICE))
    }

    fn stored(&self) -> Result<Option<Token>> {
        let Some(stored) = read_login(&self.file)?.or_else(keychain) else {
            return Ok(None);
        };
        let oauth = &stored["claudeAiOauth"];
        let Some(secret) = oauth["accessToken"]
            .as_str()
            .filter(|secret| !secret.is_empty())
        else {
            return Ok(None);
        };
        let expires = oauth["expiresAt"]
            .as_i64()
            .and_then(|ms| Timestamp::from_millisecond(ms).ok());
        let token = Token {
            expires,
            ..Token::new(secret, "claude's login")?
        };
        if token.expires_within(Duration::ZERO) {
            return Err(hinted("claude's login has expired", ADVICE));
        }
        Ok(Some(token))
    }
}

/// Where claude keeps its login on macOS.
fn keychain() -> Option<Value> {
    if !cfg!(target_os = "macos") {
        return None;
    }
    let mut security = std::process::Command::new("/usr/bin/security");
    let output = security
        .args([
            "find-generic-password",
            "-s",
            "Claude Code-credentials",
            "-w",
        ])
        .output();
    serde_json::from_slice(&output.ok()?.stdout).ok()
}
