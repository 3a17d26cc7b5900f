//! Everything that lint can find, and its words in each language. Each message says what to do.

use doublecheck_core::types::{Language, LintCode, tr};

/// What is wrong with a file, before it is put in words.
pub enum LintFault {
    NoFence,
    NoMapping,
    Yaml(String),
    NameMissing,
    DescriptionMissing,
    NameNotKebab(String),
    /// The name, and the one expected.
    NameMismatch(String, String),
    NoSwitch(&'static str),
    /// The key, and the one meant.
    Misspelt(&'static str, &'static str),
    /// The project's own limit.
    SizeOver(usize),
    /// DeepSeek Harness's limit.
    SizeCut(usize),
    /// codex's limit.
    NameTooLong(usize),
    SkillBom,
    NoBom,
    /// The variable's name.
    UnquotedPath(String),
    /// The fragile commands.
    ErrexitTrap(Vec<&'static str>),
    Unparsed,
    CheckInvalid(String),
    CheckTextIgnored(String),
    Binary,
    NotUtf8,
    /// The limit in bytes.
    TooLarge(usize),
    TooComplex,
    Unreadable(String),
}

impl LintFault {
    pub fn explain(self, language: Language) -> (LintCode, String) {
        macro_rules! say {
            ($code:ident, $($words:tt)+) => { (LintCode::$code, tr!(language, $($words)+)) };
        }
        match self {
            Self::NoFence => say!(
                FmInvalid,
                "the file has no front matter; make its first line exactly `---`, then give `name` and `description`, then another line of exactly `---`",
                "文件缺少 front matter；第一行须恰好是 `---`，接着写 `name` 和 `description`，再以恰好是 `---` 的一行结束"
            ),
            Self::NoMapping => say!(
                FmInvalid,
                "the front matter is not a mapping; write `name: …` and `description: …` on lines of their own",
                "front matter 不是映射；请分行写出 `name: …` 和 `description: …`"
            ),
            Self::Yaml(cause) => say!(
                FmInvalid,
                "the front matter is not valid YAML ({cause}); give each key once, and quote a value that holds `: `",
                "front matter 不是有效的 YAML（{cause}）；每个键只写一次，含有 `: ` 的值请加引号"
            ),
            Self::NameMissing => say!(
                NameMissing,
                "`name` is absent, blank or not a string; add a top-level `name: my-skill`",
                "`name` 缺失、为空或不是字符串；请在顶层添加 `name: my-skill`"
            ),
            Self::DescriptionMissing => say!(
                DescMissing,
                "`description` is absent, blank or not a string; add a top-level `description:` that says when to use the skill",
                "`description` 缺失、为空或不是字符串；请在顶层添加 `description:`，说明何时使用该技能"
            ),
            Self::NameNotKebab(name) => say!(
                NameNotKebab,
                "the name `{name}` is not kebab-case; use groups of a-z and 0-9 joined by single hyphens",
                "名称 `{name}` 不是 kebab-case；请只用 a-z 和 0-9，并以单个连字符相连"
            ),
            Self::NameMismatch(name, expected) => say!(
                NameMismatch,
                "the name is `{name}`, but the skill's path calls for `{expected}`; change the name, or rename the directory or file",
                "名称是 `{name}`，但按其位置应为 `{expected}`；请修改名称，或重命名目录或文件"
            ),
            Self::NoSwitch(key) => say!(
                BoolInvalid,
                "`{key}` is not a boolean; write `true` or `false`",
                "`{key}` 不是布尔值；请写 `true` 或 `false`"
            ),
            Self::Misspelt(key, meant) => say!(
                BoolInvalid,
                "`{key}` is not a key that hosts read, and one host drops the skill because of it; replace it with `{meant}`",
                "宿主不识别 `{key}`，有的会因此丢弃该技能；请改用 `{meant}` 表达"
            ),
            Self::SizeOver(limit) => say!(
                SizeOver,
                "the skill has {limit} characters or more, which is this project's `lint.skill_max_chars`; move detail to `references/`",
                "技能达到或超过 {limit} 个字符，即本项目的 `lint.skill_max_chars`；请把细节移到 `references/`"
            ),
            Self::SizeCut(limit) => say!(
                SizeOver,
                "the skill's body has more than {limit} characters, so DeepSeek Harness leaves out its middle; move detail to `references/`",
                "技能正文超过 {limit} 个字符，DeepSeek Harness 会略去其中间部分；请把细节移到 `references/`"
            ),
            Self::NameTooLong(limit) => say!(
                NameNotKebab,
                "the name has more than {limit} characters, so codex drops the skill; shorten it",
                "名称超过 {limit} 个字符，codex 会因此丢弃该技能；请缩短名称"
            ),
            Self::SkillBom => say!(
                FmInvalid,
                "the file begins with a byte-order mark, so codex drops the skill; save it without one",
                "文件以 BOM 开头，codex 会因此丢弃该技能；请保存为不带 BOM 的文件"
            ),
            Self::NoBom => say!(
                Ps1NoBom,
                "Windows PowerShell 5.1 would garble this file's non-ASCII text; begin it with the UTF-8 BOM (U+FEFF), or keep to ASCII",
                "Windows PowerShell 5.1 会把此文件的非 ASCII 文本读成乱码；请在开头加上 UTF-8 BOM（U+FEFF），或只用 ASCII"
            ),
            Self::UnquotedPath(name) => say!(
                ShellGrepUnquotedPath,
                "if `${name}` is empty, this recursive grep searches some other tree; write `${{{name}:?}}`, and quote that only if it holds one path and not a list",
                "若 `${name}` 为空，这个递归 grep 会搜索别的目录树；请写成 `${{{name}:?}}`，且仅当它是单个路径而非列表时才加引号"
            ),
            Self::ErrexitTrap(commands) => say!(
                ShellErrexitTrap,
                "under `set -e` this assignment ends the script, with no message, on an ordinary \"no\" from `{}`; add `|| true`, or test it with `if`",
                "在 `set -e` 下，只要 `{}` 给出普通的“否”，这条赋值就会让脚本无声退出；请加上 `|| true`，或用 `if` 判断",
                commands.join("`, `")
            ),
            Self::Unparsed => say!(
                ShellUnparsed,
                "this could not be read as bash, so the script is not fully linted; check it with its shell's `-n`, and if it is right, reword it or add the code to `lint.disabled`",
                "此处无法按 bash 解析，脚本未被完整检查；请用其 shell 的 `-n` 检查，若无误，可改写此处或把该代码加入 `lint.disabled`"
            ),
            Self::CheckInvalid(cause) => say!(
                CheckInvalid,
                "the check would not load: {cause}. Correct this line",
                "该检查无法加载：{cause}。请修正这一行"
            ),
            Self::CheckTextIgnored(cause) => say!(
                CheckTextIgnored,
                "part of the check's header has no effect: {cause}. Correct or remove it",
                "该检查的头部有一部分不起作用：{cause}。请修正或删除"
            ),
            Self::Binary => say!(
                FileBinary,
                "the file holds binary data, so it was not linted; move the data to a file of its own",
                "文件含有二进制数据，未被检查；请把数据移到单独的文件"
            ),
            Self::NotUtf8 => say!(
                FileNotUtf8,
                "the file is not UTF-8; save it as UTF-8",
                "文件不是 UTF-8 编码；请另存为 UTF-8"
            ),
            Self::TooLarge(limit) => say!(
                FileTooLarge,
                "the file is larger than the limit of {} KiB, so it was not linted; split it",
                "文件超过 {} KiB 的上限，未被检查；请拆分",
                limit >> 10
            ),
            Self::TooComplex => say!(
                FileTooComplex,
                "the file nests too deeply or defeats the parser, so it was not linted; simplify or split it",
                "文件嵌套过深或解析器无法处理，未被检查；请简化或拆分"
            ),
            Self::Unreadable(cause) => say!(
                FileUnreadable,
                "the file cannot be read ({cause}); make it a regular file that you may read",
                "文件无法读取（{cause}）；请确保它是你有权读取的普通文件"
            ),
        }
    }
}
