//! What a CODEOWNERS file says. GitHub and GitLab read the same lines differently.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::pattern::Pattern;

/// The most owners that are given for one path.
const MAX_OWNERS: usize = 50;

static HEADING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\^?\[(.*?)\](?:\[[\s0-9]*\])?(\s[@\w.\-/\s+]*)?"));
static ENTRY: LazyLock<Regex> = LazyLock::new(|| regex(r"^((?:\\.|\S)+)(.*)"));
/// A user, a team or group, or an email address.
static OWNER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:@\w[\w.\-]*(?:/[\w.\-]+)*|[\w.%+'\-]+@[\w\-]+(?:\.[\w\-]+)+)$"));
static ROLE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^@@(?:developer|maintainer|owner)s?$"));

fn regex(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Each section names owners by itself. GitHub's file is one section.
#[derive(Default)]
pub struct CodeOwners(Vec<Section>);

#[derive(Default)]
struct Section {
    entries: Vec<(Pattern, Arc<[String]>)>,
    excluded: Vec<Pattern>,
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Its pattern, and the rest.
fn split(line: &str) -> Option<(&str, &str)> {
    let (_, [pattern, rest]) = ENTRY.captures(line)?.extract();
    Some((pattern, rest))
}

/// Whether it has a line that only GitLab can read.
pub fn has_sections(text: &str) -> bool {
    lines(text).any(|line| HEADING.find(line).is_some_and(|it| it.len() == line.len()))
}

impl CodeOwners {
    /// A line with any fault is skipped.
    pub fn github(text: &str) -> Self {
        let entry = |(pattern, rest): (&str, &str)| {
            let words = rest.split_whitespace();
            let owners = words.take_while(|word| !word.starts_with('#'));
            let owners = owners.map(|word| OWNER.is_match(word).then(|| word.to_owned()));
            Some((Pattern::github(pattern)?, owners.collect::<Option<_>>()?))
        };
        Self(vec![Section {
            entries: lines(text).filter_map(split).filter_map(entry).collect(),
            excluded: Vec::new(),
        }])
    }

    /// Words that name no owner are passed over, and a `#` within a line starts no comment.
    pub fn gitlab(text: &str) -> Self {
        let owners_in = |text: &str| -> Arc<[String]> {
            let words = text.split(|it: char| it.is_whitespace() || ",;#()".contains(it));
            let owners = words.filter(|word| OWNER.is_match(word) || ROLE.is_match(word));
            owners.map(String::from).collect()
        };
        let (mut sections, mut places) = (vec![Section::default()], HashMap::new());
        let (mut current, mut defaults) = (0, owners_in(""));
        for line in lines(text) {
            if let Some(heading) = HEADING.captures(line) {
                current = *places.entry(heading[1].to_lowercase()).or_insert_with(|| {
                    sections.push(Section::default());
                    sections.len() - 1
                });
                defaults = owners_in(heading.get(2).map_or("", |it| it.as_str()));
            } else if let Some((pattern, rest)) = split(line) {
                let section = &mut sections[current];
                let owners = match rest {
                    "" => defaults.clone(),
                    _ => owners_in(rest),
                };
                match pattern.strip_prefix('!') {
                    Some(pattern) => section.excluded.extend(Pattern::gitlab(pattern)),
                    None => (section.entries).extend(Pattern::gitlab(pattern).zip(Some(owners))),
                }
            }
        }
        Self(sections)
    }

    /// `path` is from the top of the repository. One that ends in `/` stands for any file in that folder.
    pub fn of(&self, path: &str) -> Vec<String> {
        let path = Vec::from_iter(path.split('/').map(|name| Vec::from_iter(name.chars())));
        let sections = self.0.iter();
        let owners = sections
            .filter(|section| !section.excluded.iter().any(|it| it.matches(&path)))
            .filter_map(|section| section.entries.iter().rfind(|(it, _)| it.matches(&path)))
            .flat_map(|(_, owners)| owners.iter());
        let mut seen = HashSet::new();
        let owners = owners.filter(|owner| seen.insert(owner.to_lowercase()));
        owners.take(MAX_OWNERS).cloned().collect()
    }
}
