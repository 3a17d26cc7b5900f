//! A person's word, on a pull request, that a finding need not block it.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::life::{Basis, FindingTrace};
use super::text::one_line;
use super::{CheckId, Finding, RelativePath, shell};

const VERSION: u32 = 1;
const MAX_REASON_CHARS: usize = 500;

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

/// The value of `dismiss --posted`: what a clone that lacks the run needs to know of a finding. It
/// holds no code.
#[derive(Serialize, Deserialize)]
pub struct PortableFinding {
    version: u32,
    pub check: CheckId,
    path: RelativePath,
    title: String,
    trace: FindingTrace,
}

impl PortableFinding {
    fn new(check: &str, finding: &Finding) -> Self {
        let basis = finding.basis.as_ref().map(|basis| Basis {
            file: basis.file.clone(),
            ..Basis::default()
        });
        Self {
            version: VERSION,
            check: check.into(),
            path: finding.path.clone(),
            title: one_line(&finding.title, 200),
            trace: FindingTrace::new(finding, basis),
        }
    }

    fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("it has only string keys"))
    }

    pub fn decode(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        const DAMAGED: &str = "it is cut short or damaged";
        let json = URL_SAFE_NO_PAD.decode(text.trim()).ok().context(DAMAGED)?;
        let Versioned { version } = serde_json::from_slice(&json).ok().context(DAMAGED)?;
        ensure!(version == VERSION, "a newer doublecheck wrote it");
        serde_json::from_slice(&json).ok().context(DAMAGED)
    }

    pub fn finding(&self, fingerprint: &str) -> Finding {
        self.trace.finding(fingerprint, &self.path, &self.title)
    }
}

/// The shell command, on one line, that makes a waiver permanent. It is run at the top of any clone.
/// `prefix` is the run's.
pub fn dismiss_command(prefix: &str, check: &str, finding: &Finding, waiver: &Waiver) -> String {
    let target = match prefix {
        "" => String::new(),
        prefix => format!(" --target={}", shell::quote(prefix)),
    };
    format!(
        "doublecheck dismiss {} --reason={}{target} --posted={}",
        (finding.fingerprint).replace(|c: char| !c.is_ascii_hexdigit(), ""),
        shell::quote(&one_line(&waiver.reason, MAX_REASON_CHARS)),
        PortableFinding::new(check, finding).encode()
    )
}
