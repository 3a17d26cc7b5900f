//! Stand-ins for one pull request on GitHub and one merge request on GitLab. They hold the same state,
//! so that one test runs on both.

mod github;
mod gitlab;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub use self::github::{GITHUB_TOKEN, GitHub};
pub use self::gitlab::{GITLAB_TOKEN, GitLab};
use crate::{HttpRequest, Response, Server, TestEnv};

const HEAD: &str = "1111111111111111111111111111111111111111";

/// Request 7 of `acme/app`.
pub struct Forge {
    pub server: Server,
    name: &'static str,
    pull: Arc<Mutex<PullRequest>>,
}

/// Comments have GitHub's fields on both forges.
#[derive(Default)]
pub struct PullRequest {
    /// The last is its head.
    pub commits: Vec<String>,
    /// Each merge commit, with the commit that it merges into the base.
    pub merges: BTreeMap<String, String>,
    /// Each file's path and patch.
    pub files: Vec<(String, String)>,
    /// The blob ids of those files, by path. That of a removed file is empty.
    pub ids: BTreeMap<String, String>,
    /// The earlier path of each file that was renamed.
    pub renamed: BTreeMap<String, String>,
    pub reviews: Vec<Value>,
    pub inline: Vec<Value>,
    pub comments: Vec<Value>,
    /// Whose the token is. A name that ends in `[bot]` is an app's.
    pub login: String,
    /// Who opened it.
    pub author: String,
    /// Who has write access. Anyone else can only read.
    pub writers: Vec<String>,
    pub read_only: bool,
    /// Answers given once each, in order, to a request with this method whose path ends so.
    pub faults: VecDeque<(&'static str, &'static str, Response)>,
    /// How many writes it has carried out.
    pub writes: usize,
    /// Each line of a note that GitLab would have obeyed.
    pub quick_actions: Vec<String>,
}

impl Forge {
    fn start(
        name: &'static str,
        login: &str,
        answer: fn(&mut PullRequest, &HttpRequest) -> Response,
    ) -> Self {
        let pull = Arc::new(Mutex::new(PullRequest {
            commits: vec![HEAD.into()],
            login: login.into(),
            author: "author".into(),
            ..PullRequest::default()
        }));
        let shared = pull.clone();
        let server = Server::start(move |request| answer(&mut shared.lock().unwrap(), request));
        Self { server, name, pull }
    }

    /// As `--post` takes it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn pull(&self) -> MutexGuard<'_, PullRequest> {
        self.pull.lock().unwrap()
    }

    /// Makes the pull request what the target's working tree changes since `base`.
    pub fn show_diff(&self, env: &TestEnv, base: &str) {
        let file = |path: &str| {
            let diff = env.git(["diff", base, "--", path]);
            let patch = diff.find("\n@@").map_or("", |start| &diff[start + 1..]);
            (path.to_owned(), patch.to_owned())
        };
        let names = env.git(["diff", "--name-only", "--no-renames", base]);
        let id = |path: &str| match env.path(path).exists() {
            true => (path.to_owned(), env.git(["hash-object", path])),
            false => (path.to_owned(), String::new()),
        };
        self.pull().files = names.lines().map(file).collect();
        self.pull().ids = names.lines().map(id).collect();
    }
}

impl PullRequest {
    /// Adds someone's reply to `inline[thread]`.
    pub fn reply(&mut self, thread: usize, by: &str, body: &str) {
        let reply = json!({"body": body, "in_reply_to_id": self.inline[thread]["id"]});
        self.inline.push(self.signed_by(by, &reply));
    }

    /// Adds someone's plain comment.
    pub fn comment(&mut self, by: &str, body: &str) {
        self.comments
            .push(self.signed_by(by, &json!({"body": body})));
    }

    pub fn resolve(&mut self, thread: usize) {
        self.inline[thread]["resolved"] = true.into();
    }

    fn signed(&self, item: &Value) -> Value {
        self.signed_by(&self.login, item)
    }

    fn signed_by(&self, login: &str, item: &Value) -> Value {
        let all = self
            .reviews
            .iter()
            .chain(&self.inline)
            .chain(&self.comments);
        let last = all.filter_map(|it| it["id"].as_u64()).fold(999, u64::max);
        let kind = if is_bot(login) { "Bot" } else { "User" };
        let mut item = item.clone();
        item["id"] = json!(last + 1);
        item["user"] = json!({"login": login, "id": user_id(login), "type": kind});
        item
    }

    fn fault(&mut self, method: &str, path: &str) -> Option<Response> {
        let is_due =
            |fault: &mut (&str, &str, Response)| fault.0 == method && path.ends_with(fault.1);
        Some(self.faults.pop_front_if(is_due)?.2)
    }
}

fn is_bot(login: &str) -> bool {
    login.ends_with("[bot]")
}

fn user_id(login: &str) -> u32 {
    crc32fast::hash(login.as_bytes())
}

fn decoded(segment: &str) -> String {
    percent_encoding::percent_decode_str(segment)
        .decode_utf8_lossy()
        .into()
}

fn refuse(status: u16, message: &str) -> Response {
    Response::json(status, &json!({"message": message}))
}

fn page(request: &HttpRequest, items: &[Value], default_size: usize) -> Response {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let number = |name| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.parse::<usize>().ok())
    };
    let (size, page) = (
        number("per_page=").unwrap_or(default_size).min(100),
        number("page=").unwrap_or(1),
    );
    let shown = items.iter().skip((page - 1) * size).take(size);
    let response = Response::json(200, &shown.cloned().collect());
    if page * size >= items.len() {
        return response;
    }
    let url = format!(
        "http://{}{path}?per_page={size}&page=",
        request.header("host").unwrap()
    );
    let links = format!(r#"<{url}1>; rel="first", <{url}{}>; rel="next""#, page + 1);
    response.header("link", &links)
}
