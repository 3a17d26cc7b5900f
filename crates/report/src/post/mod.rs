//! Posts a run on a pull request or merge request, as inline comments and one summary that is edited in
//! place, and reads the waivers there. All that it remembers is in its own comments.

mod against_pull;
mod api;
mod diff;
mod dismiss_command;
mod finding_comment;
mod forge;
mod github;
mod gitlab;
mod gitlab_text;
mod poster;
mod record;
mod suggestion;
mod summary;
mod waiver_requests;

use anyhow::{Result, ensure};

use self::api::Refused;
pub use self::forge::Forge;
use self::forge::Pull;
use self::github::GitHub;
use self::gitlab::GitLab;
use self::record::Ours;
use self::waiver_requests::WaiverRequests;
use crate::Redacted;
use doublecheck_core::types::waiver::WaivedFinding;
use doublecheck_core::types::{Environment, hinted};

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::diff::{Place, PullDiff, PullFile, Side};
    pub use super::dismiss_command::arguments;
    pub use super::gitlab_text::inert;
    pub use super::record::Marker;
}

/// GitHub refuses 65,536 characters.
const MAX_BODY_BYTES: usize = 65_000;

/// Whether the token was allowed to post.
pub enum PostResult {
    /// What was done, in a line.
    Posted(String),
    /// The token may not write, as on a pull request from a fork. It holds the forge's answer.
    ReadOnly(String),
}

/// `number` is the request's, if it is not that of the CI job.
pub async fn post(
    forge: Forge,
    run: &Redacted,
    env: &Environment,
    number: Option<u64>,
    warn: &dyn Fn(&str),
) -> Result<PostResult> {
    ensure!(
        !run.staged,
        hinted(
            "that run inspected staged changes, and not the commits of the pull request",
            "push the commit, and post a run of `doublecheck check --base`"
        )
    );
    match forge {
        Forge::Github => poster::post(&GitHub::find(env, number, warn)?, run, warn).await,
        Forge::Gitlab => poster::post(&GitLab::find(env, number, warn)?, run, warn).await,
    }
}

/// The waivers of people with write access, for the target at `prefix`. A finding comes once for each.
pub async fn waivers(
    forge: Forge,
    env: &Environment,
    number: Option<u64>,
    prefix: &str,
    warn: &dyn Fn(&str),
) -> Result<Vec<WaivedFinding>> {
    let waived = match forge {
        Forge::Github => waivers_on(&GitHub::find(env, number, warn)?, prefix, warn).await,
        Forge::Gitlab => waivers_on(&GitLab::find(env, number, warn)?, prefix, warn).await,
    };
    waived.map_err(|error| match error.is::<Refused>() {
        true => hinted(
            format!("{error:#}"),
            format!("use the token that posts, which has {}", forge.permission()),
        ),
        false => error,
    })
}

async fn waivers_on(
    pull: &impl Pull,
    prefix: &str,
    warn: &dyn Fn(&str),
) -> Result<Vec<WaivedFinding>> {
    let conversation = pull.conversation().await?;
    let ours = Ours::all_in(&conversation);
    let requests = WaiverRequests::read(pull, &conversation, &ours, prefix, warn).await;
    Ok(requests.waived_findings())
}
