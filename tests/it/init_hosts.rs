//! `init --host` and `--remove`: what they do to files that are the user's.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use doublecheck_testbed::{Output, TestEnv, Value, json};

const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/hooks.json";
const PATCH: &str = "../home/.dsh/cordis.patch.yml";
const PLUGIN: &str = "../home/.dsh/doublecheck.mjs";
const ALL: &str = "claude,codex,dsh";

fn installed() -> TestEnv {
    let env = TestEnv::new();
    env.install_doublecheck();
    env
}

#[track_caller]
fn init(env: &TestEnv, hosts: &str) -> Output {
    env.run(["init", "--host", hosts]).expect_code(0)
}

#[track_caller]
fn remove(env: &TestEnv, hosts: &str) -> Output {
    env.run(["init", "--host", hosts, "--remove"])
        .expect_code(0)
}

fn hooks(env: &TestEnv, path: &str) -> Value {
    let text = env.read(path);
    let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
    settings["hooks"].clone()
}

#[test]
fn a_fresh_project_gets_every_host_and_is_left_as_it_was() {
    let env = installed();
    let first = env.run("init --host dsh --host claude --host codex --host dsh".split(' '));
    insta::assert_snapshot!(first, @r"
    exit: 0
    --- stdout
    wrote doublecheck.toml
    wrote .claude/settings.json
    wrote .codex/hooks.json
    wrote [ROOT]/home/.dsh/doublecheck.mjs
    wrote [ROOT]/home/.dsh/cordis.patch.yml
    .claude/skills: installed: brainstorming, delivery-proof, delivery-review, doublecheck, explore, grill-requirements, grilling, red-green-tdd
    .agents/skills: installed: brainstorming, delivery-proof, delivery-review, doublecheck, explore, grill-requirements, grilling, red-green-tdd
    checks: when the agent stops after changing files, a model inspects the change once for each check, on your account; a stop is cut off at $1.00, 1000000 tokens or 300 s; `checks = false` under `[hooks]` turns this off
    claude: the hooks run from its next session in this folder
    codex: it skips hooks until you trust them, and again after they change: start `codex` here, trust the project, and approve them under `/hooks`
    dsh: from its next start, the plugin acts in every project that has a doublecheck.toml
    --- stderr
    warning: no test command was found, so the hooks run no tests; set `test.commands` in doublecheck.toml
    ");
    let command = "doublecheck hook --host claude || exit 1";
    assert_eq!(
        hooks(&env, CLAUDE)["PreToolUse"],
        json!([{
            "matcher": "Write|Edit|MultiEdit|NotebookEdit|Bash|bash|pwsh",
            "hooks": [{"type": "command", "command": command, "timeout": 120}],
        }])
    );
    assert!(hooks(&env, CLAUDE)["PostToolUseFailure"].is_array());
    assert!(hooks(&env, CODEX)["PostToolUseFailure"].is_null());
    assert_eq!(init(&env, ALL).stdout.matches("is up to date").count(), 4);

    remove(&env, "claude,dsh");
    assert!(env.path("doublecheck.toml").exists(), "codex still uses it");
    remove(&env, "codex");
    assert_eq!(fs::read_dir(env.target()).unwrap().count(), 0);
    assert_eq!(fs::read_dir(env.home()).unwrap().count(), 1, "the profile");
    assert_eq!(remove(&env, ALL).stdout.matches("has no hooks").count(), 3);
}

#[test]
fn the_original_bytes_come_back() {
    let theirs = r#"{"hooks": [{"type": "command", "command": "say é"}]}"#;
    let settings = [
        String::new(),
        "{}".into(),
        "{}\n".into(),
        "{ }\r\n".into(),
        "{\n  \"hooks\": {}\n}\n".into(),
        "{\"hooks\":{\"Stop\":[ ]}}".into(),
        "\u{feff}{\r\n\t\"z\": 1.0e3,\r\n\t\"a\": \"\\u00e9\"\r\n}".into(),
        format!(
            "{{\n    \"hooks\": {{\n        \"Stop\": [{theirs}]\n    }},\n    \"b\": []\n}}\n\n"
        ),
    ];
    let patches = [
        "",
        "[]",
        "# Mine.\n[] # Nothing yet.\n",
        "# Only a comment.\n",
        "\u{feff}# Mine.\r\n- id: a # Why.\r\n  disabled: true\r\n",
        "---\n  - id: a\n    config: {key: !!js process.env.KEY}\n...\n",
        "- insert:\n    - id: other\n      name: ./other.mjs",
    ];
    let settings = settings
        .iter()
        .map(|text| ("claude", CLAUDE, text.as_str()));
    for (host, path, original) in settings.chain(patches.map(|text| ("dsh", PATCH, text))) {
        let env = installed();
        fs::create_dir(env.home().join(".dsh")).unwrap();
        env.write(path, original);
        init(&env, host);
        let once = env.read(path);
        assert!(once.contains("doublecheck"), "{original:?}");
        if original.contains('\r') {
            assert!(!once.replace("\r\n", "").contains('\n'), "{once:?}");
        }
        init(&env, host);
        assert_eq!(env.read(path), once);
        remove(&env, host);
        assert_eq!(env.read(path), original);
        assert!(!env.path(PLUGIN).exists());
    }
}

#[test]
fn entries_are_laid_out_like_their_neighbours() {
    let env = installed();
    env.write(CODEX, "{\n\t\"description\": \"Mine\"\n}\n");
    init(&env, "codex");
    let start =
        "{\n\t\"description\": \"Mine\",\n\t\"hooks\": {\n\t\t\"SessionStart\": [\n\t\t\t{\n";
    let text = env.read(CODEX);
    assert!(text.starts_with(start), "{text}");
    assert!(text.ends_with("\n\t\t\t}\n\t\t]\n\t}\n}\n"), "{text}");
}

#[test]
fn what_the_user_adds_later_outlives_an_update_and_the_removal() {
    let env = installed();
    init(&env, "claude,dsh");
    let theirs = json!({"type": "command", "command": "doublecheck hook --host claude | tee log"});
    let mut all = hooks(&env, CLAUDE);
    let push = |list: &mut Value, item: Value| list.as_array_mut().unwrap().push(item);
    push(&mut all["Stop"], json!({ "hooks": [theirs] }));
    push(&mut all["PreToolUse"][0]["hooks"], theirs.clone());
    let matcher = all["PreToolUse"][0]["matcher"].clone();
    env.write(CLAUDE, json!({"hooks": all, "model": "opus"}).to_string())
        .write(PATCH, env.read(PATCH) + "- id: a # Mine.\n")
        .write("doublecheck.toml", "[test]\ntimeout_secs = 9000\n");

    init(&env, "claude,dsh");
    assert_eq!(hooks(&env, CLAUDE)["Stop"][1]["hooks"][0], theirs);
    assert!(hooks(&env, CLAUDE)["Stop"][0]["hooks"][0]["timeout"].as_u64() > Some(9000));
    assert!(env.read(PATCH).ends_with("}]\n- id: a # Mine.\n"));

    remove(&env, "claude,dsh");
    let left = json!({
        "PreToolUse": [{"matcher": matcher, "hooks": [theirs]}],
        "Stop": [{"hooks": [theirs]}],
    });
    let left = json!({"hooks": left, "model": "opus"});
    assert_eq!(env.read(CLAUDE), left.to_string());
    assert_eq!(env.read(PATCH), "- id: a # Mine.\n");
    assert!(env.path("doublecheck.toml").exists());
}

#[test]
fn timeouts_and_matchers_follow_the_config() {
    let env = installed();
    let config = "[test]\ncommands = ['a', 'b']\ntimeout_secs = 1000\n\
                  [gate.review]\ntimeout_secs = 700\n[hooks]\nedit_tools = ['fs.put']\n";
    env.write("doublecheck.toml", config);
    init(&env, ALL);
    let codex = hooks(&env, CODEX);
    assert_eq!(codex["Stop"][0]["hooks"][0]["timeout"], 3300);
    assert_eq!(
        codex["PreToolUse"][0]["matcher"],
        r"^(fs\.put|Bash|bash|pwsh)$"
    );

    // Another project, with quicker tests, shares the plugin.
    env.write("doublecheck.toml", "[test]\ntimeout_secs = 1\n");
    init(&env, "dsh");
    assert!(env.read(PATCH).contains(r#""timeoutSecs":3300"#));
}

#[test]
fn one_file_that_cannot_be_understood_stops_everything() {
    for (path, text, cause) in [
        (CODEX, "{\"hooks\": {},}", "line 1"),
        (CODEX, "// Mine.\n{}", "not JSON"),
        (CODEX, "[]", "not a JSON object"),
        (CODEX, "{\"hooks\": []}", "`hooks` is not an object"),
        (CODEX, "{\"hooks\": {\"Stop\": 1}}", "`hooks.Stop`"),
        (PATCH, "- a: [", "not YAML"),
        (PATCH, "a: 1", "not a YAML list"),
        (PATCH, "[{id: a}]", "lines that start with `-`"),
        (PATCH, "- insert:\n  - id: doublecheck\n", "by hand"),
        (
            PATCH,
            "- insert: [{id: doublecheck, name: a}, {id: mine}]\n",
            "by hand",
        ),
        ("doublecheck.toml", "[hooks]\nintensty = 1\n", "intensty"),
    ] {
        let env = installed();
        env.write(path, text);
        env.run(["init", "--host", ALL])
            .expect_code(2)
            .expect_stderr(path.trim_start_matches("../"))
            .expect_stderr(cause);
        assert_eq!(env.read(path), text);
        assert!(!env.path(".claude").exists() && !env.path(PLUGIN).exists());
    }
    let env = installed();
    env.run(["init", "--remove"])
        .expect_code(2)
        .expect_stderr("--host");
}

#[test]
fn a_link_a_mode_and_an_empty_folder_are_kept() {
    let env = installed();
    env.write("shared.json", "{\"a\": 1}");
    fs::set_permissions(env.path("shared.json"), Permissions::from_mode(0o640)).unwrap();
    for folder in [".claude", ".codex"] {
        fs::create_dir(env.path(folder)).unwrap();
    }
    symlink("../shared.json", env.path(CLAUDE)).unwrap();
    init(&env, "claude,codex");
    assert!(env.read("shared.json").contains("doublecheck hook"));
    remove(&env, "claude,codex");
    assert_eq!(env.read(CLAUDE), "{\"a\": 1}");
    assert!(env.path(CLAUDE).is_symlink());
    let mode = env.path(CLAUDE).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o640);
    assert_eq!(fs::read_dir(env.path(".codex")).unwrap().count(), 0);
}

#[test]
fn a_link_out_of_the_project_is_refused() {
    let env = installed();
    symlink(env.home(), env.path(".claude")).unwrap();
    env.run(["init", "--host", "claude"])
        .expect_code(2)
        .expect_stderr("leads out of the project");
    assert!(!env.home().join("settings.json").exists());
}

#[test]
fn the_command_prefers_path_and_never_ends_in_a_block() {
    let env = TestEnv::new();
    init(&env, "claude").expect_stderr("is not on PATH");
    let stop = || hooks(&env, CLAUDE)["Stop"].clone();
    let older = "#!/bin/sh\necho no such command >&2; exit 2\n";
    env.write_program(env.root().join("bin/doublecheck"), older);
    let mut shell = env.program("sh");
    shell.args(["-c", stop()[0]["hooks"][0]["command"].as_str().unwrap()]);
    env.start(shell)
        .wait()
        .expect_code(1)
        .expect_stderr("no such command");

    init(&env, "claude");
    assert_eq!(stop().as_array().unwrap().len(), 1);
    assert_eq!(
        stop()[0]["hooks"][0]["command"],
        "doublecheck hook --host claude || exit 1"
    );
}

#[test]
fn dsh_home_is_honoured_and_plain_inits_config_stays() {
    let env = installed();
    env.set("DSH_HOME", env.home().join("my dsh"));
    env.run(["init"]).expect_code(0);
    init(&env, "dsh");
    assert!(env.home().join("my dsh/doublecheck.mjs").exists());
    remove(&env, "dsh");
    assert!(env.path("doublecheck.toml").exists());
}

#[test]
fn the_checks_are_turned_on_and_the_rest_of_the_config_stays() {
    const ON: &str = "checks = true # At each stop, a model checks what the turn changed.";
    for (before, after) in [
        ("", "[hooks]\nON\n"),
        (
            "version = 1 # Mine.",
            "version = 1 # Mine.\n\n[hooks]\nON\n",
        ),
        (
            "\u{feff}# See [hooks].\r\n[hooks] # Mine.\r\ntdd = false\r\n[test]\r\n",
            "\u{feff}# See [hooks].\r\n[hooks] # Mine.\r\nON\r\ntdd = false\r\n[test]\r\n",
        ),
        ("# [hooks]\n# tdd = false\n", "[hooks]\nON\n# tdd = false\n"),
        (
            "# [hooks]\nverify = true\n",
            "# [hooks]\nverify = true\n\n[hooks]\nON\n",
        ),
        (
            "hooks.tdd = false # Mine.\r\n",
            "hooks.tdd = false # Mine.\r\nhooks.checks = true\r\n",
        ),
        (
            "hooks = {tdd = false} # Mine.\n",
            "hooks = {tdd = false, checks = true } # Mine.\n",
        ),
    ] {
        let env = installed();
        env.write("doublecheck.toml", before);
        let said = init(&env, "claude").stdout;
        assert!(said.contains("`hooks.checks` is on") && said.contains("$1.00"));
        assert_eq!(env.read("doublecheck.toml"), after.replace("ON", ON));
        assert!(
            init(&env, "claude")
                .stdout
                .contains("kept doublecheck.toml")
        );
    }
}

#[test]
fn checks_that_were_turned_off_stay_off() {
    let (env, config) = (installed(), "[hooks]\nchecks = false\n");
    env.write("doublecheck.toml", config);
    assert!(
        init(&env, "claude")
            .stdout
            .contains("`hooks.checks` is false")
    );
    assert_eq!(env.read("doublecheck.toml"), config);
}
