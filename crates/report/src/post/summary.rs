//! The summary comment. It follows from the run and the records alone, so posting again changes nothing.

use std::collections::HashSet;

use super::MAX_BODY_BYTES;
use super::against_pull::{RunAgainstPull, Tracked};
use super::record::{Holds, Marker, PostedState};
use super::waiver_requests::WaiverRequests;
use crate::markdown::{self, BoundedMarkdown, code};
use crate::{Redacted, published, same_place};
use doublecheck_core::types::life::short_id;

/// The part of the body that remembers findings, before it is encoded.
const MAX_RECORD_BYTES: usize = 24_000;
const HOW_TO_WAIVE: &str = "If one is a false alarm, someone with write access can comment `/doublecheck dismiss ID REASON`.\n\n";

/// `inline` are the findings that have a comment of their own, and `earlier` those of the last summary.
pub fn body(
    run: &Redacted,
    against_pull: &RunAgainstPull,
    commit: &str,
    inline: &[Tracked],
    earlier: &[Tracked],
    requests: &WaiverRequests,
) -> String {
    let commented: HashSet<_> = inline.iter().filter_map(Tracked::as_new).collect();
    let (beside, apart): (Vec<_>, Vec<_>) = published::new_findings(run)
        .into_iter()
        .partition(|(_, finding)| commented.contains(&*finding.fingerprint));
    let known: Vec<_> = inline.iter().chain(earlier).collect();
    let record = |found: published::Found| against_pull.record_among(found, &known);
    let present = apart.iter().map(|&found| {
        let is_own = |it: &&Tracked| it.as_new() == Some(&found.1.fingerprint);
        let waived = earlier
            .iter()
            .find(is_own)
            .filter(|it| requests.waives(&it.record));
        waived.cloned().unwrap_or_else(|| Tracked {
            record: record(found),
            repeat: Some(found.1),
        })
    });
    let (open, closed): (Vec<_>, Vec<_>) = (earlier.iter())
        .filter(|it| it.as_new().is_none())
        .cloned()
        .partition(|it| it.record.state == PostedState::Open);
    // A waiver lapses with its record, and an open one that this run did not find is written down
    // nowhere else, so those come first.
    let (waived, others): (Vec<_>, Vec<_>) =
        (open.into_iter().chain(present).chain(closed)).partition(|it| requests.waives(&it.record));
    let mut bytes = 0;
    let kept: Vec<_> = (waived.into_iter().chain(others))
        .take_while(|it| {
            bytes += serde_json::to_vec(&it.record).map_or(0, |json| json.len());
            bytes <= MAX_RECORD_BYTES
        })
        .collect();
    let records = kept.iter().map(|it| it.record.clone()).collect();
    let marker = Marker::new(&run.prefix, Holds::Summary(records));

    let mut page = BoundedMarkdown::new(MAX_BODY_BYTES.saturating_sub(marker.above("").len()));
    markdown::opening(&mut page, run);
    page.push(&format!("For commit {}.", code(commit)));
    let past = |state| {
        let records = inline.iter().chain(&kept);
        let records = records.filter(move |it| it.record.state == state && it.as_new().is_none());
        records.map(|it| it.record.item(run))
    };
    page.section(
        "Commented in the diff",
        beside
            .into_iter()
            .map(|found| against_pull.record(found).item(run)),
    );
    page.section("Still open from earlier runs", past(PostedState::Open));
    let with_ids = |(index, place): (usize, Vec<published::Found>)| {
        let ids = place.iter().map(|&found| {
            let id = code(short_id(&record(found).id));
            match place.len() {
                1 => id,
                _ => format!("{id} ({})", code(&found.0.name)),
            }
        });
        let ids = ids.collect::<Vec<_>>().join(", ");
        let opening = if index == 0 { HOW_TO_WAIVE } else { "" };
        format!("{opening}{}\n\nID: {ids}", markdown::findings(run, &place))
    };
    let places = same_place::group(&apart).into_iter().enumerate();
    page.section("Findings without an inline comment", places.map(with_ids));
    let tracked: Vec<_> = inline.iter().chain(&kept).collect();
    page.section(
        "Waivers that were not honoured",
        requests.not_honoured(run, &tracked),
    );
    // Those that this run has are listed above, with who waived them.
    let unseen = tracked
        .iter()
        .filter(|it| it.record.state == PostedState::Waived && it.repeat.is_none());
    page.section(
        "Waived in earlier runs",
        unseen.map(|it| it.record.item(run)),
    );
    page.section("Fixed", past(PostedState::Fixed));
    page.section("Dismissed", past(PostedState::Dismissed));
    markdown::closing(&mut page, run);
    marker.above(page.finish().trim())
}
