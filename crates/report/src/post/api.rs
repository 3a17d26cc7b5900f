//! A forge's REST API: pages, rate limits and refusals. The token goes to one origin only.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Forge;
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_runtime::broker::{client_without_identity, retry_after, tls_advice};

const ATTEMPTS: u32 = 4;
const DEADLINE: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
const MAX_PAGES: usize = 300;
/// GitHub takes 80 writes a minute and GitLab.com 60 notes: this many at once, and then one a second.
const BURST: u32 = 15;

/// The answers that a caller can do something about. Each holds the forge's words.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Invalid(String),
}

/// How one forge's API is reached. The variables are named so that an error can name them.
pub struct Service {
    pub forge: Forge,
    pub token_variables: &'static [&'static str],
    pub url_variable: &'static str,
    /// `None` where the token may well be for another server than the public one.
    pub default_url: Option<&'static str>,
    pub project_variable: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
}

/// A client for the calls that posting makes.
pub struct Api<'a> {
    service: &'static Service,
    base: Url,
    client: reqwest::Client,
    authorization: HeaderValue,
    writes: Cell<u32>,
    pub warn: &'a dyn Fn(&str),
}

/// An answer that is a success, or says that there is no such thing.
enum Answer {
    Found(HeaderMap, Value),
    NotFound(anyhow::Error),
}

impl<'a> Api<'a> {
    pub fn new(
        service: &'static Service,
        env: &Environment,
        warn: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let Service {
            forge,
            url_variable,
            ..
        } = service;
        let names = service.token_variables;
        let token = names
            .iter()
            .find_map(|name| env.text(name))
            .ok_or_else(|| {
                hinted(
                    format!("there is no token for {forge}"),
                    format!(
                        "set {} to one that has {}",
                        names.join(" or "),
                        forge.permission()
                    ),
                )
            })?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .with_context(|| format!("the {forge} token holds a character that is not allowed, such as a line break; set it again"))?;
        authorization.set_sensitive(true);
        let base = (env.text(url_variable).or(service.default_url))
            .and_then(|url| Url::parse(url).ok())
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                let example = service.default_url.unwrap_or("https://gitlab.com/api/v4");
                hinted(
                    format!("{url_variable} is not an http or https URL"),
                    format!("write it like `{example}`"),
                )
            })?;
        Ok(Self {
            client: client_without_identity(&base, env)
                .with_context(|| format!("cannot set up the connection to {forge}"))?,
            service,
            base,
            authorization,
            writes: Cell::new(0),
            warn,
        })
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        url
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let (_, body) = self.send(Method::GET, self.url(path), None).await?;
        self.read(body, path)
    }

    /// `None` if there is no such thing.
    pub async fn find(&self, method: Method, url: Url) -> Result<Option<(HeaderMap, Value)>> {
        Ok(match self.ask(method, url, None).await? {
            Answer::Found(headers, body) => Some((headers, body)),
            Answer::NotFound(_) => None,
        })
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let (mut url, mut items) = (self.url(path), Vec::new());
        url.set_query(Some("per_page=100"));
        for _ in 0..MAX_PAGES {
            let (headers, body) = self.send(Method::GET, url.clone(), None).await?;
            items.extend(self.read::<Vec<T>>(body, path)?);
            let Some(next) = next_page(&headers) else {
                return Ok(items);
            };
            url = url
                .join(next)
                .context("the API's link to the next page is not a URL")?;
            ensure!(
                url.origin() == self.base.origin(),
                "the next page of `{path}` is at another origin than {}, where the token is never sent",
                self.service.url_variable
            );
        }
        anyhow::bail!("`{path}` has more than {MAX_PAGES} pages")
    }

    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<()> {
        if self.writes.replace(self.writes.get() + 1) >= BURST {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.send(method, self.url(path), Some(&body))
            .await
            .map(drop)
    }

    pub async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<(HeaderMap, Value)> {
        match self.ask(method, url, body).await? {
            Answer::Found(headers, body) => Ok((headers, body)),
            Answer::NotFound(error) => Err(error),
        }
    }

    async fn ask(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Answer> {
        let mut attempt = 0;
        loop {
            // A POST that went unanswered may have been carried out, and must not be doubled.
            let passing = (method != Method::POST).then(|| Duration::from_secs(1 << attempt));
            let (cause, wait) = match self.exchange(&method, &url, body).await {
                Ok((status, headers, body)) if status.is_success() => {
                    return Ok(Answer::Found(headers, body));
                }
                Ok((status, headers, body)) => {
                    let said = self.describe(&body);
                    let cause = format!(
                        "{} answered {}: {said}",
                        self.service.forge,
                        status.as_u16()
                    );
                    match throttle(status, &headers, &said, attempt, Timestamp::now()) {
                        Some(wait) => (cause, Some(wait)),
                        None if status.is_server_error() => (cause, passing),
                        None => {
                            let what = format!("{method} {}", url.path());
                            let error = self.refusal(status, cause).context(what);
                            return match status {
                                StatusCode::NOT_FOUND => Ok(Answer::NotFound(error)),
                                _ => Err(error),
                            };
                        }
                    }
                }
                Err(error) => {
                    let error = anyhow::Error::from(error.without_url());
                    let origin = self.base.origin().ascii_serialization();
                    let cause = format!("cannot reach {origin}: {}", error.root_cause());
                    if let Some(advice) = tls_advice(&error) {
                        return Err(hinted(cause, advice));
                    }
                    (cause, passing)
                }
            };
            attempt += 1;
            let Some(wait) = wait.filter(|wait| *wait <= LONGEST_WAIT && attempt < ATTEMPTS) else {
                let when = wait.map_or("later".into(), |wait| format!("in {} s", wait.as_secs()));
                return Err(hinted(
                    format!("{method} {}: {cause}", url.path()),
                    format!("run this again {when}; nothing is posted twice"),
                ));
            };
            (self.warn)(&format!("{cause}; waiting {} s", wait.as_secs()));
            tokio::time::sleep(wait).await;
        }
    }

    async fn exchange(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
    ) -> reqwest::Result<(StatusCode, HeaderMap, Value)> {
        let mut request = self
            .client
            .request(method.clone(), url.clone())
            .timeout(DEADLINE)
            .header(AUTHORIZATION, &self.authorization)
            .header(
                "user-agent",
                concat!("doublecheck/", env!("CARGO_PKG_VERSION")),
            );
        for (name, value) in self.service.headers {
            request = request.header(*name, *value);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let reply = request.send().await?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let body = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        Ok((status, headers, body))
    }

    fn describe(&self, body: &Value) -> String {
        let mut said = match body.get("message").or(body.get("error")) {
            Some(Value::String(text)) => text.clone(),
            Some(fields) => fields.to_string(),
            None => "no message".into(),
        };
        if let Some(errors) = body.get("errors") {
            said += &format!(" {errors}");
        }
        let token = self.authorization.to_str().unwrap_or_default();
        // A shorter one is no secret, and would be found inside ordinary words.
        if let Some(token) = token.strip_prefix("Bearer ").filter(|it| it.len() >= 8) {
            said = said.replace(token, "[redacted]");
        }
        one_line(&said, 500)
    }

    fn read<T: DeserializeOwned>(&self, body: Value, path: &str) -> Result<T> {
        let forge = self.service.forge;
        serde_json::from_value(body)
            .with_context(|| format!("the answer for `{path}` is not what {forge}'s API gives"))
    }

    fn refusal(&self, status: StatusCode, cause: String) -> anyhow::Error {
        let Service {
            token_variables,
            url_variable,
            project_variable,
            ..
        } = self.service;
        let hint = match status.as_u16() {
            403 => return Refused::Forbidden(cause).into(),
            400 | 422 => return Refused::Invalid(cause).into(),
            401 => format!(
                "set {} to a valid access token",
                token_variables.join(" or ")
            ),
            300..=399 => format!(
                "a redirect is never followed; set {url_variable} and {project_variable} to their final values"
            ),
            _ => format!(
                "check {project_variable}, the request's number, and that the token can see them"
            ),
        };
        hinted(cause, hint)
    }
}

/// Text as one part of a URL's path.
pub fn segment(text: &str) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, KEPT).to_string()
}

/// How long to wait, if the answer is a rate limit.
fn throttle(
    status: StatusCode,
    headers: &HeaderMap,
    said: &str,
    attempt: u32,
    now: Timestamp,
) -> Option<Duration> {
    if !matches!(status.as_u16(), 403 | 429) {
        return None;
    }
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let spent = number("x-ratelimit-remaining") == Some(0);
    let reset = number("x-ratelimit-reset")
        .filter(|_| spent)
        .map(|reset| Duration::from_secs(reset.saturating_sub(now.as_second()).max(0) as u64 + 1));
    let limited = status == 429 || spent || said.to_lowercase().contains("rate limit");
    retry_after(headers, now)
        .or(reset)
        .or(limited.then(|| Duration::from_secs(60 << attempt)))
}

fn next_page(headers: &HeaderMap) -> Option<&str> {
    let links = headers
        .get_all("link")
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    links.flat_map(|links| links.split('<')).find_map(|link| {
        let (url, parameters) = link.split_once('>')?;
        parameters.contains("rel=\"next\"").then_some(url)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_waited_out_as_github_asks() {
        let spent = [
            ("x-ratelimit-remaining", "0"),
            ("x-ratelimit-reset", "1030"),
        ];
        let left = [
            ("x-ratelimit-remaining", "9"),
            ("x-ratelimit-reset", "1030"),
        ];
        for (status, headers, said, attempt, seconds) in [
            (
                403,
                &[("retry-after", "7"), spent[0], spent[1]][..],
                "",
                0,
                Some(7),
            ),
            (403, &spent, "", 0, Some(31)),
            (
                403,
                &left,
                "You have exceeded a secondary rate limit",
                0,
                Some(60),
            ),
            (429, &[], "", 2, Some(240)),
            (
                403,
                &left,
                "Resource not accessible by integration",
                0,
                None,
            ),
            (404, &spent, "", 0, None),
        ] {
            let pair =
                |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
            let headers = headers.iter().map(pair).collect();
            let now = Timestamp::from_second(1000).unwrap();
            let wait = throttle(status.try_into().unwrap(), &headers, said, attempt, now);
            assert_eq!(wait, seconds.map(Duration::from_secs), "{status} {said}");
        }
    }
}
