//! A run's progress on standard error: live rows on a terminal, plain lines anywhere else.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::say;
use crate::check::{Plan, Progress};
use crate::model::text::printable;
use crate::model::{CheckResult, Status};
use crate::runner::{Event, Events};

pub struct Display {
    /// Hidden when standard error is no terminal.
    bars: MultiProgress,
    rows: Mutex<HashMap<String, ProgressBar>>,
}

impl Display {
    pub fn new() -> Self {
        Self {
            bars: MultiProgress::new(),
            rows: Mutex::default(),
        }
    }

    pub fn events(self: Arc<Self>) -> Events {
        Arc::new(move |label, event| {
            if self.bars.is_hidden() {
                log(label, event)
            } else {
                self.draw(label, event)
            }
        })
    }

    pub fn clear(&self) {
        let _ = self.bars.clear();
    }

    fn line(&self, line: &str) {
        self.bars.suspend(|| say(&printable(line)));
    }

    fn draw(&self, label: &str, event: Event) {
        let mut rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        match (event, rows.get(label)) {
            (Event::Started, _) => {
                let style = ProgressStyle::with_template(
                    "{spinner} {prefix:.bold} {elapsed:>3} {wide_msg}",
                )
                .expect("a valid template");
                let row = self.bars.add(
                    ProgressBar::new_spinner()
                        .with_style(style)
                        .with_prefix(printable(label).into_owned()),
                );
                row.enable_steady_tick(Duration::from_millis(120));
                rows.insert(label.into(), row);
            }
            (Event::Activity { kind, detail }, Some(row)) => {
                row.set_message(printable(&format!("{kind} {detail}")).into_owned())
            }
            (Event::Stderr(line), _) => self.line(&format!("[{label}] ! {line}")),
            (Event::Used(usage), Some(row)) => row.set_position(usage.tokens()),
            (Event::Ended, _) => rows
                .remove(label)
                .iter()
                .for_each(ProgressBar::finish_and_clear),
            _ => {}
        }
    }
}

fn log(label: &str, event: Event) {
    let line = match event {
        Event::Started => format!("[{label}] [start]"),
        Event::Activity { kind, detail } => format!("[{label}] [{kind}] {detail}"),
        Event::Stderr(line) => format!("[{label}] ! {line}"),
        Event::Used(_) | Event::Ended => return,
    };
    say(&printable(&line));
}

impl Progress for Display {
    fn began(&self, plan: &Plan) {
        let agent = &plan.agent;
        self.line(&format!(
            "{} check(s) against {} (agent {}, model {}, parallel {})",
            plan.items.len(),
            plan.target.root.display(),
            agent.kind,
            agent.model,
            plan.settings.parallel()
        ));
    }

    fn settled(&self, result: &CheckResult, run_dir: &Path) {
        let (name, reason) = (&result.name, result.reason.as_deref().unwrap_or_default());
        let report = run_dir.join(result.report.as_deref().unwrap_or_default());
        self.line(&match result.status {
            Status::Failed => format!("[{name}] FAILED ({reason}): {}", report.display()),
            Status::Skipped => format!("[{name}] skipped ({reason})"),
            _ => format!("[{name}] report: {}", report.display()),
        });
    }
}
