//! Plain types and pure functions that every layer shares. Nothing here imports anything of ours
//! or touches the machine.

mod check;
mod choice;
mod environment;
mod finding;
mod hint;
mod run;
pub mod text;
mod usage;

pub use check::Check;
pub use choice::{AgentKind, Api, BuiltinMode, CredentialKind, ModelRule, Network, SandboxKind};
pub use environment::Environment;
pub use finding::{Finding, Severity};
pub use hint::{Hinted, hinted};
pub use run::{CheckResult, Exit, Run, Status, Stop};
pub use usage::Usage;
