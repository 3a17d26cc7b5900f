//! `doublecheck catalog`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::args::Format;
use super::{print, print_json, say, warn};
use doublecheck_core::types::text::{count, one_line, printable};
use doublecheck_core::types::{Environment, Exit, hinted};
use doublecheck_learn::mine::{self, Catalog, ObservationKind, Preference};

const QUOTES_SHOWN: usize = 3;

#[derive(Args)]
pub struct CatalogDir {
    /// The directory that holds the mined preferences [default: ~/.doublecheck/catalog]
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
}

impl CatalogDir {
    pub fn open(&self, env: &Environment) -> Result<Catalog> {
        let root = self.catalog.clone().or(env
            .path("HOME")
            .map(|home| home.join(".doublecheck/catalog")));
        Ok(Catalog {
            root: std::path::absolute(
                root.ok_or_else(|| hinted("HOME is not set", "name the catalog with `--catalog`"))?,
            )?,
        })
    }

    /// All that has been mined, the best supported first. Only the default catalog may be missing.
    pub fn preferences(&self, env: &Environment) -> Result<Vec<Preference>> {
        if let Some(missing) = self.catalog.as_ref().filter(|named| !named.is_dir()) {
            return Err(hinted(
                format!("there is no catalog at `{}`", missing.display()),
                "`doublecheck mine` makes one",
            ));
        }
        let mut warnings = Vec::new();
        let preferences = mine::preferences(&self.open(env)?, &mut warnings);
        warnings.iter().for_each(|warning| warn(warning));
        preferences
    }
}

#[derive(Args)]
pub struct CatalogArgs {
    /// Show only preferences in which all these words occur
    #[arg(value_name = "WORD")]
    query: Vec<String>,
    #[command(flatten)]
    catalog: CatalogDir,
    /// Show only preferences of this kind
    #[arg(long, value_enum)]
    kind: Option<ObservationKind>,
    /// Show only the N preferences with the most evidence
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(args: CatalogArgs, env: &Environment) -> Result<Exit> {
    let mut preferences = args.catalog.preferences(env)?;
    if preferences.is_empty() {
        // Reading the preferences has already warned of any damaged entry.
        let mined = args.catalog.open(env)?.entries(&mut Vec::new())?.len();
        say(&match mined {
            0 => "the catalog is empty; run `doublecheck mine` to fill it".into(),
            _ => format!(
                "no lasting preference was found in the {} mined so far; to draft a check from a \
                 standard of your own, run `doublecheck draft --from FILE`",
                count(mined, "conversation")
            ),
        });
    }
    preferences.retain(|preference| {
        preference.matches(&args.query)
            && args.kind.is_none_or(|kind| preference.kind == Some(kind))
    });
    preferences.truncate(args.limit.map_or(usize::MAX, Into::into));
    match args.format {
        Format::Json => print_json(&preferences)?,
        Format::Text => print(
            preferences
                .iter()
                .map(render)
                .collect::<Vec<_>>()
                .join("\n")
                .as_bytes(),
        )?,
    }
    Ok(Exit::Success)
}

fn render(preference: &Preference) -> String {
    let kind = preference
        .kind
        .map(|kind| format!("{kind}, "))
        .unwrap_or_default();
    let head = format!(
        "{} ({kind}{})",
        preference.name,
        count(preference.conversations, "conversation")
    );
    let quotes = preference.observations.iter().filter_map(|seen| {
        Some(format!(
            "  “{}” ({})",
            one_line(seen.quotes.first()?, 160),
            seen.session
        ))
    });
    let statement =
        (!preference.statement.is_empty()).then(|| format!("  {}", preference.statement));
    [head]
        .into_iter()
        .chain(statement)
        .chain(quotes.take(QUOTES_SHOWN))
        .map(|line| format!("{}\n", printable(&line)))
        .collect()
}
