//! The rules for scripts. In the tables, `@` stands on each line that must be reported.

use doublecheck_testbed::TestEnv;

use super::{TRAP, expect_each};

#[track_caller]
fn expect_marked(code: &str, first_line: &str, scripts: &[&str]) {
    let case = |script: &&str| {
        let script = format!("{first_line}{script}\n");
        let marked = (1..)
            .zip(script.lines())
            .filter(|(_, it)| it.starts_with('@'));
        let want: Vec<_> = marked.map(|(line, _)| format!("{line} {code}")).collect();
        (script.replace("\n@", "\n"), want.join(", "))
    };
    expect_each("run.sh", &scripts.iter().map(case).collect::<Vec<_>>());
}

#[track_caller]
fn traps(scripts: &[&str]) {
    expect_marked("SHELL_ERREXIT_TRAP", "set -e\n", scripts);
}

/// Each line by itself, as what is substituted.
#[track_caller]
fn substituted(options: &str, may_fail: &str, never: &str) {
    let each = |mark, lines: &str| -> Vec<_> {
        let script = |line: &str| format!("{options}\n{mark}x=$( {} )", line.trim());
        lines.lines().map(script).collect()
    };
    let scripts = [each("@", may_fail), each("", never)].concat();
    traps(&scripts.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_script_is_known_by_its_extension_or_shebang() {
    let hit = "3 SHELL_ERREXIT_TRAP";
    let windows = format!("\u{feff}{}", TRAP.replace('\n', "\r\n"));
    for name in ["a.sh", "a.BASH", "a.zsh", "a.Ksh", "a", ".envrc"] {
        expect_each(name, &[(TRAP, hit), (&windows, hit)]);
    }
    expect_each("a.py", &[(TRAP, "")]);
    let shebangs = [
        ("#!/bin/sh -e", hit),
        ("#! /usr/bin/env -S A=b zsh -eu", hit),
        ("#!/bin/bash --norc -o errexit", hit),
        ("#!/usr/bin/env ksh -e", hit),
        ("#!/bin/bash --verbose", ""),
        ("#!/usr/bin/fish -e", ""),
        ("#!/opt/bash/python -e", ""),
        ("set -e", ""),
    ];
    expect_each(
        "a",
        &shebangs.map(|(line, want)| (format!("{line}\n\nx=$(grep a b)"), want)),
    );
}

#[test]
fn powershell_needs_a_mark_for_what_is_not_ascii() {
    let cases: [(&[u8], _); 4] = [
        ("a\n# é".as_bytes(), "1 PS1_NO_BOM"),
        ("\u{feff}é".as_bytes(), ""),
        (b"\xff\xfe\xe9\0", ""),
        (b"a", ""),
    ];
    expect_each("a.PS1", &cases);
    expect_each("a.psm1", &cases);
}

#[test]
fn a_recursive_grep_needs_a_path_that_cannot_vanish() {
    expect_marked(
        "SHELL_GREP_UNQUOTED_PATH",
        "#!/bin/sh\n",
        &[
            "@grep -r a $D\n@egrep -inR a ${D}/b\n@fgrep --recursive a $1\n@grep -r a src $D/b\n@grep a $D -r",
            "@grep -r -e a $D\n@grep -rf list $D\n@grep -rea $D\n@grep -r --regexp=a $D",
            "@grep -r -- -a $D\n@grep 2>err -r a $D\n@grep -r -A 2 a $D\n@grep -re'' $D",
            "@LC_ALL=C sudo -u me /bin/grep -r a $D\n@\\grep -r a $D $E",
            "@if grep -qr a $D; then\n@  a | grep -r a $D &\nfi\nf() {\n@local x=$(grep -r a $D)\n}",
            "@echo \"it's $(grep -r \"a\" $D)\"\n@echo `grep -r a $D`\n@cat <(grep -r a $D)",
            "@[[ -n $(grep -r a $D) ]]\n@((n = $(grep -rc a $D)))\n@echo ${x:-$(grep -r a $D)}",
            "@echo $((cd a && grep -r a $D) | b)",
            "@grep -r \\\n  a $D\ntrue && \\\n@  grep -r a $D",
            "x=$(\n  # grep, isn't it (é)\n  cat a \\\n  b |\n@  grep -r a $D\n)",
            "x=(\n  a # grep\n@  \"$(grep -r a $D)\"\n)\ny=`a \\\n@ \\`grep -r a $D\\``",
            "grep -r a \"$D\" \"$D\"/b '$D' \\$D ./$D ${D:?} ${D:-x} ${D:=x} ${!D} $(pwd) $@",
            "grep -r a src $MORE ${MORE} $1\ngrep -r $FLAGS $P src",
            "grep -r $P src\ngrep -r -e $P src\ngrep -r -m $N $P .\ngrep -r --exclude-dir $X a .",
            "grep a $D\ngrep -er $D\ngrep -e -r $D\ngrep -- -r $D\ngrep --color a $D\nrg -r a $D",
            "grep -r a . >$LOG\ngrep -$FLAGSr a $D\necho grep -r a $D\neval 'grep -r a $D'",
            "# grep -r a $D\necho '$(grep -r a $D)' \"\\$(grep -r a $D)\" $'\\'$(grep -r a $D)'",
            "cat <<E\ngrep -r a $D\n$(grep -r a $D)\nE",
        ],
    );
}

#[test]
fn options_follow_the_source() {
    traps(&[
        "set +e\nx=$(grep a b)\nset -uex\n@x=$(grep a b)\nset +o errexit\nx=$(grep a b)",
        "set +eu\nset -- -e\nset a -e\nx=$(grep a b)\nset -u -o errexit\n@x=$(grep a b)",
        "set -euo pipefail\n@x=$(grep a b | cat)\nset +o pipefail\nx=$(grep a b | cat)",
        "'set' +e\nx=$(grep a b)\n\"set\" -e\n@x=$(grep a b)\n\\shopt '-so' pipefail\n@x=$(grep a | b)",
        "(set +e)\nset +e | cat\ny=$(set +e)\n@x=$(grep a b)",
        "f() {\nx=$(grep a b)\n}\nset +e",
        "set +e\nf() {\n@x=$(grep a b)\n}\nset -e\nf || true",
        "f() {\nset +e\nx=$(grep a b)\n}\ng() {\n@x=$(grep a b)\n}\n@x=$(grep a b)",
    ]);
}

#[test]
fn only_the_last_substitution_of_plain_assignments_counts() {
    traps(&[
        "@x=\"a $(grep a b) c\"\n@x=`grep a b`\n@x+=(a $(grep a b))\n@x=$((1 + $(grep -c a b)))",
        "@x=${y:-$(grep a b)}\n@x[1]=$(grep a b) y=2\n@x=$(grep a b) 2>err\n@time x=$(grep a b)",
        "@x=$(date) y=$(grep a b)\nx=$(grep a b) y=$(date)\nx=$(grep a b)$(date)",
        "@x=$((cd a; grep a b) 2>&1)\n@x=$((a ')') | (grep a))\nx=$((grep a) | b)\nx=$(((1) + grep))",
        "x=$(grep a b) >$(c)\n>$(c) x=$(grep a b)\n@x=1 >$(grep a b)\nx=$(grep a b) < <(grep a b)",
        "x=$(grep a b) <<E\n$(c)\nE\n@x=$(grep a b) <<'E'\n$(c)\nE",
        "a=1 \\\n@  x=$(\n  grep a b\n)",
        "x='$(grep a b)'\nx=\"\\$(grep a b)\"\n@x=\"'$(grep \")\" b)'\"\neval 'x=$(grep a b)'",
        "x=$(grep a b) cmd\ndeclare x=$(grep a b)\ntypeset -r x=$(grep a b)\nx=$(<b)\nx=$()",
    ]);
}

#[test]
fn only_the_listed_commands_are_fragile() {
    substituted(
        "",
        "grep -c a b\n egrep a\n fgrep a\n rg a\n ag a\n diff a b\n cmp a b\n test -f a\n [ -f a ]
         [[ -f a ]]\n pgrep a\n which a\n command -v a\n command -pv a\n ls -l a\n ls -- -a
         A=b /bin/grep a\n sudo -u me -E grep a\n env -i -u B A=b grep a\n command grep a
         exec grep a\n time -p grep a\n nice -n 5 sudo env grep a\n \"$BIN/grep\" a",
        "find . -name a\n ls -la\n ls -w 80\n ls 2>err\n false\n cat a\n $GREP a\n sudo -u grep id
         command cat -v a\n git diff\n mygrep a\n grep --version",
    );
}

#[test]
fn a_failure_has_to_reach_the_end_of_the_substitution() {
    substituted(
        "",
        "a | grep a\n grep a && b\n a && grep a\n a || grep a\n a; grep a\n { grep a; }\n (grep a)
         grep a || b && cmp a\n set -e; grep a; b\n set -o pipefail; grep a | b",
        "grep a | b\n grep a || true\n grep a || echo 0\n grep a || exit 1\n grep a; b\n ! grep a
         ! a | grep a\n if a; then grep a; fi\n case a in (a) grep a;; esac\n grep a &
         for a in b; do grep a; done\n while grep a; do b; done\n echo $(grep a)",
    );
    substituted(
        "set -o pipefail",
        "grep a | b | c",
        "set +o pipefail; grep a | b",
    );
    substituted(
        "shopt -s inherit_errexit",
        "grep a; b\n (grep a; b); c",
        "grep a || true; b\n grep a && b; c\n { grep a; b; } || c\n set +e; grep a; b",
    );
}

#[test]
fn a_position_that_tests_or_loses_the_status_is_exempt() {
    traps(&[
        "if a; then\n@x=$(grep a b)\nelif x=$(grep a b); then :\nelse\n@x=$(grep a b)\nfi",
        "until x=$(grep a b); do\n@x=$(grep a b)\ndone\ncase a in\n@a) x=$(grep a b);;\nesac",
        "! x=$(grep a b)\nx=$(grep a b) &\nx=$(grep a b) && c\n@true && x=$(grep a b)",
        "echo $(x=$(grep a b); c)\ncat <(x=$(grep a b))",
        "{ x=$(grep a b); c; } || d\nfor a in b; do x=$(grep a b); done | c\n! (x=$(grep a b))",
        "id=$(pgrep sshd) | tee log\n@date | { id=$(pgrep sshd); }",
        "set -o pipefail\n@id=$(pgrep sshd) | tee log\nid=$(pgrep sshd) | tee log || true",
    ]);
}

#[test]
fn a_program_that_was_just_found_is_there() {
    traps(&[
        "if [ -n \"$P\" ] && which \"$P\" >/dev/null; then\nx=$(which $P)\n@x=$(which b)\nelse\n@x=$(which $P)\nfi\n@x=$(which $P)",
        "which a && x=$(which a)\n@if grep -q a b; then : >b; x=$(grep a b); fi",
        "@grep -q a b || x=$(grep a b)\n@if ! which a; then x=$(which a); fi",
        "@if which a || b; then x=$(which a); fi\n@until which a; do x=$(which a); done",
        "@if grep -q a b; then x=$(cat c | grep a); fi",
        "@if grep -q a <b; then x=$(cat c | grep a); fi",
    ]);
}

#[test]
fn bash_that_the_parser_stumbles_on_is_still_read() {
    let valid = [
        "while a; (case $b in 1) exit 0;; *) exit 1;; esac)\ndo :; done",
        "(case $b in 1) c;; esac | sort)",
        "case $a in\nif|do) b;;\ncase) c;;\nesac",
        "y=$(case $a in b|c) echo 1;; *) echo 2;; esac)",
        "y=\"$(case $a in b) echo 1;; esac)\"",
        "y=$(\n   # it's odd\n   date\n)",
        "y=$(cat <<E\n1) it's \"odd\nE\n)",
        "select a in b c; do break; done",
        "for ((;;)); do break; done\nfor ((i = 0;; i++)); do break; done",
        "for a do :; done\na | b | c\nd >e\na=1 b=2",
        "[[ $a =~ ^(b|c)+$ ]] && ((a = (1 << 2) * ( (3) )))",
    ];
    let scripts = valid.map(|script| format!("{script}\n@x=$(grep a b)"));
    traps(&scripts.each_ref().map(String::as_str));
    traps(&[
        "@( (x=$(grep a b)) )",
        "@x=$(grep a b)\nexec python3 - \"$0\"\ndef main(): print('a)",
        "@x=$(grep a b)\nexit 0\n) payload (",
    ]);
}

#[test]
fn what_does_not_parse_is_reported_at_its_line() {
    expect_marked(
        "SHELL_UNPARSED",
        "#!/bin/sh\n",
        &[
            "a\n@fi\nb",
            "a\n@echo 'b\nc",
            "if a; then\n@b",
            "a\n@x=`if`\nb",
            "@for f (*.c) echo $f",
        ],
    );
    let partly = "set -e\ny=$(fi)\nx=$(grep a b)";
    expect_each(
        "a.sh",
        &[(partly, "2 SHELL_UNPARSED, 3 SHELL_ERREXIT_TRAP")],
    );
    // The number does not fit the parser's descriptors.
    expect_each("a.sh", &[("echo 99999999999>a", "")]);
}

#[test]
fn the_advice_for_a_grep_path_keeps_a_list_working() {
    let env = TestEnv::new();
    let script = "DIRS=$1\ngrep -rl needle $DIRS\n";
    env.write("a/x", "needle")
        .write("b/y", "needle")
        .write("run.sh", script);
    let said = env.run(["lint"]).expect_code(1).stdout.clone();
    let advice = said.split("write `").nth(1).unwrap().split('`').next();
    env.write("run.sh", script.replace("$DIRS", advice.unwrap()));
    env.run(["lint"]).expect_code(0);
    let bash = |list: &str| {
        let mut bash = env.program("bash");
        bash.args(["run.sh", list]);
        env.start(bash).wait()
    };
    assert_eq!(bash("a b").expect_code(0).stdout, "a/x\nb/y\n");
    assert_eq!(bash("").expect_code(1).stdout, "");
}
