//! Which fields of a fix are redacted.

use super::fields::{Redact, RedactionCache};
use crate::types::fix::Fix;

impl Redact for Fix {
    fn redact(&mut self, cache: &mut RedactionCache) {
        let Self {
            reason,
            report,
            tests_reason,
            patch: _,
            // These hold no text.
            outcome: _,
            tests: _,
            attempts: _,
            after: _,
        } = self;
        reason.redact(cache);
        report.redact(cache);
        tests_reason.redact(cache);
    }
}
