//! What `cargo install --git` and `cargo package` made, in `scripts/lib/from-source.sh`.

use std::path::PathBuf;

use doublecheck_testbed::TestEnv;

use crate::install::expect_it_checks_the_fixture;
use crate::workflow::bash;

fn made() -> PathBuf {
    std::env::var_os("FROM_SOURCE")
        .expect("run `scripts/test --tier from_source`")
        .into()
}

#[test]
fn an_install_from_git_checks_the_fixture() {
    expect_it_checks_the_fixture(&made().join("bin/doublecheck"));
}

#[test]
fn both_crates_hold_their_source_and_licences() {
    let env = TestEnv::new();
    env.set("MADE", made());
    for name in ["doublecheck", "doublecheck-guest"] {
        let list = format!(r#"tar -tzf "$MADE"/{name}-[0-9]*.crate"#);
        let files = bash(&env, &list).expect_code(0).stdout;
        for file in ["/src/main.rs", "/LICENSE-MIT", "/LICENSE-APACHE"] {
            assert!(files.contains(file), "{files}");
        }
    }
}
