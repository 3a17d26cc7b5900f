//! What every command that runs agents has around it: a runtime, signals, a runner and progress.

use std::sync::Arc;

use anyhow::Result;

use super::progress::Display;
use super::{block_on, signals};
use crate::runner::{Brake, Runner};
use crate::sandbox::Backend;
use crate::workspace::config::Settings;

pub fn with_runner<T>(
    backend: Arc<dyn Backend>,
    settings: &Settings,
    work: impl AsyncFnOnce(&Runner, &Display) -> Result<T>,
) -> Result<T> {
    let display = Arc::new(Display::new());
    let result = block_on(async {
        let brake = Brake::default();
        let _signals = signals::watch(brake.clone())?;
        let runner = Runner::new(backend, settings, brake, display.clone().events())?;
        let result = work(&runner, &display).await;
        runner.wind_down().await;
        result
    });
    display.clear();
    result
}
