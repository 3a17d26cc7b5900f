//! A run that is fit to publish. Every format but `run.json` itself is rendered from one.

use doublecheck_core::types::Run;
use doublecheck_core::types::redact::Redact;

/// A run whose free text holds no secret that redaction knows.
pub struct Redacted(Run);

impl std::ops::Deref for Redacted {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.0
    }
}

impl Redacted {
    pub fn new(mut run: Run) -> Self {
        // A baseline's findings come with the fixes of their own run, which were proven on other files.
        for check in &mut run.checks {
            let earlier = check.open.iter_mut().chain(&mut check.fixed);
            earlier.for_each(|finding| finding.fix = None);
        }
        Self(run.redacted())
    }

    /// For a run that is made only of texts that are redacted already.
    pub(super) fn already(run: Run) -> Self {
        Self(run)
    }
}
