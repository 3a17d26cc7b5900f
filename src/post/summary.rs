//! The summary comment. It follows from the run and the records alone, so posting again changes nothing.

use super::MAX_BODY_BYTES;
use super::record::{Holds, Marker, Record, State, Witness, ids};
use crate::report::markdown::{self, Page};
use crate::report::{Redacted, published};

/// The part of the body that remembers findings, before it is encoded.
const MAX_RECORD_BYTES: usize = 18_000;

/// `inline` are the findings that have a comment of their own, and `earlier` those of the last summary.
pub fn body(
    run: &Redacted,
    witness: &Witness,
    commit: &str,
    inline: &[Record],
    earlier: Vec<Record>,
) -> String {
    let is_inline = |id: &str| inline.iter().any(|record| record.id == id);
    let (beside, apart): (Vec<_>, Vec<_>) = published::new_findings(run)
        .into_iter()
        .partition(|(_, finding)| ids(finding).any(is_inline));
    let is_past = |record: &Record| !witness.finds(record).is_some_and(|it| it.is_new());
    let (open, closed): (Vec<_>, Vec<_>) = earlier
        .into_iter()
        .filter(|record| is_past(record) && !is_inline(&record.id))
        .map(|record| witness.update(record))
        .partition(|record| record.state == State::Open);
    // An open one that this run did not find is written down nowhere else, so those come first.
    let mut bytes = 0;
    let kept: Vec<_> = open
        .into_iter()
        .chain(apart.iter().map(|found| witness.record(*found)))
        .chain(closed)
        .take_while(|record| {
            bytes += serde_json::to_vec(record).map_or(0, |json| json.len());
            bytes <= MAX_RECORD_BYTES
        })
        .collect();
    let marker = Marker {
        target: run.prefix.clone(),
        holds: Holds::Summary(kept.clone()),
    };

    let mut page = Page::new(MAX_BODY_BYTES.saturating_sub(marker.above("").len()));
    markdown::opening(&mut page, run);
    page.push(&format!("For commit {}.", markdown::code(commit)));
    let past = |state| {
        let records = inline.iter().chain(&kept);
        let records = records.filter(move |record| record.state == state && is_past(record));
        records.map(|record| record.item(run))
    };
    page.section(
        "Commented in the diff",
        beside
            .into_iter()
            .map(|found| witness.record(found).item(run)),
    );
    page.section("Still open from earlier runs", past(State::Open));
    page.section(
        "Findings without an inline comment",
        apart.into_iter().map(|found| markdown::finding(run, found)),
    );
    page.section("Fixed", past(State::Fixed));
    page.section("Dismissed", past(State::Dismissed));
    markdown::closing(&mut page, run);
    marker.above(page.finish().trim())
}
