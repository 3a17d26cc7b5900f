//! Which findings `fix` takes, what it prints and keeps, and how it stops.

use doublecheck_testbed::Signal;

use super::*;

#[test]
fn no_run_a_committed_run_and_an_unknown_name_each_get_an_answer() {
    let env = planted();
    fix(&env, &[], 2)
        .expect_stderr("there is no run")
        .expect_stderr("hint: run `doublecheck check`");
    check(&env, &[], 1);
    for_free(&env, || {
        fix(&env, &["nothing"], 2).expect_stderr("has no finding `nothing`");
        fix(&env, &[""], 2).expect_stderr("has no finding ``");
        fix(&env, &["--check", "other"], 2).expect_stderr("its checks are: no-silent-fallbacks");
        let run = env.last_run().dir;
        env.git(["add", "--force", ".doublecheck"]);
        env.commit("Keep the run");
        fix(&env, &[], 2).expect_stderr("there is no run");
        fix(&env, &["--run", run.to_str().unwrap()], 2).expect_stderr("committed to the target");
    });
}

#[test]
fn an_id_that_several_findings_start_with_is_refused() {
    let env = planted();
    // More than there are hexadecimal digits.
    let faults = (0..17).map(|number| format!("swallow({number});\n"));
    env.write("many.js", String::from_iter(faults));
    check(&env, &[], 1);
    let result = env.last_run().check(CHECK);
    let findings = result["findings"].as_array().unwrap().iter();
    let mut starts = Vec::from_iter(findings.map(|it| &it["fingerprint"].as_str().unwrap()[..1]));
    starts.sort_unstable();
    let shared = starts.windows(2).find(|pair| pair[0] == pair[1]).unwrap()[0];
    fix(&env, &[shared], 2).expect_stderr("the ids of several findings start with");
}

#[test]
fn a_run_without_verdicts_is_not_taken_for_one_with_nothing_to_fix() {
    let env = planted();
    env.model.script(|_| Reply::say("I wrote nothing."));
    check(&env, &[], 2);
    fix(&env, &[], 2).expect_stderr("did not finish");
}

#[test]
fn ids_and_checks_pick_the_findings() {
    let env = planted();
    env.add_check("no-logs", NO_LOGS.0);
    check(&env, &[], 1);
    let nothing = for_free(&env, || fix(&env, &["--check", "no-logs"], 0));
    assert_eq!(
        nothing.expect_stderr("has no new finding to fix").stdout,
        ""
    );
    let diff = fix(&env, &[&id_in(&env, CONFIG)[..6].to_uppercase()], 0).stdout;
    assert!(
        diff.starts_with("diff --git a/src/config.js") && !diff.contains(ACCOUNTS),
        "{diff}"
    );
    assert_eq!(fixers(&env).len(), 1);
}

#[test]
fn a_known_finding_is_fixed_only_when_it_is_named() {
    let env = planted();
    check(&env, &[], 1);
    env.run(["baseline"]).expect_code(0);
    check(&env, &[], 0);
    assert!(outcomes(&env, &[], 0).is_empty());
    assert_eq!(
        outcomes(&env, &[&id_in(&env, CONFIG)], 0)[0]["outcome"],
        "verified"
    );
}

#[test]
fn a_finding_whose_file_changed_is_outdated_and_its_file_is_kept() {
    let env = planted();
    check(&env, &[], 1);
    fix(&env, &[], 0);
    let mine = env.read(CONFIG) + "// Mine.\n";
    env.write(CONFIG, &mine);
    let output = for_free(&env, || fix(&env, &["--apply"], 1));
    output.expect_stderr(
        "outdated: its file has changed since the run; run `doublecheck check` again",
    );
    assert_eq!(env.read(CONFIG), mine);
    let all = for_free(&env, || outcomes(&env, &[], 1));
    assert_eq!(
        [&all[0]["outcome"], &all[1]["outcome"]],
        ["applied", "outdated"]
    );
}

#[test]
fn the_patches_are_kept_in_the_run_for_report() {
    let env = planted();
    check(&env, &[], 1);
    let tokens = || {
        env.last_run().check(CHECK)["usage"]["output_tokens"]
            .as_u64()
            .unwrap()
    };
    let before = tokens();
    fix(&env, &[], 0);
    assert!(tokens() > before);
    assert_eq!(env.runs().len(), 1);
    assert!(
        env.last_run()
            .read("report.html")
            .contains("throw new Error")
    );
    assert!(
        env.run(["report"])
            .expect_code(0)
            .stdout
            .contains("throw new Error")
    );

    std::fs::remove_dir_all(env.home().join(".cache/doublecheck/results")).unwrap();
    fix(&env, &["--apply"], 0);
    assert_eq!(fixers(&env).len(), 2);
}

#[test]
fn the_diff_of_a_project_in_a_folder_applies_in_its_repository() {
    let env = planted();
    std::fs::create_dir(env.path("api")).unwrap();
    env.git(["mv", "src", ".agents", "api"]);
    env.commit("Move");
    edits(&env, |request| format!("cd api && {}", mend(request)));
    check(&env, &["--target", "api"], 1);
    let patch = env.root().join("fix.diff");
    env.write(&patch, fix(&env, &["--target", "api"], 0).stdout);
    env.git(["apply", patch.to_str().unwrap()]);
    for_free(&env, || check(&env, &["--target", "api"], 0));
}

#[test]
fn a_dry_run_prices_the_work_and_needs_no_credential() {
    let env = planted();
    check(&env, &[], 1);
    fix(&env, &[&id_in(&env, CONFIG)], 0);
    let before = env.last_run().read("run.json");
    env.unset("ANTHROPIC_API_KEY").unset("OPENAI_API_KEY");
    let text = for_free(&env, || fix(&env, &["--dry-run"], 0)).stdout;
    for line in [
        "accounts.js:7: would run: about",
        "config.js:3: cached: it has a patch",
        "1 of 2 findings",
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert!(outcomes(&env, &["--dry-run"], 0)[0]["estimate"]["input_tokens"].as_u64() > Some(0));
    assert_eq!(env.last_run().read("run.json"), before);
}

#[test]
fn a_spent_budget_stops_the_work_and_the_next_command_goes_on() {
    let env = planted();
    check(&env, &[], 1);
    let all = outcomes(
        &env,
        &["--budget-tokens", "1", "--parallel", "1", "--apply"],
        3,
    );
    assert!(
        all.len() == 2 && all.iter().all(|it| it["outcome"] == "not-reached"),
        "{all:#?}"
    );
    assert_eq!(changed_files(&env), "");
    fix(&env, &[], 0);
}

#[test]
fn an_interrupt_applies_nothing_and_keeps_what_was_verified() {
    let env = planted();
    check(&env, &[], 1);
    fix(&env, &[&id_in(&env, CONFIG)], 0);
    env.model.script(|_| Reply::hang());
    let mut running = env.spawn(["fix", "--apply"]);
    running.wait_until("the second agent asks", || fixers(&env).len() == 2);
    running.signal(Signal::INT);
    running
        .wait()
        .expect_code(130)
        .expect_stderr("not reached: interrupted");
    assert_eq!(changed_files(&env), "");
    assert_eq!(
        env.last_run().check(CHECK)["findings"][1]["fix"]["outcome"],
        "verified"
    );
    assert!(env.processes().is_empty());
}

#[test]
fn another_agent_can_fix_a_run() {
    let env = planted();
    check(&env, &[], 1);
    fix(&env, &[&id_in(&env, CONFIG), "--agent", "codex"], 0)
        .expect_stderr("agent codex, model gpt-5.6-sol");
    let [only] = &fixers(&env)[..] else {
        panic!("one finding takes one agent");
    };
    assert!(only.model == "gpt-5.6-sol" && only.has_tool("exec"));
}
