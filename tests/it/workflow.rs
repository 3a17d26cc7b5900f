//! Runs the steps of a GitHub workflow or action, as read from its YAML, on a pretend CI machine.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use doublecheck_testbed::{Output, TestEnv, Value, quote};
use regex::{Captures, Regex};

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub fn yaml(path: &str) -> Value {
    let text = fs::read_to_string(Path::new(REPOSITORY).join(path)).unwrap();
    serde_yaml_ng::from_str(&text).unwrap()
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &str)> {
    let entries = map.as_object().into_iter().flatten();
    entries.map(|(name, value)| (name, value.as_str().unwrap_or_default()))
}

pub fn bash(env: &TestEnv, script: &str) -> Output {
    let mut command = env.program("bash");
    command.args(["-eo", "pipefail", "-c", script]);
    env.start(command).wait()
}

/// Copies paths of this repository to `to`, where an ordinary user can read them.
pub fn copy_from_repository(paths: &[&str], to: &Path) {
    fs::create_dir_all(to).unwrap();
    let mut copy = std::process::Command::new("cp");
    copy.current_dir(REPOSITORY).args(["-R", "--parents"]);
    assert!(copy.args(paths).arg(to).status().unwrap().success());
}

/// Puts a program on `PATH` that notes its arguments for [`calls`], and then runs `body`.
pub fn stand_in(env: &TestEnv, name: &str, body: &str) {
    let root = quote(env.root().to_string_lossy());
    let script = format!("#!/bin/bash\nROOT={root}\necho \"{name} $*\" >>$ROOT/calls\n{body}\n");
    env.write_program(env.root().join("bin").join(name), &script);
}

pub fn calls(env: &TestEnv) -> String {
    fs::read_to_string(env.root().join("calls")).unwrap_or_default()
}

/// What `${{ }}` can name. Anything else is empty, as on GitHub.
#[derive(Clone, Default)]
pub struct Context(pub HashMap<String, String>);

impl Context {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn expand(&self, text: &str) -> String {
        let expression = Regex::new(r"\$\{\{(.*?)\}\}").unwrap();
        let value = |found: &Captures| self.evaluate(&found[1]).unwrap_or_default();
        expression.replace_all(text, value).into_owned()
    }

    /// `None` is false or empty.
    fn evaluate(&self, expression: &str) -> Option<String> {
        let text = expression.trim();
        if let Some((left, right)) = text.split_once("||") {
            return self.evaluate(left).or_else(|| self.evaluate(right));
        }
        if let Some((left, right)) = text.split_once("&&") {
            return self.evaluate(left).and_then(|_| self.evaluate(right));
        }
        for (operator, equal) in [("==", true), ("!=", false)] {
            if let Some((left, right)) = text.split_once(operator) {
                let holds = (self.evaluate(left) == self.evaluate(right)) == equal;
                return holds.then(|| "true".into());
            }
        }
        let value = match text.strip_prefix('\'') {
            Some(literal) => literal.trim_end_matches('\'').into(),
            None if text == "always()" => "true".into(),
            None if text.contains(['(', '!', ' ']) => panic!("cannot evaluate `{text}`"),
            None => self.0.get(text)?.clone(),
        };
        Some(value).filter(|value| !value.is_empty())
    }
}

/// What outlives a job: the entries of `actions/cache`, oldest first.
#[derive(Default)]
pub struct Caches(pub Vec<(String, PathBuf)>);

impl Caches {
    fn step(&mut self, env: &TestEnv, step: &Value, context: &Context) {
        let with = |name: &str| context.expand(step["with"][name].as_str().unwrap_or("none"));
        let (path, key) = (PathBuf::from(with("path")), with("key"));
        let copy = |from: &Path, to: &Path| {
            let (from, to) = (quote(from.to_string_lossy()), quote(to.to_string_lossy()));
            bash(env, &format!("mkdir -p {to}; cp -aT {from} {to}")).expect_code(0);
        };
        match step["uses"].as_str().unwrap().split_once('@').unwrap().0 {
            // An entry is never replaced.
            "actions/cache/save" if self.0.iter().any(|(saved, _)| *saved == key) => {}
            "actions/cache/save" => {
                let entry = env.root().join(format!("cache-{}", self.0.len()));
                copy(&path, &entry);
                self.0.push((key, entry));
            }
            "actions/cache/restore" => {
                let fits = |saved: &str| saved == key || saved.starts_with(&with("restore-keys"));
                if let Some((_, entry)) = self.0.iter().rfind(|(saved, _)| fits(saved)) {
                    copy(entry, &path);
                }
            }
            other => panic!("no stand-in for {other}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Job {
    /// That of the first step to fail.
    pub code: i32,
    pub log: String,
}

impl Job {
    #[track_caller]
    pub fn expect(self, code: i32, text: &str) -> Self {
        assert_eq!(self.code, code, "{}", self.log);
        assert!(self.log.contains(text), "no `{text}` in\n{}", self.log);
        self
    }
}

/// Runs `steps`, and adds their outputs to `context`.
pub fn run_steps(
    env: &TestEnv,
    steps: &[Value],
    context: &mut Context,
    caches: &mut Caches,
) -> Job {
    let mut job = Job::default();
    let outputs = env.root().join("outputs");
    for step in steps {
        let condition = step["if"].as_str().unwrap_or("'true'");
        if context.evaluate(condition).is_none() || job.code != 0 && !condition.contains("always()")
        {
            continue;
        }
        let Some(script) = step["run"].as_str() else {
            caches.step(env, step, context);
            continue;
        };
        assert!(
            !script.contains("${{"),
            "a value is read as shell: {script}"
        );
        env.write(&outputs, "");
        let mut command = env.program("bash");
        command.args(["-eo", "pipefail", "-c", script]);
        command.env("GITHUB_OUTPUT", &outputs);
        command.envs(entries(&step["env"]).map(|(name, value)| (name, context.expand(value))));
        let output = env.start(command).wait();
        job.log += &(output.stdout + &output.stderr);
        if job.code == 0 {
            job.code = output.code;
        }
        for line in env.read(&outputs).lines() {
            let (id, (name, value)) = (step["id"].as_str().unwrap(), line.split_once('=').unwrap());
            context.set(&format!("steps.{id}.outputs.{name}"), value);
        }
    }
    job
}
