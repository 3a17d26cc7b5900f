//! Each new finding's commit, author and owners.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use doublecheck_testbed::{Browser, Value, json};

use super::clones::BARE;
use super::fleet::*;
use crate::formats::SECRET;

/// Commits everything, and gives the commit's id.
fn commit_as(fleet: &Fleet, repository: &str, name: &str, subject: &str) -> String {
    let author = format!("--author={name} <{}@example.com>", name.to_lowercase());
    let date = "--date=2026-03-04T05:06:07Z";
    fleet.git(repository, &["add", "--all"]);
    fleet.git(repository, &["commit", "-q", &author, date, "-m", subject]);
    fleet.git(repository, &["rev-parse", "HEAD"])
}

fn attribution<'a>(night: &'a Night, repository: &str) -> &'a Value {
    &night.check(repository, "x")["findings"][0]["attribution"]
}

/// `REPOSITORY: WHAT` for each, where `what` is given the attribution of its one finding.
fn each(night: &Night, what: impl Fn(&Value) -> String) -> Vec<String> {
    let line = |name| format!("{name}: {}", what(attribution(night, name)));
    night.names().into_iter().map(line).collect()
}

fn authors(night: &Night) -> Vec<String> {
    each(night, |it| {
        [&it["commit"]["author"], &it["no_commit"]]
            .map(text)
            .concat()
    })
}

fn owners(night: &Night) -> Vec<String> {
    each(night, |it| {
        Vec::from_iter(list(&it["owners"]).map(text)).join(" ")
    })
}

#[test]
fn a_new_finding_names_the_commit_of_its_line_and_an_old_one_costs_no_blame() {
    let fleet = Fleet::new(["api"], ["x"]);
    fleet.plant("api", A, "x");
    let id = commit_as(&fleet, "api", "Ada", "Add the fault");
    fleet.git("api", &["mv", A, "src/[é] *.js"]);
    fleet.write(
        "api",
        ".mailmap",
        "Ada King <king@example.com> <ada@example.com>\n",
    );
    fleet.write("api", "CODEOWNERS", "* @all\n/src/ @acme/api\n");
    commit_as(&fleet, "api", "Bob", "Rename");
    fleet.edit("api", "src/[é] *.js");

    let night = fleet.night(&["-vv"], 0);
    let commit = json!({
        "id": id, "author": "Ada King", "email": "king@example.com",
        "authored": "2026-03-04T05:06:07Z", "subject": "Add the fault",
    });
    assert_eq!(
        *attribution(&night, "api"),
        json!({"commit": commit, "no_commit": null, "owners": ["@acme/api"]})
    );
    assert!(night.output.stderr.contains("git blame"));

    let night = fleet.night(&["-vv"], 0);
    assert!(attribution(&night, "api").is_null());
    assert!(!night.output.stderr.contains("git blame"));
}

#[test]
fn a_line_that_no_commit_has_names_nobody() {
    let names = [
        "first",
        "edited",
        "moved",
        "plain",
        "staged",
        "unborn",
        "untracked",
    ];
    let fleet = Fleet::new(names, ["x"]);
    fleet.plant("edited", A, "x");
    fleet
        .plant("first", A, "x")
        .git("first", &["commit", "-qa", "--amend", "--no-edit"]);
    fleet.plant("moved", A, "x");
    commit_as(&fleet, "moved", "Ada", "Add");
    fleet.git("moved", &["mv", A, "src/c.js"]);
    fleet.plant("staged", A, "x").git("staged", &["add", A]);
    fleet.write("untracked", "src/c.js", &fault("x"));
    for name in ["plain", "unborn"] {
        fs::remove_dir_all(fleet.plant(name, A, "x").path(name, ".git")).unwrap();
    }
    fleet.git("unborn", &["init", "--quiet"]);
    fleet.git("unborn", &["add", "--all"]);
    assert_eq!(
        authors(&fleet.night(&["repos/plain"], 0)),
        [
            "edited: uncommitted",
            "first: Test",
            "moved: Ada",
            "plain: untracked",
            "staged: uncommitted",
            "unborn: uncommitted",
            "untracked: untracked"
        ]
    );
}

#[test]
fn a_clone_names_only_a_commit_that_it_can_prove() {
    let fleet = Fleet::new(["api"], ["x"]);
    fleet.plant("api", A, "x");
    commit_as(&fleet, "api", "Ada", "Add the fault");
    commit_as(fleet.edit("api", A), "api", "Bob", "Edit");
    fleet.git("api", &["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", fleet.env.path("repos/api").display());
    for args in [
        &["--depth=1", "repos/cut"][..],
        &["--depth=2", "repos/edge"],
        &["--depth=3", "repos/enough"],
        &["--filter=blob:none", "repos/partial"],
        &["--depth=1", "--bare", "served/mirror.git"],
        &["--bare", BARE],
    ] {
        fleet.env.git([&["clone", "--quiet", &url], args].concat());
    }
    // With this, git does not mark where the history ends.
    fleet.git("cut", &["config", "blame.showRoot", "true"]);
    fs::remove_dir_all(fleet.env.path("repos/api")).unwrap();
    assert_eq!(
        authors(&fleet.night(&[BARE, "served/mirror.git"], 0)),
        [
            "api: Ada",
            "cut: shallow-clone",
            "edge: shallow-clone",
            "enough: Ada",
            "mirror: shallow-clone",
            "partial: partial-clone"
        ]
    );
}

#[test]
fn several_lines_name_their_latest_commit_and_no_line_names_none() {
    let fleet = Fleet::new(["file", "folder", "lines"], ["x"]);
    for (line, name) in [("one();", "Ada"), ("two();", "Bob"), ("three();", "Cy")] {
        commit_as(fleet.append("lines", A, line), "lines", name, "Add");
    }
    for name in ["file", "folder"] {
        fleet.write(name, "CODEOWNERS", "/src/ @src\n*.js @js\n");
    }
    fleet.script(|visit| {
        let (path, quote) = match &*visit.name() {
            "file x" => (A, None),
            "folder x" => ("src", None),
            _ => (A, Some("one();\ntwo();")),
        };
        let finding = json!({"path": path, "quote": quote, "title": "Bad", "severity": "high"});
        Some(visit.report(&visit.files, json!([finding])))
    });
    let night = fleet.night(&[], 0);
    assert_eq!(
        authors(&night),
        ["file: no-line", "folder: no-line", "lines: Bob"]
    );
    assert_eq!(owners(&night), ["file: @js", "folder: @src", "lines: "]);
}

#[test]
fn a_file_that_changed_after_its_inspection_is_not_blamed() {
    let fleet = Fleet::new(["api", "web"], ["x"]);
    fleet.plant("api", A, "x").commit("api");
    let file = fleet.path("api", A);
    fleet.script(move |visit| {
        if visit.name() == "web x" {
            fs::write(&file, format!("a();\nb();\n{}\n", fault("x"))).unwrap();
        }
        None
    });
    let night = fleet.night(&["--parallel=1"], 0);
    assert_eq!(night.order(), ["api x", "web x"]);
    assert_eq!(attribution(&night, "api")["no_commit"], "file-changed");
}

#[test]
fn a_repositorys_settings_make_blame_run_and_read_nothing() {
    let fleet = Fleet::new(["api"], ["x"]);
    fleet.plant("api", A, "x");
    fleet.write("api", ".gitattributes", "*.js diff=own filter=own\n");
    commit_as(&fleet, "api", "Ada", "Add");
    let [program, ran, outside] = ["program", "ran", "outside"].map(|it| fleet.env.path(it));
    fs::write(
        &program,
        format!("#!/bin/sh\ntouch {}\ncat \"$@\"\n", ran.display()),
    )
    .unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(&outside, "Outside <ada@example.com>\n").unwrap();
    for (key, file) in [
        ("diff.own.textconv", &program),
        ("filter.own.clean", &program),
        ("mailmap.file", &outside),
        ("blame.ignoreRevsFile", &outside),
    ] {
        fleet.git("api", &["config", key, file.to_str().unwrap()]);
    }
    assert_eq!(authors(&fleet.night(&[], 0)), ["api: Ada"]);
    assert!(!ran.exists());

    let plain = fleet.git("api", &["blame", "--no-ignore-revs-file", A]);
    assert!(plain.contains("Outside") && ran.exists(), "{plain}");
}

#[test]
fn a_damaged_history_is_a_warning_and_loses_no_finding() {
    let fleet = Fleet::new(["api"], ["x"]);
    let blob = fleet.git("api", &["rev-parse", &format!("HEAD:{A}")]);
    fleet.plant("api", A, "x").commit("api");
    let object = format!(".git/objects/{}/{}", &blob[..2], &blob[2..]);
    fs::remove_file(fleet.path("api", &object)).unwrap();
    let night = fleet.night(&[], 0);
    assert_eq!(authors(&night), ["api: failed"]);
    night
        .output
        .expect_stderr("api: cannot tell which commit brought some of the new findings");
}

#[test]
fn owners_come_from_the_file_that_the_repositorys_forge_reads() {
    let all = [
        ".github/CODEOWNERS",
        "CODEOWNERS",
        "docs/CODEOWNERS",
        ".gitlab/CODEOWNERS",
    ];
    let cases = [
        ("a", "", &all[..]),
        ("b", "git@gitlab.example:acme/b.git", &all),
        ("c", "https://github.example/acme/c", &all[1..]),
        ("d", "https://github.example/acme/d", &all[3..]),
        ("e", "", &all[2..]),
        ("f", "", &all[3..]),
    ];
    let fleet = Fleet::new(cases.map(|it| it.0), ["x"]);
    for (name, origin, files) in cases {
        fleet.plant(name, A, "x");
        fleet.git(name, &["config", "remote.origin.url", origin]);
        for path in files {
            let owner = path.trim_start_matches('.');
            fleet.write(name, path, &format!("\u{feff}*.js @{owner}\r\n\r\n"));
        }
    }
    fleet.add("sections").plant("sections", A, "x");
    fleet.write("sections", "CODEOWNERS", "* @all\n[Code] @code\nsrc/\n");
    fleet.add("sparse").plant("sparse", A, "x");
    fleet
        .write("sparse", "docs/CODEOWNERS", "* @sparse\n")
        .commit("sparse");
    fleet.git("sparse", &["sparse-checkout", "set", "src"]);
    assert_eq!(
        owners(&fleet.night(&[], 0)),
        [
            "a: @github/CODEOWNERS",
            "b: @CODEOWNERS",
            "c: @CODEOWNERS",
            "d: ",
            "e: @docs/CODEOWNERS",
            "f: @gitlab/CODEOWNERS",
            "sections: @all @code",
            "sparse: @sparse"
        ]
    );
}

#[test]
fn a_target_in_a_subfolder_has_its_repositorys_owners_and_mailmap() {
    let fleet = Fleet::new(["api"], ["x"]);
    fleet.write("api", ".github/CODEOWNERS", "/src/a.js @top\n/a.js @no\n");
    fleet.write("api", "src/CODEOWNERS", "* @no\n");
    fleet.write("api", ".mailmap", "Ada King <ada@example.com>\n");
    commit_as(fleet.plant("api", A, "x"), "api", "Ada", "Add");
    let night = fleet.sweep(&["repos/api/src"], 0);
    assert_eq!(
        [authors(&night), owners(&night)].concat(),
        ["src: Ada King", "src: @top"]
    );
}

#[test]
fn a_codeowners_file_that_is_a_link_or_too_large_is_a_warning() {
    let fleet = Fleet::new(["large", "link"], ["x"]);
    let large = "* @a\n".repeat(630_000);
    fleet
        .plant("large", A, "x")
        .write("large", "CODEOWNERS", &large);
    fleet.env.write("outside", "* @outside\n");
    let link = fleet.plant("link", A, "x").path("link", "CODEOWNERS");
    symlink(fleet.env.path("outside"), link).unwrap();
    fleet.share("x", "paths: ['src/**']");
    let night = fleet.night(&[], 0);
    assert_eq!(owners(&night), ["large: ", "link: "]);
    let cause = "cannot tell who owns the new findings: cannot read `CODEOWNERS`";
    (night.output)
        .expect_stderr(&format!("large: {cause}: larger than the limit"))
        .expect_stderr(&format!(
            "link: {cause}: it is reached through a symbolic link"
        ));
}

#[test]
fn every_form_of_the_page_shows_the_commit_and_the_owners_as_text() {
    let fleet = Fleet::new(["api", "web"], ["x"]);
    fleet.plant("api", A, "x").plant("web", A, "x");
    fleet.write("api", "CODEOWNERS", "* @acme/api @bob\n");
    let id = commit_as(&fleet, "api", "Ada", &format!("<b>Add</b> {SECRET}"));
    let mut sweep =
        fleet
            .env
            .command(["sweep", "repos", "--state=state", "--checks-dir=standards"]);
    sweep.args(fleet.agent.flags());
    let output = fleet.env.start(sweep).wait().expect_code(0);

    let commit = format!(
        "{} by Ada <ada@example.com>, 2026-03-04: <b>Add</b> [redacted]",
        &id[..12]
    );
    let absent = "none, as the code is not committed yet";
    for lines in [&format!("{commit}\nowners: @acme/api @bob"), absent] {
        assert!(
            output.stdout.contains(&format!("commit: {lines}\n")),
            "{output}"
        );
    }
    let summary = fleet.env.read("state/report/summary.md");
    let line = format!("commit: `{commit}` · owners: `@acme/api @bob`");
    assert!(summary.contains(&line), "{summary}");
    assert!(files_with(&fleet.env.path("state/report"), SECRET).is_empty());

    let mut browser = Browser::open(&fleet.env.path("state/report/index.html"));
    let rows = [&commit, "@acme/api @bob", absent];
    assert_eq!(browser.texts("#news .attribution dd"), rows);
    for word in ["@bob", "ada"] {
        browser.eval(&format!(
            "byId('search').value = '{word}'; filterFindings()"
        ));
        assert_eq!(
            browser.texts("#news :is(.author, .owners)"),
            ["by Ada", "@acme/api @bob"]
        );
        assert_eq!(browser.texts("#found"), ["1 of 2"]);
    }
    assert_eq!(browser.errors(), [""; 0]);
}
