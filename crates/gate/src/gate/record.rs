//! The three files that a gate leaves, and the delivery record among them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::findings::rank;
use crate::project::{LogRow, LoggedVerdict, Project, ProjectStatus, ReviewFinding, TreeState};
use doublecheck_core::types::gate::GateReport;
use doublecheck_core::types::markdown_text::{block, code, inline};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{Dimension, Language, hinted, text, tr};
use doublecheck_core::workspace::{STATE_DIR, files};
use doublecheck_inspect::git_ignore;

/// How a gate's report is rendered for its two files.
pub struct Formats {
    pub json: fn(&GateReport) -> String,
    pub markdown: fn(&GateReport) -> String,
}

/// Where a gate writes its three files.
pub struct GateFiles {
    markdown: PathBuf,
    json: PathBuf,
    record: PathBuf,
}

impl GateFiles {
    /// Fails before any model is paid for.
    pub fn locate(project: &Project) -> Result<Self> {
        // A link in a report's own place is replaced, and what it points at is left alone.
        let place = |path: &str| {
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
            anyhow::Ok(project.path(folder)?.join(name))
        };
        let gate = &project.policy.gate;
        let json = place(&gate.json_file())?;
        // The user names only the markdown file, and may not have thought of its twin.
        ensure!(
            project.outputs.contains(&gate.json_file()) || may_replace(&json),
            hinted(
                format!(
                    "`{}` is not a gate's report, and would be overwritten",
                    gate.json_file()
                ),
                "move it, or choose another `gate.report_file`"
            )
        );
        Ok(Self {
            markdown: place(&gate.report_file)?,
            record: place(&gate.delivery_report_file)?,
            json,
        })
    }

    pub fn write(
        &self,
        project: &Project,
        tree_state: &TreeState,
        report: &GateReport,
        formats: &Formats,
    ) -> Result<()> {
        for file in [&self.json, &self.markdown, &self.record] {
            git_ignore::path(file, &project.env);
        }
        // Runs from before they were ignored may lie there.
        if let Ok(runs) = project.path(STATE_DIR) {
            git_ignore::runs(&runs, &project.env);
        }
        project.write(&self.json, (formats.json)(report).as_bytes())?;
        project.write(&self.markdown, (formats.markdown)(report).as_bytes())?;
        project.write(
            &self.record,
            render(project, tree_state, report)?.as_bytes(),
        )
    }
}

/// Whether there is nothing to lose at `json` but a report, whole or damaged.
fn may_replace(json: &Path) -> bool {
    let held = files::if_present(files::read(json, files::MAX_SOURCE_BYTES));
    held.is_ok_and(|held| {
        let text = text::decode_lossy(&held.unwrap_or_default());
        match serde_json::from_str::<Value>(&text) {
            Ok(value) => value.get("verdict").is_some(),
            Err(_) => text.trim().is_empty() || text.contains("\"verdict\""),
        }
    })
}

fn prose(text: &str) -> String {
    inline(&redact(text))
}

fn render(project: &Project, tree_state: &TreeState, report: &GateReport) -> Result<String> {
    let (state, language) = (&project.state, project.policy.language);
    let ProjectStatus {
        standing, edits, ..
    } = ProjectStatus::of(project, tree_state)?;
    let (reds, greens, verdict) = (state.reds, state.greens, report.verdict);
    let none = tr!(language, "None.", "无。");
    let list = |lines: Vec<String>| match lines.is_empty() {
        true => none.clone(),
        false => lines.join("\n"),
    };
    let absent = tr!(language, "None for these files.", "当前文件尚无记录。");
    let mut blocks = vec![
        tr!(language, "# Delivery record", "# 交付记录"),
        tr!(
            language,
            "> Standing: **{standing}**",
            "> 交付状态：**{standing}**"
        ),
        list(vec![
            tr!(language, "- Gate: {verdict}", "- 门禁：{verdict}"),
            tr!(
                language,
                "- Test runs: {reds} red, {greens} green",
                "- 测试运行：失败 {reds} 次，通过 {greens} 次"
            ),
            tr!(
                language,
                "- Implementation files edited: {edits}",
                "- 改动的实现文件：{edits}"
            ),
        ]),
        tr!(language, "## Spec", "## 规格"),
    ];
    let spec = project.spec()?.unwrap_or_default();
    for dimension in Dimension::ALL {
        blocks.push(format!("### {}", dimension.heading()));
        blocks.push(spec.text(dimension).map_or(none.clone(), spec_text));
    }
    let row =
        |LogRow { at, kind, text }: &LogRow| format!("- {at:.0} {} {}", code(kind), prose(text));
    let review = state.fresh_review(&tree_state.stamp).map(|review| {
        let findings = review.findings.iter();
        list(findings.map(|it| objection(it, language)).collect())
    });
    let verify = state.fresh_verify(&tree_state.stamp).map(|verify| {
        let answers = verify.answers.iter();
        list(answers.map(|it| answer(it, language)).collect())
    });
    blocks.extend([
        tr!(language, "## Timeline", "## 时间线"),
        list(state.timeline.iter().map(row).collect()),
        tr!(language, "## Review findings", "## 评审发现"),
        review.unwrap_or(absent.clone()),
        tr!(language, "## Verify results", "## 验证结果"),
        verify.unwrap_or(absent),
    ]);
    Ok(blocks.join("\n\n") + "\n")
}

/// Its lines are often a list, which as plain text would run together.
fn spec_text(text: &str) -> String {
    block(&redact(text)).replace("\n\\- ", "  \n\\- ")
}

fn objection(objection: &ReviewFinding, language: Language) -> String {
    let finding = &objection.finding;
    let (rank, place) = (prose(&rank(objection, language)), code(&finding.place()));
    format!("- {rank} ({place}) — {}", prose(&finding.title))
}

fn answer(answer: &LoggedVerdict, language: Language) -> String {
    let verdict = match answer.passed {
        Some(true) => "✔ pass".into(),
        Some(false) => "✖ fail".into(),
        None => tr!(language, "– no answer", "– 无回答"),
    };
    let said = [&answer.note, &answer.evidence].into_iter();
    let said = said.filter(|text| !text.is_empty());
    let said: String = said.map(|text| format!(" — {}", prose(text))).collect();
    format!("- {}: {verdict}{said}", answer.dimension.heading())
}
