//! The codes of `doublecheck lint`.

use std::fmt;

use serde::{Deserialize, Serialize};

super::display_as_word!(LintCode);

/// The stable name of a fault that the lint finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum LintCode {
    FmInvalid,
    NameMissing,
    DescMissing,
    NameNotKebab,
    NameMismatch,
    BoolInvalid,
    SizeOver,
    Ps1NoBom,
    ShellGrepUnquotedPath,
    ShellErrexitTrap,
    ShellUnparsed,
    CheckInvalid,
    CheckTextIgnored,
    FileBinary,
    FileNotUtf8,
    FileTooLarge,
    FileTooComplex,
    FileUnreadable,
}
