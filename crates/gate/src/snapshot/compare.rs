//! Holds two snapshots against each other. Taking a measure away improves nothing.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::inspection::{self, CodeIds, FindingChange, FindingPresence};
use super::{CheckReading, RuleReading, Snapshot};
use doublecheck_core::types::comparison::{
    ComparisonResult, MeasureChange, Movement, SnapshotComparison,
};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Language, tr};
use doublecheck_inspect::eval::{self, EvalVerdict};

struct Table {
    language: Language,
    measures: Vec<MeasureChange>,
}

/// Every key of either side, with what each side has for it.
fn pairs<'a, T>(
    before: &'a BTreeMap<String, T>,
    after: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, [Option<&'a T>; 2])> {
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    keys.into_iter()
        .map(|key| (key, [before.get(key), after.get(key)]))
}

/// More is better, and `None` was not measured.
fn movement<T: PartialOrd>([before, after]: [Option<T>; 2]) -> Movement {
    match before
        .zip(after)
        .and_then(|(before, after)| after.partial_cmp(&before))
    {
        Some(Ordering::Greater) => Movement::Fixed,
        Some(Ordering::Less) => Movement::Regressed,
        Some(Ordering::Equal) => Movement::Unchanged,
        None => Movement::Unknown,
    }
}

/// For what only one side has.
fn presence<T>(sides: [Option<T>; 2]) -> Option<Movement> {
    match sides {
        [None, _] => Some(Movement::Added),
        [_, None] => Some(Movement::Removed),
        _ => None,
    }
}

pub fn compare(
    names: [&String; 2],
    before: &Snapshot,
    after: &Snapshot,
    language: Language,
) -> SnapshotComparison {
    let (mut table, both) = (
        Table {
            language,
            measures: Vec::new(),
        },
        [before, after],
    );
    for (id, sides) in pairs(&before.rules, &after.rules) {
        table.rule(id, sides);
    }
    table.lint(both);
    table.reading("test", both.map(|it| it.green), |green| {
        if green { "green" } else { "red" }.into()
    });
    table.reading("coverage", both.map(|it| it.coverage), |percent| {
        format!("{percent}%")
    });
    table.gate(both);
    for (name, sides) in pairs(&before.checks, &after.checks) {
        table.check(name, sides, both.map(|it| it.code.as_ref()));
    }
    let mut measures = table.measures;
    measures.sort_by_key(|measure| measure.change);
    let any = |change| measures.iter().any(|measure| measure.change == change);
    // A model that one side did not use has not changed.
    let differs = |(name, [before, after]): &(&String, [Option<&String>; 2])| {
        before != after && (before.and(*after).is_some() || !name.starts_with("the model"))
    };
    SnapshotComparison {
        schema: 1,
        before: names[0].clone(),
        after: names[1].clone(),
        result: match (any(Movement::Fixed), any(Movement::Regressed)) {
            (true, true) => ComparisonResult::Mixed,
            (true, false) => ComparisonResult::Improved,
            (false, true) => ComparisonResult::Regressed,
            (false, false) => ComparisonResult::Unchanged,
        },
        setup_changed: pairs(&before.setup, &after.setup)
            .filter(differs)
            .map(|(name, _)| name.clone())
            .collect(),
        measures,
    }
}

impl Table {
    fn add(&mut self, kind: &'static str, name: &str, change: Movement, detail: String) {
        self.measures.push(MeasureChange {
            kind,
            name: name.into(),
            change,
            detail,
        });
    }

    fn arrow(&self, sides: [Option<String>; 2]) -> String {
        sides
            .map(|side| side.unwrap_or_else(|| tr!(self.language, "not measured", "未测量")))
            .join(" → ")
    }

    fn reading<T: PartialOrd + Copy>(
        &mut self,
        kind: &'static str,
        sides: [Option<T>; 2],
        show: fn(T) -> String,
    ) {
        self.add(
            kind,
            "",
            movement(sides),
            self.arrow(sides.map(|side| side.map(show))),
        );
    }

    fn gate(&mut self, [before, after]: [&Snapshot; 2]) {
        let sides = [before.deliverable, after.deliverable];
        let is_kept = |(id, old): (&String, &RuleReading)| {
            after
                .rules
                .get(id)
                .is_some_and(|new| new.guard == old.guard)
        };
        let asks_less = !before.rules.iter().all(is_kept)
            || (before.checks.keys()).any(|name| !after.checks.contains_key(name));
        let is_other_kind = before.fast.zip(after.fast).is_some_and(|(a, b)| a != b);
        let change = match movement(sides) {
            Movement::Fixed if asks_less => Movement::Unknown,
            _ if is_other_kind => Movement::Unknown,
            change => change,
        };
        let word = |is| if is { "deliverable" } else { "rework" }.into();
        self.add(
            "gate",
            "",
            change,
            self.arrow(sides.map(|side| side.map(word))),
        );
    }

    fn rule(&mut self, id: &str, sides: [Option<&RuleReading>; 2]) {
        let passed = |rule: &RuleReading| {
            ["violated", "passed"]
                .iter()
                .position(|state| *state == rule.state)
        };
        let change =
            presence(sides).unwrap_or_else(|| movement(sides.map(|side| side.and_then(passed))));
        // A weaker guard mends nothing.
        let swapped = sides[0]
            .zip(sides[1])
            .is_some_and(|(old, new)| old.guard != new.guard);
        let change = if swapped && change != Movement::Unchanged {
            Movement::Unknown
        } else {
            change
        };
        let text = sides[1].or(sides[0]).map_or("", |rule| &rule.text);
        self.add(
            "rule",
            &format!("{id} {text}"),
            change,
            self.arrow(sides.map(|side| Some(side?.state.clone()))),
        );
    }

    fn lint(&mut self, [before, after]: [&Snapshot; 2]) {
        let none = BTreeMap::new();
        for (path, [old, new]) in pairs(&before.lint, &after.lint) {
            for (code, [was, is]) in pairs(old.unwrap_or(&none), new.unwrap_or(&none)) {
                // A new file's faults are new faults, but a file that is gone was not mended.
                let counts = [
                    (!before.lint_disabled.contains(code)).then(|| was.copied().unwrap_or(0)),
                    (!after.lint_disabled.contains(code) && new.is_some())
                        .then(|| is.copied().unwrap_or(0)),
                ];
                let is_blind = |side: Option<&BTreeMap<String, usize>>| {
                    let stops_lint = |other: &String| {
                        other.starts_with("FILE_")
                            || ["SHELL_UNPARSED", "FM_INVALID"].contains(&&**other)
                    };
                    !stops_lint(code) && side.is_some_and(|codes| codes.keys().any(stops_lint))
                };
                let change =
                    presence(counts).unwrap_or_else(|| match is_blind(old) || is_blind(new) {
                        true => Movement::Unknown,
                        false => movement(counts.map(|count| count.map(std::cmp::Reverse))),
                    });
                self.add(
                    "lint",
                    &format!("{path} {code}"),
                    change,
                    self.arrow(counts.map(|count| Some(count?.to_string()))),
                );
            }
        }
    }

    fn check(
        &mut self,
        name: &str,
        sides: [Option<&CheckReading>; 2],
        code: [Option<&CodeIds>; 2],
    ) {
        let inspections = sides.map(|side| side?.inspection.as_ref());
        let counts = self.arrow(inspections.map(|side| Some(side?.findings.len().to_string())));
        let language = self.language;
        let counts = tr!(language, "findings: {counts}", "发现：{counts}");
        let rows = match inspections {
            [Some(before), Some(after)] => inspection::rows([before, after], code),
            _ => Vec::new(),
        };
        let is_same = rows
            .iter()
            .all(|row| row.sides == [FindingPresence::Found; 2]);
        match inspections {
            [Some(before), Some(after)] if is_same && (before.unfinished || after.unfinished) => {
                let why = tr!(
                    language,
                    "{counts}, but the check is incomplete",
                    "{counts}，但检查尚未完成"
                );
                self.add("check", name, Movement::Unknown, why)
            }
            [Some(_), Some(_)] if is_same => self.add("check", name, Movement::Unchanged, counts),
            [Some(before), Some(after)] if before.inspector == after.inspector => {
                rows.iter().for_each(|row| self.finding(name, row))
            }
            // Fewer findings may mean better code or a worse inspector.
            [Some(_), Some(_)] => {
                let why = tr!(
                    language,
                    "{counts}, by another check text or model; `eval` tells which is better",
                    "{counts}，但检查文本或模型已不同；请用 `eval` 判断优劣"
                );
                self.add("check", name, Movement::Unknown, why);
            }
            _ => self.add(
                "check",
                name,
                presence(sides).unwrap_or(Movement::Unknown),
                counts,
            ),
        }
        match sides.map(|side| side?.cases.as_ref()) {
            [None, None] => {}
            [Some(before), Some(after)] => self.eval(name, before, after),
            cases => {
                let scored =
                    self.arrow(cases.map(|side| side.map(|_| tr!(language, "scored", "已评分"))));
                self.add(
                    "eval",
                    name,
                    presence(sides).unwrap_or(Movement::Unknown),
                    scored,
                );
            }
        }
    }

    fn finding(&mut self, check: &str, FindingChange { finding, sides }: &FindingChange) {
        let language = self.language;
        let is_clean = |side| match side {
            FindingPresence::Found => Some(false),
            FindingPresence::Absent => Some(true),
            FindingPresence::NotRepeated | FindingPresence::NotMeasured => None,
        };
        let show = |side| match side {
            FindingPresence::Found => Some(tr!(language, "found", "有")),
            FindingPresence::Absent => Some(tr!(language, "absent", "无")),
            FindingPresence::NotRepeated => Some(tr!(
                language,
                "not reported, with no known change to its code",
                "未报告，且未见相关代码改动"
            )),
            FindingPresence::NotMeasured => None,
        };
        self.add(
            "finding",
            &format!("{check} {}: {}", finding.path, finding.title),
            movement(sides.map(is_clean)),
            self.arrow(sides.map(show)),
        );
    }

    fn eval(&mut self, name: &str, before: &BTreeMap<String, f64>, after: &BTreeMap<String, f64>) {
        let eval::EvalComparison {
            verdict,
            shared,
            better,
            worse,
            p,
        } = eval::EvalComparison::of(&eval::changes(before, after));
        let change = match verdict {
            EvalVerdict::Helped => Movement::Fixed,
            EvalVerdict::Hurt => Movement::Regressed,
            EvalVerdict::Indistinguishable if shared > 0 && better + worse == 0 => {
                Movement::Unchanged
            }
            EvalVerdict::Indistinguishable => Movement::Unknown,
        };
        let cases = count(shared, "shared case");
        let mut detail = tr!(
            self.language,
            "of {cases}, {better} better and {worse} worse (p = {p:.2})",
            "{shared} 个共同用例中，{better} 个变好，{worse} 个变差（p = {p:.2}）"
        );
        if change == Movement::Unknown {
            detail += &tr!(self.language, ": too few to tell", "：数据不足以判断");
        }
        self.add("eval", name, change, detail);
    }
}
