//! The inspector's prompt. What all checks share comes first, so that vendors' prompt caches hit.

use std::path::Path;

use doublecheck_guest::layout::SCRATCH;
use minijinja::context;

use super::{FINDINGS_FILE, REPORT_FILE, SCOPE_FILE};
use crate::agent::{Agent, Task};
use crate::model::{Check, Network};

pub struct Briefing<'a> {
    pub target: &'a Path,
    pub context: &'a str,
    pub network: Network,
}

impl Briefing<'_> {
    pub fn inspection(&self, agent: &Agent, check: &Check) -> Task {
        let shared = self.render(include_str!("inspect.md"), agent);
        let body = check.body.trim();
        Task {
            prompt: format!(
                "{shared}{body}\n{}",
                self.render(include_str!("contract.md"), agent)
            ),
            shared_prefix: shared.len(),
            brief: Some(
                format!("{}\n\n{body}", self.context.trim())
                    .trim()
                    .to_owned(),
            ),
            max_turns: None,
        }
    }

    fn render(&self, template: &str, agent: &Agent) -> String {
        let values = context! {
            target => self.target,
            context => self.context.trim(),
            network => match self.network {
                Network::Model => "Assume that there is no network.",
                Network::Public => "The public internet can be reached.",
            },
            writing_advice => agent.writing_advice(),
            report_file => format!("{SCRATCH}/{REPORT_FILE}"),
            findings_file => format!("{SCRATCH}/{FINDINGS_FILE}"),
            scope_file => format!("{SCRATCH}/{SCOPE_FILE}"),
        };
        let mut templates = minijinja::Environment::new();
        templates.set_keep_trailing_newline(true);
        templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
        templates
            .render_str(template, values)
            .expect("the prompt templates are valid")
    }
}
