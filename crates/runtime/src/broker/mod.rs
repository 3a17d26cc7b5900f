//! A sandbox's only way out. The broker adds the real credential to model API calls, meters them,
//! and lets other traffic through or not.
//!
//! The agent has a shell, so every request here may have been written by hand, by something hostile.

mod attempts;
mod budget;
mod call_log;
mod cloud;
mod context_window;
mod credential;
mod destination;
mod egress;
#[cfg(fuzzing)]
pub mod fuzzing;
mod headers;
mod meter;
mod network;
mod pace;
mod provider;
mod refusal;
mod reply;
mod request;
mod session;
mod unambiguous;
mod upstream;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Response, StatusCode};

pub use crate::models::known_window;
pub use budget::Budget;
pub use destination::{Destination, agent_logins, credential_paths};
pub use egress::Egress;
pub use network::{client_for, client_without_identity, install_tls, tls_advice};
pub use refusal::{Refusal, retry_after};
pub use session::{BrokerSession, CallRecord, Observer};
pub use upstream::Upstream;

type Body = UnsyncBoxBody<Bytes, std::io::Error>;

fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into())
        .map_err(|never| match never {})
        .boxed_unsync()
}

/// The broker's own answer, in a shape that both vendors' clients show to their user.
fn error_reply(status: StatusCode, message: &str) -> Response<Body> {
    let error = serde_json::json!({
        "type": "error",
        "error": {"type": "doublecheck_error", "message": format!("doublecheck: {message}")},
    });
    let mut reply = Response::new(whole(error.to_string()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    reply
        .headers_mut()
        .insert("x-should-retry", HeaderValue::from_static("false"));
    reply
}

/// Drops the headers that describe one connection rather than the message.
fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "expect",
    ] {
        headers.remove(name);
    }
}
