//! Which test runner a program and its arguments are, whatever tests they pick.

/// Runners that serve the same tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    /// It counts in any project.
    Anywhere,
    Python,
    Node,
    Go,
    Rust,
    Deno,
    Jvm,
    DotNet,
    Ruby,
    Php,
}

/// Options before a subcommand whose value is the next word.
const VALUED: [&str; 9] = [
    "-C",
    "--prefix",
    "--dir",
    "--cwd",
    "--filter",
    "-F",
    "--workspace",
    "-w",
    "workspace",
];

impl Runner {
    /// `words` are those after any launcher.
    pub fn of(words: &[&str]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let is_subcommand = |at: &usize| {
            !arguments[*at].starts_with(['-', '+'])
                && !["run", "run-script", "exec", "workspace"].contains(&arguments[*at])
                && (*at == 0 || !VALUED.contains(&arguments[at - 1]))
        };
        let subcommand = (0..arguments.len()).find(is_subcommand);
        let subcommand = subcommand.map_or("", |at| arguments[at]);
        let has_task = |task: &str| {
            arguments
                .iter()
                .any(|it| it.rsplit(':').next() == Some(task))
        };
        let mut flags = arguments.iter().take_while(|word| word.starts_with('-'));
        Some(match (*program, subcommand) {
            ("vitest" | "jest" | "mocha" | "ctest", _)
            | ("pnpm" | "yarn", "vitest" | "jest" | "mocha" | "ctest") => Self::Anywhere,
            ("node" | "tsx", _) if flags.any(|flag| *flag == "--test") => Self::Anywhere,
            ("pytest" | "py.test" | "unittest", _) => Self::Python,
            ("npm" | "pnpm" | "yarn" | "bun", script)
                if script == "test" || script.starts_with("test:") =>
            {
                Self::Node
            }
            ("go", "test") | ("gotestsum", _) => Self::Go,
            ("cargo", "test" | "t" | "nextest") => Self::Rust,
            ("deno", "test") => Self::Deno,
            ("mvn" | "mvnw" | "gradle" | "gradlew", _) if has_task("test") => Self::Jvm,
            ("dotnet", "test") => Self::DotNet,
            ("rspec", _) => Self::Ruby,
            ("phpunit", _) => Self::Php,
            _ => return None,
        })
    }
}
