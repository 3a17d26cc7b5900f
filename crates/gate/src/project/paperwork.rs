//! The files that no test is about: docs, licences, and the settings of git, editors and CI.

use doublecheck_core::types::code_lines::Syntax;

const FOLDERS: &str = "docs doc documentation .github .gitlab .circleci .buildkite .woodpecker \
    .gitea .forgejo .vscode .idea .devcontainer licenses";
const EXTENSIONS: &str = "md markdown rst adoc asciidoc png jpg jpeg gif svg webp ico pdf";
/// What else those folders hold that is no code.
const EXTENSIONS_IN_FOLDERS: &str = "txt mdx html css json xml yml yaml toml tex drawio puml";
/// With no extension, `.txt`, or an ending such as `-MIT`.
const NOTICES: &str = "license licence unlicense copying copyright notice patents readme changelog \
    changes history news authors contributors contributing maintainers codeowners notes todo \
    install usage manual guide faq credits thanks roadmap security release llms";
const SETTINGS: &str = ".gitignore .gitattributes .gitkeep .mailmap .git-blame-ignore-revs \
    .editorconfig .dockerignore .gitlab-ci.yml .travis.yml .drone.yml .cirrus.yml .woodpecker.yml \
    appveyor.yml .appveyor.yml azure-pipelines.yml bitbucket-pipelines.yml jenkinsfile codecov.yml \
    .codecov.yml renovate.json .pre-commit-config.yaml .readthedocs.yaml .readthedocs.yml \
    mkdocs.yml citation.cff";
/// A `.txt` file with one of these in its name is read by a program.
const INPUTS: &str = "requirements constraints cmake conanfile runtime version packages robots";

fn lists(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// Whether it lies in a top folder of docs or CI. Code there is still code, but needs no test.
pub fn is_in_its_folder(path: &str) -> bool {
    (path.split_once('/')).is_some_and(|(top, _)| lists(FOLDERS, &top.to_ascii_lowercase()))
}

/// Whether it is only read by people, unlike the settings of CI or a page's markup.
pub fn is_prose(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, it)| it);
    is_paperwork(path)
        && !lists(SETTINGS, &name)
        && (extension == "txt" || !lists(EXTENSIONS_IN_FOLDERS, extension))
}

pub(super) fn is_paperwork(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    let (folders, name) = lower.rsplit_once('/').unwrap_or(("", &lower));
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if extension == "txt" && INPUTS.split(' ').any(|it| name.contains(it)) {
        return false;
    }
    // A script such as `bin/history` has a notice's name, but not its capitals.
    let is_plain = extension == "txt" || extension.is_empty() && !path.ends_with(name);
    let is_licence = path.ends_with(&name.to_ascii_uppercase()) && Syntax::of(name).is_none();
    lists(EXTENSIONS, extension)
        || lists(SETTINGS, name)
        || (is_plain || is_licence) && stem.split(['-', '_']).next().is_some_and(|it| lists(NOTICES, it))
        || is_in_its_folder(path) && lists(EXTENSIONS_IN_FOLDERS, extension)
        // Any other text file may be the code's data.
        || extension == "txt" && folders.split('/').any(|it| it == "docs")
}
