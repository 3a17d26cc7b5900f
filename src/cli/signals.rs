//! The first interrupt stops the guests and still writes the results. The second just exits, and
//! the guests end with their streams.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use crate::model::{Exit, Stop};
use crate::runner::Brake;

/// Listens for as long as the handle is kept.
pub fn watch(brake: Brake) -> Result<AbortOnDropHandle<()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if brake.reason() == Some(Stop::Interrupted) {
                std::process::exit(Exit::Interrupted as i32);
            }
            brake.pull(Stop::Interrupted);
        }
    })))
}
