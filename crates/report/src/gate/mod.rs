//! The gate's report, which is redacted already, as markdown, JSON and SARIF.

mod markdown;
mod sarif;

pub use markdown::render as markdown;
pub use sarif::render as sarif;

use doublecheck_core::types::gate::GateReport;

pub fn json(report: &GateReport) -> String {
    super::published::json(report)
}
