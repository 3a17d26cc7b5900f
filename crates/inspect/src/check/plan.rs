//! What is asked of a subject: which agent inspects which files for each check, or why none does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use doublecheck_guest::builtin;
use jiff::Timestamp;

use super::files::{Scope, Subject};
use super::load::CheckFile;
use super::pass::{Pass, Passes};
use super::prompt::{self, Prompts};
use super::store::{Key, Store};
use super::{Dismissals, Focus};
use doublecheck_core::types::waiver::WaivedFinding;
use doublecheck_core::types::{BuiltinMode, Check, CheckResult, Environment, Finding, Severity};
use doublecheck_core::workspace::config::Settings;
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::broker::{Upstream, known_window};
use doublecheck_runtime::runner::ReadyAgent;
use doublecheck_runtime::sandbox::Backend;

/// About 40,000 tokens, which leaves a conversation room below any model's price step.
const BATCH_BYTES: usize = 144_000;
/// For a model that gets its code in chunks anyway.
const CHUNKED_BATCH_BYTES: usize = 24_000;
/// What a batch's instructions, tools and standard take of a window.
const PROMPT_TOKENS: usize = 3000;

/// What is asked of a subject, and with which agents and stores.
pub struct Plan {
    pub subject: Subject,
    pub settings: Settings,
    pub backend: Arc<dyn Backend>,
    pub checks: Vec<PlannedCheck>,
    pub warnings: Vec<String>,
    pub store: Store,
    /// The checks' baselines are from a baseline file, not from a run or a history.
    pub(crate) has_baseline_file: bool,
    pub(super) env: Environment,
    pub(super) context: String,
    pub(super) dismissals: Dismissals,
    pub(super) waivers: Vec<WaivedFinding>,
    pub(super) save_streams: bool,
    pub(super) no_cache: bool,
    /// Stored passes beyond those that it asks for count too: they are paid for, and what they found is
    /// no less there. A plan that measures a check must not have this.
    pub(super) counts_unasked_passes: bool,
    /// Set for a plan that judges a patch.
    pub(super) focus: Option<Focus>,
}

/// One check of a plan.
pub struct PlannedCheck {
    pub file: CheckFile,
    /// Names its jobs in events.
    pub label: String,
    pub work: Work,
    /// The findings that are known, and that its result will list as fixed or open if it lacks them.
    pub baseline: Option<Vec<Finding>>,
    /// Further findings that are known, of which its result says nothing if it lacks them.
    pub(crate) accepted: Vec<Finding>,
    /// Its result and its report in the run that is being resumed.
    pub(super) resumed: Option<Box<(CheckResult, Vec<u8>)>>,
}

/// Whether a check needs an agent.
pub enum Work {
    Inspect(Box<Inspection>),
    /// It is disabled or broken, or no file matches it.
    None(Box<CheckResult>),
}

/// A check together with its agent and its files.
pub struct Inspection {
    pub check: Check,
    pub agent: Agent,
    /// `None` in a dry run.
    pub(super) upstream: Option<Arc<Upstream>>,
    /// With none, `agent` is also the one to verify.
    pub(super) verifier: Option<Verifier>,
    /// How many agents inspect each batch.
    pub(super) passes: u8,
    pub(super) scope: Arc<Scope>,
    /// Of all that decides a verdict, beside the file itself.
    pub inspector: Key,
    /// A hash of each part of that, by name, so that the log can say which one changed.
    pub(super) inspector_parts: BTreeMap<String, String>,
    /// Verdicts from before this moment will not do.
    pub not_before: Option<Timestamp>,
    /// The mildest finding that fails the run.
    pub(super) fail_on: Option<Severity>,
    /// If shorter than the run's.
    pub(super) timeout: Option<Duration>,
    /// It judges a change as a whole, so no verdict outlives an edit to any of it.
    pub(super) is_review: bool,
    /// The dimensions on which it gives a verdict, in place of findings.
    pub(super) asked: Vec<String>,
}

/// An agent that verifies what another found.
pub(super) struct Verifier {
    pub(super) agent: Agent,
    /// `None` in a dry run.
    pub(super) upstream: Option<Arc<Upstream>>,
    /// Of its model and its endpoint.
    pub(super) key: Key,
}

impl PlannedCheck {
    pub fn inspection(&self) -> Option<&Inspection> {
        match &self.work {
            Work::Inspect(inspection) => Some(inspection),
            Work::None(_) => None,
        }
    }
}

impl Inspection {
    pub(crate) fn ready_agent(&self) -> ReadyAgent {
        ReadyAgent {
            agent: self.agent.clone(),
            upstream: self.upstream.clone().expect("a dry run starts no job"),
        }
    }

    /// Under which the verdicts of one pass are kept. It does not depend on how many there are, so a run
    /// that asks for more pays only for those.
    pub(super) fn inspector_of(&self, pass: Pass) -> Key {
        match pass.is_first() {
            true => self.inspector,
            false => Store::key_of(&(self.inspector, pass.number(), prompt::FURTHER_PASS)),
        }
    }

    pub(super) fn verifying_agent(&self) -> &Agent {
        self.verifier.as_ref().map_or(&self.agent, |it| &it.agent)
    }

    pub(super) fn ready_verifier(&self) -> ReadyAgent {
        match &self.verifier {
            Some(verifier) => ReadyAgent {
                agent: verifier.agent.clone(),
                upstream: verifier.upstream.clone().expect("a dry run starts no job"),
            },
            None => self.ready_agent(),
        }
    }

    /// Under which verifications are kept, so that another verifier verifies again and nobody inspects again.
    pub(super) fn verifier_key(&self) -> Key {
        match &self.verifier {
            Some(verifier) => Store::key_of(&(self.inspector, verifier.key)),
            None => self.inspector,
        }
    }

    /// The keys of all the passes that it asks for, and of its verifier.
    pub(super) fn all_keys(&self) -> Vec<Key> {
        let passes = Passes::first(self.passes).iter();
        let verifier = self.verifier.is_some().then(|| self.verifier_key());
        (passes.map(|pass| self.inspector_of(pass)).chain(verifier)).collect()
    }

    /// The most code that one agent is handed.
    pub(super) fn batch_bytes(&self) -> usize {
        let Agent {
            model,
            context_window,
            ..
        } = &self.agent;
        let window = context_window.or_else(|| known_window(model));
        let tokens = builtin::input_tokens(model, window.map(Into::into));
        match tokens.saturating_sub(PROMPT_TOKENS) {
            _ if !self.agent.adapter().may_lack_tools() => BATCH_BYTES,
            ..PROMPT_TOKENS => CHUNKED_BATCH_BYTES,
            _ if self.agent.builtin_mode == BuiltinMode::Chunks => BATCH_BYTES,
            // A token is about 2.5 bytes, and two fifths of the room stay free for tools' output.
            room => (room * 3 / 2).min(BATCH_BYTES),
        }
    }
}

impl Plan {
    /// Where the checks' calls go and with which credential, each way once. It is empty in a dry run.
    pub fn routes(&self) -> Vec<String> {
        let inspections = self.checks.iter().filter_map(PlannedCheck::inspection);
        let upstreams = inspections.flat_map(|it| {
            let verifiers = it.verifier.iter().flat_map(|it| &it.upstream);
            it.upstream.iter().chain(verifiers)
        });
        let routes: BTreeSet<_> = upstreams.map(|upstream| upstream.describe()).collect();
        routes.into_iter().collect()
    }

    pub(crate) fn prompts(&self) -> Prompts<'_> {
        Prompts {
            subject: &self.subject,
            context: &self.context,
            network: self.settings.network,
        }
    }
}
