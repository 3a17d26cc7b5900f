//! `doublecheck snapshot` and `doublecheck compare`.

use anyhow::Result;
use clap::Args;

use super::args::Format;
use super::{ProjectArgs, print_json, print_line, say};
use doublecheck_core::types::comparison::{Movement, SnapshotComparison};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Environment, Exit, Language, tr};
use doublecheck_gate::snapshot;

#[derive(Args)]
pub struct SnapshotArgs {
    /// The snapshot's name, made of letters, digits, `.`, `_` and `-`; using a name again replaces that snapshot
    name: String,
    #[command(flatten)]
    project: ProjectArgs,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The earlier snapshot
    #[arg(value_name = "A")]
    before: String,
    /// The later snapshot
    #[arg(value_name = "B")]
    after: String,
    /// The format of the output
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    project: ProjectArgs,
}

pub fn take(SnapshotArgs { name, project }: SnapshotArgs, env: &Environment) -> Result<Exit> {
    let mut project = project.open(env)?;
    let (missing, language) = (
        snapshot::take(&mut project, &name)?.join("`, `"),
        project.policy.language,
    );
    print_line(&tr!(
        language,
        "took the snapshot {name}",
        "已保存快照 {name}"
    ))?;
    if !missing.is_empty() {
        say(&tr!(
            language,
            "note: it has no fresh result of `{missing}`; to compare those too, run them and take it again",
            "提示：快照中没有 `{missing}` 的最新结果；如需比较，请先运行它们再重新保存"
        ));
    }
    Ok(Exit::Success)
}

pub fn compare(args: CompareArgs, env: &Environment) -> Result<Exit> {
    let project = args.project.open(env)?;
    let comparison = snapshot::compare(&project, [&args.before, &args.after])?;
    match args.format {
        Format::Json => print_json(&comparison)?,
        Format::Text => describe(&comparison, project.policy.language)
            .iter()
            .try_for_each(|line| print_line(line))?,
    }
    Ok(match comparison.count(Movement::Regressed) {
        0 => Exit::Success,
        _ => Exit::Findings,
    })
}

fn describe(comparison: &SnapshotComparison, language: Language) -> Vec<String> {
    let SnapshotComparison {
        before,
        after,
        result,
        ..
    } = comparison;
    let mut lines = vec![format!("{result}: {before} → {after}")];
    lines.push(match comparison.setup_changed.join(", ") {
        changed if changed.is_empty() => tr!(language, "set-up: the same", "配置：相同"),
        changed => tr!(
            language,
            "set-up that differs: {changed}",
            "不同的配置：{changed}"
        ),
    });
    for measure in &comparison.measures {
        let name = format!("{} {}", measure.kind, measure.name);
        lines.push(format!(
            "  {:9}  {} ({})",
            measure.change.to_string(),
            name.trim_end(),
            measure.detail
        ));
    }
    let (unknown, all) = (
        comparison.count(Movement::Unknown),
        comparison.measures.len(),
    );
    if unknown > 0 {
        let measures = count(all, "measure");
        lines.push(tr!(
            language,
            "the data cannot tell for {unknown} of {measures}",
            "{all} 项指标中有 {unknown} 项数据不足以判断"
        ));
    }
    lines
}
