//! What decides how a project's tests and linters run. A patch that changed it would be judged by
//! rules of its own making.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Refusal, globs};
use doublecheck_core::types::patch::FilePatch;
use doublecheck_core::types::weakened::{FileChange, weakened_tests};
use doublecheck_core::workspace::{Globs, Target};

/// Files that are there for nothing else.
const SETTINGS_FILES: &[&str] = &[
    "{pytest.ini,pytest.toml,tox.ini,tox.toml,conftest.py,noxfile.py,sitecustomize.py}",
    "{jest,vitest,karma,playwright,cypress,ava,wdio}.{config,conf,setup,workspace}.*",
    "{setuptests.*,jasmine.json,mocha.opts,bunfig.toml,pnpm-workspace.yaml,go.work}",
    "{spec_helper.rb,rails_helper.rb,test_helper.*,phpunit*.xml,phpunit*.xml.dist}",
    "{nextest.toml,testng.xml,junit-platform.properties,*.runsettings,ctestconfig.cmake}",
    "{eslint.config.*,biome.json,biome.jsonc,ruff.toml,mypy.ini,pylintrc,pyrightconfig.json,clippy.toml}",
];

/// The files that a program takes its orders from, if the test commands run it.
const BUILD_FILES: &[(&str, &str)] = &[
    ("make", "{makefile,gnumakefile,*.mk}"),
    ("just", "justfile"),
    ("task", "taskfile.{yml,yaml}"),
    ("rake", "rakefile"),
    ("mvn mvnw", "pom.xml"),
    ("gradle gradlew", "*.{gradle,gradle.kts}"),
    ("ctest", "cmakelists.txt"),
    ("vitest", "vite.config.*"),
    ("turbo", "turbo.json"),
];

/// In files that also hold other things, such as dependencies, the keys that count.
const KEYS: &[(&str, &str)] = &[
    (
        "package.json",
        "jest mocha ava tap vitest c8 nyc eslintConfig eslintIgnore workspaces packageManager",
    ),
    ("composer.json", "scripts"),
    ("deno.json", "test tasks lint exclude workspace"),
    ("deno.jsonc", "test tasks lint exclude workspace"),
    (
        "pyproject.toml",
        "tool.pytest tool.tox tool.coverage tool.hatch.envs tool.ruff tool.mypy tool.pylint tool.pyright",
    ),
    (
        "cargo.toml",
        "test lints lib.test lib.doctest lib.harness package.autotests profile.test features.default \
         workspace.members workspace.default-members workspace.exclude workspace.lints",
    ),
];
const SETUP_CFG_SECTIONS: &[&str] = &["[tool:pytest", "[tox", "[testenv", "[flake8", "[mypy"];

static SETTINGS_NAMES: LazyLock<Globs> = LazyLock::new(|| globs(SETTINGS_FILES));

/// How one target's tests are run.
pub struct TestSettings {
    /// Those of the test commands, and of the scripts in `package.json` that they lead to.
    words: BTreeSet<String>,
    build_files: Globs,
}

impl TestSettings {
    pub fn new(target: &Target, commands: &[String]) -> Self {
        let mut words: BTreeSet<_> = commands.iter().flat_map(|it| words_of(it)).collect();
        let is_inside = target.resolve_as_seen(&target.root.join("package.json"));
        let manifest = is_inside.and_then(|path| target.read_text(&path).ok()?);
        let manifest = manifest.and_then(|text| serde_json::from_str(&text).ok());
        test_scripts(&manifest.unwrap_or_default(), &mut words);
        let is_run = |programs: &str| programs.split(' ').any(|it| words.contains(it));
        let build_files = BUILD_FILES.iter().filter(|it| is_run(it.0));
        Self {
            build_files: globs(&Vec::from_iter(build_files.map(|it| it.1))),
            words,
        }
    }

    pub fn admit(&self, file: &FilePatch, change: &FileChange) -> Result<(), Refusal> {
        let path = file.path.to_lowercase();
        let name = path.rsplit('/').next().unwrap_or_default();
        // Where tests cannot be told apart, any edit could be the removal of one.
        let is_opaque = || {
            let emptied = FileChange {
                after: String::new(),
                ..change.clone()
            };
            weakened_tests(&[emptied]).is_empty()
        };
        let is_test =
            (name.split(['.', '_', '-'])).any(|it| ["test", "tests", "spec"].contains(&it));
        let is_script = change.before.starts_with("#!") || name.ends_with(".sh");
        let why = if SETTINGS_NAMES.matches(&path)
            || self.build_files.matches(&path)
            || (is_test || is_script) && self.words.contains(&path) && is_opaque()
        {
            "decides how the tests or the linters run; fix the code, and leave that file as it is"
                .into()
        } else if let Some(key) = self.changed_key(name, change) {
            format!(
                "has {key} changed, which decides how the tests or the linters run; leave that as it is"
            )
        } else if is_test && change.after.trim().is_empty() && file.before.is_some() && is_opaque()
        {
            "is a file of tests, which the patch deletes; keep every test running".into()
        } else {
            return Ok(());
        };
        Err(Refusal::of(&file.path, &why))
    }

    fn changed_key(&self, name: &str, change: &FileChange) -> Option<String> {
        let sides = [&change.before, &change.after].map(|it| it.trim_start_matches('\u{feff}'));
        if name == "setup.cfg" {
            let [before, after] = sides.map(tool_sections);
            return (before != after).then(|| "a tool's section".into());
        }
        let (_, keys) = KEYS.iter().find(|it| it.0 == name)?;
        let parse = |text: &str| match text.trim() {
            "" => Some(Value::Null),
            _ if name.ends_with(".toml") => toml::from_str(text).ok(),
            _ => serde_json::from_str(text).ok(),
        };
        let [Some(before), Some(after)] = sides.map(parse) else {
            return Some("text that cannot be parsed".into());
        };
        let differs = |key: &&str| {
            let pointer = format!("/{}", key.replace('.', "/"));
            before.pointer(&pointer) != after.pointer(&pointer)
        };
        if let Some(key) = keys.split(' ').find(differs) {
            return Some(format!("`{key}`"));
        }
        let scripts = |manifest| test_scripts(manifest, &mut self.words.clone());
        (scripts(&before) != scripts(&after)).then(|| "a test script".into())
    }
}

fn words_of(command: &str) -> impl Iterator<Item = String> {
    let words = command.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c));
    words.map(|word| word.trim_start_matches("./").to_lowercase())
}

/// The scripts of a `package.json` that are for tests, or that `words` lead to. Adds their words.
fn test_scripts<'a>(
    manifest: &'a Value,
    words: &mut BTreeSet<String>,
) -> BTreeSet<(&'a str, &'a str)> {
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    let scripts = scripts.filter_map(|(name, script)| Some((name.as_str(), script.as_str()?)));
    let mut left: Vec<_> = scripts.collect();
    let mut reached = BTreeSet::new();
    loop {
        let is_reached = |(name, _): &mut (&str, &str)| {
            let name = name.to_lowercase();
            let around = name.strip_prefix("pre").or(name.strip_prefix("post"));
            name.contains("test")
                || words.contains(&name)
                || around.is_some_and(|it| words.contains(it))
        };
        let found: Vec<_> = left.extract_if(.., is_reached).collect();
        if found.is_empty() {
            return reached;
        }
        words.extend(found.iter().flat_map(|(_, script)| words_of(script)));
        reached.extend(found);
    }
}

fn tool_sections(text: &str) -> Vec<&str> {
    let mut is_inside = false;
    let counts = |line: &&str| {
        if line.starts_with('[') {
            is_inside = SETUP_CFG_SECTIONS.iter().any(|it| line.starts_with(it));
        }
        is_inside && !line.trim().is_empty()
    };
    text.lines().filter(counts).collect()
}

#[cfg(fuzzing)]
pub fn changes_settings(name: &str, before: &str, after: &str) -> bool {
    let settings = TestSettings {
        words: BTreeSet::new(),
        build_files: Globs::default(),
    };
    let change = FileChange {
        path: name.into(),
        before: before.into(),
        after: after.into(),
    };
    settings.changed_key(name, &change).is_some()
}
