//! `sweep`, held to `docs/sweep.md`.

mod attribution;
mod clones;
mod due;
mod engine;
mod fixes;
mod fleet;
mod life;
mod repositories;
mod rules;
mod state;
mod turns;

use doublecheck_testbed::{Agent, json};

use fleet::*;

#[test]
fn fifty_repositories_of_ten_checks_cost_only_what_changed() {
    let checks: Vec<_> = (0..10).map(|n| format!("c{n}")).collect();
    let fleet = Fleet::new((0..50).map(|n| format!("r{n:02}")), &checks);
    fleet.plant("r07", A, "c3").commit("r07");
    fleet.plant("r31", B, "c5").commit("r31");

    let mut host = fleet.spawn(&["repos"]);
    // No single wait may last as long as this night does.
    for requests in (50..1000).step_by(50) {
        host.wait_until("it goes on", || fleet.env.model.request_count() >= requests);
    }
    let night = fleet.finish(host, 0);
    assert_eq!((night.visits.len(), night.count("inspected")), (500, 500));
    assert_eq!(
        night.lives(),
        ["r07 c3 src/a.js new", "r31 c5 src/b.js new"]
    );
    assert_eq!(night.json["usage"]["input_tokens"], 500 * 2 * 1000);

    let night = fleet.night(&[], 0);
    assert_eq!((night.requests, night.count("up-to-date")), (0, 500));
    assert_eq!(
        night.lives(),
        ["r07 c3 src/a.js open", "r31 c5 src/b.js open"]
    );

    fleet.mend("r07", A).commit("r07");
    fleet.fail("c3");
    let night = fleet.night(&[], 2);
    let scoped: Vec<_> = checks.iter().map(|c| format!("r07 {c}: {A}")).collect();
    assert_eq!(night.visited(), scoped);
    assert_eq!(night.outcome("r07", "c3"), "failed files-changed");
    assert_eq!(
        [night.count("inspected"), night.count("up-to-date")],
        [9, 490]
    );
    assert_eq!(
        night.lives(),
        ["r07 c3 src/a.js open", "r31 c5 src/b.js open"]
    );

    fleet.be_honest();
    let night = fleet.night(&[], 0);
    assert_eq!(night.visited(), ["r07 c3: src/a.js"]);
    assert_eq!(
        night.lives(),
        ["r07 c3 src/a.js fixed", "r31 c5 src/b.js open"]
    );
    assert_eq!(
        night.trend("/usage/input_tokens"),
        json!([1_000_000, 0, 18_000, 2000])
    );
    assert_eq!(night.trend("/counts/standing"), json!([2, 2, 2, 1]));
}

#[test]
fn the_real_claude_sweeps() {
    let mut fleet = Fleet::new(["api", "web"], ["x"]);
    fleet.agent = Agent::Claude;
    fleet.plant("web", B, "x");
    let night = fleet.night(&[], 0);
    assert_eq!(night.count("inspected"), 2);
    assert_eq!(night.lives(), ["web x src/b.js new"]);
    assert!(night.json["usage"]["usd"].as_f64().unwrap() > 0.0);

    let night = fleet.night(&[], 0);
    assert_eq!(night.requests, 0);
    assert_eq!(night.lives(), ["web x src/b.js open"]);
}
