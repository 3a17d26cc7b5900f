//! `doctor --live`: a real inspection of a built-in example, which proves the whole path to the model.
//! It knows the user's settings, and nothing of the user's code.

use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

use super::example::{self, Example};
use super::{Diagnoses, Diagnosis, Health};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{Cause, Environment, ModelVendor, Network, Tokens, Usage};
use doublecheck_core::workspace::Target;
use doublecheck_core::workspace::config::{Settings, SettingsSource};
use doublecheck_inspect::check::{CheckOutcome, Plan, Resources, RunRequest, TrustedInputs};
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::broker::Budget;
use doublecheck_runtime::runner::{EventSink, JobEvent, Runner};
use doublecheck_runtime::sandbox::Backend;

/// The budget is so many times the estimate, which leaves room for a model that thinks at length.
const BUDGET_FACTOR: u64 = 4;
const LEAST_BUDGET_USD: f64 = 0.05;
/// For each check, unless `--timeout` is given.
const TIMEOUT: Duration = Duration::from_secs(5 * 60);
const VERDICT: &str = "live verdict";

/// The example, laid out and ready to be inspected.
pub struct LiveTrial {
    pub settings: Settings,
    agent: Agent,
    route: String,
    estimate: Usage,
    /// `None` if the model's price is not known.
    most_usd: Option<f64>,
    /// The check that the example breaks.
    first: Plan,
    /// Another check of the same file, which should find the file in the vendor's cache.
    second: Plan,
    /// What the first request of the current check used.
    opening: Arc<Mutex<Option<Usage>>>,
    _example: Example,
}

impl LiveTrial {
    pub const CHECKS: usize = 2;

    /// Sends nothing.
    pub fn new(target: &Target, flags: SettingsSource, env: &Environment) -> Result<Self> {
        let own = TrustedInputs { target, base: None }.settings(&flags, env, &mut Vec::new())?;
        // Only what chooses the agent, its sandbox and its limits. The rest is about the user's code.
        let mut settings = Settings {
            timeout: flags.timeout.unwrap_or(own.timeout.min(TIMEOUT)),
            network: Network::Model,
            allow_hosts: Vec::new(),
            mounts: Vec::new(),
            hide: Vec::new(),
            unhide: Vec::new(),
            exclude: Vec::new(),
            fail_on: None,
            min_coverage: None,
            passes: 1,
            verify: false,
            verify_model: None,
            ..own
        };
        let resources = Resources::new(env);
        let agent = resources.agent(settings.agent, settings.model.as_deref(), &settings)?;
        let upstream = resources.upstream(&agent)?;

        let may_be_small =
            agent.adapter().may_lack_tools() && ModelVendor::of(&agent.model).is_none();
        let example = Example::lay_out(!may_be_small)?;
        let request = RunRequest {
            flags,
            ..RunRequest::default()
        };
        let [first, second] = example::checks().map(|it| {
            Plan::of_case(
                it,
                example.root.clone(),
                "",
                &request,
                &settings,
                &resources,
            )
        });
        let (first, second) = (first?, second?);

        // Priced anew, because only the upstream knows which model an alias stands for here.
        let variables = upstream.agent_variables();
        let (tokens, sent) = (tokens_of([&first, &second]), agent.sent_model(&variables));
        let estimate = Budget::new(&settings).estimate(tokens, sent, &agent.model);
        let flags = &request.flags;
        let most_tokens = (estimate.tokens() * BUDGET_FACTOR).next_multiple_of(10_000);
        let limits = [settings.budget_tokens, NonZeroU64::new(most_tokens)];
        settings.budget_tokens = flags.budget_tokens.or(limits.into_iter().flatten().min());
        let whole_cents = |usd: f64| (usd * BUDGET_FACTOR as f64 * 100.0).ceil() / 100.0;
        let most_usd = (estimate.usd.filter(|_| flags.budget_usd.is_none()))
            .map(|usd| whole_cents(usd).max(LEAST_BUDGET_USD));
        let limits = [settings.budget_usd.map(|usd| usd.get()), most_usd];
        Ok(Self {
            most_usd: limits.into_iter().flatten().reduce(f64::min),
            route: upstream.describe(),
            opening: Arc::default(),
            _example: example,
            settings,
            agent,
            estimate,
            first,
            second,
        })
    }

    pub fn backend(&self) -> Arc<dyn Backend> {
        self.first.backend.clone()
    }

    /// What is about to be done, and what it will cost.
    pub fn announcement(&self) -> String {
        let Agent { kind, model, .. } = &self.agent;
        let tokens = self.settings.budget_tokens.map(|it| format!("{it} tokens"));
        let usd = self.most_usd.map(|usd| format!("${usd:.2}"));
        let limits = Vec::from_iter(tokens.into_iter().chain(usd)).join(" or ");
        format!(
            "Inspecting a built-in example with {kind} on {model}, for about {}. No request is sent once {limits} are spent.",
            self.estimate
        )
    }

    /// The events for the runner, which go on to `shown`.
    pub fn watching(&self, shown: EventSink) -> EventSink {
        let opening = self.opening.clone();
        Arc::new(move |label, event| {
            if let JobEvent::Used(usage) = &event
                && usage.tokens() > 0
            {
                let mut opening = opening.lock().unwrap_or_else(PoisonError::into_inner);
                opening.get_or_insert(*usage);
            }
            shown(label, event);
        })
    }

    fn take_opening(&self) -> Option<Usage> {
        let mut opening = self.opening.lock().unwrap_or_else(PoisonError::into_inner);
        opening.take()
    }

    /// `ended` is told the name of each check that ends. The only error is a sandbox that cannot start.
    pub async fn run(&self, runner: &Runner, ended: impl Fn(&str)) -> Result<Vec<Diagnosis>> {
        if let Some(usd) = self.most_usd {
            runner.budget().limit_known_cost(usd);
        }
        let (mut outcomes, mut openings) = (Vec::new(), Vec::new());
        for plan in [&self.first, &self.second] {
            let outcome = plan.run_alone(&plan.checks[0].label, runner).await?;
            ended(&outcome.result.name);
            let failed = incomplete(&outcome).is_some();
            outcomes.push(outcome);
            openings.push(self.take_opening());
            // The next would fail in the same way, and be paid for too.
            if failed {
                break;
            }
        }

        let mut said = Diagnoses::default();
        let spent: Usage = outcomes.iter().map(|it| it.result.usage).sum();
        match spent.tokens() {
            0 => {
                let detail = format!("{}; no model has answered", self.route);
                said.add("live route", Health::Warning, detail, "");
            }
            _ => said.add("live route", Health::Ok, &self.route, ""),
        }
        verdict(&mut said, &outcomes);
        cache(&mut said, openings.get(1).copied().flatten());
        said.add("live cost", Health::Ok, spent.to_string(), "");
        // Of the last check alone: an earlier call's id would not explain a failure.
        match outcomes.pop().and_then(|last| last.request_id) {
            Some(id) => said.add("live request id", Health::Ok, id, ""),
            None => said.add("live request id", Health::Unused, "none came back", ""),
        }
        Ok(said.0)
    }
}

/// What to report of a trial that could not begin.
pub fn not_begun(error: anyhow::Error) -> Vec<Diagnosis> {
    let (mut said, error) = (Diagnoses::default(), error.context("nothing was sent"));
    said.note(
        VERDICT,
        Health::Problem,
        Err(error),
        "correct that, then run `doublecheck doctor --live` again",
    );
    said.0
}

/// What the checks are taken to use, if the vendor's cache serves neither from the other.
fn tokens_of(plans: [&Plan; 2]) -> Tokens {
    let usage: Usage = plans.into_iter().map(|plan| plan.estimate_alone().1).sum();
    Tokens {
        cache_write: usage.input_tokens,
        cache_read: usage.cached_tokens,
        output: usage.output_tokens,
        ..Tokens::default()
    }
}

/// Why a check came to no whole verdict, and what to do about that.
fn incomplete(CheckOutcome { result, .. }: &CheckOutcome) -> Option<(String, &'static str)> {
    let fix = match result.cause {
        None if result.status.is_complete() => return None,
        Some(Cause::Budget) => "`--budget-tokens` and `--budget-usd` set this trial's limits",
        Some(Cause::Quota) => "add credit, or wait until the vendor renews your quota",
        Some(Cause::Interrupted) => "run it again",
        Some(Cause::NoReport | Cause::UnusableFindings) => "try a stronger model with `--model`",
        _ => "`-v` logs each model call; your provider can look up a call by its request id",
    };
    let reason = result.reason.as_deref().unwrap_or("no reason is known");
    let detail = format!("the check `{}` did not finish: {reason}", result.name);
    Some((redact(&detail), fix))
}

fn verdict(said: &mut Diagnoses, outcomes: &[CheckOutcome]) {
    if let Some((detail, fix)) = outcomes.iter().find_map(incomplete) {
        return said.add(VERDICT, Health::Problem, detail, fix);
    }
    let mut findings = outcomes[0].result.findings.iter();
    match findings.find(|finding| example::is_the_fault(finding)) {
        Some(found) => {
            let detail = format!("found the planted fault at {}", found.place());
            said.add(VERDICT, Health::Ok, detail, "");
        }
        None => said.add(
            VERDICT,
            Health::Problem,
            "the model answered, and missed the planted fault",
            "try a stronger model with `--model`, or a higher `--effort`",
        ),
    }
}

/// `opening` is what the second check's first request used. A later one would be served from that
/// check's own earlier turns, which says nothing of what checks share.
fn cache(said: &mut Diagnoses, opening: Option<Usage>) {
    let subject = "live cache";
    let Some(usage) = opening else {
        let detail = "not tried, since no second check reached the model";
        return said.add(subject, Health::Unused, detail, "");
    };
    let cached = usage.cached_tokens;
    let input = usage.input_tokens.saturating_add(cached);
    let read = format!("the second check began with {input} tokens, of which {cached} were cached");
    match cached {
        0 => said.add(
            subject,
            Health::Warning,
            format!("missed: {read}"),
            "each check may pay for the code in full; a gateway must pass on `cache_control` and `prompt_cache_key`, and report cached tokens",
        ),
        _ => said.add(subject, Health::Ok, format!("hit: {read}"), ""),
    }
}
