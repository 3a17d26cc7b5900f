//! A stand-in for one pull request on GitHub, written from its REST docs. It refuses what they say
//! GitHub refuses.

use serde_json::{Value, json};

use super::{Forge, HEAD, PullRequest, decoded, refuse};
use crate::{HttpRequest, Response, TestEnv};

pub const GITHUB_TOKEN: &str = "ghs_made-up-for-tests";

/// It is served below `/api/v3`, as an Enterprise server is.
pub struct GitHub;

impl GitHub {
    /// Starts it, and gives `env` the variables of a workflow for its pull request.
    pub fn start(env: &TestEnv) -> Forge {
        let forge = Forge::start(
            "github",
            "github-actions[bot]",
            PullRequest::answer_as_github,
        );
        let event = env.root().join("event.json");
        let pull_request = json!({"number": 7, "head": {"sha": HEAD}});
        env.write(
            &event,
            json!({"number": 7, "pull_request": pull_request}).to_string(),
        )
        .set("GITHUB_EVENT_PATH", event)
        .set("GITHUB_API_URL", forge.server.url() + "/api/v3")
        .set("GITHUB_REPOSITORY", "acme/app")
        .set("GITHUB_TOKEN", GITHUB_TOKEN);
        forge
    }
}

fn check_body(item: &Value) -> Result<(), &'static str> {
    match item["body"]
        .as_str()
        .map(|body| body.trim().chars().count())
    {
        None | Some(0) => Err("Body cannot be blank"),
        Some(65_537..) => Err("Body is too long (maximum is 65536 characters)"),
        Some(_) => Ok(()),
    }
}

/// Which hunk shows this line on this side.
fn hunk_of(patch: &str, side: &Value, line: &Value) -> Option<usize> {
    let (sign, field) = match side.as_str()? {
        "LEFT" => ('-', 1),
        "RIGHT" => ('+', 2),
        _ => return None,
    };
    let mut headers = patch.lines().filter(|line| line.starts_with("@@"));
    headers.position(|header| {
        let range = header
            .split(' ')
            .nth(field)
            .unwrap()
            .trim_start_matches(sign);
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        let [start, length] = [start, length].map(|text| text.parse::<u64>().unwrap());
        line.as_u64()
            .is_some_and(|line| (start..start + length).contains(&line))
    })
}

fn page(request: &HttpRequest, items: &[Value]) -> Response {
    super::page(request, items, 30)
}

impl PullRequest {
    fn answer_as_github(&mut self, request: &HttpRequest) -> Response {
        if request.header("user-agent").is_none() {
            return refuse(403, "Please make sure your request has a User-Agent header");
        }
        if request.header("authorization") != Some(&format!("Bearer {GITHUB_TOKEN}")) {
            return refuse(401, "Bad credentials");
        }
        let (method, path) = (&*request.method, request.path.split('?').next().unwrap());
        if let Some(response) = self.fault(method, path) {
            return response;
        }
        let forbidden = || refuse(403, "Resource not accessible by integration");
        match (method, path) {
            ("GET", "/api/v3/user") if self.login.ends_with("[bot]") => return forbidden(),
            ("GET", "/api/v3/user") => return Response::json(200, &json!({"login": self.login})),
            ("POST", "/api/graphql") => {
                return Response::json(200, &json!({"data": {"viewer": {"login": self.login}}}));
            }
            _ => {}
        }
        let path = path
            .strip_prefix("/api/v3/repos/acme/app/")
            .unwrap_or_default();
        let body = request.json();
        let written = match (method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["pulls", "7"]) => {
                return Response::json(
                    200,
                    &json!({"number": 7, "head": {"sha": self.commits.last()}, "user": {"login": self.author}}),
                );
            }
            ("GET", ["collaborators", name, "permission"]) => {
                let permission = if self.writers.contains(&decoded(name)) {
                    "write"
                } else {
                    "read"
                };
                return Response::json(200, &json!({"permission": permission}));
            }
            ("GET", ["git", "commits", id]) if self.merges.contains_key(*id) => {
                let parents = json!([{"sha": "base"}, {"sha": self.merges[*id]}]);
                return Response::json(200, &json!({"sha": id, "parents": parents}));
            }
            ("GET", ["pulls", "7", "files"]) => {
                let file = |(path, patch): &(String, String)| {
                    let (status, id) = match self.ids.get(path).map(String::as_str) {
                        Some("") => ("removed", Some(HEAD)),
                        id => ("modified", id),
                    };
                    json!({"filename": path, "patch": patch, "status": status, "sha": id,
                        "previous_filename": self.renamed.get(path)})
                };
                return page(
                    request,
                    &self.files.iter().take(3000).map(file).collect::<Vec<_>>(),
                );
            }
            ("GET", ["pulls", "7", "reviews"]) => return page(request, &self.reviews),
            ("GET", ["pulls", "7", "comments"]) => return page(request, &self.inline),
            ("GET", ["issues", "7", "comments"]) => return page(request, &self.comments),
            ("POST" | "PATCH", _) if self.read_only => return forbidden(),
            ("POST", ["pulls", "7", "reviews"]) => self.review(&body).map(|review| (200, review)),
            ("POST", ["issues", "7", "comments"]) => check_body(&body).map(|()| {
                let comment = self.signed(&body);
                self.comments.push(comment.clone());
                (201, comment)
            }),
            ("PATCH", [kind @ ("pulls" | "issues"), "comments", id]) => {
                let list = if *kind == "pulls" {
                    &mut self.inline
                } else {
                    &mut self.comments
                };
                let id = id.parse::<u64>().ok();
                let Some(comment) = list.iter_mut().find(|it| it["id"].as_u64() == id) else {
                    return refuse(404, "Not Found");
                };
                check_body(&body).map(|()| {
                    comment["body"] = body["body"].clone();
                    (200, comment.clone())
                })
            }
            _ => return refuse(404, "Not Found"),
        };
        match written {
            Ok((status, item)) => {
                self.writes += 1;
                Response::json(status, &item)
            }
            Err(why) => Response::json(
                422,
                &json!({"message": "Unprocessable Entity", "errors": [why]}),
            ),
        }
    }

    /// One bad comment loses all of it.
    fn review(&mut self, review: &Value) -> Result<Value, &'static str> {
        if self
            .reviews
            .iter()
            .any(|it| it["event"].is_null() && it["user"]["login"] == self.login)
        {
            return Err("User can only have one pending review per pull request");
        }
        let commit = review.get("commit_id");
        if commit.is_some_and(|commit| !self.commits.iter().any(|known| commit == known)) {
            return Err("The commitOID is not part of the pull request");
        }
        check_body(review)?;
        let comments = review["comments"].as_array().cloned().unwrap_or_default();
        for comment in &comments {
            check_body(comment)?;
            if comment
                .get("position")
                .or(comment.get("subject_type"))
                .is_some()
            {
                return Err("Field is not defined on DraftPullRequestReviewThread");
            }
            let file = self.files.iter().find(|(path, _)| comment["path"] == *path);
            let (_, patch) = file.ok_or("Path could not be resolved")?;
            let hunk = hunk_of(patch, &comment["side"], &comment["line"])
                .ok_or("Line could not be resolved")?;
            if let Some(start) = comment.get("start_line")
                && (hunk_of(patch, &comment["start_side"], start) != Some(hunk)
                    || start.as_u64() >= comment["line"].as_u64())
            {
                return Err("The start line must precede the end line, in the same hunk");
            }
        }
        let review = self.signed(review);
        self.reviews.push(review.clone());
        for comment in comments.iter().filter(|_| review["event"].is_string()) {
            let mut comment = self.signed(comment);
            comment["original_commit_id"] = review["commit_id"].clone();
            comment["commit_id"] = review["commit_id"].clone();
            self.inline.push(comment);
        }
        Ok(review)
    }
}
