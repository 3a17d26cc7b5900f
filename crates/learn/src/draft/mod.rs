//! `doublecheck draft`: an agent turns a standard into a check, with cases that the host builds from
//! the project's own files. The user's own words from their history are never given to it, and a
//! draft that repeats them is refused.

mod answer;
mod case;
mod documents;
mod draft_folder;
mod drafter;
mod front_matter;
mod header;
mod plan;
mod project;
mod standard;

pub use self::answer::{DraftBasis, DraftFacts};
pub use self::draft_folder::DraftFolder;
pub use self::drafter::DraftResult;
pub use self::plan::{DraftEvent, DraftPlan, DraftRun, DraftSource, DraftSummary};
pub use self::standard::Standard;

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::answer::is_slug;
    pub use super::case::edited;
    pub use super::front_matter::{from_the_root, globs, split};
    pub use super::header::write as write_header;
}
