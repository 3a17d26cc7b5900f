//! What a check in Docker costs beside a bare `docker run` of the same image. Its agent exits at once.

use std::fs;

use doublecheck_testbed::{Engine, TestEnv};

use crate::measure::{interleave, print_aim, time};

const ROUNDS: usize = 15;
const MANY: usize = 5;

pub fn run() {
    let engine = Engine::private();
    let [one, many] = [(); 2].map(|()| TestEnv::sample().docker());
    for number in 1..MANY {
        many.add_check(&format!("standard-{number}"), "Another standard.");
    }
    // It never calls the model, so its result is never cached.
    one.stand_in("report; finish");
    many.stand_in("report; finish");
    let command = one.command([""; 0]);
    let image = command
        .get_envs()
        .find_map(|(name, value)| value.filter(|_| name == "DOUBLECHECK_GUEST_IMAGE"))
        .expect("the stand-in's image")
        .to_string_lossy();
    let bare = || {
        time(engine.command(&[
            "run",
            "--rm",
            "--network",
            "none",
            "--entrypoint",
            "true",
            &image,
        ]))
    };
    let check = |env: &TestEnv| {
        let elapsed = time(env.command(["check", "--parallel", "1"]));
        let run = env.last_run();
        assert!(
            run.names()
                .iter()
                .all(|name| run.report(name).starts_with("# Report"))
        );
        fs::remove_dir_all(env.path(".doublecheck")).unwrap();
        elapsed
    };
    let [bare, one, many] = interleave(ROUNDS, [&bare, &|| check(&one), &|| check(&many)]);
    bare.print("docker run --rm … true");
    one.print("a run of 1 check");
    many.print(&format!("a run of {MANY}, one at a time"));
    let further = (many.median_ms() - one.median_ms()) / (MANY - 1) as f64;
    for (label, ms) in [
        ("a run of 1 check", one.median_ms()),
        ("each further check", further),
    ] {
        print_aim(label, 100.0 * ms / bare.median_ms(), 120.0, "% of bare");
    }
}
