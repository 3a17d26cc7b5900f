//! What an agent can use up, and what is left when it ends.

use doublecheck_testbed::{Running, Signal, TestEnv, wait_until};

use crate::probe::probe;

/// Starts a process that has left its session and ignores polite signals.
const STUBBORN_CHILD: &str = "(trap '' TERM INT HUP; setsid sleep 4242 >/dev/null 2>&1 &)";

pub fn scratch_is_bounded(env: &TestEnv) {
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

/// Each greedy check stops by itself a little past its limit, so a missing limit harms nothing.
pub fn a_memory_hog_a_fork_storm_and_a_full_scratch_each_end_alone(env: &TestEnv) {
    for name in ["hog", "storm", "filler"] {
        env.add_check(name, &format!("be-a-{name}"));
    }
    env.stand_in(
        r#"hold() { perl -e '$x = "x" x shift; sleep shift' "$@"; }
        spawn() { perl -e 'for (1 .. shift) { (fork // 1) or last } sleep shift' "$@"; }
        fill() { head -c "$1" /dev/zero > "$SCRATCH/big"; }
        case $PROMPT in
          *be-a-hog*) hold 400000000 100 ;;
          *be-a-storm*) spawn 600 100 ;;
          *be-a-filler*) report; fill 300M; finish ;;
          *) hold 20000000 1 && spawn 20 1 && fill 10M && pass ;;
        esac"#,
    );
    env.run(["check", "--memory", "256MiB", "--parallel", "4"])
        .expect_code(2);
    let run = env.last_run();
    run.expect_status("errors", "clean");
    for (name, cause) in [
        ("hog", "of memory"),
        ("storm", "512 processes"),
        ("filler", "filled `/doublecheck/scratch`"),
    ] {
        let reason = run.expect_status(name, "failed");
        assert!(reason.contains(cause), "{name}: {reason}");
    }
    expect_nothing_left(env);
}

#[track_caller]
fn expect_nothing_left(env: &TestEnv) {
    assert!(env.processes().is_empty(), "{:?}", env.processes());
    assert_eq!(env.containers(), [""; 0]);
    assert_eq!(env.temporary_files(), [""; 0]);
}

pub fn a_timeout_ends_the_whole_process_tree(env: &TestEnv) {
    env.stand_in(&format!(
        "trap '' TERM INT; {STUBBORN_CHILD}; report 'Got this far.'; sleep 600"
    ));
    // A slow sandbox may not get as far as the report in the shortest time.
    let got_far = ["3s", "12s", "48s"].into_iter().any(|timeout| {
        env.run(["check", "--timeout", timeout]).expect_code(2);
        let run = env.last_run();
        let reason = run.expect_status("errors", "failed");
        assert!(reason.contains(timeout), "{reason}");
        let report = run.report("errors");
        assert!(report.starts_with("# CHECK FAILED\n"), "{report}");
        expect_nothing_left(env);
        report.contains("Got this far.")
    });
    assert!(got_far, "the partial report was never kept");
}

pub fn a_finished_check_leaves_nothing(env: &TestEnv) {
    // The second child keeps the agent's stdout open.
    env.stand_in(&format!("{STUBBORN_CHILD}; sleep 600 & pass"));
    env.run(["check"]).expect_code(0);
    expect_nothing_left(env);
}

fn at_work(env: &TestEnv) -> Running {
    env.stand_in(&format!(
        "trap '' TERM INT; {STUBBORN_CHILD}; report 'Got this far.'; look; sleep 600"
    ));
    let mut host = env.spawn(["check"]);
    host.wait_until("the agent is at work", || !env.model.requests().is_empty());
    assert!(env.processes().len() + env.containers().len() > 1);
    host
}

pub fn ctrl_c_leaves_nothing_but_the_partial_report(env: &TestEnv) {
    let host = at_work(env);
    host.ctrl_c();
    host.wait().expect_code(130);
    let report = env.last_run().report("errors");
    assert!(report.contains("Got this far."), "{report}");
    expect_nothing_left(env);
}

pub fn killing_the_host_leaves_nothing(env: &TestEnv) {
    let host = at_work(env);
    host.signal(Signal::KILL);
    host.wait();
    wait_until("nothing is left", || {
        env.processes().is_empty() && env.containers().is_empty()
    });
    expect_nothing_left(env);
}
