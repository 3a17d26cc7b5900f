//! `doublecheck rule`.

use std::path::Path;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::args::Format;
use super::manual::examples;
use super::{ProjectArgs, print_json, print_line, say, warn};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{Environment, Exit, Hinted, Language, tr};
use doublecheck_gate::project::Project;
use doublecheck_gate::rules::{self, Added, Recalled, RuleState, RuleStatus, claude};
use doublecheck_gate::suite::quote;

#[derive(Args)]
pub struct RuleArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    project: ProjectArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Store a rule, run its guard, and write it into AGENTS.md
    #[command(after_help = examples(&[
        r#"rule add "never commit .env""#,
        r#"rule add "keep a changelog" --command "test -s CHANGELOG.md""#,
    ]))]
    Add {
        /// The rule as a sentence, such as "never commit .env"
        #[arg(required = true)]
        sentence: Vec<String>,
        /// The guard: a shell command that exits 0 while the rule is kept
        #[arg(long, value_name = "CMD")]
        command: Option<String>,
    },
    /// Show the rules, with their last results
    #[command(after_help = examples(&["rule list"]))]
    List(Shown),
    /// Remove a rule, and its line in AGENTS.md
    #[command(after_help = examples(&["rule rm ID"]))]
    Rm {
        /// The rule's id, as `rule list` shows it
        id: String,
    },
    /// Run every guard; exit 1 if a rule is violated
    #[command(after_help = examples(&["rule check --format json"]))]
    Check(Shown),
    /// Find rules and recorded procedures by their words
    #[command(after_help = examples(&["rule recall changelog"]))]
    Recall {
        /// The words to search for
        #[arg(required = true)]
        query: Vec<String>,
    },
}

#[derive(Args)]
struct Shown {
    /// The format of the output
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(args: RuleArgs, env: &Environment) -> Result<Exit> {
    let mut project = args.project.open(env)?;
    let language = project.policy.language;
    match args.action {
        Action::Add { sentence, command } => {
            let Added {
                rule,
                standing,
                replaced,
            } = rules::add(&mut project, &sentence.join(" "), command)?;
            describe(&standing, language)?;
            if let Some(command) = rule.command.as_deref().map(redact) {
                print_line(&tr!(language, "  guard: {command}", "  守卫：{command}"))?;
            }
            if let Some(old) = replaced.as_deref().map(redact) {
                warn(&tr!(
                    language,
                    "this replaces `{old}`, which had the same id; to keep both, add the old rule again in other words",
                    "此规则替换了 id 相同的 `{old}`；如需两者都保留，请换一种说法再添加后者"
                ));
            }
            copy_for_claude(&project)?;
            if standing.state == RuleState::Candidate {
                offer(&project, &standing.text)?;
            }
        }
        Action::List(Shown { format }) => show(&rules::list(&project)?, format, language)?,
        Action::Rm { id } => {
            let rule = rules::remove(&mut project, &id.trim().to_ascii_lowercase())?;
            let text = redact(&rule.text);
            print_line(&tr!(
                language,
                "removed {id}: {text}",
                "已删除 {id}：{text}"
            ))?;
            rules::line_left(&project, &rule)
                .iter()
                .for_each(|it| warn(it));
            copy_for_claude(&project)?;
        }
        Action::Check(Shown { format }) => {
            let tree_state = project.tree_state()?;
            let standings = rules::check_and_trust(&mut project, &tree_state)?;
            show(&standings, format, language)?;
            rules::mismatches(&project)?.iter().for_each(|it| warn(it));
            claude::gap(&project).iter().for_each(|it| warn(it));
            if standings.iter().any(|it| it.state == RuleState::Violated) {
                return Ok(Exit::Findings);
            }
        }
        Action::Recall { query } => {
            for found in rules::recall(&project, &query.join(" "))? {
                print_line(&match found {
                    Recalled::Rule(it) => format!("{} {} {}", it.id, it.state, it.text),
                    Recalled::Procedure(it) => {
                        let result = if it.succeeded { "succeeded" } else { "failed" };
                        redact(&format!(
                            "procedure {result} {}: {}",
                            it.intent,
                            it.steps.join("; ")
                        ))
                    }
                })?;
            }
        }
    }
    Ok(Exit::Success)
}

/// The rule is stored by now, so trouble with the copy is only a warning.
fn copy_for_claude(project: &Project) -> Result<()> {
    let (language, file) = (project.policy.language, claude::FILE);
    match claude::update(project) {
        Ok(None) => {}
        Ok(Some(cause)) => print_line(&tr!(
            language,
            "wrote {file}, because {cause} keeps claude from loading AGENTS.md",
            "已写入 {file}，因为 {cause} 会使 claude 不加载 AGENTS.md"
        ))?,
        Err(error) => warn(&Hinted::flatten(&error)),
    }
    Ok(())
}

fn describe(rule: &RuleStatus, language: Language) -> Result<()> {
    print_line(&format!("{} {} {}", rule.id, rule.state, rule.text))?;
    let mut notes = rule.detail.clone().into_iter().chain(rule.advice(language));
    notes.try_for_each(|note| print_line(&format!("  {note}")))
}

fn show(rules: &[RuleStatus], format: Format, language: Language) -> Result<()> {
    use RuleState::{Broken, Candidate, Passed, Unchecked, Violated};
    if let Format::Json = format {
        return print_json(&rules);
    }
    let mut counts = Vec::new();
    for state in [Passed, Unchecked, Candidate, Broken, Violated] {
        let group: Vec<_> = rules.iter().filter(|rule| rule.state == state).collect();
        group.iter().try_for_each(|rule| describe(rule, language))?;
        counts.extend((!group.is_empty()).then(|| format!("{} {state}", group.len())));
    }
    say(&match counts.is_empty() {
        true => tr!(
            language,
            "no rules yet; see `doublecheck rule add --help`",
            "尚无规则；见 `doublecheck rule add --help`"
        ),
        false => counts.join(", "),
    });
    Ok(())
}

/// The two ways in which a candidate can come to be checked.
fn offer(project: &Project, text: &str) -> Result<()> {
    let (language, sentence) = (project.policy.language, quote(text));
    let is_here = Path::new(".")
        .canonicalize()
        .is_ok_and(|here| here == project.root);
    let target = match is_here {
        true => String::new(),
        false => format!(" --target {}", quote(&project.root.to_string_lossy())),
    };
    // Or it would be taken for a flag.
    let (dashes, from) = match text.starts_with('-') {
        true => (" --", "--from="),
        false => ("", "--from "),
    };
    let lines = [
        tr!(
            language,
            "No built-in guard matches this sentence, so nothing checks the rule and it is not in AGENTS.md. Give it a command:",
            "没有守卫能准确表达这句话，因此它不会被检查，也未写入 AGENTS.md。可为它指定命令："
        ),
        format!("  doublecheck rule add{target} --command CMD{dashes} {sentence}"),
        tr!(
            language,
            "or have an agent write a check from it:",
            "或让智能体据此起草一项检查："
        ),
        format!("  doublecheck draft{target} {from}{sentence}"),
    ];
    lines.iter().try_for_each(|line| print_line(line))
}
