//! The limits of `docs/limits.md` that take a long wait, or much data, to cross.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use doublecheck_testbed::{
    GitHub, Output, Reply, Response, Running, Server, Signal, TestEnv, Value, json, wait_until,
};
use rustix::process::{Pid, kill_process};

use crate::formats::{result, save, stored};
use crate::history::{CATALOG, PROJECTS};
use crate::probe::probe;

/// Side by side, since each only waits and a soak runs alone.
#[test]
fn whatever_never_answers_is_given_up_at_its_deadline() {
    let waits: [fn(); 10] = [
        a_sandbox_that_never_starts,
        a_guest_that_never_ends,
        an_agent_that_never_gives_its_version,
        a_model_that_takes_no_connection,
        a_host_that_takes_no_connection,
        a_login_that_is_never_refreshed,
        a_silent_container_engine,
        a_silent_cluster,
        a_pod_whose_host_never_comes,
        a_silent_github,
    ];
    thread::scope(|scope| {
        for wait in waits {
            scope.spawn(wait);
        }
    });
}

/// Waits for a command that must last for about `seconds`, which may be all of a test's patience.
#[track_caller]
fn lasting(seconds: u64, mut command: Running) -> Output {
    let (start, most) = (Instant::now(), Duration::from_secs(seconds) * 3 / 4);
    command.wait_until("most of its time has passed", || start.elapsed() > most);
    command.wait()
}

fn a_sandbox_that_never_starts() {
    let env = TestEnv::sample();
    env.write_program(
        "../bin/bwrap",
        "#!/bin/sh\n[ $1 = --help ] || exec sleep 900",
    );
    lasting(120, env.spawn(["check"]))
        .expect_code(2)
        .expect_stderr("program in the sandbox did not answer");
    assert!(env.processes().is_empty(), "{:?}", env.processes());
}

fn a_guest_that_never_ends() {
    let env = TestEnv::sample();
    env.model.script(|_| Reply::hang());
    let mut host = env.stand_in("pass").spawn(["check"]);
    host.wait_until("the agent is at work", || env.model.request_count() > 0);
    let mut processes = env.processes().into_iter();
    let supervisor = processes.find(|it| {
        it.command
            .starts_with("/doublecheck/bin/doublecheck-guest supervise")
    });
    kill_process(
        Pid::from_raw(supervisor.unwrap().pid).unwrap(),
        Signal::STOP,
    )
    .unwrap();
    host.ctrl_c();
    lasting(10 + 5, host).expect_code(130);
    wait_until("the sandbox is gone", || env.processes().is_empty());
}

fn an_agent_that_never_gives_its_version() {
    let env = TestEnv::sample();
    env.write_program("../bin/claude", "#!/bin/sh\nexec sleep 900");
    lasting(30, env.spawn(["check"]))
        .expect_code(2)
        .expect_stderr("claude --version` fails: it did not answer in 30 s");
    let only_inside = "#!/bin/sh\n[ $HOME != /doublecheck/home ] || exec sleep 900";
    env.write_program("../bin/claude", only_inside);
    let output = lasting(120, env.spawn(["doctor"])).expect_code(1);
    let said = "`claude --version` failed in the sandbox: it did not answer";
    assert!(output.stdout.contains(said), "{output}");
}

/// A server whose queue is full, so that a connection is neither made nor refused; and its address.
fn overrun_server() -> (impl Sized, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 0).unwrap();
    let address = listener.local_addr().unwrap();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_secs(1)).ok();
    let queue: Vec<_> = std::iter::from_fn(connect).collect();
    ((listener, queue), address.to_string())
}

fn a_model_that_takes_no_connection() {
    let (env, (_server, address)) = (TestEnv::sample(), overrun_server());
    env.set("ANTHROPIC_BASE_URL", format!("http://{address}"))
        .stand_in("pass");
    // Between the first try's deadline and that of the system, which would say the same.
    lasting(30, env.spawn(["check", "--timeout", "90s"]))
        .expect_code(2)
        .expect_stderr("[retry] cannot reach the model API");
}

fn a_host_that_takes_no_connection() {
    let (env, (_server, address)) = (TestEnv::sample(), overrun_server());
    let script = format!("fetch http://{address}; echo $((SECONDS >= 29))");
    assert_eq!(probe(&env, &["--allow-host", &address], &script), "502\n1");
}

fn a_login_that_is_never_refreshed() {
    let env = TestEnv::sample();
    let codex = r#"#!/bin/sh
        [ "$1" = --version ] && exit
        [ "$1" = app-server ] && exec sleep 900
        curl -s --noproxy '*' -d '{"model": "gpt-5.5"}' "$http_proxy/v1/responses""#;
    let login = json!({"tokens": {"refresh_token": "made-up-refresh"}});
    let config = format!("openai_base_url = '{}/v1'", env.model.url());
    env.write_program("../bin/codex", codex)
        .write("../home/.codex/config.toml", config)
        .write("../home/.codex/auth.json", login.to_string());
    lasting(
        60,
        env.spawn(["check", "--agent", "codex", "--model", "gpt-5.5"]),
    )
    .expect_code(2)
    .expect_stderr("`codex app-server` did not answer");
    assert_eq!(env.read("../home/.codex/auth.json"), login.to_string());
    assert!(env.processes().is_empty(), "{:?}", env.processes());
}

fn a_silent_container_engine() {
    let env = TestEnv::sample();
    let socket = env.root().join("engine");
    let _engine = UnixListener::bind(&socket).unwrap();
    env.set("DOCKER_HOST", format!("unix://{}", socket.display()));
    lasting(120, env.spawn(["check", "--sandbox", "docker"]))
        .expect_code(2)
        .expect_stderr("cannot reach the container engine");
}

fn a_silent_cluster() {
    let env = TestEnv::sample();
    let cluster = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", cluster.local_addr().unwrap());
    let kubeconfig = json!({
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    });
    env.write("../home/.kube/config", kubeconfig.to_string())
        .set("DOUBLECHECK_GUEST_IMAGE", "guest");
    lasting(30, env.spawn(["check", "--sandbox", "k8s"]))
        .expect_code(2)
        .expect_stderr("the cluster did not answer");
}

/// Both containers of a pod, in one network of their own.
fn a_pod_whose_host_never_comes() {
    let env = TestEnv::new();
    let mut pod = env.program("bwrap");
    pod.args("--unshare-all --as-pid-1 --die-with-parent --dev /dev --proc /proc".split(' '))
        .args("--ro-bind /usr /usr --ro-bind /lib /lib --ro-bind-try /lib64 /lib64".split(' '))
        .args("--ro-bind /bin /bin --dir /doublecheck/scratch --ro-bind".split(' '))
        .arg(env.binary())
        .args(["/doublecheck-guest", "sh", "-c"])
        .arg("/doublecheck-guest hold & exec /doublecheck-guest serve");
    lasting(120, env.start(pod))
        .expect_code(1)
        .expect_stderr("no host came");
}

fn a_silent_github() {
    let env = TestEnv::new();
    let (_workflow, stalled) = (GitHub::start(&env), AtomicBool::new(false));
    let github = Server::start(move |_| {
        if !stalled.swap(true, Ordering::SeqCst) {
            thread::sleep(Duration::from_secs(900));
        }
        Response::json(404, &json!({"message": "The second try."}))
    });
    save(env.set("GITHUB_API_URL", github.url()), vec![], json!({}));
    lasting(60, env.spawn(["report", "../saved", "--post", "github"]))
        .expect_code(2)
        .expect_stderr("timed out; waiting 1 s")
        .expect_stderr("The second try.");
}

#[test]
fn a_transcripts_line_past_its_limit_is_skipped_and_spoils_no_other() {
    let env = TestEnv::new();
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let turn = |text| {
        let payload = json!({"type": "user_message", "message": text});
        pack(&json!({"type": "event_msg", "payload": payload}).to_string())
    };
    let (mebibyte, end) = (pack(&" ".repeat(1 << 20)), pack("\n"));
    for (mebibytes, turns) in [(5, 3), (1025, 2)] {
        let long = [turn("two"), mebibyte.repeat(mebibytes)].concat();
        let lines = [turn("one"), long, turn("three")].join(&end[..]);
        env.write("codex/sessions/rollout-a.jsonl.zst", lines);
        let output = env
            .run(["mine", "--dry-run", "--codex-home", "codex"])
            .expect_code(0);
        assert!(
            output.stdout.contains(&format!(" {turns} turns")),
            "{output}"
        );
        assert_eq!(
            output.stderr.contains("which are skipped"),
            turns == 2,
            "{output}"
        );
    }
}

#[test]
fn a_miners_file_is_cut_at_its_limit() {
    let env = TestEnv::new();
    let turn = "Be brief. ".repeat(100_000);
    let record = json!({"type": "user", "message": {"content": turn}});
    env.write(
        format!("{PROJECTS}/p/s.jsonl"),
        format!("{record}\n").repeat(68),
    );
    env.stand_in(r#"report "$(wc -c <conversation.txt) bytes"; finish"#);
    env.run(["mine"]).expect_code(0);
    let entry = env.read(format!("{CATALOG}/p/s/observations.md"));
    assert!(entry.contains(&format!("\n{} bytes", 64 << 20)), "{entry}");
}

#[test]
fn a_diff_that_takes_too_long_is_coarser_and_loses_no_line() {
    let env = TestEnv::sample();
    // Every other line changes, and the finest diff takes the square of their number in steps.
    let lines = |word: &str| {
        (0..300_000)
            .map(|_| format!("same\n{word}\n"))
            .collect::<String>()
    };
    env.write("a.txt", lines("old")).commit("Add");
    env.write("a.txt", lines("new"));
    env.stand_in(r#"report "$(for line in -old +new -same; do grep -cx -- $line *.diff; done | xargs)"; finish"#);
    env.run(["check", "--base", "main"]).expect_code(0);
    let report = env.last_run().report("errors");
    let (_, unchanged) = report.split_once("300000 300000 ").expect(&report);
    assert!(unchanged.trim().parse::<u32>().unwrap() > 0);
}

#[test]
fn sarif_leaves_out_the_least_grave_and_says_so() {
    let env = TestEnv::new();
    let sarif = |count: usize, detail: Value| {
        let finding = |n: usize| {
            let severity = if n + 1 == count { "high" } else { "low" };
            stored(
                &n.to_string(),
                "a",
                Some(1),
                json!({"severity": severity, "detail": detail}),
            )
        };
        let check = result(
            "a",
            "findings",
            (0..count).map(finding).collect(),
            json!({}),
        );
        save(&env, vec![check], json!({}));
        let output = env.run(["report", "../saved", "--format", "sarif"]);
        let log: Value = output.expect_code(0).stdout.parse().unwrap();
        let (results, invocation) = (
            &log["runs"][0]["results"],
            &log["runs"][0]["invocations"][0],
        );
        let kept = results.as_array().unwrap().len();
        assert_eq!(results[0]["level"], "error");
        assert_eq!(invocation["executionSuccessful"], false);
        assert!(
            invocation
                .to_string()
                .contains(&format!("\"{} finding", count - kept)),
            "{invocation}"
        );
        (kept, results.to_string().len())
    };
    assert_eq!(sarif(25_001, Value::Null).0, 25_000);
    let (kept, bytes) = sarif(8000, "word ".repeat(200).into());
    // The limit is on the results, without the commas and brackets.
    assert!(
        (8_995_000..=9_000_000).contains(&(bytes - kept - 1)),
        "{bytes}"
    );
}
