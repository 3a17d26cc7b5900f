//! The fuzz target of the broker's readers, which are private to it. It opens no connection.

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use hyper::{HeaderMap, Response, StatusCode};
use serde_json::Value;
use url::{Host, Url};

use super::headers::CustomHeaders;
use super::meter::Meter;
use super::network::Proxy;
use super::unambiguous::Unambiguous;
use super::{cloud, credential, egress, request};
use crate::dialect::{self, Api};
use doublecheck_core::types::{Environment, ModelRule};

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
