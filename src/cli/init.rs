//! `doublecheck init`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::{print_line, skill, warn};
use crate::doctor::{INSTALL_TEST_PROGRAM, missing_test_program};
use crate::init;
use crate::init::hooks::{HookSetup, HookSetupStep};
use doublecheck_core::types::{Environment, Exit, Hinted};
use doublecheck_core::workspace::policy::HookPolicy;
use doublecheck_core::workspace::{Target, config};
use doublecheck_gate::hosts::{Host, HostFileResult, Program};
use doublecheck_gate::project::Project;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("hooks").multiple(true))]
pub struct InitArgs {
    /// The project
    #[arg(long, value_name = "DIR", default_value = ".")]
    target: PathBuf,
    /// Install the hooks and skills for this agent, instead of a first check; repeatable
    #[arg(long, value_name = "HOST", value_delimiter = ',', group = "hooks")]
    host: Vec<Host>,
    /// Install a git hook that checks what is staged at each commit, instead of a first check
    #[arg(long, group = "hooks")]
    git_hook: bool,
    /// Uninstall what `--host` or `--git-hook` installed
    #[arg(long, requires = "hooks")]
    remove: bool,
}

pub fn run(args: InitArgs, env: &Environment) -> Result<Exit> {
    let target = Target::open(&args.target, env)?;
    if args.git_hook {
        super::git_hook::run(&target, args.remove, env)?;
        if args.host.is_empty() {
            return Ok(Exit::Success);
        }
    }
    let hosts = Host::value_variants().iter().copied();
    let hosts: Vec<Host> = hosts.filter(|host| args.host.contains(host)).collect();
    let setup = HookSetup {
        hosts: &hosts,
        target: &target,
        env,
        tell: &|step| print_step(step, args.remove),
    };
    if args.remove {
        setup.remove()?;
    } else if hosts.is_empty() {
        write_starters(&target)?;
    } else {
        install_hooks(&setup)?;
    }
    Ok(Exit::Success)
}

fn write_starters(target: &Target) -> Result<()> {
    list_written(&init::write_starters(target)?)?;
    print_line("next: `doublecheck doctor`, then `doublecheck check`")
}

fn install_hooks(setup: &HookSetup) -> Result<()> {
    let running = std::env::current_exe().context("cannot tell where this program is")?;
    let program = Program::new(&running, setup.env);
    let policy = setup.install(&program)?;
    print_line(&describe_checks(&policy.hooks))?;
    if !program.is_on_path {
        warn(&format!(
            "`doublecheck` is not on PATH, so the hooks fall back on `{}`; \
             put it on PATH and run this again before you share the settings",
            program.path.display()
        ));
    }
    warn_about_tests(&Project::find(&setup.target.root, setup.env)?);
    setup.hosts.iter().try_for_each(|host| {
        print_line(match host {
            Host::Claude => "claude: the hooks run from its next session in this folder",
            Host::Codex => {
                "codex: it skips hooks until you trust them, and again after they change: \
                 start `codex` here, trust the project, and approve them under `/hooks`"
            }
            Host::Dsh => {
                "dsh: from its next start, the plugin acts in every project that has a doublecheck.toml"
            }
        })
    })
}

fn warn_about_tests(project: &Project) {
    let commands = project.test_commands();
    project
        .test_detection_warning()
        .iter()
        .for_each(|it| warn(it));
    if commands.is_empty() {
        warn(
            "no test command was found, so the hooks run no tests; set `test.commands` in doublecheck.toml",
        );
    }
    for cause in commands
        .iter()
        .filter_map(|it| missing_test_program(it, project))
    {
        warn(&format!(
            "{cause}, so the hooks cannot run it; {INSTALL_TEST_PROGRAM}"
        ));
    }
}

fn describe_checks(hooks: &HookPolicy) -> String {
    if !hooks.checks {
        return "checks: they do not run when the agent stops, because `hooks.checks` is false"
            .into();
    }
    format!(
        "checks: when the agent stops after changing files, a model inspects the change once for each \
         check, on your account; a stop is cut off at ${:.2}, {} tokens or {} s; \
         `checks = false` under `[hooks]` turns this off",
        hooks.checks_budget_usd, hooks.checks_budget_tokens, hooks.checks_timeout_secs
    )
}

fn print_step(step: HookSetupStep, is_removing: bool) -> Result<()> {
    match step {
        HookSetupStep::Config(HostFileResult::Updated) => print_line(&format!(
            "updated {}: `hooks.checks` is on",
            config::FILE_NAME
        )),
        HookSetupStep::Config(result) => {
            list_written(&[(config::FILE_NAME.into(), result == HostFileResult::Created)])
        }
        HookSetupStep::ConfigRemoved => print_line(&format!("removed {}", config::FILE_NAME)),
        HookSetupStep::HostFile { path, result } => {
            let path = path.display();
            print_line(&match result {
                HostFileResult::Created => format!("wrote {path}"),
                HostFileResult::Updated => format!("updated {path}"),
                HostFileResult::Deleted => format!("removed {path}"),
                HostFileResult::Unchanged if is_removing => {
                    format!("{path} has no hooks of doublecheck's")
                }
                HostFileResult::Unchanged => format!("{path} is up to date"),
            })
        }
        HookSetupStep::Skills {
            folder,
            skills,
            results,
        } => skill::report(
            folder,
            skills,
            results,
            (!is_removing).then_some("up to date"),
        ),
        HookSetupStep::SkillsLeft(error) => {
            let cause = Hinted::flatten(error);
            warn(&format!("the skills are left as they are: {cause}"));
            Ok(())
        }
    }
}

pub fn list_written(files: &[(String, bool)]) -> Result<()> {
    files.iter().try_for_each(|(path, is_new)| {
        print_line(&if *is_new {
            format!("wrote {path}")
        } else {
            format!("kept {path}, which exists")
        })
    })
}
