//! `doublecheck mine` and `catalog`: the lasting preferences in a user's agent history.

mod catalog;
mod miner;
mod observation;
mod plan;
mod preference;
mod scan;

pub use catalog::Catalog;
pub use observation::ObservationKind;
pub use plan::{MineEvent, MinePlan, MineRequest, MineRun, MineSummary};
pub use preference::{Preference, is_alike, preferences};
pub use scan::{ScanState, Scanned};

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::observation::sections;
}
