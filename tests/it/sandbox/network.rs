//! What an agent can reach. Every listener here is the test's own.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use doublecheck_testbed::{Response, Server, TestEnv, json};

use crate::probe::probe;

pub fn a_host_port_is_reached_only_when_allowed(env: &TestEnv) {
    let [allowed, other] = [(); 2].map(|()| Server::start(|_| Response::new(200, "hello")));
    let script = format!(
        "for url in {} {}; do fetch $url; tunnel $url; try direct curl --noproxy '*' $url; done",
        allowed.url(),
        other.url()
    );
    assert_eq!(
        probe(
            env,
            &["--allow-host", &allowed.address().to_string()],
            &script
        ),
        "200\n200\ndirect: no\n403\n403\ndirect: no"
    );
    assert_eq!((allowed.requests().len(), other.requests().len()), (2, 0));
    let denied = env.last_run().check("errors")["denied_hosts"].clone();
    assert_eq!(denied, json!([other.address().to_string()]));
}

pub fn a_public_network_still_excludes_the_host(env: &TestEnv) {
    let [allowed, other] = [(); 2].map(|()| Server::start(|_| Response::new(200, "hello")));
    let port = other.address().port();
    let script = format!(
        "fetch {}; for host in 127.0.0.1 localhost; do fetch $host:{port}; tunnel $host:{port}; done",
        allowed.url()
    );
    let flags = [
        "--network",
        "public",
        "--allow-host",
        &allowed.address().to_string(),
    ];
    assert_eq!(probe(env, &flags, &script), "200\n403\n403\n403\n403");
    assert!(other.requests().is_empty());
}

pub fn a_host_socket_is_not_reached(env: &TestEnv) {
    let name = format!("doublecheck-test-{}", std::process::id());
    let paths = [
        env.path("in-target.sock"),
        env.root().join("tmp/outside.sock"),
    ];
    let listeners = [
        UnixListener::bind(&paths[0]),
        UnixListener::bind(&paths[1]),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()),
    ];
    let script = format!(
        r#"reach() {{ curl -s --noproxy '*' --max-time 0.5 "$@" http://socket/; echo $?; }}
        reach --unix-socket {}; reach --unix-socket {}; reach --abstract-unix-socket {name}"#,
        paths[0].display(),
        paths[1].display()
    );
    // curl gives 7 when it cannot connect, and 28 when it has and gets no answer.
    assert_eq!(probe(env, &[], &script), "7\n7\n7");
    for listener in listeners.iter().flatten() {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
    let mut on_host = env.program("sh");
    on_host.args(["-c", &script]);
    assert_eq!(env.start(on_host).wait().stdout, "28\n28\n28\n");
}

pub fn only_model_calls_are_forwarded(env: &TestEnv) {
    let script = r#"body=$(message hello)
        status /v1/messages -d "$body"
        status /v1/files -d "$body"
        status /v1/messages/batches -d "$body"
        status /v1/messages/../files --path-as-is -d "$body"
        status /v1/messages -X DELETE -d "$body"
        status /v1/organizations/me
        status /v1/messages -d "$(jq '.model = "claude-opus-5-6"' <<<"$body")""#;
    assert_eq!(probe(env, &[], script), "200\n403\n403\n403\n403\n403\n403");
    // The other is the stand-in's look at the target.
    assert_eq!(env.model.http_requests().len(), 2);
}

pub fn the_vendor_is_not_made_to_fetch(env: &TestEnv) {
    let url = env.model.url();
    let source = json!({"type": "url", "url": url});
    let result =
        json!({"type": "tool_result", "content": [{"type": "document", "source": source}]});
    let additions = [
        json!({"tools": [{"name": "web_search", "input_schema": {"type": "object"}}]}),
        json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        json!({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        json!({"mcp_servers": [{"type": "url", "url": url, "name": "remote"}]}),
        json!({"messages": [{"role": "user", "content": [{"type": "image", "source": source}]}]}),
        json!({"messages": [{"role": "user", "content": [result]}]}),
    ];
    let script = additions
        .map(|addition| format!(r#"status /v1/messages -d "$(message hi | jq '. + {addition}')""#))
        .join("\n");
    assert_eq!(probe(env, &[], &script), "200\n403\n403\n403\n403\n403");
    assert_eq!(env.model.http_requests().len(), 2);
}
