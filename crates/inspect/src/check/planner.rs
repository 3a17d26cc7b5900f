//! Makes a plan. It creates nothing, so every set-up error comes before any guest starts.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use super::files::{Omitted, Scope, Scopes, Subject};
use super::load::CheckFile;
use super::plan::{Inspection, Plan, PlannedCheck, Verifier, Work};
use super::store::Store;
use super::{Dismissals, Resources, RunRequest, prompt};
use doublecheck_core::types::{
    AgentKind, Cause, Check, CheckResult, Hinted, ModelVendor, Network, Status,
};
use doublecheck_core::workspace::config::Settings;
use doublecheck_core::workspace::{STATE_DIR, Target};
use doublecheck_runtime::agent::{Agent, adapter};
use doublecheck_runtime::broker::{Budget, Upstream};
use doublecheck_runtime::sandbox::Secrets;

/// Raised when the host judges the same answer differently, so that older verdicts are not reused.
const JUDGING_VERSION: u32 = 1;

/// Adds checks to a plan.
pub(super) struct Planner<'a> {
    pub plan: Plan,
    scopes: Scopes,
    is_case: bool,
    request: &'a RunRequest,
    resources: &'a Resources,
}

impl<'a> Planner<'a> {
    /// `check_files` are those of all checks, whether they run or not.
    pub fn new(
        subject: Subject,
        settings: Settings,
        check_files: &[PathBuf],
        request: &'a RunRequest,
        resources: &'a Resources,
    ) -> Result<Self> {
        let inside = check_files.iter().filter_map(|path| {
            let path = path.strip_prefix(&subject.target.root).ok()?.to_str()?;
            subject.exclusions.by_name(path).is_none().then_some(path)
        });
        let scopes = Scopes::new(&settings.exclude, inside)?;
        let mut store = Store::default();
        store.read_only = request.dry_run;
        let cache = resources.cache.clone().filter(|_| !request.no_cache);
        store.databases.extend(cache);
        let plan = Plan {
            backend: resources.backend(settings.sandbox)?,
            checks: Vec::new(),
            warnings: subject.warnings(&scopes.excluded),
            has_baseline_file: false,
            env: resources.env.clone(),
            context: String::new(),
            dismissals: Dismissals::default(),
            waivers: Vec::new(),
            save_streams: request.save_jsonl,
            no_cache: request.no_cache,
            counts_unasked_passes: false,
            focus: None,
            subject,
            settings,
            store,
        };
        Ok(Self {
            plan,
            scopes,
            is_case: false,
            request,
            resources,
        })
    }

    /// The agent that these settings name. It fails if that or its verifier has no model, credential or price.
    pub fn agent(
        request: &RunRequest,
        settings: &Settings,
        resources: &Resources,
    ) -> Result<Agent> {
        let agent = resources.agent(settings.agent, settings.model.as_deref(), settings)?;
        if !request.dry_run {
            resources.upstream(&agent)?;
        }
        Budget::new(settings).require_price(&agent.model)?;
        resources.verifier(settings, request.dry_run)?;
        resources.version(agent.kind, settings.sandbox)?;
        Ok(agent)
    }

    /// `settings` pick its agent.
    pub fn add(&mut self, file: CheckFile, settings: &Settings) -> Result<&mut PlannedCheck> {
        let agent = Self::agent(self.request, settings, self.resources)?;
        self.plan.warnings.extend_from_slice(&file.warnings);
        let none = |status, cause, reason: &str| {
            Work::None(CheckResult::without_verdict(&file.id(), status, cause, reason).into())
        };
        let work = match &file.check {
            Err(error) => none(Status::Failed, Cause::BrokenCheck, error),
            Ok(check) if !check.enabled && self.request.checks.is_empty() => {
                none(Status::Skipped, Cause::Disabled, "disabled in its header")
            }
            Ok(check) => {
                let scope = self.scopes.of(&self.plan.subject, &file, &check.header)?;
                (self.plan.subject.explored).extend((!check.shard).then(|| scope.clone()));
                let mut warnings = Vec::from_iter(self.unmatched_paths(&file, check)?);
                let work = match (scope.files.is_empty(), &self.plan.subject.change) {
                    (true, None) if !self.plan.subject.narrowed_to.is_empty() => none(
                        Status::Skipped,
                        Cause::NoFiles,
                        "none of the named files matches its paths",
                    ),
                    (true, None) => {
                        none(Status::Skipped, Cause::NoFiles, "no file matches its paths")
                    }
                    (true, Some(_)) => none(
                        Status::Skipped,
                        Cause::NoFiles,
                        "no changed file matches its paths",
                    ),
                    (false, _) => match self
                        .own_agent(&file, check, agent, settings, &mut warnings)
                        .and_then(|agent| self.inspection(&file, check, scope, agent))
                    {
                        Ok(inspection) => {
                            Budget::new(settings).require_price(&inspection.agent.model)?;
                            for agent in [&inspection.agent, inspection.verifying_agent()] {
                                let mut lowered = agent.effort_warning();
                                lowered.take_if(|it| self.plan.warnings.contains(it));
                                self.plan.warnings.extend(lowered);
                            }
                            Work::Inspect(inspection.into())
                        }
                        Err(error) => {
                            none(Status::Failed, Cause::BrokenCheck, &Hinted::flatten(&error))
                        }
                    },
                };
                let named = warnings.iter().map(|it| format!("{}: {it}", file.id()));
                self.plan.warnings.extend(named);
                work
            }
        };
        Ok(self.plan.checks.push_mut(PlannedCheck {
            label: format!("{}{}", self.request.label_prefix, file.id()),
            baseline: None,
            accepted: Vec::new(),
            resumed: None,
            file,
            work,
        }))
    }

    fn unmatched_paths(&self, file: &CheckFile, check: &Check) -> Result<Option<String>> {
        let mut unmatched = Scopes::unmatched(&self.plan.subject, file, &check.header)?;
        // A check that many repositories or cases share is meant to pass some of them by.
        let is_for_many = self.request.among_many || self.request.checks_dirs.is_empty();
        let is_shared = is_for_many && file.trusted || self.is_case;
        unmatched.retain(|(_, advice)| advice.is_some() || !is_shared);
        let describe = |(pattern, advice): &(&str, Option<&str>)| match advice {
            Some(advice) => format!("`{pattern}` ({advice})"),
            None => format!("`{pattern}`"),
        };
        let patterns = Vec::from_iter(unmatched.iter().map(describe)).join(", ");
        Ok((!unmatched.is_empty())
            .then(|| format!("no file of the project matches {patterns} in its `paths`")))
    }

    /// Flags beat the check's header, which beats the config.
    fn own_agent(
        &self,
        file: &CheckFile,
        check: &Check,
        mut agent: Agent,
        settings: &Settings,
        warnings: &mut Vec<String>,
    ) -> Result<Agent> {
        let (header, flags) = (&check.header, &self.request.flags);
        if let Some(name) = header
            .agent
            .as_ref()
            .filter(|name| flags.agent.is_none() && **name != agent.kind.to_string())
        {
            if file.trusted {
                let kind = AgentKind::from_str(name, true)
                    .map_err(|_| anyhow!("its header names the unknown agent `{name}`"))?;
                let model = flags.model.as_deref().or(header
                    .model
                    .as_deref()
                    .filter(|_| adapter(kind).default_model().is_none()));
                agent = self.resources.agent(kind, model, settings)?;
            } else {
                warnings.push(format!(
                    "a check in the target cannot pick the agent, so {} runs it; `--agent` picks `{name}`",
                    agent.kind
                ));
            }
        }
        if let Some(model) = header.model.as_ref().filter(|_| flags.model.is_none()) {
            let meant_for = header.agent.as_ref();
            let other =
                meant_for.filter(|name| !name.eq_ignore_ascii_case(&agent.kind.to_string()));
            match (agent.adopt(model), other) {
                // Nothing but the header's `agent` says who can run a model of such a name.
                (_, Some(other)) if ModelVendor::of(model).is_none() => warnings.push(format!(
                    "`{model}` is meant for {other}, so `{}` is used",
                    agent.model
                )),
                (Some(model), _) => {
                    agent = self.resources.agent(agent.kind, Some(model), settings)?
                }
                (None, _) => warnings.push(format!(
                    "`{model}` is another vendor's model, so `{}` is used",
                    agent.model
                )),
            }
        }
        let unmet = agent.unmet(
            header.tools.as_deref(),
            header.max_turns,
            settings.network == Network::Public,
        );
        if !unmet.is_empty() {
            let unmet = unmet.join("`, `");
            warnings.push(format!("{} cannot honour `{unmet}`", agent.kind));
        }
        Ok(agent)
    }

    fn upstream(&self, agent: &Agent) -> Result<Option<Arc<Upstream>>> {
        let upstream = (!self.request.dry_run).then(|| self.resources.upstream(agent));
        upstream.transpose()
    }

    /// `None` if the findings of `inspector` are verified by its own kind, or not at all.
    fn verifier(&self, inspector: &Agent) -> Result<Option<Verifier>> {
        let named = (self.resources).verifier(&self.plan.settings, self.request.dry_run)?;
        let Some(agent) = named.filter(|it| it != inspector) else {
            return Ok(None);
        };
        let endpoint = self.resources.destination_key(&agent)?;
        Ok(Some(Verifier {
            key: Store::key_of(&(agent.kind, &agent.model, endpoint)),
            upstream: self.upstream(&agent)?,
            agent,
        }))
    }

    fn inspection(
        &self,
        file: &CheckFile,
        check: &Check,
        scope: Arc<Scope>,
        agent: Agent,
    ) -> Result<Inspection> {
        let (Plan { settings, .. }, header) = (&self.plan, &check.header);
        self.resources.version(agent.kind, settings.sandbox)?;
        let mut hosts = settings.allow_hosts.clone();
        hosts.sort();
        let prompts = [&prompt::TEMPLATES, agent.adapter().own_prompts()].concat();
        // An agent's own version is left out: it changes most days, and each would cost an audit.
        let parts = (
            (JUDGING_VERSION, prompts),
            (file.id(), &check.body, check.shard, header.severity),
            (&header.tools, header.max_turns, &header.contains),
            (&self.plan.context, self.plan.subject.change.is_some()),
            (
                agent.kind,
                &agent.model,
                agent.effort,
                agent.builtin_mode,
                agent.context_window,
            ),
            self.resources.destination_key(&agent)?,
            (settings.network, hosts, &settings.unhide, &settings.mounts),
        );
        let inspector = Store::key_of(&parts);
        let (version, text, limits, context, model, endpoint, access) = parts;
        let inspector_parts = [
            ("built-in prompt", Store::key_of(&version)),
            ("check", Store::key_of(&(text, limits))),
            ("context", Store::key_of(&context)),
            ("agent or model", Store::key_of(&model)),
            ("endpoint", Store::key_of(&endpoint)),
            (
                "network, `unhide` or `mounts` setting",
                Store::key_of(&access),
            ),
        ];
        let inspector_parts = inspector_parts.map(|(name, key)| (name.into(), hex::encode(key)));
        Ok(Inspection {
            check: check.clone(),
            upstream: self.upstream(&agent)?,
            verifier: self.verifier(&agent)?,
            passes: settings.passes,
            not_before: None,
            fail_on: settings.fail_on,
            timeout: None,
            is_review: false,
            asked: Vec::new(),
            agent,
            scope,
            inspector,
            inspector_parts: inspector_parts.into(),
        })
    }
}

impl Plan {
    /// One check on a throwaway project, with no cache. `root` is a real path.
    pub fn of_case(
        file: CheckFile,
        root: PathBuf,
        context: &str,
        request: &RunRequest,
        settings: &Settings,
        resources: &Resources,
    ) -> Result<Self> {
        let secrets = Secrets::new(&root, &[], &[], &root.join(STATE_DIR), &resources.env)?;
        let target = Target::folder(root);
        let subject = Subject::read(target, None, Omitted::only(secrets), &resources.env)?;
        let mut planner = Planner::new(subject, settings.clone(), &[], request, resources)?;
        planner.plan.context = context.into();
        planner.plan.store.databases.clear();
        let file = CheckFile {
            folder: String::new(),
            replaced_in: Vec::new(),
            ..file
        };
        planner.is_case = true;
        planner.add(file, settings)?;
        Ok(planner.plan)
    }
}
