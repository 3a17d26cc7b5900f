//! What the end of an agent's process means for its job.

use bytesize::ByteSize;
use doublecheck_guest::layout;
use doublecheck_guest::wire::Ending;

use super::output::AgentOutput;
use super::{JobFailure, Runner};
use doublecheck_core::types::text;

/// Success takes both a clean exit and the agent's own word in its stream.
pub fn judge(ending: Ending, output: AgentOutput, runner: &Runner) -> Result<(), JobFailure> {
    let quote = |words: &str| text::one_line(words, 600);
    Err(match (ending, output.finished) {
        (Ending::Exited(0), Some(Ok(()))) => return Ok(()),
        (Ending::Exited(0), Some(Err(message))) => {
            JobFailure::Agent(format!("agent reported an error: {}", quote(&message)))
        }
        (Ending::Exited(0), None) => {
            JobFailure::Agent("agent exited 0 but its output never said that it finished".into())
        }
        (Ending::Exited(code), finished) => {
            let said = finished.and_then(Result::err).or(output.last_stderr);
            JobFailure::Agent(format!(
                "agent process exited {code}{}",
                said.map(|said| format!(": {}", quote(&said)))
                    .unwrap_or_default()
            ))
        }
        (Ending::Signalled(signal), _) => JobFailure::Agent(format!(
            "agent process exited {}: killed by signal {signal}",
            signal.saturating_add(128)
        )),
        (Ending::OutOfMemory, _) => JobFailure::Limit(format!(
            "used more than {} of memory; `--memory` allows more",
            ByteSize(runner.limits.memory_bytes)
        )),
        (Ending::TooManyTasks, _) => JobFailure::Limit(format!(
            "ran more than the limit of {} processes and threads",
            runner.limits.tasks
        )),
        (Ending::DiskFull(directory), _) if !layout::WRITABLE.contains(&&*directory) => {
            JobFailure::Limit(
                "ran out of room for its changes to the target; `--memory` allows more".into(),
            )
        }
        (Ending::DiskFull(directory), _) => JobFailure::Limit(format!(
            "filled `{}`, which holds {}",
            quote(&directory),
            ByteSize(layout::WRITABLE_BYTES)
        )),
        (Ending::NotStarted(cause), _) => {
            JobFailure::Agent(format!("agent did not start: {}", quote(&cause)))
        }
        (Ending::Stopped, _) => {
            JobFailure::Sandbox("the sandbox stopped the agent without being asked to".into())
        }
    })
}
