//! What a host sends, and what it means.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::host::{Host, Tool};
use doublecheck_core::types::{display_as_word, text};
use doublecheck_core::workspace::policy::HookPolicy;

display_as_word!(HookEvent);

pub const MAX_PAYLOAD_BYTES: u64 = 64 << 20;

/// The point in a session at which a hook is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HookEvent {
    SessionStart,
    SessionEnd,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    Stop,
}

/// What a host sends a hook.
#[derive(Deserialize)]
pub struct Payload {
    #[serde(rename = "hook_event_name")]
    pub moment: HookEvent,
    pub session_id: String,
    pub cwd: PathBuf,
    pub prompt: Option<String>,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Value,
    pub tool_use_id: Option<String>,
    /// How long the tool ran, if the host says.
    #[serde(default)]
    pub duration_ms: Value,
    #[serde(default)]
    pub tool_response: Value,
    /// claude's account of a tool that failed.
    #[serde(default)]
    error: Value,
    is_interrupt: Option<bool>,
    pub stop_hook_active: Option<bool>,
    pub goal_active: Option<bool>,
    pub source: Option<String>,
}

/// What a tool call does to one file.
#[derive(Debug, Default, PartialEq)]
pub struct Edit {
    /// Absolute, or from the payload's `cwd`.
    pub path: String,
    pub added: String,
    pub removed: String,
    /// `added` is all of the file.
    pub whole: bool,
}

/// A shell command that is over, and whose status is known.
pub struct Finished {
    pub code: i64,
    pub output: String,
}

impl Payload {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes).context("it is not UTF-8")?;
        Ok(serde_json::from_str(&text)?)
    }

    pub fn tool(&self, host: Host, policy: &HookPolicy) -> Tool {
        let is_it = |tool: &Tool| host.tools(*tool, policy).contains(&&*self.tool_name);
        [Tool::Edit, Tool::Shell, Tool::Question]
            .into_iter()
            .find(is_it)
            .unwrap_or(Tool::Other)
    }

    pub fn command(&self) -> Result<&str> {
        let command = self.tool_input["command"].as_str();
        command.with_context(|| format!("the call of `{}` has no `command`", self.tool_name))
    }

    /// Where a shell command ran.
    pub fn directory(&self) -> PathBuf {
        let named = self.tool_response["cwd"]
            .as_str()
            .or(self.tool_input["workdir"].as_str());
        self.cwd.join(named.unwrap_or("."))
    }

    pub fn edits(&self) -> Result<Vec<Edit>> {
        let input = &self.tool_input;
        let first = |of: &Value, keys: &[&str]| {
            keys.iter()
                .find_map(|key| of[key].as_str())
                .map(str::to_owned)
        };
        let Some(path) = first(input, &["file_path", "notebook_path", "path"]) else {
            let patch = input
                .as_str()
                .map(str::to_owned)
                .or(first(input, &["command", "input", "patch"]));
            let edits = patch.as_deref().map(read_patch).unwrap_or_default();
            ensure!(
                !edits.is_empty(),
                "the call of `{}` names no file",
                self.tool_name
            );
            return Ok(edits);
        };
        let parts = input["edits"]
            .as_array()
            .map_or(std::slice::from_ref(input), Vec::as_slice);
        let all = |keys: &[&str]| {
            parts
                .iter()
                .filter_map(|part| first(part, keys))
                .collect::<Vec<_>>()
                .join("\n")
        };
        Ok(vec![Edit {
            path,
            added: all(&["content", "new_string", "new_source"]),
            removed: all(&["old_string"]),
            whole: input["content"].is_string(),
        }])
    }

    /// Whether a shell command runs on after its call.
    pub fn is_in_background(&self) -> bool {
        let response = &self.tool_response;
        self.tool_input["run_in_background"] == true
            || !response["backgroundTaskId"].is_null()
            || response["kind"]
                .as_str()
                .is_some_and(|kind| kind != "foreground")
    }

    pub fn finished(&self, host: Host) -> Option<Finished> {
        let response = &self.tool_response;
        let is_set = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
        // claude also moves a slow command to the background, and excuses some exit codes.
        let doubts = [
            "interrupted",
            "returnCodeInterpretation",
            "exitMeaning",
            "timedOut",
            "aborted",
        ];
        if doubts.iter().any(|key| is_set(&response[key]))
            || is_set(&response["sandbox"]["denied"])
            || self.is_in_background()
            || self.is_interrupt == Some(true)
        {
            return None;
        }
        if self.moment == HookEvent::PostToolUseFailure {
            let error = self.error.as_str()?.strip_prefix("Exit code ")?;
            let (code, output) = error.split_once('\n').unwrap_or((error, ""));
            return Some(Finished {
                code: code.trim().parse().ok()?,
                output: output.into(),
            });
        }
        let streams = ["stdout", "stderr"]
            .map(|key| response[key].as_str().or(response[key]["text"].as_str()));
        let stated = response["exitCode"]
            .as_i64()
            .or(response["exit_code"].as_i64());
        // codex gives the output alone, whatever the status.
        let code = stated.or((host == Host::Claude && streams[0].is_some()).then_some(0))?;
        Some(Finished {
            code,
            output: streams.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        })
    }
}

/// codex's `apply_patch`. A file that is moved is edited at both of its paths.
fn read_patch(patch: &str) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    for line in patch.lines() {
        let header = line
            .trim()
            .strip_prefix("*** ")
            .and_then(|header| header.split_once(':'));
        match (header, edits.last_mut()) {
            (Some((verb @ ("Add File" | "Update File" | "Delete File" | "Move to"), path)), _) => {
                edits.push(Edit {
                    path: path.trim().into(),
                    whole: verb == "Add File",
                    ..Edit::default()
                });
            }
            (_, Some(edit)) => match line.split_at_checked(1) {
                Some(("+", text)) => edit.added.extend([text, "\n"]),
                Some(("-", text)) => edit.removed.extend([text, "\n"]),
                _ => {}
            },
            _ => {}
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_file_that_a_patch_adds_comes_back_whole(
            lines in prop::collection::vec(r"(\*\*\* Add File: x|[+é -]{0,4})", 0..6),
        ) {
            let body: String = lines.iter().map(|line| format!("+{line}\n")).collect();
            let edits = read_patch(&format!("*** Begin Patch\n*** Add File: a b\n{body}*** End Patch"));
            let added = lines.iter().map(|line| format!("{line}\n")).collect();
            prop_assert_eq!(edits, [Edit { path: "a b".into(), added, removed: String::new(), whole: true }]);
        }
    }
}
