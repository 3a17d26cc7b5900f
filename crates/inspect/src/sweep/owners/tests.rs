use globset::GlobBuilder;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

#[test]
fn each_forge_has_its_own_patterns() {
    // The pattern, a path, and whether it matches on GitHub and on GitLab.
    for (pattern, path, github, gitlab) in [
        ("*", "a/.b", true, true),
        ("*.js", "a/b.js", true, true),
        ("*.JS", "a/b.js", false, false),
        ("/*", "a/b", false, false),
        ("/", "a/b", false, true),
        ("lib/", "a/lib/b/c", true, true),
        ("lib/", "a/lib", false, false),
        ("lib", "a/lib", true, true),
        ("lib", "a/lib/b", true, false),
        ("/lib/", "a/lib/b", false, false),
        ("lib/*", "lib/a", true, true),
        ("lib/*", "lib/a/b", false, false),
        ("lib/a", "x/lib/a", false, true),
        ("/lib/**", "lib/a/b", true, false),
        ("/lib/**", "lib", false, false),
        ("**/lib", "a/lib/b", true, false),
        ("/a/**/b", "a/b", true, true),
        ("/a?c", "a/c", false, false),
        ("/a?c", "aéc", true, true),
        ("/[a-c]x", "bx", false, true),
        ("/[!a-c]x", "bx", false, false),
        (r"/\[id\]/", "[id]/a", true, true),
        ("/{a,b}", "a", false, false),
        (r"a\ b/", "a b/c", true, true),
        (r"\#a", "#a", false, true),
        ("/lib/", "lib/", true, true),
        ("*.js", "lib/", false, false),
    ] {
        let line = format!("{pattern} @a");
        let owned =
            [CodeOwners::github, CodeOwners::gitlab].map(|it| !it(&line).of(path).is_empty());
        assert_eq!(owned, [github, gitlab], "{pattern} on {path}");
    }
}

#[test]
fn on_github_the_last_sound_line_wins_even_with_no_owner() {
    let owners = CodeOwners::github(
        "* @all\n/a/ @acme/a a@example.com # not @b\n/a/free\n/a/bad @c nobody\n!/a/not @d\n",
    );
    for (path, expected) in [
        ("x", "@all"),
        ("a/x", "@acme/a a@example.com"),
        ("a/free/x", ""),
        ("a/bad", "@acme/a a@example.com"),
        ("a/not", "@acme/a a@example.com"),
    ] {
        assert_eq!(owners.of(path).join(" "), expected, "{path}");
    }
}

#[test]
fn on_gitlab_each_section_names_owners() {
    let text = "* @all\n!*.lock\n/a.lock @late\n\
                [Web site][2] @web @all\n/web/\n/web/pay/ @pay nobody # @also\n\
                ^[Data] @@maintainer\n*.sql\n[Unclosed\n*.csv\n\
                [WEB SITE]\n/web/free/\n";
    let owners = CodeOwners::gitlab(text);
    for (path, expected) in [
        ("a.lock", ""),
        ("web/a.lock", "@web @all"),
        ("web/a.sql", "@all @web @@maintainer"),
        ("web/pay/a", "@all @pay @also"),
        ("web/free/a", "@all"),
        ("a.csv", "@all @@maintainer"),
    ] {
        assert_eq!(owners.of(path).join(" "), expected, "{path}");
    }
    assert!(rules::has_sections(text) && !rules::has_sections("[Mm]akefile @a"));
}

#[test]
fn a_path_has_at_most_fifty_owners() {
    let names = String::from_iter((0..60).map(|n| format!(" @u{n}")));
    assert_eq!(CodeOwners::github(&format!("*{names}")).of("a").len(), 50);
}

#[test]
fn only_a_urls_host_names_its_forge() {
    for (url, host) in [
        ("https://me:pass@gitlab.example/github/a", "gitlab.example"),
        ("git@github.example:gitlab/a", "github.example"),
        ("file:///srv/gitlab/a", ""),
        ("/srv/gitlab/a", ""),
    ] {
        assert_eq!(host_of(url), host);
    }
}

const PATTERN: &str = r"/?(\*\*/)?(a|b|\*|a\*|\*b|\?)(/(\*\*/)?(a|b|\*|\*a\*|a\?)){0,2}/?";
const PATH: &str = "[ab]{1,2}(/[ab]{1,2}){0,3}";

fn glob(pattern: &str, path: &str) -> bool {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    glob.unwrap().compile_matcher().is_match(path)
}

/// As globs that another implementation matches.
fn matches(pattern: &str, path: &str, is_gitlab: bool) -> bool {
    let is_anchored = match is_gitlab {
        true => pattern.starts_with('/'),
        false => pattern.trim_end_matches('/').contains('/'),
    };
    let start = if is_anchored { "" } else { "**/" };
    let whole = format!("{start}{}", pattern.trim_matches('/'));
    let ends_in_star = pattern.rsplit('/').next() == Some("*");
    let is_folder = pattern.ends_with('/');
    !is_folder && glob(&whole, path)
        || (is_folder || !is_gitlab && !ends_in_star) && glob(&format!("{whole}/**"), path)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_last_match_wins_however_the_file_was_saved(
        entries in vec((PATTERN, any::<bool>()), 1..5),
        path in PATH,
        start in "(\u{feff})?",
        gap in "[ \t]{1,2}",
        end in " ?(\r?\n){1,2}(# \\* @no\n)?",
    ) {
        let owner = |at: usize| entries[at].1.then(|| format!("@u{at}"));
        let line = |at: usize| format!("{}{gap}{}{end}", entries[at].0, owner(at).unwrap_or_default());
        let text = decode_lossy((start + &String::from_iter((0..entries.len()).map(line))).as_bytes());
        for (owners, is_gitlab) in [(CodeOwners::github(&text), false), (CodeOwners::gitlab(&text), true)] {
            let last = entries.iter().rposition(|(pattern, _)| matches(pattern, &path, is_gitlab));
            prop_assert_eq!(owners.of(&path), Vec::from_iter(last.and_then(owner)));
        }
    }

    #[test]
    fn any_text_gives_only_owners_that_it_names(text in r"([\[\]\\!^*/#é a\n-]|@a|\*\*){0,30}", path in "[aé/]{0,6}") {
        for owners in [CodeOwners::github(&text), CodeOwners::gitlab(&text)] {
            prop_assert!(owners.of(&path).iter().all(|it| it.contains('@') && text.contains(it)));
        }
    }
}
