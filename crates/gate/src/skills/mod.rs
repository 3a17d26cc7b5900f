//! Skills for the agents that people work with: the bundled ones, their installed copies, and new
//! ones distilled from what has worked. What a user wrote or edited is never replaced unasked.

mod bundle;
mod copy;
mod distill;
mod inventory;
mod record;
mod skill_folder;

pub use self::bundle::{Bundled, bundled, description_of, select};
pub use self::copy::Condition;
pub use self::distill::{Candidate, Distilled, candidates, distill, record_attempt};
pub use self::inventory::{Inventory, ListedCopy, ListedSkill};
pub use self::record::Owner;
pub use self::skill_folder::{FoundSkill, SkillFolder, SkillResult, hosts_by_folder};
use crate::lint;
use doublecheck_core::workspace::policy::Policy;

const SKILL_FILE: &str = "SKILL.md";
pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// What lint says of a file that a host reads as a skill, whatever `lint.skill_roots` lists. `path`
/// is relative to its folder.
pub fn problems(path: &str, bytes: &[u8], policy: &Policy) -> Vec<lint::LintProblem> {
    let mut policy = policy.clone();
    policy.lint.skill_roots = vec!["skills".into()];
    lint::file(&format!("skills/{path}"), bytes, &policy)
}
