//! What `scripts/package` builds.

use std::fs;
use std::path::Path;

use doublecheck_testbed::{TestEnv, json};

use crate::inspector::{finding, finds};
use crate::workflow::{REPOSITORY, bash, copy_from_repository};

/// Has `binary` check a copy of `fixtures/planted` with the real claude, as an ordinary user.
pub fn expect_it_checks_the_fixture(binary: &Path) {
    let env = TestEnv::new().unprivileged();
    let installed = env.root().join("bin/doublecheck");
    fs::copy(binary, &installed).unwrap();
    copy_from_repository(&["fixtures/planted"], env.root());
    bash(&env, "cp -R ../fixtures/planted/{.agents,src} .").expect_code(0);
    finds(
        &env,
        json!([finding("src/config.js", "env.DATABASE_URL ||")]),
    );
    bash(
        &env,
        "test $UID != 0 || exit 9; doublecheck check --fail-on high",
    )
    .expect_code(1);
    let check = env.last_run().check("no-silent-fallbacks");
    assert_eq!(
        [&check["findings"][0]["line"], &check["coverage"]["seen"]],
        [3, 2]
    );
}

#[test]
fn the_deb_and_the_tarball_hold_a_working_program_and_its_manual() {
    let env = TestEnv::new();
    env.set("DOUBLECHECK_BIN", env.binary())
        .set("REPOSITORY", REPOSITORY);
    let unpack = r#""$REPOSITORY/scripts/package" dist >&2
        dpkg-deb --extract dist/*.deb deb
        mkdir tar && tar -xzf dist/doublecheck-*-linux-"$(uname -m)".tar.gz --strip-components 1 -C tar
        cmp deb/usr/bin/doublecheck tar/bin/doublecheck
        ls -A dist | wc -l
        dpkg-deb --field dist/*.deb Version Depends"#;
    let fields = bash(&env, unpack).expect_code(0).stdout;
    assert!(
        fields.starts_with(concat!("2\nVersion: ", env!("CARGO_PKG_VERSION"))),
        "{fields}"
    );
    for needed in [
        "libc6 (>= ",
        "bubblewrap",
        "git",
        "ripgrep",
        "ca-certificates",
    ] {
        assert!(fields.contains(needed), "{fields}");
    }
    for prefix in ["deb/usr/share", "tar/share"] {
        for file in [
            "man/man1/doublecheck.1.gz",
            "man/man1/doublecheck-check.1.gz",
            "bash-completion/completions/doublecheck",
            "fish/vendor_completions.d/doublecheck.fish",
            "doc/doublecheck/LICENSE-MIT",
            "doc/doublecheck/LICENSE-APACHE",
            "doc/doublecheck/examples/github.yml",
            "doc/doublecheck/fixtures/shop/src/orders.js",
            "doublecheck/SKILL.md",
        ] {
            let size = env
                .path(prefix)
                .join(file)
                .metadata()
                .map(|file| file.len());
            assert!(size.is_ok_and(|size| size > 100), "{prefix}/{file}");
        }
    }
    expect_it_checks_the_fixture(&env.path("deb/usr/bin/doublecheck"));

    env.set("DOUBLECHECK_BIN", "/bin/true");
    bash(&env, r#""$REPOSITORY/scripts/package" other"#)
        .expect_code(2)
        .expect_stderr("is not a doublecheck");
}
