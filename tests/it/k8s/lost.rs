//! Sandboxes that are taken away in the middle of a check.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use doublecheck_testbed::{Gate, Output, Reply, TestEnv, json};

use super::{in_shared_namespace, name};

const WORK: &str = "look; report 'Of a lost attempt.'";

/// Runs a check whose first `losses` attempts run `first` and are then taken away. A later one runs
/// `then`.
fn lose(
    env: &TestEnv,
    losses: usize,
    [first, then]: [&str; 2],
    mut take_away: impl FnMut(usize),
) -> Output {
    let (waiting, never) = (Arc::new(AtomicUsize::new(0)), Gate::default());
    let count = waiting.clone();
    env.model
        .script(move |request| match request.prompt.trim() {
            "which" if count.load(Ordering::SeqCst) < losses => Reply::say("doomed"),
            "wait" => {
                count.fetch_add(1, Ordering::SeqCst);
                Reply::say("Never.").after(&never)
            }
            _ => Reply::say("Go on."),
        });
    env.stand_in(&format!(
        r#"say() {{ api /v1/messages -d "$(message "$1")"; }}
        if [[ $(say which) == *doomed* ]]; then {first}; say wait; sleep 600; fi
        {then}"#
    ));
    let mut host = env.spawn(["check"]);
    for loss in 0..losses {
        host.wait_until("the agent is at work", || {
            waiting.load(Ordering::SeqCst) > loss
        });
        take_away(loss);
    }
    host.wait()
}

fn delete_pod(env: &TestEnv) {
    let pod = &env.objects("pods")[0];
    env.namespace()
        .unwrap()
        .kubectl(&["delete", "pod", name(pod), "--wait=false"], "");
}

#[test]
fn a_pod_that_is_deleted_mid_check_is_retried_and_both_attempts_are_charged() {
    let env = in_shared_namespace();
    lose(&env, 1, [WORK, "pass 'Of the second attempt.'"], |_| {
        delete_pod(&env)
    })
    .expect_code(0)
    .expect_stderr("attempt 2 of 3; the sandbox was lost: its pod was deleted");
    let run = env.last_run();
    run.expect_status("errors", "clean");
    assert!(run.report("errors").contains("Of the second attempt."));
    // Each attempt had two answers.
    let charged = run.check("errors")["usage"]["input_tokens"]
        .as_u64()
        .unwrap();
    assert!(charged >= 4000, "{charged}");
    assert_eq!(env.containers(), [""; 0]);
}

#[test]
fn an_evicted_pod_is_retried_and_what_it_saw_does_not_count() {
    let env = in_shared_namespace();
    let evict = |_| {
        let (namespace, pod) = (env.namespace().unwrap(), &env.objects("pods")[0]);
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}/eviction",
            namespace.name,
            name(pod)
        );
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}});
        namespace.kubectl(
            &["create", "--raw", &path, "--filename=-"],
            &eviction.to_string(),
        );
    };
    // It is lost in its second turn, which the missing file calls for.
    let first = format!("[[ -e report.md ]] || {{ {WORK}; rm findings.json; finish; exit; }}");
    lose(&env, 1, [&first, "report; finish"], evict).expect_stderr("attempt 2 of 3");
    let run = env.last_run();
    run.expect_status("errors", "inconclusive");
    assert_eq!(run.check("errors")["coverage"]["seen"], 0);
}

/// Puts a relay before the API server, and gives what cuts its connections.
fn relay(env: &TestEnv) -> impl Fn() {
    const SERVER: &str = "127.0.0.1:6443";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = env.read(&env.namespace().unwrap().kubeconfig);
    assert!(kubeconfig.contains(SERVER));
    let address = listener.local_addr().unwrap().to_string();
    // Where it is found when no variable names it.
    env.unset("KUBECONFIG").write(
        env.home().join(".kube/config"),
        kubeconfig.replace(SERVER, &address),
    );
    let open = Arc::new(Mutex::new(Vec::new()));
    let opened = open.clone();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let (near, far) = (
                Arc::new(near),
                Arc::new(TcpStream::connect(SERVER).unwrap()),
            );
            opened.lock().unwrap().push(near.clone());
            for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                thread::spawn(move || {
                    io::copy(&mut &*from, &mut &*to).ok();
                    to.shutdown(Shutdown::Both).ok();
                });
            }
        }
    });
    move || {
        for connection in open.lock().unwrap().drain(..) {
            connection.shutdown(Shutdown::Both).ok();
        }
    }
}

#[test]
fn a_dropped_stream_is_retried_but_not_for_ever() {
    let env = in_shared_namespace();
    let cut = relay(&env);
    lose(&env, 3, [WORK, "pass"], |_| cut())
        .expect_code(2)
        .expect_stderr(
            "attempt 3 of 3; the sandbox was lost: the connection to its pod was dropped",
        );
    let reason = env.last_run().expect_status("errors", "failed");
    assert!(reason.contains("on the last of 3 attempts"), "{reason}");
    assert_eq!(env.containers(), [""; 0]);
}
