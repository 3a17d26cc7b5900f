//! What every kind of job has in common: a slot, a sandbox, and a measure of what its model saw.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::account::FollowUp;
use super::conclusion::MAX_JOBS_WITH_STEPS;
use crate::check::coverage::ModelInput;
use crate::check::files::listing::Part;
use crate::check::pass::Pass;
use crate::check::plan::{Inspection, Plan, PlannedCheck};
use crate::check::store::{Notes, RunDir, VerdictRecord};
use doublecheck_core::types::{Cause, JobRecord, Status, Stop, Usage};
use doublecheck_runtime::agent::Task;
use doublecheck_runtime::broker::Refusal;
use doublecheck_runtime::runner::{Job, JobFailure, JobOutcome, Runner, Slot};
use doublecheck_runtime::sandbox::View;

/// Starts the jobs of one plan.
pub struct Launcher<'a> {
    pub plan: &'a Plan,
    pub runner: &'a Runner,
    pub view: Arc<View>,
    pub output: Option<&'a RunDir>,
    /// In place of the check's own.
    pub label: Option<String>,
}

/// What one job adds to its check's account.
#[derive(Default)]
pub struct JobEnd {
    /// `None` if the agent left nothing that can be used.
    pub record: Option<VerdictRecord>,
    /// What has a verdict now.
    pub judged: Vec<Part>,
    pub follow_ups: Vec<FollowUp>,
    /// For an agent that explores, whether it came to a verdict.
    pub is_whole: bool,
    pub problem: Option<JobProblem>,
    pub spent: Spent,
}

/// Why a job left something without a verdict.
pub struct JobProblem {
    /// What a check would be that had only this job.
    pub status: Status,
    pub cause: Cause,
    pub reason: String,
    /// What the agent had left, if there is no record to hold it.
    pub notes: Notes,
    pub raw_findings: Option<String>,
}

/// What this run's jobs took.
#[derive(Default)]
pub struct Spent {
    pub usage: Usage,
    pub jobs: Vec<JobRecord>,
    /// The vendor's id for the latest model call.
    pub request_id: Option<String>,
}

impl Spent {
    pub fn of(outcome: &JobOutcome) -> Self {
        Self {
            usage: outcome.usage,
            jobs: vec![outcome.record.clone()],
            request_id: outcome.request_id.clone(),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.usage += other.usage;
        self.request_id = other.request_id.or(self.request_id.take());
        for job in other.jobs {
            self.jobs.push(job);
            // No result shows them, and a check may have thousands of jobs.
            if let Some(older) = self.jobs.iter_mut().nth_back(MAX_JOBS_WITH_STEPS) {
                older.details = Vec::new();
            }
        }
    }

    /// From the first job's start to the last one's end.
    pub fn seconds(&self) -> f64 {
        let start = |job: &JobRecord| job.started.as_millisecond();
        let end = |job: &JobRecord| start(job) + (job.seconds * 1000.0) as i64;
        let (first, last) = (
            self.jobs.iter().map(start).min(),
            self.jobs.iter().map(end).max(),
        );
        first.zip(last).map_or(0, |(first, last)| last - first) as f64 / 1000.0
    }
}

impl JobProblem {
    pub fn new(status: Status, cause: Cause, reason: impl ToString) -> Self {
        Self {
            status,
            cause,
            reason: reason.to_string(),
            notes: Notes::default(),
            raw_findings: None,
        }
    }

    pub fn of_failure(failure: &JobFailure) -> Self {
        let cause = match failure {
            JobFailure::Stopped(stop) => (*stop).into(),
            JobFailure::Refused(Refusal::Budget) => Cause::Budget,
            JobFailure::Refused(Refusal::Quota(_)) => Cause::Quota,
            JobFailure::Refused(Refusal::Other(_)) | JobFailure::Agent(_) => Cause::Agent,
            JobFailure::TimedOut { .. } => Cause::TimedOut,
            JobFailure::Sandbox(_) | JobFailure::Lost(_) => Cause::Sandbox,
            JobFailure::Limit(_) => Cause::Limit,
        };
        Self::new(Status::Failed, cause, failure)
    }

    pub fn in_pass(mut self, pass: Pass, passes: u8) -> Self {
        if !pass.is_first() {
            self.reason = format!("{pass} of {passes}: {}", self.reason);
        }
        self
    }

    pub fn in_batch(mut self, of_several: Option<(usize, usize)>) -> Self {
        if let Some((number, total)) = of_several.filter(|_| self.status != Status::Skipped) {
            self.reason = format!("batch {number} of {total}: {}", self.reason);
        }
        self
    }
}

impl<'a> Launcher<'a> {
    pub fn check(&self, index: usize) -> (&'a PlannedCheck, &'a Inspection) {
        let planned = &self.plan.checks[index];
        (
            planned,
            planned.inspection().expect("only an inspection has jobs"),
        )
    }

    /// The error is the end of a job that may not start.
    pub async fn slot(&self) -> Result<Slot<'a>, Box<JobEnd>> {
        self.admit(self.runner.slot().await)
    }

    /// The same for a job that follows another in its slot.
    pub fn renew(&self, slot: Slot<'a>) -> Result<Slot<'a>, Box<JobEnd>> {
        self.admit(slot.renew())
    }

    fn admit(&self, slot: Result<Slot<'a>, Stop>) -> Result<Slot<'a>, Box<JobEnd>> {
        let problem = match slot {
            Err(stop) => JobProblem::new(Status::Skipped, stop.into(), stop),
            Ok(_) if self.output.is_some_and(RunDir::is_full) => {
                let reason = "not started, because the output's disk is full; free some space, or name another place with `--output`";
                JobProblem::new(Status::Failed, Cause::Storage, reason)
            }
            Ok(slot) => return Ok(slot),
        };
        Err(Box::new(JobEnd {
            problem: Some(problem),
            ..JobEnd::default()
        }))
    }

    /// `suffix` tells the job from the check's others.
    pub fn job<'j>(
        &self,
        index: usize,
        suffix: &str,
        task: Task,
        collect: &'static [&'static str],
    ) -> Job<'j> {
        let (planned, inspection) = self.check(index);
        let label = self.label.as_ref().unwrap_or(&planned.label);
        let (label, agent) = (format!("{label}{suffix}"), inspection.ready_agent());
        let output = self.output.filter(|_| self.plan.save_streams);
        Job {
            stream_file: output.map(|output| output.stream_file(&planned.file.id())),
            timeout: inspection.timeout,
            ..Job::new(label, agent, self.view.clone(), task, collect)
        }
    }
}

/// Runs the job, and gives what its model was shown.
pub async fn observe(slot: &Slot<'_>, mut job: Job<'_>) -> (JobOutcome, ModelInput) {
    fn lock(transcript: &Mutex<ModelInput>) -> MutexGuard<'_, ModelInput> {
        transcript.lock().unwrap_or_else(PoisonError::into_inner)
    }
    let transcript = Arc::<Mutex<ModelInput>>::default();
    let (watching, forgetting) = (transcript.clone(), transcript.clone());
    job.on_request = Some(Arc::new(move |request| lock(&watching).observe(request)));
    job.forget = Some(Box::new(move || *lock(&forgetting) = ModelInput::default()));
    let outcome = slot.run_and_keep(job).await;
    let transcript = std::mem::take(&mut *lock(&transcript));
    (outcome, transcript)
}
