//! Claude through stand-ins of Bedrock, Vertex and Foundry.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use doublecheck_testbed::{
    ANTHROPIC_KEY, Agent, AwsKeys, CLOUD_SECRET, CloudCall, Clouds, Reply, Response, TestEnv,
    Value, chunk_frame, exception_frame, json,
};

use crate::credentials::write_claude_settings;
use crate::probe::{probe, search_everything};

const BEDROCK: &str = "CLAUDE_CODE_USE_BEDROCK=1";
const MANTLE: &str = "CLAUDE_CODE_USE_MANTLE=1";
const VERTEX: &str = "CLAUDE_CODE_USE_VERTEX=1 ANTHROPIC_VERTEX_PROJECT_ID=ours";
const FOUNDRY: &str = "CLAUDE_CODE_USE_FOUNDRY=1";
const ARN: &str = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1";
const ROLE: &str = "arn:aws:iam::123456789012:role";
const HELLO: &str = r#"api /v1/messages -d "$(message hello)""#;

/// What a row of a table does beside setting variables.
type Arrange = fn(&TestEnv, &Clouds);

/// In `variables`, `SECRET` stands for one that the stand-ins accept, and `~` for the home folder.
fn world(variables: &str, arrange: Arrange) -> (TestEnv, Clouds) {
    let env = TestEnv::sample();
    let clouds = Clouds::start(&env);
    let home = env.home().display().to_string();
    for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
        env.set(
            name,
            value.replace("SECRET", CLOUD_SECRET).replace('~', &home),
        );
    }
    arrange(&env, &clouds);
    (env, clouds)
}

fn nothing(_: &TestEnv, _: &Clouds) {}

fn session_keys(env: &TestEnv, _: &Clouds) {
    AwsKeys::new("ASIASESSION").set(env);
}

fn service_account(env: &TestEnv, clouds: &Clouds) {
    at_home(env, "key.json", clouds.google_service_account());
    env.set(
        "GOOGLE_APPLICATION_CREDENTIALS",
        env.home().join("key.json"),
    );
}

fn gcloud_login(env: &TestEnv, clouds: &Clouds) {
    let path = ".config/gcloud/application_default_credentials.json";
    at_home(env, path, format!("\u{feff}{:#}", clouds.google_user()));
}

fn az_login(env: &TestEnv, _: &Clouds) {
    let token = json!({"accessToken": CLOUD_SECRET, "expires_on": 4_070_908_800_u64});
    let script = format!(
        "#!/bin/sh\ncase $* in *'get-access-token '*' https://cognitiveservices.azure.com') echo '{token}';; esac"
    );
    env.write_program(env.root().join("bin/az"), &script);
}

fn gateway(env: &TestEnv, clouds: &Clouds) {
    clouds.use_gateway(env);
}

fn at_home(env: &TestEnv, path: &str, content: impl ToString) {
    env.write(env.home().join(path), content.to_string());
}

/// The parts of a call that decide where it goes, who pays and what answers.
fn route(call: &CloudCall) -> Value {
    let decides = |name: &str| {
        ["x-api-key", "anthropic-version", "x-amz-security-token"].contains(&name)
            || name.starts_with("x-amzn-")
            || name.starts_with("x-goog-")
    };
    let headers = call.http.headers.keys().map(|name| name.as_str());
    let headers: BTreeSet<_> = headers
        .filter(|name| decides(name))
        .map(|name| (name, call.http.header(name)))
        .collect();
    json!({"path": call.http.path, "model": call.model, "credential": call.credential, "headers": headers})
}

/// All that a cloud could fail to know: a call's headers, fields and betas.
fn features(call: &CloudCall) -> BTreeSet<String> {
    let body = call.http.json();
    let headers = call
        .http
        .headers
        .keys()
        .map(|name| format!("header {name}"));
    let fields = body
        .as_object()
        .unwrap()
        .keys()
        .map(|key| format!("field {key}"));
    let betas = call
        .http
        .header("anthropic-beta")
        .into_iter()
        .flat_map(|list| list.split(','));
    let body_betas = body["anthropic_beta"].as_array().into_iter().flatten();
    (headers.chain(fields))
        .chain(betas.map(|beta| format!("beta {beta}")))
        .chain(body_betas.map(|beta| format!("body's beta {beta}")))
        .collect()
}

/// Runs bare claude and then a check in each set-up. A row is the model, the variables, what else is
/// arranged, and a part of the route that shows that the row tests what it means to.
fn agrees_with_bare_claude(cloud: &str, rows: &[(&str, &str, Arrange, &str)]) {
    for (model, variables, arrange, expected) in rows {
        let (env, clouds) = world(&format!("{cloud} {variables}"), *arrange);
        env.model.script(|_| Reply::say("Hello."));
        let mut claude = env.program("claude");
        claude.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        claude.args(["-p", "Hello.", "--tools=Read", "--model", model]);
        env.start(claude).wait().expect_code(0);
        let before = clouds.calls();
        // Before it, claude tries which models it may call.
        let bare = before
            .iter()
            .find(|call| call.http.json()["tools"].is_array());
        let bare = bare.expect("bare claude's call");
        assert!(
            route(bare).to_string().contains(expected),
            "{:#}",
            route(bare)
        );

        env.model.run_commands(env.clean_inspection());
        env.check_with(Agent::Claude, &["--model", model])
            .expect_code(0);
        env.last_run().expect_status("errors", "clean");
        let ours = &clouds.calls()[before.len()..];
        assert_eq!(ours.len(), 3, "{variables}");
        for call in ours {
            assert_eq!(route(call), route(bare), "{variables}");
            assert_eq!(
                &features(call) - &features(bare),
                BTreeSet::new(),
                "{variables}"
            );
        }
        assert_eq!(clouds.refusals(), [""; 0], "{variables}");
        assert!(
            env.model.http_requests().is_empty(),
            "a call went to Anthropic"
        );
    }
}

#[test]
fn bedrock_is_called_as_bare_claude_calls_it() {
    let profile: Arrange = |env, clouds| {
        session_keys(env, clouds);
        let keys = AwsKeys::new("AKIAWORK").ini();
        at_home(env, ".aws/credentials", format!("[work]\n{keys}"));
        at_home(env, ".aws/config", "[profile work]\nregion = eu-west-1\n");
    };
    let listed: Arrange = |env, clouds| {
        session_keys(env, clouds);
        let haiku = "jp.anthropic.claude-haiku-4-5-20251001-v1:0";
        clouds.list_profiles(&["apac.anthropic.claude-opus-5-6", haiku]);
    };
    let key = "AWS_BEARER_TOKEN_BEDROCK=SECRET ANTHROPIC_BEDROCK_SERVICE_TIER=flex";
    let skip = "CLAUDE_CODE_SKIP_BEDROCK_AUTH=1 ANTHROPIC_AUTH_TOKEN=for-the-gateway";
    agrees_with_bare_claude(
        BEDROCK,
        &[
            (
                "haiku",
                "AWS_REGION=ap-northeast-1",
                listed,
                "/jp.anthropic.claude-haiku-4-5",
            ),
            (
                "sonnet",
                "AWS_PROFILE=work",
                profile,
                "AKIAWORK eu-west-1 bedrock",
            ),
            (
                "opus",
                "AWS_REGION=ap-south-1",
                listed,
                "/apac.anthropic.claude-opus-5-6/",
            ),
            (ARN, "", session_keys, "profile%2Fa1"),
            ("opus", key, session_keys, "flex"),
            ("haiku", skip, gateway, "for-the-gateway"),
        ],
    );
}

#[test]
fn mantle_is_called_as_bare_claude_calls_it() {
    agrees_with_bare_claude(
        MANTLE,
        &[
            (
                "haiku",
                "AWS_REGION=us-west-2",
                session_keys,
                "us-west-2 bedrock-mantle",
            ),
            ("anthropic.claude-opus-5", BEDROCK, session_keys, "/mantle/"),
        ],
    );
}

/// Bare claude takes a token only from Google's own service, so it is compared behind a gateway.
#[test]
fn vertex_is_called_as_bare_claude_calls_it() {
    let own_region = "CLOUD_ML_REGION=global VERTEX_REGION_CLAUDE_HAIKU_4_5=europe-west1";
    agrees_with_bare_claude(
        &format!("{VERTEX} CLAUDE_CODE_SKIP_VERTEX_AUTH=1"),
        &[
            ("haiku", own_region, gateway, "/locations/europe-west1/"),
            (
                "sonnet",
                "ANTHROPIC_AUTH_TOKEN=for-the-gateway",
                gateway,
                "/locations/us-east5/",
            ),
        ],
    );
}

#[test]
fn foundry_is_called_as_bare_claude_calls_it() {
    agrees_with_bare_claude(
        FOUNDRY,
        &[
            (
                "haiku",
                "ANTHROPIC_FOUNDRY_API_KEY=SECRET",
                nothing,
                "x-api-key",
            ),
            ("default", "", az_login, "claude-sonnet"),
        ],
    );
}

/// A set-up of each cloud in which the broker signs.
const SIGNED: [(&str, Arrange); 4] = [
    (BEDROCK, session_keys),
    (MANTLE, session_keys),
    (VERTEX, service_account),
    (FOUNDRY, az_login),
];

#[test]
fn each_agent_is_metered_and_priced_on_each_cloud() {
    let runs =
        [Agent::Claude, Agent::BuiltinMessages].map(|agent| SIGNED.map(|cloud| (agent, cloud)));
    for (agent, (cloud, arrange)) in runs.into_iter().flatten() {
        let (env, clouds) = world(cloud, arrange);
        env.unset("ANTHROPIC_API_KEY");
        env.check_with(agent, &["--budget-usd", "1"]).expect_code(0);
        env.last_run().expect_status("errors", "clean");
        assert_eq!(clouds.refusals(), [""; 0], "{cloud}");
        let (usage, calls) = (
            &env.last_run().check("errors")["usage"],
            clouds.calls().len() as u64,
        );
        assert_eq!(
            [&usage["input_tokens"], &usage["output_tokens"]],
            [1000 * calls, 100 * calls]
        );
        // On a cloud `haiku` is Haiku 4.5, and `builtin` was given Haiku 5.5.
        let each = if agent == Agent::Claude {
            0.0015
        } else {
            0.00015
        };
        let usd = usage["usd"].as_f64().expect("a price");
        assert!(
            calls > 0 && (usd - each * calls as f64).abs() < 1e-9,
            "{cloud}: {usage}"
        );
    }
}

#[test]
fn the_request_filter_holds_and_tokens_are_counted_on_each_cloud() {
    for (cloud, arrange) in SIGNED {
        let (env, clouds) = world(cloud, arrange);
        let script = r#"
            status /v1/messages -d "$(MODEL=claude-opus-5-6 message hello)"
            status /v1/messages -d "$(message hello | jq '.tools = [{type: "web_search_20250305"}]')"
            status /model/x/invoke -d "$(message hello)"
            api /v1/messages/count_tokens -d "$(message hello | jq 'del(.max_tokens)')""#;
        assert_eq!(
            probe(&env, &[], script),
            "403\n403\n403\n{\"input_tokens\":42}",
            "{cloud}"
        );
        assert_eq!(
            clouds.calls().len(),
            2,
            "the count, and the stand-in's own call"
        );
    }
}

/// The call of a check that passes in this set-up.
#[track_caller]
fn signed_by(variables: &str, arrange: Arrange) -> CloudCall {
    let (env, clouds) = world(variables, arrange);
    env.stand_in("pass").run(["check"]).expect_code(0);
    assert_eq!(clouds.refusals(), [""; 0], "{variables}");
    clouds.calls().pop().expect("a call")
}

#[test]
fn each_kind_of_aws_profile_gives_its_own_identity() {
    let profiles: Arrange = |env, _| {
        let (keys, printed) = (
            AwsKeys::new("AKIAOWN").ini(),
            AwsKeys::new("ASIAPRINTED").json(),
        );
        let token = env.home().join("token").display().to_string();
        let config = format!(
            "\u{feff}[profile own]\n{keys}\
             [profile process]\ncredential_process = cat 'printed keys'\n\
             [profile role]\nrole_arn = {ROLE}/role\nsource_profile = own\n\
             [profile chain]\nrole_arn = {ROLE}/chain\nsource_profile = process\n\
             [profile web]\nrole_arn = {ROLE}/web\nweb_identity_token_file = {token}\n\
             [profile sso]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = sso\n\
             [sso-session work]\nsso_region = us-east-1\nsso_start_url = https://example.invalid/start\n"
        );
        at_home(env, ".aws/config", config.replace('\n', "\r\n"));
        at_home(env, "printed keys", printed);
        // A relative name in the user's command must not find the target's file.
        env.write(
            "printed keys",
            AwsKeys::new("ASIATARGET").json().to_string(),
        );
        at_home(env, "token", CLOUD_SECRET);
        // The name is the SHA-1 of the session's.
        let cache = ".aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json";
        at_home(
            env,
            cache,
            json!({"accessToken": CLOUD_SECRET, "expiresAt": "2099-01-01T00:00:00Z"}),
        );
    };
    let pod = format!("AWS_ROLE_ARN={ROLE}/pod AWS_WEB_IDENTITY_TOKEN_FILE=~/token");
    for (variables, key) in [
        ("AWS_PROFILE=own", "AKIAOWN"),
        ("AWS_PROFILE=process", "ASIAPRINTED"),
        ("AWS_PROFILE=role", "FORROLEROLE"),
        ("AWS_PROFILE=chain", "FORROLECHAIN"),
        ("AWS_PROFILE=web", "FORROLEWEB"),
        ("AWS_PROFILE=sso", "FORROLESSO"),
        (&pod, "FORROLEPOD"),
    ] {
        let call = signed_by(&format!("{BEDROCK} {variables}"), profiles);
        let expected = format!("{key} us-east-1 bedrock");
        assert!(call.credential.ends_with(&expected), "{}", call.credential);
    }
}

#[test]
fn each_kind_of_google_credential_gives_a_token_and_a_project() {
    let federated: Arrange = |env, clouds| {
        at_home(env, "subject", CLOUD_SECRET);
        let file = json!({
            "type": "external_account", "audience": "pool", "token_url": clouds.url("/google/token"),
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "credential_source": {"file": env.home().join("subject")},
        });
        at_home(env, "pool.json", file);
    };
    let pool = "GOOGLE_APPLICATION_CREDENTIALS=~/pool.json GOOGLE_CLOUD_PROJECT=named";
    for (variables, arrange, project, quota) in [
        ("", service_account as Arrange, "from-key", None),
        ("", gcloud_login, "from-login", Some("from-login")),
        (VERTEX, gcloud_login, "ours", Some("from-login")),
        (pool, federated, "named", None),
    ] {
        let call = signed_by(&format!("CLAUDE_CODE_USE_VERTEX=1 {variables}"), arrange);
        assert_eq!(call.credential, Clouds::token(1));
        assert!(
            call.http.path.contains(&format!("/projects/{project}/")),
            "{call:?}"
        );
        assert_eq!(call.http.header("x-goog-user-project"), quota);
    }
}

const APPLICATION: &str = "AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=application";
const BY_SECRET: &str = "AZURE_TOKEN_CREDENTIALS=EnvironmentCredential";

#[test]
fn each_kind_of_azure_credential_gives_a_token() {
    let file: Arrange = |env, _| at_home(env, "token", format!("{CLOUD_SECRET}\n"));
    let workload =
        "AZURE_TOKEN_CREDENTIALS=WorkloadIdentityCredential AZURE_FEDERATED_TOKEN_FILE=~/token";
    let given = "ANTHROPIC_FOUNDRY_AUTH_TOKEN=SECRET-given ANTHROPIC_FOUNDRY_API_KEY=SECRET";
    for (variables, token) in [
        (
            &*format!("{BY_SECRET} AZURE_CLIENT_SECRET=SECRET"),
            Clouds::token(1),
        ),
        (workload, Clouds::token(1)),
        (given, format!("{CLOUD_SECRET}-given")),
    ] {
        let call = signed_by(&format!("{FOUNDRY} {APPLICATION} {variables}"), file);
        assert_eq!(call.credential, token);
    }
}

#[test]
fn a_missing_or_broken_credential_is_a_set_up_error() {
    let broken: Arrange = |env, clouds| {
        // The stand-in speaks no TLS.
        at_home(
            env,
            "tls.json",
            clouds.google_user().to_string().replace("http:", "https:"),
        );
        let config = format!(
            "[profile fails]\ncredential_process = echo 'the vault is locked' >&2 && false\n\
             [profile garbled]\ncredential_process = echo {CLOUD_SECRET}\n\
             [profile circle]\nrole_arn = {ROLE}/a\nsource_profile = circle\n\
             [profile mfa]\nrole_arn = {ROLE}/a\nsource_profile = circle\nmfa_serial = device\n\
             [profile sso]\nsso_start_url = https://example.invalid\nsso_region = us-east-1\n\
             sso_account_id = 123456789012\nsso_role_name = a\n"
        );
        at_home(env, ".aws/config", config);
        env.write_program(
            env.root().join("bin/az"),
            "#!/bin/sh\necho 'not signed in' >&2; exit 1",
        );
    };
    let wrong_secret = format!("{APPLICATION} {BY_SECRET} AZURE_CLIENT_SECRET=wrong");
    for (cloud, variables, reason) in [
        (BEDROCK, "", "the AWS profile `default` gives no credential"),
        (BEDROCK, "AWS_PROFILE=fails", "the vault is locked"),
        (BEDROCK, "AWS_PROFILE=garbled", "printed no JSON"),
        (BEDROCK, "AWS_PROFILE=circle", "form a circle"),
        (
            BEDROCK,
            "AWS_PROFILE=mfa",
            "aws configure export-credentials --profile mfa",
        ),
        (MANTLE, "AWS_PROFILE=sso", "SSO token cache not found"),
        (VERTEX, "", "gcloud auth application-default login"),
        (
            VERTEX,
            "GOOGLE_APPLICATION_CREDENTIALS=~/absent.json",
            "absent.json",
        ),
        (
            VERTEX,
            r#"GOOGLE_APPLICATION_CREDENTIALS={"key":"SECRET"}"#,
            "must name a file",
        ),
        (
            VERTEX,
            "GOOGLE_APPLICATION_CREDENTIALS=~/tls.json",
            "cannot reach https://127.0.0.1",
        ),
        (FOUNDRY, "", "not signed in"),
        (FOUNDRY, &wrong_secret, "AADSTS7000215"),
    ] {
        let (env, clouds) = world(&format!("{cloud} {variables}"), broken);
        let output = env
            .stand_in("pass")
            .run(["check"])
            .expect_code(2)
            .expect_stderr(reason);
        assert!(!output.stderr.contains(CLOUD_SECRET), "{output}");
        assert!(
            clouds
                .requests()
                .iter()
                .all(|request| request.path.starts_with("/entra/"))
        );
        assert!(
            env.model.http_requests().is_empty() && env.runs().is_empty(),
            "{output}"
        );
    }
}

#[test]
fn a_dry_run_asks_for_no_credential() {
    let (env, clouds) = world(VERTEX, gcloud_login);
    env.stand_in("pass")
        .run(["check", "--dry-run"])
        .expect_code(0);
    assert!(clouds.requests().is_empty());
    env.run(["check"]).expect_code(0);
    assert_eq!(clouds.requests()[0].path, "/google/token");
}

#[test]
fn a_credential_that_the_cloud_calls_expired_is_fetched_again() {
    let rotating: Arrange = |env, clouds| {
        at_home(env, "keys", AwsKeys::new("ASIAOLD").json());
        at_home(env, "next", AwsKeys::new("ASIANEW").json());
        at_home(
            env,
            ".aws/config",
            "[default]\ncredential_process = cat keys && cp next keys\n",
        );
        clouds.expire("ASIAOLD");
    };
    let stale: Arrange = |env, clouds| {
        gcloud_login(env, clouds);
        clouds.expire(&Clouds::token(1));
    };
    for (cloud, arrange, renewed) in [
        (BEDROCK, rotating, "ASIANEW us-east-1 bedrock".into()),
        (VERTEX, stale, Clouds::token(2)),
    ] {
        let (env, clouds) = world(cloud, arrange);
        env.stand_in("pass").run(["check"]).expect_code(0);
        assert_eq!(clouds.calls()[0].credential, renewed);
    }
}

#[test]
fn a_wrong_signature_fails_the_check_and_its_quote_holds_no_secret() {
    let (env, clouds) = world(BEDROCK, session_keys);
    env.set("AWS_SECRET_ACCESS_KEY", "another-made-up-secret-key");
    let output = env.stand_in("pass").run(["check"]).expect_code(2);
    let reason = env.last_run().expect_status("errors", "failed");
    assert!(
        reason.contains("does not match x-amz-security-token:[redacted]"),
        "{reason}"
    );
    assert!(
        reason.contains("AWS_PROFILE") && !output.stderr.contains(CLOUD_SECRET),
        "{output}"
    );
    assert!(clouds.calls().is_empty());
}

fn aws_error(status: u16, name: &str, message: &str) -> Response {
    Response::json(status, &json!({"message": message})).header("x-amzn-errortype", name)
}

fn frames(frames: &[Vec<u8>]) -> Response {
    Response::bytes(200, frames.concat())
        .header("content-type", "application/vnd.amazon.eventstream")
}

#[test]
fn claude_outlasts_bedrocks_throttle_exception_and_damaged_frame() {
    let (env, clouds) = world(BEDROCK, session_keys);
    let turn = AtomicUsize::new(0);
    clouds.intercept(move |_| match turn.fetch_add(1, Ordering::SeqCst) {
        0 => Some(
            aws_error(429, "ThrottlingException", "Too many requests.").header("retry-after", "0"),
        ),
        1 => Some(frames(&[exception_frame(
            "serviceUnavailableException",
            "Try again.",
        )])),
        3 => Some(frames(&[chunk_frame(r#"{"type":"ping"}"#)[1..].into()])),
        _ => None,
    });
    env.check_with(Agent::Claude, &[]).expect_code(0);
    env.last_run().expect_status("errors", "clean");
    assert_eq!((clouds.calls().len(), clouds.refusals()), (6, Vec::new()));
}

#[test]
fn claude_mends_its_request_for_an_older_model_behind_an_arn() {
    let (env, clouds) = world(BEDROCK, session_keys);
    clouds.intercept(|call| {
        let message = "adaptive thinking is not supported on this model";
        let is_adaptive = call.http.json()["thinking"]["type"] == "adaptive";
        is_adaptive.then(|| aws_error(400, "ValidationException", message))
    });
    env.check_with(Agent::Claude, &["--model", ARN])
        .expect_code(0);
    let thinking = |call: &CloudCall| call.http.json()["thinking"]["type"].clone();
    let asked: Vec<_> = clouds.calls().iter().map(thinking).collect();
    assert_eq!(asked, ["adaptive", "enabled", "enabled", "enabled"]);
}

#[test]
fn bedrocks_daily_quota_ends_the_run() {
    let (env, clouds) = world(BEDROCK, session_keys);
    let message = "Too many tokens per day, please wait before trying again.";
    clouds.intercept(move |_| Some(aws_error(429, "ThrottlingException", message)));
    env.stand_in("pass").run(["check"]).expect_code(3);
    assert_eq!(clouds.calls().len(), 1);
}

#[test]
fn a_session_token_in_a_frame_does_not_reach_the_guest() {
    let (env, clouds) = world(BEDROCK, session_keys);
    clouds.intercept(|call| {
        let text = call.http.header("x-amz-security-token");
        let event = json!({"type": "message_start", "text": text}).to_string();
        call.http
            .path
            .ends_with("stream")
            .then(|| frames(&[chunk_frame(&event)]))
    });
    let seen = probe(
        &env,
        &[],
        r#"api /v1/messages -d "$(message hello | jq '.stream = true')""#,
    );
    assert_eq!(
        seen,
        "event: message_start\ndata: {\"type\":\"message_start\",\"text\":\"[redacted]\"}"
    );
}

#[test]
fn the_sandbox_holds_no_credential_of_any_cloud() {
    let (env, clouds) = world("", session_keys);
    // The home folder lies in the target, as in a repository of dotfiles, and git tracks the files.
    env.set("HOME", env.path("dotfiles"));
    let keys = AwsKeys::new("AKIAFILE").ini();
    env.write("dotfiles/.aws/credentials", &keys)
        .write("dotfiles/.config/gcloud/credentials.db", CLOUD_SECRET)
        .write("dotfiles/.azure/msal_token_cache.json", CLOUD_SECRET)
        .write("ci/aws.ini", &keys)
        .set("AWS_SHARED_CREDENTIALS_FILE", env.path("ci/aws.ini"))
        .write("ci/notes.txt", "made-up-cloud-notes")
        .commit("Add the dotfiles");
    env.write(
        "gha-creds-1.json",
        clouds.google_service_account().to_string(),
    )
    .set("GOOGLE_APPLICATION_CREDENTIALS", "gha-creds-1.json")
    .set("ANTHROPIC_VERTEX_PROJECT_ID", "ours")
    .set("ANTHROPIC_FOUNDRY_API_KEY", CLOUD_SECRET);
    let search = search_everything("made-up-cloud-[a-z]+|ASI[A]SESSION|BEGIN PRIVAT[E] KEY-----.n");
    for cloud in ["BEDROCK", "VERTEX", "FOUNDRY"] {
        let (switch, before) = (format!("CLAUDE_CODE_USE_{cloud}"), clouds.calls().len());
        env.set(&switch, "1");
        let seen = probe(
            &env,
            &["--no-cache"],
            &format!("{HELLO} -i >$SCRATCH/reply; {search}"),
        );
        assert_eq!(seen, "made-up-cloud-notes", "{cloud}");
        assert_eq!(clouds.calls().len(), before + 2);
        env.unset(&switch);
    }
    assert!(
        !clouds
            .requests()
            .iter()
            .any(|request| request.contains(ANTHROPIC_KEY))
    );
    assert!(
        !clouds
            .calls()
            .iter()
            .any(|call| call.http.body.contains(CLOUD_SECRET))
    );
}

#[test]
fn claudes_settings_are_followed_as_bare_claude_follows_them() {
    let exported: Arrange = |env, clouds| {
        session_keys(env, clouds);
        let export = format!(
            "echo '{}'",
            json!({"Credentials": AwsKeys::new("ASIAEXPORT").json()})
        );
        let overrides = json!({"claude-haiku-4-5-20251001": ARN});
        write_claude_settings(
            env,
            json!({"awsCredentialExport": export, "modelOverrides": overrides}),
        );
    };
    let helped: Arrange = |env, clouds| {
        clouds.use_gateway(env);
        let overrides = json!({"claude-haiku-4-5-20251001": "our-haiku"});
        write_claude_settings(
            env,
            json!({"apiKeyHelper": "echo helped", "modelOverrides": overrides}),
        );
    };
    let skip = format!("{FOUNDRY} CLAUDE_CODE_SKIP_FOUNDRY_AUTH=1");
    agrees_with_bare_claude(
        "",
        &[
            ("haiku", BEDROCK, exported, "ASIAEXPORT"),
            ("haiku", &skip, helped, "our-haiku"),
        ],
    );
}

#[test]
fn claudes_refresh_command_runs_only_when_the_credential_is_missing_or_expired() {
    let signed_out: Arrange = |env, clouds| {
        at_home(
            env,
            "next",
            format!("[default]\n{}", AwsKeys::new("ASIANEW").ini()),
        );
        at_home(env, "next.json", clouds.google_user());
        write_claude_settings(
            env,
            json!({
                "awsAuthRefresh": "echo Sign in here && mkdir -p .aws && cp next .aws/credentials",
                "gcpAuthRefresh": "echo Sign in here && cp next.json key.json",
            }),
        );
    };
    let vertex = format!("{VERTEX} GOOGLE_APPLICATION_CREDENTIALS=~/key.json");
    for (variables, key, prompts) in [
        (BEDROCK, Some("ASIAVALID"), 0),
        (BEDROCK, Some("ASIAOLD"), 1),
        (BEDROCK, None, 1),
        (&vertex, None, 1),
    ] {
        let (env, clouds) = world(variables, signed_out);
        clouds.expire("ASIAOLD");
        if let Some(key) = key {
            at_home(
                &env,
                ".aws/credentials",
                format!("[default]\n{}", AwsKeys::new(key).ini()),
            );
        }
        let output = env.stand_in("pass").run(["check"]).expect_code(0);
        assert_eq!(
            output.stderr.matches("Sign in here").count(),
            prompts,
            "{output}"
        );
        assert!(!output.stdout.contains("Sign in here"));
    }
}
