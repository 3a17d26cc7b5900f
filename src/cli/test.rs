//! `doublecheck test`.

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;

use super::{ProjectArgs, print_line, print_lines, say, warn};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::printable;
use doublecheck_core::types::{Environment, Exit, hinted, tr};
use doublecheck_gate::suite::{self, RedactedLines, TestResult};

#[derive(Args)]
pub struct TestArgs {
    #[command(flatten)]
    project: ProjectArgs,
}

pub fn run(args: TestArgs, env: &Environment) -> Result<Exit> {
    let mut project = args.project.open(env)?;
    let language = project.policy.language;
    project
        .test_detection_warning()
        .iter()
        .for_each(|it| warn(it));
    let commands = redact(&project.test_commands().join(" && "));
    // A person watches the run. An agent or a CI log gets only the end of a failed one.
    let is_watched = std::io::stderr().is_terminal() && std::io::stdout().is_terminal();
    let show = |line: &str| say(&printable(line));
    let mut lines = RedactedLines::default();
    let echo = |output: &[u8]| {
        if is_watched {
            lines.push(output, show);
        }
    };
    // A folder that is no project may be too large to read.
    let outcome = match commands.is_empty() {
        true => Ok(TestResult::NoCommand),
        false => (project.tree_state())
            .and_then(|mut tree_state| suite::run(&mut project, &mut tree_state, echo)),
    };
    lines.finish(show);
    let unseen = |tail: String| if is_watched { String::new() } else { tail };
    match outcome? {
        TestResult::Green { coverage, is_stale } => {
            print_line(&match coverage {
                Some(percent) => tr!(
                    language,
                    "green: `{commands}` passed, coverage {percent}%",
                    "green：`{commands}` 通过，覆盖率 {percent}%"
                ),
                None => tr!(
                    language,
                    "green: `{commands}` passed",
                    "green：`{commands}` 通过"
                ),
            })?;
            if is_stale {
                warn(&tr!(
                    language,
                    "a tracked file changed while the tests ran, so the run is stale; run `doublecheck test` again",
                    "测试运行期间有受跟踪的文件被更改，本次运行已过期；请再次运行 `doublecheck test`"
                ));
            }
            Ok(Exit::Success)
        }
        TestResult::Red {
            command,
            status,
            tail,
        } => {
            print_lines(&unseen(tail))?;
            print_line(&tr!(
                language,
                "red: `{command}` failed ({status})",
                "red：`{command}` 失败（{status}）"
            ))?;
            Ok(Exit::Findings)
        }
        TestResult::CannotStart {
            command,
            status,
            tail,
        } => {
            unseen(tail).lines().for_each(show);
            Err(hinted(
                tr!(
                    language,
                    "`{command}` could not start ({status}), so no run is recorded",
                    "`{command}` 无法启动（{status}），因此未记录本次运行"
                ),
                tr!(
                    language,
                    "install what it needs, or set `test.commands` in doublecheck.toml",
                    "请安装它所需的程序，或在 doublecheck.toml 中设置 `test.commands`"
                ),
            ))
        }
        TestResult::NoCommand => {
            let root = project.root.display();
            Err(hinted(
                tr!(
                    language,
                    "no test command was found in `{root}`",
                    "在 `{root}` 中未找到测试命令"
                ),
                tr!(
                    language,
                    "set `test.commands` in doublecheck.toml",
                    "请在 doublecheck.toml 中设置 `test.commands`"
                ),
            ))
        }
    }
}
