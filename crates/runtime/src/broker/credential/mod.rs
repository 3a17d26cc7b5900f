//! The real credential: how it is read, renewed and put on a request. It never leaves the host but
//! in a request to the upstream. Which one is used is the business of `destination`.

mod claude;
mod codex;
mod command;
mod scrub;
mod signers;
mod token;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use secrecy::{ExposeSecret, SecretString};

pub use self::command::{CommandOutput, TokenCommand};
pub use self::signers::Signers;
pub use self::token::Token;
use super::provider::{ProviderRequest, Signer};
use doublecheck_core::types::{CredentialKind, Environment, Hinted};
use doublecheck_core::workspace::files;

#[cfg(fuzzing)]
pub fn scrubber_of(secret: &str) -> scrub::Scrubber {
    scrub::Scrubber::new([SecretString::from(secret)])
}

/// A token that we renewed this recently is not the reason for a 401.
const FRESH: Duration = Duration::from_secs(120);
/// A token that has less than this left is renewed, as codex does with its own.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
const MAX_LOGIN_BYTES: u64 = 1 << 20;
const NONE: &str = "no credential";

/// A place that may hold a credential.
#[derive(Clone)]
pub enum CredentialSource {
    /// It has been read already. `place` is its variable, or its file.
    Fixed {
        kind: CredentialKind,
        secret: SecretString,
        place: String,
    },
    Command(CredentialKind, TokenCommand),
    /// claude's login to a subscription.
    ClaudeLogin,
    /// The key of claude's Console login, where that is in the macOS Keychain.
    ConsoleKeychain,
    /// What `codex login` stored, if it is an API key.
    CodexKey,
    /// What `codex login` stored, if it is a ChatGPT login.
    ChatGptLogin,
    /// The server may need none. `advice` is for the case that it does.
    Keyless {
        advice: String,
    },
}

impl CredentialSource {
    pub fn fixed(kind: CredentialKind, secret: &str, place: impl Into<String>) -> Self {
        Self::Fixed {
            kind,
            secret: secret.into(),
            place: place.into(),
        }
    }

    /// `None` if it is not set.
    pub fn variable(env: &Environment, name: &str, kind: CredentialKind) -> Option<Self> {
        Some(Self::fixed(kind, env.text(name)?, name))
    }

    /// Whether it holds one, as far as can be told without running the user's command.
    pub fn is_present(&self, env: &Environment) -> bool {
        matches!(self, Self::Command(..)) || matches!(self.read(env), Ok(Some(_)))
    }

    pub fn read(&self, env: &Environment) -> Result<Option<Credential>> {
        Ok(match self {
            Self::Fixed {
                kind,
                secret,
                place,
            } => Some(Credential::fixed(*kind, secret.expose_secret(), place)?),
            Self::Command(kind, command) => {
                let renewal = Renewal::Command(command.clone());
                Some(Credential::new(*kind, renewal, command.run()?))
            }
            Self::ClaudeLogin => claude::subscription(env)?,
            Self::ConsoleKeychain => claude::console_key(env)?,
            Self::CodexKey | Self::ChatGptLogin => codex::find(env)?.filter(|found| {
                (found.kind == CredentialKind::ChatGpt) == matches!(self, Self::ChatGptLogin)
            }),
            Self::Keyless { advice } => {
                let renewal = Renewal::Never {
                    description: NONE.into(),
                    advice: advice.clone(),
                };
                let token = Token::new("", NONE)?;
                Some(Credential::new(CredentialKind::None, renewal, token))
            }
        })
    }
}

/// The secret that the broker adds to model calls.
pub struct Credential {
    kind: CredentialKind,
    renewal: Renewal,
    state: Mutex<State>,
}

enum Renewal {
    Never { description: String, advice: String },
    Command(TokenCommand),
    Claude(claude::ClaudeLogin),
    Codex(codex::CodexLogin),
}

struct State {
    token: Token,
    /// When a refresh was last tried, and why it failed if it did.
    refreshed: Option<(Instant, Option<String>)>,
}

impl Credential {
    fn fixed(kind: CredentialKind, secret: &str, place: &str) -> Result<Self> {
        let what = match kind {
            CredentialKind::AnthropicKey | CredentialKind::OpenAiKey => "API key",
            CredentialKind::ClaudeOauth => "subscription token",
            _ => "bearer token",
        };
        let renewal = Renewal::Never {
            description: format!("the {what} in {place}"),
            advice: format!("check {place}"),
        };
        let is_key = kind == CredentialKind::AnthropicKey;
        let token = Token::new(secret, place)?.sent_as(is_key, !is_key)?;
        Ok(Self::new(kind, renewal, token))
    }

    fn new(kind: CredentialKind, renewal: Renewal, token: Token) -> Self {
        Self {
            kind,
            renewal,
            state: Mutex::new(State {
                token,
                refreshed: None,
            }),
        }
    }

    /// The token to send now.
    async fn token(self: &Arc<Self>) -> Result<Token> {
        // The lock is held for long only by a renewal, which is then waited for off this thread.
        if let Ok(state) = self.state.try_lock()
            && !state.token.expires_within(REFRESH_MARGIN)
        {
            return Ok(state.token.clone());
        }
        self.with_state(|this, state| {
            if state.token.expires_within(REFRESH_MARGIN)
                && let Err(error) = this.renew(state)
                && state.token.expires_within(Duration::ZERO)
            {
                return Err(error);
            }
            Ok(state.token.clone())
        })
        .await
    }

    /// Runs to its end even if the guest that asked goes away: half a refresh signs the user out.
    async fn with_state<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || {
            work(
                &this,
                &mut this.state.lock().unwrap_or_else(PoisonError::into_inner),
            )
        })
        .await?
    }

    fn renew(&self, state: &mut State) -> Result<()> {
        match (&self.renewal, &state.refreshed) {
            (Renewal::Never { .. }, _) => {}
            (Renewal::Command(command), _) => state.token = command.run()?,
            (Renewal::Claude(login), _) => state.token = login.read()?,
            (Renewal::Codex(_), Some((when, failure))) if when.elapsed() < FRESH => {
                if let Some(failure) = failure {
                    anyhow::bail!("{failure}");
                }
            }
            (Renewal::Codex(login), _) => {
                let renewed = login.renew(&state.token);
                state.refreshed =
                    Some((Instant::now(), renewed.as_ref().err().map(Hinted::flatten)));
                state.token = renewed?;
            }
        }
        Ok(())
    }
}

impl Signer for Arc<Credential> {
    fn sign<'a>(&'a self, request: &'a mut ProviderRequest) -> BoxFuture<'a, Result<Token>> {
        Box::pin(async move {
            let token = self.token().await?;
            let is_custom = matches!(&self.renewal, Renewal::Command(it) if it.output == CommandOutput::Headers);
            for (name, value) in &token.headers {
                // The guest's own credentials are gone by now, so one that is there is the user's.
                if is_custom || !request.headers.contains_key(name) {
                    request.headers.insert(name, value.clone());
                }
            }
            Ok(token)
        })
    }

    fn replace(&self, rejected: Token) -> BoxFuture<'_, Result<bool>> {
        Box::pin(self.with_state(move |this, state| {
            if rejected.holds(&state.token) {
                this.renew(state)?;
            }
            Ok(!rejected.holds(&state.token))
        }))
    }

    fn kind(&self) -> CredentialKind {
        self.kind
    }

    fn describe(&self) -> String {
        match &self.renewal {
            Renewal::Never { description, .. } => description.clone(),
            Renewal::Command(command) => match command.output {
                CommandOutput::Headers => format!("the headers from {}", command.name),
                CommandOutput::Token { .. } => format!("the token from {}", command.name),
            },
            Renewal::Claude(_) => "claude's subscription login".into(),
            Renewal::Codex(_) => "codex's ChatGPT login".into(),
        }
    }

    fn advice(&self) -> String {
        match &self.renewal {
            Renewal::Never { advice, .. } => advice.clone(),
            Renewal::Command(command) => command.advice(),
            Renewal::Claude(_) => claude::ADVICE.into(),
            Renewal::Codex(_) => codex::ADVICE.into(),
        }
    }
}

/// A login file as JSON, or `None` if there is none. Its owner rewrites it in place, so a reader
/// can catch it half written.
pub(super) fn read_login<T: serde::de::DeserializeOwned>(
    path: &std::path::Path,
    limit: u64,
) -> Result<Option<T>> {
    let read = || match files::if_present(files::read_text(path, limit))? {
        Some(text) => anyhow::Ok(Some(serde_json::from_str(&text)?)),
        None => Ok(None),
    };
    let mut result = read();
    for _ in 0..5 {
        if result.is_err() {
            std::thread::sleep(Duration::from_millis(40));
            result = read();
        }
    }
    result.with_context(|| format!("cannot read the login in `{}`", path.display()))
}
