//! What hooks say, in each language. Every message names the command that clears it.

use std::path::Path;

use super::checks::words::{list, short};
use crate::project::{ReviewFinding, TestEnding, TestRun};
use doublecheck_core::types::markdown_text::code;
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{Language, tr};
use doublecheck_core::workspace::policy::Intensity;

pub fn grill(language: Language, path: &str) -> String {
    tr!(
        language,
        "the request is vague, and no spec has been set for it. Before you edit `{path}`, settle the requirements with the user and record them: `doublecheck spec set --goal … --scope … --acceptance … --failure-modes … --priorities … --non-goals …`",
        "请求含糊，且尚未为其设定规格。修改 `{path}` 之前，请先与用户确认需求并记录：`doublecheck spec set --goal … --scope … --acceptance … --failure-modes … --priorities … --non-goals …`"
    )
}

pub fn red_first(language: Language, path: &str) -> String {
    tr!(
        language,
        "no failing test run is on record, so nothing shows that this edit of `{path}` is needed. Write the test first, and see it fail with `doublecheck test`.",
        "没有记录到失败的测试，无法说明需要修改 `{path}`。请先写测试，并用 `doublecheck test` 确认它失败。"
    )
}

pub fn switch_off(language: Language) -> String {
    tr!(
        language,
        "this command turns the project's hooks off, which is for the user to decide. They can run `doublecheck hook off` themselves.",
        "此命令会关闭项目的钩子，应由用户决定。用户可以自己运行 `doublecheck hook off`。"
    )
}

pub fn switch_on(language: Language) -> String {
    tr!(
        language,
        "this command accepts the settings that were changed in this session, which is for the user to decide. They can run `doublecheck hook on` themselves.",
        "此命令会接受本次会话中改动的设置，应由用户决定。用户可以自己运行 `doublecheck hook on`。"
    )
}

pub fn drift(language: Language, what: &str) -> String {
    tr!(
        language,
        "settings changed during this session ({what}). The earlier ones hold until the next session, and `doublecheck gate` counts the change as a red item. Undo it, or start a new session.",
        "本次会话中设置被修改（{what}）。下次会话之前仍沿用原设置，且 `doublecheck gate` 会将其记为红项。请撤销修改，或开始新的会话。"
    )
}

pub fn tests_fail(language: Language, run: &TestRun) -> String {
    let (command, status, tail) = (
        &run.command,
        run.status.as_deref().unwrap_or_default(),
        &run.tail,
    );
    if run.ending() == TestEnding::CannotStart {
        return tests_cannot_start(language, command, status, tail);
    }
    tr!(
        language,
        "the work is not done: `{command}` failed ({status}).\nFix the cause without weakening a test, then run `doublecheck test`. Its output ended:\n{tail}",
        "工作尚未完成：`{command}` 失败（{status}）。\n请在不削弱测试的前提下修复，然后运行 `doublecheck test`。输出的结尾：\n{tail}"
    )
}

fn tests_cannot_start(language: Language, command: &str, status: &str, tail: &str) -> String {
    tr!(
        language,
        "the work is not proven: `{command}` could not start ({status}).\nMake it runnable, then run `doublecheck test`. Its output ended:\n{tail}",
        "工作未经验证：`{command}` 无法启动（{status}）。\n请先让它能够运行，然后运行 `doublecheck test`。输出的结尾：\n{tail}"
    )
}

pub fn failure_is_older(language: Language, run: &TestRun) -> String {
    let (command, status) = (&run.command, run.status.as_deref().unwrap_or_default());
    match run.ending() {
        TestEnding::CannotStart => tr!(
            language,
            "this turn's work is unproven: `{command}` could not start ({status}), which is older than the turn. See why with `doublecheck test`.",
            "本轮的工作未经验证：`{command}` 无法启动（{status}），该问题在本轮之前就已存在。请用 `doublecheck test` 查看原因。"
        ),
        _ => tr!(
            language,
            "`{command}` fails ({status}), and fails the same way without this turn's changes: the failure is older than the turn, or someone else's. The agent was not sent back, and no passing run proves its work. See the failure with `doublecheck test`.",
            "`{command}` 失败（{status}），去掉本轮的改动后同样失败：该失败早于本轮，或由他人造成。智能体未被退回，其工作也没有通过的测试作为证明。请用 `doublecheck test` 查看。"
        ),
    }
}

pub fn some_failures_are_older(language: Language, own: usize, all: usize) -> String {
    tr!(
        language,
        "\nOf the {all} lines that name a failure, {own} came with your changes. The others are older than the turn, and you need not fix them.",
        "\n在指出失败的 {all} 行中，有 {own} 行是你的改动带来的。其余的早于本轮，无需修复。"
    )
}

pub fn no_comparison(language: Language, cause: &str) -> String {
    tr!(
        language,
        "the tests could not be run without this turn's changes, so their failure may be older than the turn: {cause}. See it with `doublecheck test`.",
        "无法在去掉本轮改动的情况下运行测试，因此该失败可能早于本轮：{cause}。请用 `doublecheck test` 查看。"
    )
}

pub fn tests_time_out(language: Language, run: &TestRun) -> String {
    let (command, status) = (&run.command, run.status.as_deref().unwrap_or_default());
    tr!(
        language,
        "this turn's work is unproven: `{command}` {status}, and is not run again on these files. If the tests need longer, raise `test.timeout_secs`, then run `doublecheck test`.",
        "本轮的工作未经验证：`{command}` {status}，不会对这些文件再次运行。如果测试需要更长时间，请调高 `test.timeout_secs`，然后运行 `doublecheck test`。"
    )
}

pub fn unproven_elsewhere(language: Language, places: &str) -> String {
    tr!(
        language,
        "the agent's work in {places} is unproven, because the tests were not run on it. Go there and run `doublecheck test`.",
        "智能体在 {places} 中的工作未经验证，因为没有对其运行测试。请到那里运行 `doublecheck test`。"
    )
}

pub fn no_checks_there(language: Language) -> String {
    tr!(
        language,
        "the project's checks are missing, so the agent's work there is not held to them. Commit `.agents/checks`, so that every worktree has them.",
        "缺少项目的检查，智能体在那里的工作不受其约束。请提交 `.agents/checks`，使每个工作树都有这些检查。"
    )
}

pub fn placed(language: Language, root: &Path, text: &str) -> String {
    let root = root.display();
    tr!(language, "in `{root}`, {text}", "在 `{root}` 中，{text}")
}

pub fn interrupted(language: Language, reason: &str) -> String {
    let reason = reason.lines().next().unwrap_or_default();
    tr!(
        language,
        "an interrupted turn left its work unproven: {reason} See for yourself with `doublecheck test` and `doublecheck gate`.",
        "被中断的一轮留下了未经验证的工作：{reason} 请用 `doublecheck test` 和 `doublecheck gate` 自行核实。"
    )
}

pub fn no_tests(language: Language) -> String {
    tr!(
        language,
        "the work is not proven: this project has no test command, and requires one.\nAdd tests that `doublecheck test` detects, or ask the user to set `test.commands` in doublecheck.toml.",
        "工作未经验证：本项目要求有测试命令，但没有找到。\n请添加 `doublecheck test` 能检测到的测试，或请用户在 doublecheck.toml 中设置 `test.commands`。"
    )
}

pub fn let_go(language: Language, retries: u32, reason: &str) -> String {
    let reason = reason.lines().next().unwrap_or_default();
    let noun = if retries == 1 { "retry" } else { "retries" };
    tr!(
        language,
        "the agent was let go with its work unproven, after the {retries} {noun} allowed: {reason} See for yourself with `doublecheck test` and `doublecheck gate`.",
        "已用完允许的 {retries} 次重试，智能体结束时工作仍未经验证：{reason} 请用 `doublecheck test` 和 `doublecheck gate` 自行核实。"
    )
}

pub fn no_green(language: Language) -> String {
    tr!(
        language,
        "implementation files have changed, and no passing test run covers them as they are now. Run `doublecheck test`.",
        "实现文件已改动，但没有针对其当前内容的通过的测试。请运行 `doublecheck test`。"
    )
}

pub fn no_review(language: Language, cause: &str) -> String {
    tr!(
        language,
        "the review could not run, so the work is unreviewed: {cause}. Try it with `doublecheck gate`.",
        "评审无法运行，工作未经评审：{cause}。请用 `doublecheck gate` 重试。"
    )
}

pub fn objections(
    language: Language,
    intensity: Intensity,
    all: &[ReviewFinding],
    most: usize,
) -> String {
    let row = |ReviewFinding { finding, .. }: &ReviewFinding| {
        let detail = finding
            .detail
            .as_deref()
            .map(|detail| format!(": {}", one_line(detail, 600)))
            .unwrap_or_default();
        format!(
            "- [{}] {} {}{detail}",
            finding.severity,
            one_line(&finding.place(), 300),
            one_line(&finding.title, 240)
        )
    };
    let (count, list) = (
        all.len(),
        all.iter()
            .take(most)
            .map(row)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let demand = match intensity {
        Intensity::Remind => tr!(language, "Weigh them", "请加以考虑"),
        Intensity::Warn => tr!(language, "Answer each", "请逐条回应"),
        Intensity::Block => tr!(
            language,
            "Fix or disprove each critical and high one",
            "请修复或反驳每个 critical 和 high 级别的问题"
        ),
    };
    tr!(
        language,
        "the review has objections ({count}).\n{list}\n{demand}, then run `doublecheck gate`.",
        "评审提出了异议（{count} 条）。\n{list}\n{demand}，然后运行 `doublecheck gate`。"
    )
}

pub fn rework(language: Language, red: usize) -> String {
    tr!(
        language,
        "the last gate said rework (red items: {red}). Clear them, then run `doublecheck gate`.",
        "上次门禁的结论是 rework（红项：{red}）。请处理后运行 `doublecheck gate`。"
    )
}

pub fn no_gate(language: Language) -> String {
    tr!(
        language,
        "the tests pass, and the work has not been through the gate as it is now. Run `doublecheck gate`.",
        "测试已通过，但当前的工作还没有经过门禁。请运行 `doublecheck gate`。"
    )
}

pub fn tests_edit_files(language: Language) -> String {
    tr!(
        language,
        "the work is not proven: tracked files change whenever the tests run, so no run covers them as they are.\nKeep the tests from writing to tracked files, then run `doublecheck test`.",
        "工作未经验证：每次运行测试都会改动被跟踪的文件，因此没有一次运行覆盖其当前内容。\n请避免测试写入被跟踪的文件，然后运行 `doublecheck test`。"
    )
}

pub fn no_spec(language: Language, cause: &str) -> String {
    tr!(
        language,
        "{cause}. Mend it, and check with `doublecheck spec show`.",
        "{cause}。请修复后用 `doublecheck spec show` 检查。"
    )
}

pub fn objections_stand(language: Language, grave: &[&ReviewFinding]) -> String {
    let name = |it: &&ReviewFinding| {
        let text = format!("{}: {}", it.finding.place(), it.finding.title);
        code(&short(&text, 200))
    };
    let (names, grave) = (list(grave.iter().map(name)), grave.len());
    tr!(
        language,
        "the agent stopped without changing the code, and the review's critical and high objections ({grave}) stand: {names}. Read them with `doublecheck gate`.",
        "智能体未修改代码就结束了，评审中 critical 和 high 级别的异议（{grave} 条）仍然存在：{names}。请用 `doublecheck gate` 查看。"
    )
}
