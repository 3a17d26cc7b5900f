//! Waiting for conditions, so that no test has to wait for time.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Long enough for a loaded machine; only a failing test ever waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Polls `condition` until it holds, and panics naming `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Holds replies back until the test opens it. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    /// Lets every held and future reply through.
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) async fn opened(&self) {
        let mut state = self.0.subscribe();
        state
            .wait_for(|open| *open)
            .await
            .expect("`self` is a sender");
    }
}
