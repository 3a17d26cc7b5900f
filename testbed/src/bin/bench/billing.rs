//! What ten checks over real source are billed for input, beside the price of reading it once.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use doublecheck_testbed::{Agent, Bill, Reply, Request, TestEnv, json, write_report};

use crate::measure::{print_aim, print_row, size, time};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const SOURCE_BYTES: usize = 1_300_000;
/// Until then, the vendor's cache does not hold a request.
const TIME_TO_REPLY: Duration = Duration::from_millis(300);
/// A longer line may be wrapped into several rows.
const COMPARED_BYTES: usize = 200;
/// What one further pass of one check may cost, as a multiple of reading the code once.
const FURTHER_PASS_AIM: f64 = 0.5;
const PULL_REQUEST_FILES: usize = 8;
const PULL_REQUEST_LINES: usize = 25;
const REPORT: &str = "# Report\n\nNothing is wrong.\n";

/// Texts by their paths from the repository's root.
type Files = Vec<(PathBuf, String)>;
/// What a prompt has to show: a file, the number of a line, and its start.
type Rows = Vec<(PathBuf, usize, String)>;

pub fn run() {
    let (source, checks) = (source(), files_in("checks", "md"));
    assert_eq!(checks.len(), 10);
    let bytes = source.iter().map(|(_, text)| text.len()).sum();
    let once = Bill::tokens(bytes);
    let files = source.len();
    print_row(
        "source",
        &format!("{files} files, {bytes} bytes, {once:.0} tokens"),
    );

    let rows: [(_, _, fn() -> Reply, _); 4] = [
        ("claude", Agent::Claude, through_the_shell, Some(5.0)),
        (
            "builtin, through the shell",
            Agent::BuiltinMessages,
            through_the_shell,
            Some(4.5),
        ),
        (
            "builtin, `write` with `last`",
            Agent::BuiltinMessages,
            with_last,
            Some(4.5),
        ),
        ("codex", Agent::Codex, through_the_shell, None),
    ];
    for (label, agent, leave_files, aim) in rows {
        let env = project(&source, &checks);
        env.model.script(move |request| {
            let reply = match request.step {
                0 => leave_files(),
                _ => Reply::say("Done."),
            };
            reply.delay(TIME_TO_REPLY)
        });
        let all = rows_of(&source);
        let requests = audit(&env, agent.flags(), &all, &checks);
        let flags = [agent.flags(), &["--no-cache", "--passes", "2"]].concat();
        let two_passes = audit(&env, &flags, &all, &checks);
        assert_eq!(two_passes.len(), 2 * requests.len());
        let edited = rows_of(&[add_a_line(&env, &source)]);
        // Each bill starts from an empty cache: an edit comes more than minutes later.
        let (first, second) = (
            Bill::of(&requests),
            Bill::of(&audit(&env, agent.flags(), &edited, &checks)),
        );
        let changed = start_a_pull_request(&env, &source);
        let flags = [agent.flags(), &["--no-cache", "--base", "HEAD"]].concat();
        let pull_request = Bill::of(&audit(&env, &flags, &changed, &checks));
        let further_pass = (Bill::of(&two_passes).total - first.total) / once;

        print_row(label, &format!("{} requests", requests.len()));
        for (label, value, limit, unit) in [
            ("  first audit", first.total / once, aim, "×"),
            (
                "  largest request",
                first.largest_request as f64,
                aim.and(Some(100_000.0)),
                "tokens",
            ),
            (
                "  after an edit",
                second.total / once,
                aim.and(Some(0.2)),
                "×",
            ),
            ("  a pull request", pull_request.total / once, None, "×"),
            (
                "  a further pass, each check",
                further_pass / checks.len() as f64,
                Some(FURTHER_PASS_AIM),
                "×",
            ),
            ("  a further pass, all checks", further_pass, None, "×"),
        ] {
            match limit {
                Some(limit) => print_aim(label, value, limit, unit),
                None => print_row(label, &format!("{value:.2} {unit}")),
            }
        }
        if agent == Agent::Codex {
            print_sharing(&requests, checks.len());
        }
    }
}

fn through_the_shell() -> Reply {
    Reply::shell(write_report(REPORT, json!([])))
}

fn with_last() -> Reply {
    let findings = json!({"findings": []}).to_string();
    Reply::tools([
        ("write", json!({"path": "report.md", "content": REPORT})),
        (
            "write",
            json!({"path": "findings.json", "content": findings, "last": true}),
        ),
    ])
}

/// The first files of this repository's own code.
fn source() -> Files {
    let mut room = size(SOURCE_BYTES);
    let files = ["guest", "crates"]
        .into_iter()
        .flat_map(|folder| files_in(folder, "rs"));
    files
        .map_while(|file| {
            room = room.checked_sub(file.1.len())?;
            Some(file)
        })
        .collect()
}

/// Sorted by path.
pub fn files_in(folder: impl AsRef<Path>, extension: &str) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(Path::new(REPOSITORY).join(&folder)).unwrap() {
        let entry = entry.unwrap();
        let path = folder.as_ref().join(entry.file_name());
        if entry.path().is_dir() {
            files.extend(files_in(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            files.push((path, fs::read_to_string(entry.path()).unwrap()));
        }
    }
    files.sort();
    files
}

fn project(source: &Files, checks: &Files) -> TestEnv {
    let env = TestEnv::new();
    for (path, text) in source {
        env.write(path, text);
    }
    for (path, text) in checks {
        env.write(Path::new(".agents").join(path), text);
    }
    env.commit("Start");
    env
}

/// Edits the file of median size, and gives it as it is then.
fn add_a_line(env: &TestEnv, source: &Files) -> (PathBuf, String) {
    let mut by_size = Vec::from_iter(source);
    by_size.sort_by_key(|(_, text)| text.len());
    let (path, text) = by_size[by_size.len() / 2];
    let text = format!("{text}const ADDED_LATER: bool = true;\n");
    env.write(path, &text);
    (path.clone(), text)
}

/// Undoes any edit, adds lines to files of all sizes, and gives those lines as a diff has them.
fn start_a_pull_request(env: &TestEnv, source: &Files) -> Rows {
    env.git(["checkout", "--quiet", "."]);
    let mut by_size = Vec::from_iter(source);
    by_size.sort_by_key(|(_, text)| text.len());
    let line = |n| format!("const ADDED_IN_THIS_PULL_REQUEST_{n}: usize = {n};\n");
    let added = String::from_iter((0..PULL_REQUEST_LINES).map(line));
    let change = |n: usize| {
        let (path, text) = by_size[(2 * n + 1) * by_size.len() / (2 * PULL_REQUEST_FILES)];
        env.write(path, format!("{text}{added}"));
        let numbered = (text.lines().count() + 1..).zip(added.lines());
        numbered.map(|(number, line)| (path.clone(), number, format!("+{line}")))
    };
    (0..PULL_REQUEST_FILES).flat_map(change).collect()
}

fn rows_of(files: &[(PathBuf, String)]) -> Rows {
    let rows = files.iter().flat_map(|(path, text)| {
        let numbered = (1..).zip(text.lines());
        numbered.map(|(number, line)| (path.clone(), number, start(line).to_owned()))
    });
    rows.collect()
}

/// The requests of one run, which has to be complete and to show each of `rows` for every check.
fn audit(env: &TestEnv, flags: &[&str], rows: &Rows, checks: &Files) -> Vec<Request> {
    let before = env.model.request_count();
    // The testbed's own wait would give up on so long a run.
    time(env.command([&["check"], flags].concat()));
    let (run, requests) = (env.last_run(), env.model.requests().split_off(before));
    for (check, text) in checks {
        let name = check.file_stem().unwrap().to_str().unwrap();
        let result = run.check(name);
        assert_eq!(result["coverage"]["complete"], true, "{result:#}");

        let (_, standard) = text.split_once("\n---\n").expect("a header");
        let own = requests
            .iter()
            .filter(|it| it.prompt.contains(standard.trim()));
        let shown: HashSet<_> = own
            .flat_map(|it| it.prompt.lines().filter_map(row))
            .collect();
        let unseen = (rows.iter()).find(|(_, number, line)| !shown.contains(&(*number, &**line)));
        assert_eq!(unseen, None, "{name} was not shown it");
    }
    requests
}

/// The number and the start of a line of code in a prompt.
fn row(line: &str) -> Option<(usize, &str)> {
    let (number, text) = line.split_once('\t')?;
    Some((number.parse().ok()?, start(text)))
}

fn start(line: &str) -> &str {
    &line[..line.floor_char_boundary(COMPARED_BYTES)]
}

/// Whether all checks of each batch open alike up to the end of its code, and under one key.
fn print_sharing(requests: &[Request], checks: usize) {
    let mut batches = BTreeMap::<Vec<_>, Vec<_>>::new();
    for request in requests.iter().filter(|request| request.step == 0) {
        let code: Vec<_> = request
            .prompt
            .lines()
            .filter(|it| row(it).is_some())
            .collect();
        let last_row = code.last().expect("a prompt with code");
        let mut opening: String = request.blocks().into_iter().map(|it| it.text).collect();
        opening.truncate(opening.rfind(last_row).unwrap() + last_row.len());
        batches
            .entry(code)
            .or_default()
            .push((opening, request.prompt_cache_key()));
    }
    let shared = batches.values().filter(|jobs| {
        jobs.len() == checks && jobs.iter().all(|job| job.1.is_some() && *job == jobs[0])
    });
    print_row(
        "  one prefix and key",
        &format!("in {} of {} batches", shared.count(), batches.len()),
    );
}
