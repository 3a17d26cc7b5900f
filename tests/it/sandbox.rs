//! What every sandbox guarantees, seen from inside.
//!
//! Each guarantee is a function of the environment, and `conformance!` runs them all in one. Each
//! refusal stands beside an allowed case, so that a broken set-up cannot pass.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use doublecheck_testbed::{Response, SAMPLE_PATH, Server, Signal, TestEnv, json, wait_until};

use crate::probe::{probe, search_everything};

/// Makes a module of every guarantee. `$env` holds the sample and selects the backend.
macro_rules! conformance {
    ($module:ident, $env:expr) => {
        conformance!(@tests $module, $env,
            the_live_target_is_readable_and_not_writable,
            scratch_is_private,
            scratch_is_bounded,
            the_hosts_home_and_environment_are_absent,
            the_agent_has_no_privileges,
            the_hosts_terminal_and_open_files_are_absent,
            a_host_port_is_reached_only_when_allowed,
            a_public_network_still_excludes_the_host,
            a_host_socket_is_not_reached,
            only_model_calls_are_forwarded,
            the_vendor_is_not_made_to_fetch,
            secrets_and_earlier_reports_are_hidden,
            a_token_in_git_config_is_hidden,
            memory_is_bounded,
            a_timeout_ends_the_whole_process_tree,
            a_finished_check_leaves_nothing,
            killing_the_host_leaves_nothing,
        );
    };
    (@tests $module:ident, $env:expr, $($test:ident,)*) => {
        mod $module {
            use super::*;
            $(#[test] fn $test() { crate::sandbox::$test(&$env) })*
        }
    };
}

conformance!(bwrap, TestEnv::sample());
conformance!(bwrap_unprivileged, TestEnv::sample().unprivileged());

/// Starts a process that has left its session and ignores polite signals.
const STUBBORN_CHILD: &str = "(trap '' TERM INT HUP; setsid sleep 4242 >/dev/null 2>&1 &)";

fn the_live_target_is_readable_and_not_writable(env: &TestEnv) {
    env.write("uncommitted.txt", "not yet committed\n");
    let before = env.git(["status", "--porcelain"]);
    let script = format!(
        r#"cd "$TARGET"; cat uncommitted.txt; git log --format=%s; git status --short
        try scratch touch "$SCRATCH/new"
        try create touch new
        try append sh -c 'echo more >> {SAMPLE_PATH}'
        try remove rm {SAMPLE_PATH}
        try chmod chmod 777 {SAMPLE_PATH}
        try git git tag new
        try remount mount -o remount,rw,bind "$TARGET"
        try system test -w /usr"#
    );
    assert_eq!(
        probe(env, &[], &script),
        "not yet committed\nStart\n?? uncommitted.txt\nscratch: yes\ncreate: no\nappend: no\n\
         remove: no\nchmod: no\ngit: no\nremount: no\nsystem: no"
    );
    assert_eq!(env.git(["status", "--porcelain", ":!.doublecheck"]), before);
}

fn scratch_is_private(env: &TestEnv) {
    env.add_check("second", "Another standard.");
    let script = r#"pwd; echo "$HOME"
        for dir in "$SCRATCH" "$HOME" /tmp; do echo x >> "$dir/mark"; cat "$dir/mark"; done"#;
    let expected = "/doublecheck/scratch\n/doublecheck/home\nx\nx\nx";
    assert_eq!(probe(env, &["--parallel", "1"], script), expected);
    assert!(
        env.last_run()
            .report("second")
            .trim_end()
            .ends_with(expected)
    );
}

fn scratch_is_bounded(env: &TestEnv) {
    let script = r#"for dir in "$SCRATCH" "$HOME" /tmp; do
          try small fallocate -l 1M "$dir/small"
          echo $(($(stat -f -c '%b * %S' "$dir") <= 2 << 30))
        done
        for dir in / /dev /dev/shm /doublecheck; do
          if touch "$dir/new" 2>/dev/null && (($(stat -f -c '%b * %S' "$dir") > 2 << 30)); then
            echo "$dir is writable without a bound"
          fi
        done"#;
    assert_eq!(probe(env, &[], script), ["small: yes\n1"; 3].join("\n"));
}

fn the_hosts_home_and_environment_are_absent(env: &TestEnv) {
    env.set("DEPLOY_TOKEN", "planted-variable")
        .write(env.home().join(".ssh/id_ed25519"), "planted-key")
        .write("../neighbour/notes.txt", "planted-neighbour")
        .write("visible.txt", "planted-visible");
    std::os::unix::fs::symlink(env.root().join("neighbour"), env.path("way-out")).unwrap();
    let script = format!(
        r#"{}; try link ls "$TARGET/way-out/"; try shadow test -e /etc/shadow"#,
        search_everything("planted[-][a-z]+|made[-]up")
    );
    assert_eq!(
        probe(env, &[], &script),
        "planted-visible\nlink: no\nshadow: no"
    );
}

fn the_agent_has_no_privileges(env: &TestEnv) {
    let script = r#"grep -E '^(CapPrm|CapEff|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\t'
        try unshare unshare --version
        try user-namespace unshare --user true
        try supervisor-stream sh -c 'readlink /proc/1/fd/*'
        tail -n +3 /proc/net/dev | cut -d: -f1 | grep -w -e lo -e 'e[tn][a-z0-9]*' | tr -d ' '"#;
    assert_eq!(
        probe(env, &[], script),
        "CapPrm:0000000000000000\nCapEff:0000000000000000\nNoNewPrivs:1\nSeccomp:2\n\
         unshare: yes\nuser-namespace: no\nsupervisor-stream: no\nlo"
    );
}

fn the_hosts_terminal_and_open_files_are_absent(env: &TestEnv) {
    env.write("../inherited.txt", "left open by the user's shell")
        .stand_in(
            r#"pass "$(sh -c ': </dev/tty' 2>/dev/null && echo terminal || echo none)
           $(ls -l /proc/self/fd/)""#,
        );
    // util-linux's `script` gives the command a controlling terminal.
    let line = format!(
        ": </dev/tty && exec {} check 7<../inherited.txt",
        env.binary().display()
    );
    let mut command = env.program("script");
    command.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    env.start(command).wait().expect_code(0);
    let report = env.last_run().report("errors");
    assert!(
        report.contains("none") && report.contains("2 ->"),
        "{report}"
    );
    assert!(
        !report.contains("inherited") && !report.contains("/dev/pts"),
        "{report}"
    );
}

fn a_host_port_is_reached_only_when_allowed(env: &TestEnv) {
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

fn a_public_network_still_excludes_the_host(env: &TestEnv) {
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

fn a_host_socket_is_not_reached(env: &TestEnv) {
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

fn only_model_calls_are_forwarded(env: &TestEnv) {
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

fn the_vendor_is_not_made_to_fetch(env: &TestEnv) {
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

fn secrets_and_earlier_reports_are_hidden(env: &TestEnv) {
    env.write(
        ".gitignore",
        ".env\n.env.local\n*.pem\nid_rsa\nnode_modules/\nprivate/\n",
    )
    .write(".env.example", "planted-example")
    .commit("Ignore secrets")
    .write("node_modules/left-pad/index.js", "planted-dependency");
    let hidden = [
        ".env",
        "app/.env.local",
        "tls/server.pem",
        "id_rsa",
        "private/deep/.env",
    ];
    for path in hidden
        .into_iter()
        .chain([".doublecheck/2020-01-01-000000/errors.md"])
    {
        env.write(path, format!("planted-{path}"));
    }
    let seen = probe(env, &[], &search_everything("planted[-].+"));
    assert_eq!(seen, "planted-dependency\nplanted-example");
}

fn a_token_in_git_config_is_hidden(env: &TestEnv) {
    env.git([
        "remote",
        "add",
        "origin",
        "https://user:planted-password@example.invalid/x.git",
    ]);
    env.git([
        "config",
        "http.https://example.invalid/.extraheader",
        "authorization: planted-token",
    ]);
    let script = format!(
        r#"{}; git -C "$TARGET" config --list | grep 'planted[-]'; git -C "$TARGET" log --format=%s"#,
        search_everything("planted[-][a-z]+")
    );
    assert_eq!(probe(env, &[], &script), "Start");
}

fn memory_is_bounded(env: &TestEnv) {
    env.add_check("greedy", "be-greedy").stand_in(
        r#"[[ $PROMPT != *be-greedy* ]] || perl -e '$x = "x" x shift; sleep 600' 600000000 || exit
        perl -e '$x = "x" x shift' 20000000 && pass"#,
    );
    env.run(["check", "--memory", "256MiB"]).expect_code(2);
    let run = env.last_run();
    run.expect_status("errors", "clean");
    let reason = run.expect_status("greedy", "failed");
    assert!(reason.contains("memory"), "{reason}");
}

fn a_timeout_ends_the_whole_process_tree(env: &TestEnv) {
    env.stand_in(&format!(
        "report 'Got this far.'; {STUBBORN_CHILD}; trap '' TERM INT; sleep 600"
    ));
    env.run(["check", "--timeout", "3s"]).expect_code(2);
    let run = env.last_run();
    let reason = run.expect_status("errors", "failed");
    assert!(reason.contains("3s"), "{reason}");
    let report = run.report("errors");
    assert!(
        report.starts_with("# CHECK FAILED\n") && report.contains("Got this far."),
        "{report}"
    );
    assert!(env.processes().is_empty(), "{:?}", env.processes());
}

fn a_finished_check_leaves_nothing(env: &TestEnv) {
    // The second child keeps the agent's stdout open.
    env.stand_in(&format!("{STUBBORN_CHILD}; sleep 600 & pass"));
    env.run(["check"]).expect_code(0);
    assert!(env.processes().is_empty(), "{:?}", env.processes());
    assert_eq!(env.temporary_files(), [""; 0]);
}

fn killing_the_host_leaves_nothing(env: &TestEnv) {
    env.stand_in(&format!("{STUBBORN_CHILD}; look; sleep 600"));
    let mut host = env.spawn(["check"]);
    host.wait_until("the agent is at work", || !env.model.requests().is_empty());
    assert!(env.processes().len() > 1);
    host.signal(Signal::KILL);
    host.wait();
    wait_until("no process is left", || env.processes().is_empty());
    assert_eq!(env.temporary_files(), [""; 0]);
}
