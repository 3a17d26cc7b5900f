//! Holds a session to the settings and test commands that it began with.

use anyhow::{Context, Result};

use super::{LogEvent, Pin, Project, detect, members, venv};
use doublecheck_core::types::redact::redact;
use doublecheck_core::workspace::files;

const MAX_PIN_BYTES: u64 = 4 << 20;

impl Project {
    /// Configured, or else what the project's files now suggest.
    fn unpinned_commands(&self) -> Vec<String> {
        match &self.policy.test.commands[..] {
            [] => detect::commands(self, &[]),
            configured => configured.to_vec(),
        }
    }

    /// The commands that make up a whole run. Each runs by itself, at the root.
    ///
    /// They are those of the pin, if there is one. A session that began with none may gain its first, and
    /// detected ones follow the members of a workspace.
    pub fn test_commands(&self) -> Vec<String> {
        let commands = match self.pinned.as_ref().filter(|pin| !pin.commands.is_empty()) {
            None => self.unpinned_commands(),
            Some(pin)
                if pin.test.commands.is_empty()
                    && detect::has_same_runners(self, &pin.commands) =>
            {
                let now = detect::commands(self, &pin.commands);
                if now.is_empty() {
                    pin.commands.clone()
                } else {
                    now
                }
            }
            Some(pin) => pin.commands.clone(),
        };
        let found = commands
            .into_iter()
            .map(|it| venv::with_pytest_found(self, it));
        found.collect()
    }

    /// Says so if the commands are detected, and the file that lists a workspace's members is damaged.
    pub fn test_detection_warning(&self) -> Option<String> {
        if !self.policy.test.commands.is_empty() {
            return None;
        }
        let error = members::pnpm_patterns(&self.root).err()?;
        Some(redact(&format!(
            "cannot read `pnpm-workspace.yaml`, so the packages to test are unknown: {error:#}; \
             correct that file, or set `test.commands` in doublecheck.toml"
        )))
    }

    /// Pins things as they are, unless this session has its pin.
    pub fn pin(&mut self) -> Result<()> {
        if self.pinned.is_some() {
            return Ok(());
        }
        let pin = Pin {
            test: self.policy.test.clone(),
            gate: self.policy.gate.clone(),
            hooks: self.policy.hooks.clone(),
            commands: self.unpinned_commands(),
            test_script: detect::test_script(&self.root),
            unredacted: None,
        };
        let mut logged = pin.clone();
        let commands = logged.commands.iter_mut().chain(&mut logged.test.commands);
        commands
            .chain(&mut logged.test_script)
            .for_each(|command| *command = redact(command));
        if (&logged.commands, &logged.test_script) != (&pin.commands, &pin.test_script) {
            let whole = serde_json::to_vec(&pin)?;
            let name = blake3::hash(&whole).to_hex()[..16].to_owned();
            let file = format!("pins/{name}.json");
            files::write_atomic(&self.folder().state_path(&file)?, &whole)?;
            self.log.backup.keep(&file, &whole);
            logged.unredacted = Some(name);
        }
        self.record(None, LogEvent::Pin(logged.into()))?;
        self.pinned = Some(pin);
        Ok(())
    }

    /// Puts a logged pin in force, and notes what differs from it.
    pub(super) fn hold_to(&mut self, mut pin: Pin) -> Result<()> {
        if let Some(name) = pin
            .unredacted
            .as_ref()
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            let file = format!("pins/{name}.json");
            let path = self.folder().state_path(&file)?;
            let read = || {
                let bytes = files::read(&path, MAX_PIN_BYTES)
                    .or_else(|error| self.log.backup.read(&file).or(Err(error)))?;
                anyhow::Ok(serde_json::from_slice(&bytes)?)
            };
            pin = read()
                .with_context(|| format!("cannot read the pinned settings `{}`", path.display()))?;
        }
        let policy = &self.policy;
        // A session that began with no tests may gain its first.
        let detected = pin.test.commands.is_empty() && !pin.commands.is_empty();
        let runs_script = pin.test_script.is_some()
            && pin.commands.iter().any(|command| {
                ["npm ", "yarn ", "bun "]
                    .iter()
                    .any(|manager| command.contains(manager))
            });
        let parts = [
            ("[test]", pin.test != policy.test),
            ("[gate]", pin.gate != policy.gate),
            ("[hooks]", pin.hooks != policy.hooks),
            (
                "`scripts.test`",
                runs_script && pin.test_script != detect::test_script(&self.root),
            ),
            (
                "the detected test commands",
                detected && !detect::has_same_runners(self, &pin.commands),
            ),
        ];
        if self.drift.is_empty() {
            self.drift.extend(
                parts
                    .iter()
                    .filter(|(_, differs)| *differs)
                    .map(|(name, _)| name.to_string()),
            );
        }
        let policy = &mut self.policy;
        (policy.test, policy.gate, policy.hooks) =
            (pin.test.clone(), pin.gate.clone(), pin.hooks.clone());
        self.pinned = Some(pin);
        Ok(())
    }
}
