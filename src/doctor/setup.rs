//! What `check` needs: its settings and checks, a sandbox, an agent and a credential.

use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;

use super::{Diagnoses, Health};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{AgentKind, Environment, SandboxKind};
use doublecheck_core::workspace::config::{Settings, SettingsSource};
use doublecheck_core::workspace::{Revision, Target, Tree};
use doublecheck_inspect::check::{self, CheckSource, TrustedInputs};
use doublecheck_runtime::agent::{Agent, adapter};
use doublecheck_runtime::broker::{Budget, Destination, Egress, Upstream};
use doublecheck_runtime::runner::{EventSink, Runner, StopSignal};
use doublecheck_runtime::sandbox::{self, Effort, View};

pub async fn examine(
    diagnoses: &mut Diagnoses,
    target: &Target,
    flags: &SettingsSource,
    uses_gate: bool,
    env: &Environment,
    events: &EventSink,
) -> Result<()> {
    let settings = config(diagnoses, target, flags, env);
    let only_gate = !checks(diagnoses, target, uses_gate, env);
    // Without checks only the gate's reviewers need these, and it says so when they cannot run.
    let fault = match only_gate && flags.agent.is_none() && flags.sandbox.is_none() {
        true => Health::Warning,
        false => Health::Problem,
    };
    let view = Arc::new(View::of_project(target, &settings, env)?);
    // A cluster is somebody's, and trying it starts pods.
    let may_try = |kind: &&SandboxKind| **kind != SandboxKind::K8s || **kind == settings.sandbox;
    for kind in SandboxKind::value_variants().iter().filter(may_try) {
        sandbox(diagnoses, *kind, fault, &settings, &view, env, events).await;
    }
    credentials(diagnoses, fault, &settings, env);
    Ok(())
}

impl Health {
    fn if_chosen(self, chosen: bool) -> Self {
        if chosen { self } else { Self::Unused }
    }
}

/// The settings in force. If a file is broken, the flags alone.
fn config(
    diagnoses: &mut Diagnoses,
    target: &Target,
    flags: &SettingsSource,
    env: &Environment,
) -> Settings {
    let mut warnings = Vec::new();
    let mut settings = Settings::resolve(flags.clone());
    let described = TrustedInputs { target, base: None }
        .settings(flags, env, &mut warnings)
        .and_then(|read| {
            let network = read.network;
            Egress::new(network, &read.allow_hosts, env)?;
            settings = read;
            let model = settings.model.as_deref();
            let agent = match Destination::find(settings.agent, model, env) {
                Ok(destination) => destination.agent(model, &settings)?,
                // The agent's own line says what is wrong.
                Err(_) => Agent::configured(settings.agent, model, &settings)?,
            };
            for model in [&agent.model].into_iter().chain(&settings.verify_model) {
                Budget::new(&settings).require_price(model)?;
            }
            warnings.extend(agent.effort_warning());
            let timeout = humantime::format_duration(settings.timeout);
            Ok(format!(
                "agent {}, model {}, sandbox {}, network {network}, parallel {}, timeout {timeout}",
                agent.kind, agent.model, settings.sandbox, settings.parallel
            ))
        });
    diagnoses.note(
        "config",
        Health::Problem,
        described,
        "correct or remove that line",
    );
    diagnoses.warn("config", warnings);
    settings
}

/// Says whether the project is one for `check`, which one that only uses the gate is not.
fn checks(diagnoses: &mut Diagnoses, target: &Target, uses_gate: bool, env: &Environment) -> bool {
    let files = match check::list_checks(&target.root, &[], env) {
        Ok(files) => files,
        Err(_) if uses_gate && has_no_checks(target, env) => {
            let fix = "`doublecheck checks add` lists ready-made ones";
            diagnoses.add(
                "checks",
                Health::Unused,
                "none, and the gate needs none",
                fix,
            );
            return false;
        }
        Err(error) => {
            diagnoses.note(
                "checks",
                Health::Problem,
                Err(error),
                "run `doublecheck init`",
            );
            return true;
        }
    };
    let usable = files.iter().filter(|file| file.check.is_ok()).count();
    if usable > 0 {
        diagnoses.add("checks", Health::Ok, count(usable, "usable check"), "");
    }
    for file in files {
        if let Err(error) = file.check {
            let fix = "correct that line; `doublecheck checks` tries it again";
            diagnoses.add("checks", Health::Problem, error, fix);
        }
        diagnoses.warn("checks", file.warnings);
    }
    true
}

fn has_no_checks(target: &Target, env: &Environment) -> bool {
    let load = |tree: Tree| {
        let source = CheckSource {
            target,
            revision: Revision::Working,
            tree: &tree,
            directories: &[],
            user: Some(env),
        };
        source.load_with_own(&mut Vec::new())
    };
    let files = Tree::read(target, |_, _| false).and_then(load);
    files.is_ok_and(|files| files.is_empty())
}

async fn sandbox(
    diagnoses: &mut Diagnoses,
    kind: SandboxKind,
    fault: Health,
    settings: &Settings,
    view: &Arc<View>,
    env: &Environment,
    events: &EventSink,
) {
    let chosen = kind == settings.sandbox;
    let start = async {
        let backend = sandbox::open(kind, env)?;
        let runner = Runner::new(
            backend.clone(),
            &Settings {
                mounts: settings.mounts.clone(),
                ..Settings::default()
            },
            env,
            StopSignal::default(),
            events.clone(),
        )?;
        runner
            .prepare(if chosen {
                Effort::Provide
            } else {
                Effort::LookOnly
            })
            .await?;
        runner
            .trial(&runner.spec(AgentKind::Builtin, view.clone()), &["true"])
            .await?;
        anyhow::Ok((backend, runner))
    };
    let (started, result) = match start.await {
        Ok(started) => (Some(started), Ok("starts, and sees the target".into())),
        Err(error) => (None, Err(error)),
    };
    diagnoses.note(
        &format!("sandbox {kind}"),
        fault.if_chosen(chosen),
        result,
        "correct that, or choose another sandbox with `--sandbox`",
    );
    // Each trial is a start of its own, which for a machine takes seconds.
    let Some((backend, runner)) = started.filter(|_| chosen) else {
        return;
    };
    let spec = |agent| runner.spec(agent, view.clone());
    let agents = AgentKind::ALL.iter().copied();
    for agent in agents.filter(|agent| adapter(*agent).program().is_some()) {
        let version = async {
            backend.agent_version(agent)?;
            runner
                .trial(&spec(agent), &[&agent.to_string(), "--version"])
                .await
        };
        let fix =
            "install the agent again, or use `--mount` to give the sandbox the files that it lacks";
        diagnoses.note(
            &format!("{agent} in {kind}"),
            fault.if_chosen(agent == settings.agent),
            version.await,
            fix,
        );
    }
    for (tool, package) in [("git", "git"), ("rg", "ripgrep")] {
        if runner
            .trial(&spec(AgentKind::Builtin), &[tool, "--version"])
            .await
            .is_err()
        {
            diagnoses.warn(
                &format!("sandbox {kind}"),
                [format!(
                    "agents will have no `{tool}`; install it, as with `sudo apt install {package}`"
                )],
            );
        }
    }
}

fn credentials(diagnoses: &mut Diagnoses, fault: Health, settings: &Settings, env: &Environment) {
    for kind in AgentKind::value_variants() {
        let chosen = *kind == settings.agent;
        // The builtin agent's vendor follows from its model, so without one there is nothing to ask.
        let Ok(agent) = Agent::configured(
            *kind,
            settings.model.as_deref().filter(|_| chosen),
            settings,
        ) else {
            continue;
        };
        let found = Destination::find(*kind, Some(&agent.model), env).and_then(|destination| {
            if !chosen && destination.runs_commands() {
                return Ok(format!(
                    "not tried, since that may run a command of yours; `--agent {kind}` tries it"
                ));
            }
            Ok(Upstream::at(destination.into())?.describe())
        });
        diagnoses.note(
            &format!("{kind} credential"),
            fault.if_chosen(chosen),
            found,
            "sign in again",
        );
    }
}
