//! `--save`: turns a plant that was missed into a case, which `eval` then runs for a fraction of the price.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

use super::plant::Plant;
use super::{CheckPlants, PlantedPlan};
use crate::eval::case::{self, CaseFile, CasePlace, MAX_CASE_BYTES};
use crate::eval::place::nearest_quote;
use doublecheck_core::types::redact::{MARK, redact};
use doublecheck_core::workspace::{STATE_DIR, files};
use doublecheck_runtime::sandbox::Secrets;

/// Where code can hold a secret: in a literal that is given to a telling name, in a URL, or as a long
/// word. `redact` on a whole file would also take `token = next()` for one, and break the code.
static MAY_BE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let named = r#"((?i-u:password|passwd|pwd|secret|token|(?:api|access|private|secret)[_-]?key)["']?[ \t]*(?::=|=>|[=:])[ \t]*["'])([^"'\s]{6,})(["'])"#;
    let bare = r#"[A-Za-z][A-Za-z0-9+.-]*://[^\s"'`]+|[A-Za-z0-9_.-]{20,}"#;
    Regex::new(&format!("{named}|{bare}")).expect("a valid pattern")
});

/// Gives the case's file. One that is there already stays as it is.
pub fn as_case(planted: &PlantedPlan, check: &CheckPlants, plant: &Plant) -> Result<PathBuf> {
    let (plan, env) = (planted.plan(), &planted.resources.env);
    let (subject, file) = (&plan.subject, &plan.checks[check.index].file);
    let (root, folder) = (
        &subject.target.root,
        subject.target.resolve(&case::folder_of(file))?,
    );
    ensure!(
        folder.starts_with(subject.target.top()) || !planted.request.checks_dirs.is_empty(),
        "its check is from your own `checks_dirs`, and a case would put this project's code there"
    );
    // A case is in no repository, so its sandbox would hide such a file even if git tracks it here.
    let secrets = Secrets::new(root, &[], &[], &root.join(STATE_DIR), env)?;
    let mut case = CaseFile {
        version: 1,
        why: format!(
            "{} (Model-labelled, from {}.)",
            plant.verdict.reason, plant.id
        ),
        ignore_others: true,
        ..CaseFile::default()
    };
    let mut add = |path: &str, text: &str, original: &str| {
        ensure!(
            !secrets.hides(path, false) && !text.contains("PRIVATE KEY-----"),
            "`{path}` may hold a secret"
        );
        let inside = path.strip_prefix(&file.folder);
        let inside =
            inside.with_context(|| format!("it needs `{path}`, outside the check's folder"))?;
        let text = without_secrets(text, original);
        case.files.insert(inside.into(), text.clone());
        Ok((inside.to_owned(), text))
    };
    for path in &plant.verdict.needs {
        let text = subject.text(path).ok();
        let text =
            text.with_context(|| format!("it needs `{path}`, which is gone or is not text"))?;
        add(path, &text, &text)?;
    }
    let text = files::as_source(plant.text.as_bytes()).context("its file is not text")?;
    let (path, text) = add(&plant.path, &text, &plant.original)?;
    let span = plant.span();
    let lines = text
        .lines()
        .zip(1..)
        .filter(|(_, number)| span.contains(number));
    let quote = Vec::from_iter(lines.map(|(line, _)| line))
        .join("\n")
        .trim()
        .to_owned();
    case.flag = vec![CasePlace {
        line: nearest_quote(&text, &quote, *span.start()).map(|lines| *lines.start()),
        quote: Some(quote),
        path,
    }];
    case.validate()?;
    let toml = case.to_toml();
    ensure!(
        toml.len() as u64 <= MAX_CASE_BYTES,
        "its files are larger than a case's limit of 1 MiB"
    );
    let saved = folder.join(format!("{}.toml", plant.id));
    files::write_new(&saved, toml.as_bytes())?;
    Ok(saved)
}

/// A secret that the planter made up stays, since it may be the very fault.
fn without_secrets(text: &str, original: &str) -> String {
    let hide = |found: &Captures| match found.get(2) {
        Some(value) if original.contains(value.as_str()) => {
            format!("{}{MARK}{}", &found[1], &found[3])
        }
        None if original.contains(&found[0]) => redact(&found[0]),
        _ => found[0].to_owned(),
    };
    MAY_BE_SECRET.replace_all(text, hide).into_owned()
}
