//! Shell commands for a scripted model or a stand-in agent to run in the guest.

use serde_json::{Value, json};

/// The agent's working directory in the guest.
pub const SCRATCH: &str = "/doublecheck/scratch";

/// `text` as one shell word.
pub fn quote(text: impl AsRef<str>) -> String {
    format!("'{}'", text.as_ref().replace('\'', r"'\''"))
}

/// The command that leaves exactly `report` in `report.md` and the array `findings` in
/// `findings.json`.
pub fn write_report(report: &str, findings: Value) -> String {
    format!(
        "printf %s {} > {SCRATCH}/report.md; printf %s {} > {SCRATCH}/findings.json",
        quote(report),
        quote(json!({ "findings": findings }).to_string()),
    )
}
