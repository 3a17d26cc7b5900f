//! Decides whether chunk mode takes over a job from the tool loop. It sees only how the model
//! behaved: an error of the endpoint, such as a refused key or a spent budget, never gets here.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::results::{self, FINDINGS};
use super::tool_mode::LoopEnding;
use super::{Mode, Settings, note, warn};

/// What chunk mode is told of the tool loop before it.
pub struct Fallback {
    pub why: String,
    /// What the model had listed in its findings file, which a second opinion must not erase.
    pub findings: Vec<Value>,
    /// What it had written in its report, which chunk mode's own replaces.
    pub report: Option<String>,
}

/// `None` leaves the job's files to the host as they are.
pub fn after(
    ending: LoopEnding,
    settings: &Settings,
    prompt: &str,
    scratch: &Path,
) -> Result<Option<Fallback>> {
    let was_handed_code = || (settings.code.first()).is_some_and(|it| prompt.contains(&it.text));
    let report = results::report(scratch);
    let (why, findings) = match (ending, findings_to_keep(settings, scratch)) {
        (LoopEnding::Unusable(why), _) if settings.brief.is_none() => bail!("{why}"),
        (LoopEnding::Unusable(why), _) if settings.mode == Mode::Tools => {
            bail!("{why}; `--builtin-mode chunks` needs no tools and less room")
        }
        // With no code to show, chunk mode would pass without asking.
        (LoopEnding::Unusable(why), _) if settings.code.is_empty() => bail!(
            "{why}, so a change was not followed into other files; use a model that calls tools, \
             or pass `--builtin-mode chunks` to judge each file by itself"
        ),
        (LoopEnding::Unusable(why), _) => {
            note(format!("switching to chunk mode: {why}"));
            let findings = Vec::new();
            return Ok(Some(Fallback {
                why,
                findings,
                report,
            }));
        }
        (LoopEnding::Stuck(why), None) => bail!("{why}"),
        (LoopEnding::Stuck(why), Some(findings)) => (why, findings),
        // A report may name a fault, so one that lacks only its list goes to the host's repair turn.
        (LoopEnding::Stopped { .. }, Some(findings)) if report.is_none() => {
            ("the model gave no usable report".to_owned(), findings)
        }
        (LoopEnding::Stopped { looked: false }, Some(findings)) if !was_handed_code() => {
            ("the model read no code".to_owned(), findings)
        }
        (LoopEnding::Stopped { .. }, _) => return Ok(None),
    };
    // The loop's requests were paid for in vain, and those of the next batch may be too.
    warn(format!(
        "switching to chunk mode: {why}; `--builtin-mode chunks` skips the try with tools"
    ));
    // An empty list says clean, and no chunk has been judged yet.
    let file = scratch.join(FINDINGS);
    if findings.is_empty() && file.exists() {
        fs::remove_file(file).with_context(|| format!("cannot remove `{FINDINGS}`"))?;
    }
    Ok(Some(Fallback {
        why,
        findings,
        report,
    }))
}

/// Whether chunk mode could now take over from a model that has used its tools.
pub fn is_possible(settings: &Settings, scratch: &Path) -> bool {
    findings_to_keep(settings, scratch).is_some()
}

/// `None` if chunk mode must not take over. With no code to show it would pass without asking, and
/// a findings file that cannot be read may name a fault, which only the host's repair turn can save.
fn findings_to_keep(settings: &Settings, scratch: &Path) -> Option<Vec<Value>> {
    if settings.mode != Mode::Auto || settings.brief.is_none() || settings.code.is_empty() {
        return None;
    }
    match scratch.join(FINDINGS).metadata() {
        Ok(file) if file.len() > 0 => results::findings(scratch).ok(),
        _ => Some(Vec::new()),
    }
}
