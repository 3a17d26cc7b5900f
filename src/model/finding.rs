//! One fault that an agent reports.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::choice::display_as_word;

display_as_word!(Severity);

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

impl Severity {
    /// Reads the words that other tools and models use for the four levels.
    pub fn from_word(word: &str) -> Option<Self> {
        match word.trim().to_ascii_lowercase().as_str() {
            "critical" | "p0" | "blocker" => Some(Self::Critical),
            "high" | "p1" | "error" | "major" => Some(Self::High),
            "medium" | "p2" | "warning" | "warn" => Some(Self::Medium),
            "low" | "p3" | "info" | "note" | "minor" => Some(Self::Low),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub path: String,
    pub line: Option<u32>,
    pub end_line: Option<u32>,
    pub severity: Severity,
    pub title: String,
    pub detail: Option<String>,
    pub quote: Option<String>,
}
