//! The rules' part of the tests phase: one item for each guard, as it stands now.

use crate::project::{EvidenceStamp, Project};
use crate::rules::{self, RuleState, RuleStatus};
use doublecheck_core::types::gate::PhaseCheck;
use doublecheck_core::types::{RULES_FILE, tr};

pub fn items(project: &Project, stamp: &EvidenceStamp) -> Vec<PhaseCheck> {
    let language = project.policy.language;
    match rules::current(project, stamp) {
        Ok(rules) => rules
            .iter()
            .filter_map(|rule| item(project, stamp, rule))
            .collect(),
        // Breaking the file must not be a way past its rules.
        Err(error) => vec![
            PhaseCheck::fault(
                true,
                "rules",
                &tr!(language, "Rules", "规则"),
                format!("{error:#}"),
                tr!(
                    language,
                    "Correct `{RULES_FILE}`.",
                    "请修正 `{RULES_FILE}`。"
                ),
            )
            .at(Some(RULES_FILE.into()), None),
        ],
    }
}

fn item(project: &Project, stamp: &EvidenceStamp, rule: &RuleStatus) -> Option<PhaseCheck> {
    let (id, language) = (&format!("rule-{}", rule.id), project.policy.language);
    let label = &tr!(language, "Rule", "规则");
    let record = project
        .state
        .rules
        .get(&rule.id)
        .filter(|_| rule.is_from_log && rule.state != RuleState::Unchecked);
    // A command's output has no place in a report.
    let mut summary = format!("{}: {}", rule.state, rule.text);
    if record.is_some_and(|record| record.tree.as_ref() != Some(&stamp.tree)) {
        summary += &tr!(language, " (when last checked)", "（上次检查时）");
    }
    summary.extend(rule.advice(language).map(|advice| format!("; {advice}")));
    let (blocks, suggestion) = match rule.state {
        RuleState::Candidate => return None,
        RuleState::Passed => return Some(PhaseCheck::pass(id, label, summary)),
        RuleState::Unchecked => return Some(PhaseCheck::skip(id, label, summary, None)),
        RuleState::Violated => (
            true,
            tr!(
                language,
                "Make the project keep this rule; `doublecheck rule check` says what is wrong.",
                "请让项目遵守该规则；`doublecheck rule check` 会说明原因。"
            ),
        ),
        RuleState::Broken => (
            false,
            tr!(
                language,
                "The rule's guard could not tell whether the rule is kept. Repair the guard; `doublecheck rule check` says what is wrong.",
                "守卫无法判断，请修复；`doublecheck rule check` 会说明原因。"
            ),
        ),
    };
    let path = rule.path.clone().unwrap_or(RULES_FILE.into());
    Some(PhaseCheck::fault(blocks, id, label, summary, suggestion).at(Some(path), rule.line))
}
