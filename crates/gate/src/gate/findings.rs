//! The consistency and review phases: from what inspectors found, and failed to do, to checks.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::project::ReviewFinding;
use doublecheck_core::types::gate::{GateStage, PhaseCheck};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{Coverage, Finding, FindingState, Language, Severity, tr};
use doublecheck_inspect::check::ReviewResult;

/// More than `max_findings` can show, and few enough for a log that every hook reads.
const MAX_KEPT: usize = 30;
const MAX_PROSE_CHARS: usize = 1000;

/// Why a phase, or a part of one, is unavailable.
#[derive(Clone)]
pub enum PhaseGap {
    NoSpec,
    /// Since this base.
    NoChange(Option<String>),
    Failed(String),
    CheckFailed {
        name: String,
        why: String,
    },
}

/// What the reviewers of one phase found, and what they could not ask.
pub struct PhaseFindings {
    /// Redacted, and those that block first.
    pub findings: Vec<ReviewFinding>,
    pub gaps: Vec<PhaseGap>,
    /// Whether the reviewer was called on.
    pub was_asked: bool,
    coverage: Option<Coverage>,
}

/// Fit for the log and the reports.
pub fn prose(text: &str) -> String {
    one_line(&redact(text), MAX_PROSE_CHARS)
}

fn publishable(mut finding: Finding) -> Finding {
    // A title that was cut may end in the start of a secret, too short to be known for one.
    if let Some(cut) = finding.title.strip_suffix('…') {
        let whole = cut.trim_end_matches(|c: char| c.is_ascii_graphic());
        finding.title = format!("{whole}…");
    }
    if !finding.is_founded() {
        finding.path = prose(&finding.path).into();
    }
    Finding {
        title: prose(&finding.title),
        detail: finding.detail.as_deref().map(prose),
        reason: finding.reason.as_deref().map(prose),
        quote: None,
        excerpt: None,
        basis: None,
        anchor: None,
        ..finding
    }
}

impl PhaseGap {
    pub fn describe(&self, language: Language) -> String {
        match self {
            Self::NoSpec => tr!(
                language,
                "the spec has no requirements to compare the change with",
                "规格中没有可供对照的内容"
            ),
            Self::NoChange(Some(base)) => tr!(
                language,
                "nothing has changed since the base, `{base:.12}`, so there is nothing to judge",
                "自基准 `{base:.12}` 以来没有任何改动，无从评判"
            ),
            Self::NoChange(None) => tr!(
                language,
                "the project has no files to judge",
                "项目中没有可评判的文件"
            ),
            Self::Failed(why) => prose(why),
            Self::CheckFailed { name, why } => {
                let why = prose(why);
                tr!(
                    language,
                    "the check `{name}` gave no verdict: {why}",
                    "检查 `{name}` 没有给出结论：{why}"
                )
            }
        }
    }

    pub fn item(&self, id: &str, label: &str, language: Language) -> PhaseCheck {
        let suggestion = match self {
            Self::NoSpec => tr!(
                language,
                "Record it with `doublecheck spec set`.",
                "请用 `doublecheck spec set` 记录。"
            ),
            Self::NoChange(_) => tr!(
                language,
                "If the work is committed, name where it began with `--base` or `gate.base`.",
                "若改动已提交，请用 `--base` 或 `gate.base` 指明起点。"
            ),
            Self::Failed(_) | Self::CheckFailed { .. } => tr!(
                language,
                "Remove the cause and run the gate again; `doublecheck doctor` tries the agents and the checks.",
                "排除原因后重新运行门禁；`doublecheck doctor` 可检验智能体与各项检查。"
            ),
        };
        PhaseCheck::skip(id, label, self.describe(language), Some(suggestion))
    }
}

impl PhaseFindings {
    pub fn whole(findings: Vec<ReviewFinding>) -> Self {
        Self {
            findings,
            gaps: Vec::new(),
            was_asked: false,
            coverage: None,
        }
    }

    pub fn missing(gap: PhaseGap) -> Self {
        Self {
            gaps: vec![gap],
            ..Self::whole(Vec::new())
        }
    }

    pub fn of(reviewer: &ReviewResult, checks: &[ReviewResult]) -> Self {
        let (mut findings, mut gaps) = (Vec::new(), Vec::new());
        let named = checks.iter().map(|it| (it, Some(&it.result.name)));
        for (review, check) in [(reviewer, None)].into_iter().chain(named) {
            let standing = review.result.findings.iter();
            let standing = standing.filter(|finding| finding.state == FindingState::New);
            findings.extend(standing.map(|finding| ReviewFinding {
                check: check.map(ToString::to_string),
                fail_on: Some(review.blocks).filter(|least| *least != Severity::High),
                finding: publishable(finding.clone()),
            }));
            gaps.extend(
                review
                    .gap
                    .clone()
                    .map(|why| match check.map(ToString::to_string) {
                        Some(name) => PhaseGap::CheckFailed { name, why },
                        None => PhaseGap::Failed(why),
                    }),
            );
        }
        // An unfounded claim, however grave, must not push a red item past the cut.
        findings.sort_by_key(|it| Reverse((it.blocks(), it.finding.severity)));
        // Both versions of an edited check may find the same fault.
        let mut met = HashSet::new();
        findings.retain(|it| met.insert((it.check.clone(), it.finding.fingerprint.clone())));
        findings.truncate(MAX_KEPT);
        Self {
            findings,
            gaps,
            was_asked: true,
            coverage: (reviewer.gap.is_none()).then(|| reviewer.result.coverage.clone()),
        }
    }

    pub fn items(
        &self,
        stage: GateStage,
        most: usize,
        language: Language,
        warnings: &mut Vec<String>,
    ) -> Vec<PhaseCheck> {
        let shown = self.findings.iter().take(most).zip(1..);
        let mut items: Vec<_> = shown.map(|(it, n)| item(it, n, language)).collect();
        if self.findings.len() > most {
            warnings.push(tr!(
                language,
                "the {stage} phase found more than the {most} that `max_findings` shows",
                "{stage} 阶段的发现多于 `max_findings` 所显示的 {most} 条"
            ));
        }
        if let Some(Coverage { seen, in_scope, .. }) = self.coverage
            && (1..in_scope).contains(&seen)
        {
            warnings.push(tr!(
                language,
                "the {stage} phase read {seen} of the {in_scope} changed files, which `min_coverage` accepts",
                "{stage} 阶段只读了 {in_scope} 个改动文件中的 {seen} 个，已满足 `min_coverage`"
            ));
        }
        let label = tr!(language, "Unavailable", "不可用");
        items.extend(self.gaps.iter().zip(1..).map(|(gap, number)| match number {
            1 => gap.item("unavailable", &label, language),
            _ => gap.item(&format!("unavailable-{number}"), &label, language),
        }));
        if items.is_empty() {
            let label = tr!(language, "Findings", "发现");
            let summary = tr!(language, "none", "无");
            items.push(PhaseCheck::pass("no-findings", &label, summary));
        }
        items
    }
}

/// `high`, or `high, check errors, unfounded`.
pub fn rank(ReviewFinding { check, finding, .. }: &ReviewFinding, language: Language) -> String {
    let words = [
        Some(finding.severity.to_string()),
        (check.as_ref()).map(|name| tr!(language, "check `{name}`", "检查 `{name}`")),
        (!finding.is_founded()).then(|| tr!(language, "unfounded", "无依据")),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn item(objection: &ReviewFinding, number: usize, language: Language) -> PhaseCheck {
    let finding = &objection.finding;
    let suggestion = match (finding.is_founded(), &finding.detail) {
        (true, Some(detail)) => detail.clone(),
        (true, None) => tr!(
            language,
            "Fix it, test first, or correct the spec if that is what is wrong.",
            "先写测试再修复；若是规格有误，请更正规格。"
        ),
        (false, _) => tr!(
            language,
            "Its evidence is not in the project, so judge it yourself.",
            "项目中找不到它的证据，请自行判断。"
        ),
    };
    let placed = finding.is_founded() && !finding.fileless;
    let summary = match finding.fileless {
        true => format!("{} (`{}`)", finding.title, finding.path),
        false => finding.title.clone(),
    };
    let (id, label) = (format!("finding-{number}"), rank(objection, language));
    PhaseCheck::fault(objection.blocks(), &id, &label, summary, suggestion).at(
        placed.then(|| finding.path.to_string()),
        finding.line.filter(|_| placed),
    )
}
