//! A person's word, on a pull request, that a finding need not block it.

use super::{CheckId, Finding};

/// Who waived a finding, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiver {
    /// Their name on the forge.
    pub by: String,
    pub reason: String,
}

/// A finding as it was posted, and its waiver.
#[derive(Clone, Debug)]
pub struct WaivedFinding {
    pub check: CheckId,
    pub finding: Finding,
    pub waiver: Waiver,
    /// Whether the one who waived it also made the change.
    pub is_by_author: bool,
}
