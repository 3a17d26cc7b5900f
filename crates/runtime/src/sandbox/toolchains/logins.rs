//! Where logins are kept, so that no mount shows one.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::broker::credential_paths;
use doublecheck_core::types::{Environment, hinted, text};
use doublecheck_core::workspace::files;

const FIX: &str = "mount only the directories that hold the toolchain, such as `~/.cargo/bin`";
const MAX_LOGIN_BYTES: u64 = 1 << 20;

/// Directories in which many programs keep their files: the variable that moves each, and its place
/// in the home. They hold logins that no list knows.
const SHARED: &[(&str, &str)] = &[
    ("HOME", ""),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// The variable that moves a directory, its place in the home, and the logins in it.
const BELOW: &[(&str, &str, &[&str])] = &[
    (
        "HOME",
        "",
        &[
            ".claude",
            ".claude.json",
            ".codex",
            ".ssh",
            ".gnupg",
            ".password-store",
            ".vault-token",
            ".netrc",
            ".git-credentials",
            ".pgpass",
            ".oci",
            ".kube",
            ".terraform.d/credentials.tfrc.json",
            ".docker",
            ".npmrc",
            ".yarnrc.yml",
            ".bunfig.toml",
            ".pypirc",
            ".gem/credentials",
            ".m2/settings.xml",
            ".gradle/gradle.properties",
            ".nuget/NuGet",
            ".composer/auth.json",
        ],
    ),
    (
        "XDG_CONFIG_HOME",
        ".config",
        &[
            "doublecheck",
            "gcloud",
            "gh",
            "glab-cli",
            "git/credentials",
            "containers",
            "pnpm",
            "pip",
            "composer/auth.json",
        ],
    ),
    (
        "XDG_CACHE_HOME",
        ".cache",
        &["doublecheck", "huggingface/token"],
    ),
    (
        "XDG_DATA_HOME",
        ".local/share",
        &["keyrings", "uv/credentials"],
    ),
    ("CARGO_HOME", ".cargo", &["credentials", "credentials.toml"]),
];

/// Each names a login, or a list of them.
const VARIABLES: &[&str] = &[
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GNUPGHOME",
    "NETRC",
    "GH_CONFIG_DIR",
    "KUBECONFIG",
    "DOCKER_CONFIG",
    "REGISTRY_AUTH_FILE",
    "NPM_CONFIG_USERCONFIG",
    "XDG_RUNTIME_DIR",
];

const OF_THE_MACHINE: &[&str] = &[
    "/etc/claude-code",
    "/etc/codex",
    "/etc/kubernetes",
    "/etc/shadow",
    "/etc/ssh",
    "/etc/ssl/private",
    "/run/credentials",
    "/run/secrets",
    "/run/user",
];

/// Logins wherever they lie: how the path ends, and the words that one line of the file has.
const ANYWHERE: &[(&str, &[&str])] = &[
    (".credentials.json", &["Token"]),
    (".claude.json", &["primaryApiKey"]),
    (".codex/auth.json", &[]),
    (".ssh/id_rsa", &[]),
    (".ssh/id_ecdsa", &[]),
    (".ssh/id_ed25519", &[]),
    (".aws/credentials", &[]),
    ("application_default_credentials.json", &[]),
    (".kube/config", &[]),
    (".docker/config.json", &["\"auth\""]),
    (".git-credentials", &[]),
    (".git/config", &["extraheader"]),
    (".git/config", &["https://", "@"]),
    (".netrc", &["password"]),
    (".pypirc", &["password"]),
    (".npmrc", &["_auth"]),
    ("npmrc", &["_auth"]),
    ("credentials.toml", &["token"]),
];

/// Fails if this real path is a login, or lies inside or above one.
pub fn refuse(real: &Path, env: &Environment) -> Result<()> {
    for (variable, place) in SHARED {
        let shared = env.directory(variable, place);
        if let Some(shared) = shared.and_then(|it| it.canonicalize().ok()) {
            let cause = format!(
                "it would show all of `{}`, with any login that is stored there",
                shared.display()
            );
            ensure!(!shared.starts_with(real), hinted(cause, FIX));
        }
    }
    let overlaps = |login: &PathBuf| login.starts_with(real) || real.starts_with(login);
    if let Some(login) = known(env).into_iter().find(overlaps) {
        let cause = format!("`{}` is private, and may hold a login", login.display());
        return Err(hinted(cause, FIX));
    }
    search(real)
}

/// The real paths of those that exist.
fn known(env: &Environment) -> Vec<PathBuf> {
    let mut places: Vec<_> = OF_THE_MACHINE.iter().map(PathBuf::from).collect();
    for (variable, place, logins) in BELOW {
        // A variable that moves a directory does not empty its usual place.
        let usual = env.path("HOME").map(|home| home.join(place));
        for directory in usual.into_iter().chain(env.path(variable)) {
            places.extend(logins.iter().map(|login| directory.join(login)));
        }
    }
    for list in VARIABLES.iter().filter_map(|name| env.path(name)) {
        places.extend(std::env::split_paths(&list));
    }
    places.extend(credential_paths(env));
    // A key may be kept elsewhere, with a link in its place.
    let entries = places.iter().flat_map(fs::read_dir).flatten().flatten();
    let linked: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path.is_symlink() && path.is_file())
        .collect();
    let all = places.iter().chain(&linked);
    all.filter_map(|path| path.canonicalize().ok()).collect()
}

/// Follows no link, since a guest could follow one only to what it is shown anyway.
fn search(top: &Path) -> Result<()> {
    let mut pending = vec![(top.to_owned(), top.metadata()?.file_type())];
    while let Some((path, kind)) = pending.pop() {
        let fault = if kind.is_dir() {
            match fs::read_dir(&path).and_then(|it| it.collect::<io::Result<Vec<_>>>()) {
                Ok(entries) => {
                    let typed = |it: fs::DirEntry| Some((it.path(), it.file_type().ok()?));
                    pending.extend(entries.into_iter().filter_map(typed));
                    continue;
                }
                Err(_) if path.join(".").exists() => "cannot be listed, and so may hold a login",
                Err(_) => continue,
            }
        } else if kind.is_fifo() {
            // A read-only mount does not keep a guest from writing to one.
            "is a pipe, which leads to a process of this machine"
        } else if kind.is_file() {
            match is_login(&path).map_err(|error| error.kind()) {
                Ok(true) => "holds a login",
                // What is out of this user's reach is out of a guest's too.
                Ok(false) | Err(ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                Err(_) => "cannot be read whole, and so may hold a login",
            }
        } else {
            continue;
        };
        return Err(hinted(format!("`{}` {fault}", path.display()), FIX));
    }
    Ok(())
}

fn is_login(file: &Path) -> io::Result<bool> {
    for (_, words) in ANYWHERE.iter().filter(|(end, _)| file.ends_with(end)) {
        // Packages often come with an `.npmrc` that only names a variable.
        let sets = |line: &str| !line.is_empty() && !line.contains("${");
        let content = text::decode_lossy(&files::read(file, MAX_LOGIN_BYTES)?);
        let mut lines = content.lines().map(str::trim);
        if lines.any(|line| sets(line) && words.iter().all(|word| line.contains(word))) {
            return Ok(true);
        }
    }
    Ok(false)
}
