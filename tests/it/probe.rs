//! Looking at the sandbox from inside.

use doublecheck_testbed::{TestEnv, quote};

/// Shell functions for probes.
const FUNCTIONS: &str = r#"
# try LABEL COMMAND...: says whether the command worked.
try() { if "${@:2}" >/dev/null 2>&1; then echo "$1: yes"; else echo "$1: no"; fi; }
# status PATH [CURL_ARG...]: the HTTP status of a request to the broker.
status() { api "$@" -o /dev/null -w '%{http_code}\n'; }
# fetch URL, tunnel URL: the HTTP status of a request through the proxy, plain or with CONNECT.
fetch() { curl -s --noproxy '' -x "$http_proxy" -o /dev/null -w '%{http_code}\n' "$1"; }
tunnel() { curl -s --noproxy '' -p -x "$https_proxy" -o /dev/null -w '%{http_connect}\n' "$1"; }
"#;

/// Runs `script` as the agent of the check `errors`, and gives all that it printed.
#[track_caller]
pub fn probe(env: &TestEnv, flags: &[&str], script: &str) -> String {
    env.stand_in(&format!(
        "{FUNCTIONS}\npass \"Probed:\n$(eval {} 2>&1)\"",
        quote(script)
    ));
    env.run([&["check"], flags].concat()).expect_code(0);
    let report = env.last_run().report("errors");
    report
        .split_once("Probed:\n")
        .expect("the stand-in's report")
        .1
        .trim()
        .into()
}

/// A command that prints each match of `pattern` in any process's environment or arguments, or in
/// any file. It leaves out the host's installed programs, which predate every test's secret.
pub fn search_everything(pattern: &str) -> String {
    let grep = format!("grep -aohsE -D skip {}", quote(pattern));
    format!(
        "{{ env | {grep}; {grep} /proc/[0-9]*/{{environ,cmdline,mountinfo}}; \
         find / \\( -path /proc -o -path /sys -o -path /usr \\) -prune -o -type f -size -50M \
         -exec {grep} {{}} + ; }} 2>/dev/null | sort -u"
    )
}
