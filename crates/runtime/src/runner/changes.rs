//! Brings back what a guest changed in its private layer, within the bounds.

use doublecheck_guest::layer::Tally;
use doublecheck_guest::wire::{Notice, Order};

use super::link::{Channels, LAYER_DEADLINE};
use super::turn::lost;
use super::{JobFailure, Runner};
use crate::sandbox::{Changes, View};
use doublecheck_core::types::{Stop, text};

impl Runner {
    /// `None` for a view that is not writable. The inner error is the fault of what was written.
    pub(super) async fn changes(
        &self,
        guest: &mut Channels,
        view: &View,
    ) -> Result<Option<Result<Changes, String>>, JobFailure> {
        let Some(layer) = &view.private else {
            return Ok(None);
        };
        let fault = |what: &str| {
            JobFailure::Sandbox(format!("doublecheck's program in the sandbox {what}"))
        };
        let listen = async {
            guest.orders.send(&Order::ListChanges).await.map_err(lost)?;
            let (mut changes, mut tally) = (Changes::new(), Tally::default());
            loop {
                match guest.notices.receive().await.map_err(lost)? {
                    Notice::Changed(path, change) => {
                        if let Err(limit) = tally.add(&change) {
                            return Ok(Err(limit));
                        }
                        let judged = layer.judge(&path, change);
                        let (path, change) =
                            judged.ok_or_else(|| fault("named a path outside the target"))?;
                        changes.insert(path, change);
                    }
                    Notice::Done(Ok(())) => return Ok(Ok(changes)),
                    Notice::Done(Err(why)) => return Ok(Err(text::one_line(&why, 600))),
                    _ => return Err(fault("sent an unexpected message")),
                }
            }
        };
        tokio::select! {
            changes = listen => changes.map(Some),
            () = tokio::time::sleep(LAYER_DEADLINE) => Err(fault("did not say what had changed")),
            () = self.stop_signal.interrupted() => Err(JobFailure::Stopped(Stop::Interrupted)),
        }
    }
}
