//! The fuzz targets of the broker's readers, which are private to it. It opens no connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Response, StatusCode};
use serde_json::Value;
use url::{Host, Url};

use super::headers::CustomHeaders;
use super::meter::Meter;
use super::network::Proxy;
use super::reply::{Reply, Silence};
use super::unambiguous::Unambiguous;
use super::{cloud, credential, egress, request, retry_after};
use crate::dialect::{self, Api, Progress};
use doublecheck_core::types::{Environment, ModelRule, Network, Usage};

const APIS: [Api; 3] = [Api::Messages, Api::Responses, Api::Chat];

pub fn broker(bytes: &[u8]) {
    let (text, size) = (String::from_utf8_lossy(bytes), bytes.len() % 61 + 1);
    event_stream(bytes, size);
    usage(bytes, size);
    scrubbing(&text, size);
    bodies(&text);
    settings(&text);
}

/// A frame gives at most one event, of two lines, however the reply was cut into chunks.
fn event_stream(bytes: &[u8], size: usize) {
    let events = |reply: &[u8], size| {
        let chunk = |chunk: &[u8]| Ok::<_, std::io::Error>(Bytes::copy_from_slice(chunk));
        let chunks = Vec::from_iter(reply.chunks(size).map(chunk));
        let body = reqwest::Body::wrap_stream(stream::iter(chunks));
        let events = cloud::bedrock_events(Response::new(body).into()).map(Result::ok);
        let events = events.collect::<Vec<_>>().now_or_never();
        events.expect("memory never blocks")
    };
    assert_eq!(events(bytes, usize::MAX), events(bytes, size));
    let framed = frame(bytes);
    let whole = events(&framed, usize::MAX);
    assert!(whole.len() <= 1 && whole == events(&framed, size));
    for event in whole.iter().flatten() {
        let breaks = event.iter().filter(|byte| matches!(byte, b'\r' | b'\n'));
        assert!(breaks.count() == 3 && event.ends_with(b"\n\n"));
    }
}

/// The fuzzer would never guess the checksums. The payload starts at the first `{`.
fn frame(content: &[u8]) -> Vec<u8> {
    let headers = content.iter().take_while(|byte| **byte != b'{').count();
    let lengths = [content.len() + 16, headers].map(|length| (length as u32).to_be_bytes());
    let mut frame = lengths.concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(content);
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

/// Every reply is charged, and a streamed one the same in any chunks.
fn usage(bytes: &[u8], size: usize) {
    for api in APIS {
        let charges = |size| {
            let mut charges = Vec::new();
            let mut meter = Meter::new(api.dialect(), 400, None, |usage| charges.push(usage));
            bytes.chunks(size).for_each(|chunk| meter.feed(chunk));
            drop(meter);
            assert!(!charges.is_empty());
            charges
        };
        let (whole, cut) = (charges(usize::MAX), charges(size));
        assert!(whole == cut || bytes.trim_ascii_start().starts_with(b"{"));
    }
}

/// The secret is taken out wherever the chunks end, and nothing else is.
fn scrubbing(text: &str, size: usize) {
    // It overlaps itself, which is the hard case.
    const SECRET: &str = "made-up-made-up-made-up";
    let mut scrubber = credential::scrubber_of(SECRET);
    let mut passed = Vec::<u8>::new();
    for chunk in text.as_bytes().chunks(size) {
        passed.extend(scrubber.pass(Bytes::copy_from_slice(chunk)));
    }
    passed.extend(scrubber.finish());
    assert_eq!(passed, text.replace(SECRET, "[redacted]").into_bytes());
}

/// A request that is let through is for the run's model, and reads as any JSON parser reads it.
fn bodies(text: &str) {
    dialect::named_wait(text);
    let plain = serde_json::from_str::<Value>(text).unwrap_or_default();
    if let Ok(Unambiguous(strict)) = serde_json::from_str(text) {
        assert_eq!(strict, plain);
    }
    dialect::error_after_success(&plain);
    for dialect in APIS.map(Api::dialect) {
        dialect.classify(StatusCode::BAD_REQUEST, &HeaderMap::new(), text);
        dialect.progress(&plain);
        dialect.shown(&plain);
        let models = [ModelRule::Exact("m".into())];
        if request::judge(dialect, text.as_bytes(), &models, false).is_ok() {
            assert!(dialect.model(&plain).is_some_and(|it| models[0].admits(it)));
        }
    }
}

/// No header frames a body, no proxy's address keeps its password, and no entry of `no_proxy`
/// undoes another.
fn settings(text: &str) {
    if let Ok(CustomHeaders(headers)) = CustomHeaders::parse(text, "the setting") {
        assert!(headers.values().all(|value| value.is_sensitive()));
        assert!(!headers.contains_key("content-length"));
        assert!(!headers.contains_key("transfer-encoding"));
    }
    let target = Url::parse("https://model.test").expect("a literal address");
    let choose = |proxy: &str, exempt: &str| {
        let env = Environment::from_iter([("https_proxy", proxy), ("no_proxy", exempt)]);
        Proxy::choose(&target, &env)
    };
    if let Ok(Some(proxy)) = choose(text, "") {
        assert!(proxy.url.username().is_empty() && proxy.url.password().is_none());
    }
    let exempt = format!("{text},model.test");
    assert!(matches!(choose("proxy.test", &exempt), Ok(None)));
    if let Some(Host::Domain(name)) = egress::parse_allowed_host(text) {
        assert!(name == name.to_lowercase() && !name.contains(['*', '/', ':', '@']));
    }
}

/// A reply that is passed on is whole and charged, a stream that is refused before any output is
/// free, and the chunks do not decide which of the two it is.
pub fn relay(bytes: &[u8]) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().build().unwrap();
    for api in APIS {
        let is_refused = |size: usize| runtime.block_on(is_refused_at_once(api, bytes, size));
        assert_eq!(is_refused(usize::MAX), is_refused(bytes.len() % 61 + 1));
    }
}

async fn is_refused_at_once(api: Api, bytes: &[u8], size: usize) -> bool {
    let charged = Arc::new(AtomicBool::new(false));
    let flag = charged.clone();
    let charge: Box<dyn FnMut(Usage) + Send> =
        Box::new(move |_: Usage| flag.store(true, Ordering::Relaxed));
    let meter = Meter::new(api.dialect(), 400, None, charge);
    let chunks: Vec<std::io::Result<Bytes>> = (bytes.chunks(size))
        .map(|chunk| Ok(Bytes::copy_from_slice(chunk)))
        .collect();
    let silence = Silence {
        limit: Duration::from_secs(300),
        is_streamed: true,
    };
    // A key this short is left in the stream.
    let token = credential::Token::new("made-up", "the fuzzer").unwrap();
    let mut reply = Reply::new(
        api.dialect(),
        stream::iter(chunks),
        token,
        silence,
        Some(meter),
    );
    let held = reply.hold(Progress::Output, || ()).await;
    if let Err(trouble) = held {
        drop(reply);
        let is_document = bytes.trim_ascii_start().starts_with(b"{");
        assert!(is_document || charged.load(Ordering::Relaxed) == trouble.is_after_output);
        return !trouble.is_after_output;
    }
    let chunks: Vec<std::io::Result<Bytes>> = reply.into_stream(|_| false).collect().await;
    let mut passed = Vec::<u8>::new();
    for chunk in chunks {
        passed.extend_from_slice(&chunk.unwrap());
    }
    assert!(passed.as_slice() == bytes && charged.load(Ordering::Relaxed));
    false
}

/// Whole seconds are read as they stand, and no `retry-after-ms` hides a `retry-after`.
pub fn waits(bytes: &[u8]) {
    let Ok(value) = HeaderValue::from_bytes(bytes) else {
        return;
    };
    let (mut headers, now) = (HeaderMap::new(), jiff::Timestamp::UNIX_EPOCH);
    headers.insert("retry-after", value.clone());
    let wait = retry_after(&headers, now);
    if let Ok(seconds) = value.to_str().unwrap_or_default().trim().parse::<u32>() {
        assert_eq!(wait, Some(Duration::from_secs(u64::from(seconds))));
    }
    headers.insert("retry-after", HeaderValue::from_static("7"));
    headers.insert("retry-after-ms", value);
    assert!(retry_after(&headers, now).is_some());
}

/// A rule allows its host or, with a wildcard, only the names below it. A port allows no other.
pub fn host_rule(text: &str) {
    let Ok(policy) = egress::AllowedHosts::new(Network::Model, &[text.to_owned()]) else {
        return;
    };
    let (host, only_port) = policy.listed().next().unwrap();
    let (port, is_wild) = (only_port.unwrap_or(443), text.trim().starts_with("*."));
    let allows = |host: &Host, port: u16| policy.judge_name(host, port).is_ok();
    assert_eq!(allows(&host, port), !is_wild);
    let mut covered = host.clone();
    if let Host::Domain(name) = &host {
        let below: Host = Host::Domain(format!("a.{name}"));
        assert_eq!(allows(&below, port), is_wild);
        assert!(!allows(&Host::Domain(format!("a{name}")), port));
        assert_eq!(only_port.is_some(), text.contains(':'));
        if is_wild {
            assert!(name.contains('.'));
            covered = below;
        }
    }
    assert_eq!(allows(&covered, port ^ 1), only_port.is_none());
}
