//! What a drafting agent left, checked against the project before any of it is written anywhere.
//! The agent has one turn to mend it, so every problem is gathered, not only the first.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::case::{BuiltCase, CaseRecipe};
use super::documents::Document;
use super::project::Project;
use super::{Standard, header};
use doublecheck_core::types::Header;
use doublecheck_core::types::text::{count, one_line, printable};
use doublecheck_inspect::check::{json_document, parse_check};

const MAX_NAME_CHARS: usize = 60;
const MAX_HEADER_BYTES: usize = 8 << 10;
const MAX_BODY_BYTES: usize = 32 << 10;
const MAX_CASES: usize = 40;

/// What a drafting agent left.
#[derive(Default)]
pub struct DraftReply {
    /// Those that have no problem.
    pub drafts: Vec<Draft>,
    pub skipped: Vec<Skipped>,
    pub problems: Vec<String>,
}

/// A standard that was not made a check, and why.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skipped {
    pub standard: String,
    pub why: String,
}

/// A check that is ready to be written, with its cases.
pub struct Draft {
    pub name: String,
    pub markdown: String,
    pub cases: Vec<BuiltCase>,
    pub facts: DraftFacts,
}

/// What the host found out about a draft.
pub struct DraftFacts {
    pub header: Header,
    /// How many of the project's files a run would inspect.
    pub files: usize,
    pub cases: usize,
    pub basis: DraftBasis,
}

/// What a draft's cases are made of.
pub enum DraftBasis {
    /// So many of the project's files.
    Project { files: usize },
    /// So many cases are invented, since the project has no fitting code, as the drafter explains.
    Invented { cases: usize, why: String },
}

/// The lists are read item by item, so that one bad draft does not cost the others.
#[derive(Deserialize)]
struct Lists {
    #[serde(default)]
    drafts: Vec<Value>,
    #[serde(default)]
    skipped: Vec<Value>,
    #[serde(flatten)]
    unknown: serde_json::Map<String, Value>,
}

/// A check as the agent wrote it. The values that go into the header are judged by reading that back.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Proposal {
    name: String,
    description: String,
    #[serde(default)]
    severity: Value,
    #[serde(default)]
    paths: Value,
    #[serde(default)]
    exclude: Value,
    contains: Option<String>,
    /// The document that holds its standard.
    from: Option<String>,
    no_code_yet: Option<String>,
    body: String,
    cases: Vec<Value>,
}

/// Only letters and digits, so that a quote is known again whatever its punctuation and escapes.
pub fn letters(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Both are [`letters`].
pub fn repeats(text: &str, private: &[String]) -> bool {
    private.iter().any(|quote| text.contains(quote))
}

/// It becomes a file's name.
fn require_slug(name: &str) -> Result<()> {
    let fits = name.split('-').all(|part| {
        !part.is_empty()
            && part
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    });
    ensure!(
        fits && name.len() <= MAX_NAME_CHARS && name != "readme",
        "`{}` is not a kebab-case name of at most {MAX_NAME_CHARS} characters",
        one_line(name, 80)
    );
    Ok(())
}

/// What the drafts for one standard are held to.
pub struct DraftRules<'a> {
    pub standard: &'a Standard,
    pub project: &'a Project,
    /// The user's own words, as [`letters`].
    pub private: &'a [String],
}

impl DraftRules<'_> {
    pub fn read(&self, bytes: &[u8]) -> Result<DraftReply> {
        let lists: Lists =
            serde_json::from_value(json_document(bytes).map_err(|why| anyhow!("it {why}"))?)?;
        let most = self.standard.most;
        let mut reply = DraftReply::default();
        for key in lists.unknown.keys() {
            (reply.problems).push(format!(
                "unknown field `{key}`, expected `drafts` or `skipped`"
            ));
        }
        if lists.drafts.is_empty() && lists.skipped.is_empty() {
            (reply.problems).push("it holds no draft, and skips nothing".into());
        }
        if lists.drafts.len() > most {
            (reply.problems).push(format!("it holds more than {}", count(most, "draft")));
        }
        for item in lists.skipped {
            match serde_json::from_value(item) {
                Ok(skipped) => reply.skipped.push(skipped),
                Err(error) => reply.problems.push(format!("in `skipped`: {error}")),
            }
        }
        let mut names = HashSet::new();
        for item in lists.drafts.into_iter().take(most) {
            let (name, mut problems) = (name_of(&item), Vec::new());
            if !names.insert(name.clone()) {
                problems.push(anyhow!("another draft has its name"));
            }
            match self.draft(item, &mut problems) {
                Ok(draft) if problems.is_empty() => reply.drafts.push(draft),
                Ok(_) => {}
                Err(error) => problems.push(error),
            }
            let placed = |error| format!("in the draft `{name}`: {error:#}");
            reply.problems.extend(problems.into_iter().map(placed));
        }
        Ok(reply)
    }

    /// An error is a problem past which nothing more can be checked.
    fn draft(&self, item: Value, problems: &mut Vec<anyhow::Error>) -> Result<Draft> {
        let proposal: Proposal = serde_json::from_value(item)?;
        problems.extend(require_slug(&proposal.name).err());
        let markdown = self.markdown(&proposal)?;
        let (check, _) =
            parse_check(&proposal.name, &markdown).map_err(|fault| anyhow!("{}", fault.message))?;
        let header = check.header;

        let files = self.project.reach.files(&header)?;
        let excuse = (proposal.no_code_yet.as_deref()).filter(|why| !why.trim().is_empty());
        if excuse.is_some() {
            problems.extend(self.require_no_code(&header).err());
        }
        let cases = self.cases(&proposal, &header, excuse.is_some(), problems)?;
        for (pattern, advice) in self.project.reach.unmatched(&header)? {
            if excuse.is_none() || advice.is_some() {
                let advice = advice.map(|it| format!(" ({it})")).unwrap_or_default();
                problems.push(anyhow!(
                    "`{pattern}` in `paths` matches no file of the project{advice}"
                ));
            }
        }

        let own = [&proposal.name, &markdown].into_iter();
        let own = own.chain(cases.iter().map(|case| &case.written));
        ensure!(
            !repeats(
                &own.map(|text| letters(text)).collect::<String>(),
                self.private
            ),
            "it repeats words from a private conversation; put the standard in other words"
        );
        let invented = cases.iter().filter(|case| case.is_invented).count();
        let sources: HashSet<_> = cases.iter().flat_map(|case| &case.sources).collect();
        let basis = match excuse.filter(|_| invented > 0) {
            Some(why) => DraftBasis::Invented {
                cases: invented,
                why: one_line(why, 300),
            },
            None => DraftBasis::Project {
                files: sources.len(),
            },
        };
        Ok(Draft {
            name: proposal.name,
            markdown,
            facts: DraftFacts {
                header,
                files: files.len(),
                cases: cases.len(),
                basis,
            },
            cases,
        })
    }

    /// `contains` has no say, since an edit can bring its mark into a real file.
    fn require_no_code(&self, header: &Header) -> Result<()> {
        let files = self.project.reach.files(&Header {
            contains: None,
            ..header.clone()
        })?;
        match files.first() {
            Some(example) => bail!(
                "it has `no_code_yet`, but its `paths` cover {} of the project, such as `{example}`; base the cases on those, or narrow the `paths`",
                count(files.len(), "file")
            ),
            None => Ok(()),
        }
    }

    fn markdown(&self, proposal: &Proposal) -> Result<String> {
        let body = proposal.body.trim();
        ensure!(
            !body.is_empty() && body.len() <= MAX_BODY_BYTES,
            "the body is empty or over 32 KiB"
        );
        let contains = proposal.contains.as_deref().map(header::keep_edges);
        let description = one_line(&proposal.description, usize::MAX);
        let document = self.document(proposal)?;
        // One outside the project has a path of this machine, which is not to be committed.
        let mark = match document.filter(|it| !it.name.starts_with('/')) {
            Some(document) => format!("# drafted from {}", printable(&document.name)),
            None => self.standard.mark(),
        };
        let header = header::write(
            &mark,
            &[
                ("description", description.into()),
                ("severity", proposal.severity.clone()),
                ("paths", self.paths(proposal, document)?),
                ("exclude", proposal.exclude.clone()),
                ("contains", contains.into()),
            ],
        );
        ensure!(header.len() <= MAX_HEADER_BYTES, "the header is over 8 KiB");
        Ok(format!("{header}{body}\n"))
    }

    /// The document that holds its standard, if that is known.
    fn document(&self, proposal: &Proposal) -> Result<Option<&Document>> {
        let documents = &self.standard.documents;
        let Some(name) = proposal.from.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(documents.first().filter(|_| documents.len() == 1));
        };
        (documents.iter().find(|it| it.name == name))
            .map(Some)
            .with_context(|| format!("`from` is `{name}`, which is no given document"))
    }

    /// The draft's own, or else those of its document.
    fn paths(&self, proposal: &Proposal, document: Option<&Document>) -> Result<Value> {
        let documents = &self.standard.documents;
        if header::is_given(&proposal.paths) {
            return Ok(proposal.paths.clone());
        }
        ensure!(
            document.is_some() || documents.iter().all(|it| it.paths.is_empty()),
            "it needs `paths`, or `from` with the name of the document that holds its standard"
        );
        Ok(document.map(|it| it.paths.clone()).into())
    }

    fn cases(
        &self,
        proposal: &Proposal,
        header: &Header,
        may_invent: bool,
        problems: &mut Vec<anyhow::Error>,
    ) -> Result<Vec<BuiltCase>> {
        ensure!(
            proposal.cases.len() <= MAX_CASES,
            "it has more than {MAX_CASES} cases"
        );
        let (mut cases, mut trips) = (Vec::<BuiltCase>::new(), HashSet::new());
        for item in &proposal.cases {
            trips.insert(header::is_given(&item["flag"]));
            let build = || -> Result<BuiltCase> {
                let recipe = CaseRecipe::deserialize(item)?;
                require_slug(&recipe.name)?;
                let built = recipe.build(self.project, header, may_invent)?;
                for other in &cases {
                    ensure!(other.name != built.name, "another case has its name");
                    ensure!(
                        other.case.files != built.case.files,
                        "it has the very files of the case `{}`",
                        other.name
                    );
                }
                Ok(built)
            };
            match build().with_context(|| format!("in the case `{}`", name_of(item))) {
                Ok(built) => cases.push(built),
                Err(error) => problems.push(error),
            }
        }
        if trips.len() < 2 {
            problems.push(anyhow!(
                "it needs cases that should trip it and cases that should not"
            ));
        }
        Ok(cases)
    }
}

fn name_of(item: &Value) -> String {
    one_line(item["name"].as_str().unwrap_or_default(), 80)
}

#[cfg(fuzzing)]
pub fn is_slug(name: &str) -> bool {
    require_slug(name).is_ok()
}
