//! Whether a host that is started in some folder finds the project's hooks.
//!
//! claude reads `.claude/settings.json` only in the folder where it starts. codex looks upwards too, as
//! far as the top of the repository, and in a linked worktree it takes the main checkout's file.

use std::path::{Path, PathBuf};

use doublecheck_core::workspace::{config, files};
use doublecheck_gate::hosts::{Handler, Host, HostSettings};
use doublecheck_gate::project::Project;

/// Why the hooks would not load for a host started in `folder`, and the fix.
pub fn gap(host: Host, project: &Project, folder: &Path) -> Option<(String, String)> {
    let root = &project.root;
    let has_hooks = |root: &Path| {
        let settings = HostSettings::read(host, root, &project.env);
        (settings.and_then(|it| it.entries())).is_ok_and(|entries| !entries.is_empty())
    };
    let is_installed = has_hooks(root);
    if let Some((_, main)) = main_checkout(project) {
        let (in_main, main) = (has_hooks(&main), main.display());
        if in_main && !is_installed {
            return Some((
                format!("they would not load in this worktree: only `{main}` has them"),
                format!("commit them there, or run `doublecheck init --host {host}` here"),
            ));
        }
        if host == Host::Codex && is_installed && !in_main {
            return Some((
                format!(
                    "they would not load in this worktree: codex takes them from `{main}`, which has none"
                ),
                "run `doublecheck init --host codex` there".into(),
            ));
        }
    }
    let why = match host {
        _ if !is_installed || folder == root => return None,
        Host::Claude if !has_hooks(folder) && !claude_has_them_everywhere(project) => {
            "claude reads `.claude/settings.json` only in the folder where it starts"
        }
        Host::Codex if !has_hooks(folder) && project.target().ok()?.git.is_none() => {
            "outside git, codex reads `.codex/hooks.json` only in the folder where it starts"
        }
        _ => return None,
    };
    Some((
        format!("they would not load from `{}`: {why}", folder.display()),
        format!("start {host} in `{}`", root.display()),
    ))
}

/// For a project in a linked worktree: the top of the main checkout, and the project's place in it.
pub fn main_checkout(project: &Project) -> Option<(PathBuf, PathBuf)> {
    let repository = project.target().ok()?.git.as_ref()?.repository();
    let common = &repository.common_dir;
    let top = common.parent()?;
    let inside = project.root.strip_prefix(&repository.root).ok()?;
    (repository.git_dir != *common && common.ends_with(".git"))
        .then(|| (top.into(), top.iter().chain(inside).collect()))
}

/// The repository's local settings and the user's own hold in every folder.
fn claude_has_them_everywhere(project: &Project) -> bool {
    let git = project.target().ok().and_then(|target| target.git.as_ref());
    let local = git.map(|git| git.repository().root.join(".claude/settings.local.json"));
    let users = project.env.claude_dir().map(|it| it.join("settings.json"));
    let read = |path: PathBuf| {
        serde_json::from_str(&files::read_text(&path, config::MAX_BYTES).ok()?).ok()
    };
    let mut documents = local.into_iter().chain(users).filter_map(read);
    documents.any(|document| Handler::all(&document).iter().any(Handler::calls_us))
}
