//! Each host's hooks. A host lets its agent go on when a hook is missing, fails or times out, so
//! whatever stops ours from running is a problem.

use std::path::Path;

use clap::ValueEnum;
use serde_json::Value;

use super::{Diagnoses, Health, can_start, reach};
use doublecheck_core::types::text::count;
use doublecheck_core::workspace::{config, files};
use doublecheck_gate::hosts::{self, Handler, Host, HostSettings, Trust};
use doublecheck_gate::project::Project;

struct HookTrial<'a> {
    diagnoses: &'a mut Diagnoses,
    project: &'a Project,
    /// Where the user is, and so would start the host.
    folder: &'a Path,
    host: Host,
    settings: HostSettings<'a>,
    /// The settings' path, to show.
    file: String,
}

/// Says whether any host is set to call us in this project.
pub fn examine(diagnoses: &mut Diagnoses, project: &Project, folder: &Path) -> bool {
    let mut any = false;
    for &host in Host::value_variants() {
        let subject = format!("{host} hooks");
        let settings = match HostSettings::read(host, &project.root, &project.env) {
            Ok(settings) => settings,
            Err(error) => {
                diagnoses.note(&subject, Health::Warning, Err(error), "mend the file");
                continue;
            }
        };
        let path = settings.path();
        let file = path.strip_prefix(&project.root).unwrap_or(path);
        let mut visit = HookTrial {
            file: file.display().to_string(),
            diagnoses,
            project,
            folder,
            host,
            settings,
        };
        any |= match host {
            Host::Dsh => visit.plugin(),
            _ => visit.handlers(),
        };
    }
    if any && !project.hooks_are_on() {
        let detail = "they are switched off in this project";
        diagnoses.add(
            "hooks",
            Health::Warning,
            detail,
            "run `doublecheck hook on`",
        );
    }
    any
}

impl HookTrial<'_> {
    fn say(&mut self, health: Health, detail: impl Into<String>, fix: &str) {
        let subject = format!("{} hooks", self.host);
        self.diagnoses.add(&subject, health, detail, fix);
    }

    /// For what `init` mends.
    fn stale(&mut self, health: Health, detail: impl Into<String>) {
        let fix = format!("run `doublecheck init --host {}`", self.host);
        self.say(health, detail, &fix);
    }

    fn unreadable(&mut self, health: Health, error: anyhow::Error) -> bool {
        self.say(health, format!("{error:#}"), "mend the file");
        false
    }

    fn handlers(&mut self) -> bool {
        let document = match self.settings.document() {
            Ok(document) => document,
            Err(error) => return self.unreadable(Health::Problem, error),
        };
        let all = Handler::all(&document);
        let (ours, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.calls_us());
        let beside = match others.len() {
            0 => String::new(),
            others => format!("; it has {}", count(others, "other hook")),
        };
        if ours.is_empty() {
            self.stale(Health::Unused, format!("none in {}{beside}", self.file));
        } else {
            let events: Vec<_> = ours.iter().map(|it| it.event.as_str()).collect();
            let detail = format!("{} in {}{beside}", events.join(", "), self.file);
            self.say(Health::Ok, detail, "");
            self.coverage(&ours);
            match self.host {
                Host::Claude => self.claudes_switch(),
                _ => self.codexs_trust(&ours),
            }
        }
        if let Some((detail, fix)) = reach::gap(self.host, self.project, self.folder) {
            self.say(Health::Warning, detail, &fix);
        }
        self.programs(&ours, Health::Problem);
        self.programs(&others, Health::Warning);
        !ours.is_empty()
    }

    fn programs(&mut self, handlers: &[&Handler], health: Health) {
        let Project { root, env, .. } = self.project;
        let programs = handlers.iter().filter_map(|it| it.program(root, env));
        let mut programs: Vec<_> = programs.collect();
        programs.sort();
        programs.dedup();
        for program in programs {
            self.program(&program, health);
        }
    }

    fn program(&mut self, program: &Path, health: Health) {
        if !can_start(program, self.project) {
            let detail = format!(
                "the hooks' program `{}` was not found, or is not executable",
                program.display()
            );
            let fix = format!("install it, put it on PATH, or correct {}", self.file);
            self.say(health, detail, &fix);
        }
    }

    /// Whether they fire on every event and tool that the settings ask for, and have the time.
    fn coverage(&mut self, ours: &[&Handler]) {
        for (event, tools, _) in hosts::events(self.host, &self.project.policy) {
            let present: Vec<_> = ours.iter().filter(|it| it.event == event).collect();
            let is_missed = |tool: &&str| !present.iter().any(|it| it.fires_for(tool));
            let missed: Vec<_> = tools.into_iter().filter(is_missed).collect();
            match present.iter().map(|it| it.timeout_secs()).max() {
                None => self.stale(Health::Problem, format!("there is no hook for {event}")),
                Some(_) if !missed.is_empty() => self.stale(
                    Health::Problem,
                    format!("{event} does not fire for {}", missed.join(", ")),
                ),
                Some(timeout_secs) if event == "Stop" => self.timeout(timeout_secs),
                Some(_) => {}
            }
        }
    }

    fn timeout(&mut self, secs: u64) {
        let policy = &self.project.policy;
        let (tests, slowest) = (policy.test.timeout_secs, hosts::stop_timeout_secs(policy));
        let start = format!("a stop's timeout is {secs} s, and");
        if secs <= tests {
            let detail = format!("{start} a test command may take {tests} s");
            self.stale(Health::Problem, detail);
        } else if secs < slowest {
            let detail = format!("{start} the tests and the review may take {slowest} s");
            self.stale(Health::Warning, detail);
        }
    }

    fn claudes_switch(&mut self) {
        let Project { root, env, .. } = self.project;
        let own = ["settings.local.json", "settings.json"].map(|it| root.join(".claude").join(it));
        let users = env.claude_dir().map(|it| it.join("settings.json"));
        // The first to say wins.
        let said = own.into_iter().chain(users).find_map(|path| {
            let text = files::read_text(&path, config::MAX_BYTES).ok()?;
            let settings: Value = serde_json::from_str(&text).ok()?;
            Some((settings["disableAllHooks"].as_bool()?, path))
        });
        if let Some((true, path)) = said {
            let detail = format!("`{}` sets `disableAllHooks`", path.display());
            self.say(Health::Problem, detail, "remove that setting");
        }
    }

    fn codexs_trust(&mut self, ours: &[&Handler]) {
        const FIX: &str =
            "start `codex` here, trust the project, and approve the hooks under `/hooks`";
        let Project { root, env, .. } = self.project;
        let top = self.project.target().map_or(&**root, |target| target.top());
        // In a linked worktree, codex goes by the main checkout's file, and by its trust in that.
        let main = reach::main_checkout(self.project);
        let main_file = main.as_ref().map(|(_, root)| root.join(&self.file));
        let file = main_file.as_deref().unwrap_or(self.settings.path());
        let main_top = main.as_ref().map_or(top, |(top, _)| top);
        let (health, detail, fix) = match Trust::read(env) {
            Err(error) => (Health::Problem, format!("{error:#}"), "mend the file"),
            // The file is shared, and not everyone in a project uses codex.
            Ok(None) if files::which(env, "codex").is_none() => {
                (Health::Unused, "codex is not installed".into(), "")
            }
            Ok(Some(trust)) if trust.has_hooks_off() => (
                Health::Problem,
                "codex's `features.hooks` is false".into(),
                "remove that from its config.toml",
            ),
            Ok(Some(trust)) if trust.trusts_project(&[root, top, main_top]) => {
                let events_with = |answer: Option<bool>| {
                    let handlers = ours.iter().filter(|it| trust.trusts(file, it) == answer);
                    Vec::from_iter(handlers.map(|it| it.event.as_str())).join(", ")
                };
                match (&*events_with(Some(false)), &*events_with(None)) {
                    ("", "") => (Health::Ok, "codex trusts them".into(), ""),
                    ("", events) => (
                        Health::Warning,
                        format!(
                            "cannot tell whether codex still trusts {events}, which has fields that `init` does not write"
                        ),
                        FIX,
                    ),
                    (events, _) => (
                        Health::Problem,
                        format!("codex skips {events}: not trusted, changed since, or disabled"),
                        FIX,
                    ),
                }
            }
            Ok(_) => (
                Health::Problem,
                "codex does not trust this project, and skips its hooks".into(),
                FIX,
            ),
        };
        self.say(health, detail, fix);
    }

    fn plugin(&mut self) -> bool {
        // The plugin is the user's, and acts only where there is a config.
        let acts_here = self.project.root.join(config::FILE_NAME).exists();
        let entry = match self.settings.entries().map(|mut all| all.pop()) {
            Ok(Some(entry)) if acts_here => entry,
            Err(error) if acts_here => return self.unreadable(Health::Problem, error),
            Err(error) => return self.unreadable(Health::Unused, error),
            Ok(found) => {
                let detail = match found {
                    Some(_) => format!("the plugin acts only beside a {}", config::FILE_NAME),
                    None => format!("none in {}", self.file),
                };
                self.stale(Health::Unused, detail);
                return false;
            }
        };
        self.say(Health::Ok, format!("the plugin, in {}", self.file), "");
        match self.settings.plugin_is_current() {
            Ok(true) => {}
            Ok(false) => self.stale(Health::Warning, "the plugin is not this version's"),
            Err(error) => self.stale(Health::Problem, format!("{error:#}")),
        }
        let on_path = files::which(&self.project.env, "doublecheck");
        self.program(&on_path.unwrap_or(entry.command.into()), Health::Problem);
        self.timeout(entry.timeout_secs.unwrap_or(hosts::PLUGIN_TIMEOUT_SECS));
        true
    }
}
