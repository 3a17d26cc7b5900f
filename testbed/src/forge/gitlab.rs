//! A stand-in for one merge request on GitLab, written from its REST docs and its source. It refuses
//! what they say GitLab refuses.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::{Value, json};

use super::{Forge, HEAD, PullRequest, decoded, is_bot, page, refuse, user_id};
use crate::{HttpRequest, Response, TestEnv};

pub const GITLAB_TOKEN: &str = "glpat-made-up-for-tests";
const JOB_TOKEN: &str = "glcbt-made-up-for-tests";
const BASE: &str = "2222222222222222222222222222222222222222";
const START: &str = "3333333333333333333333333333333333333333";
const MAX_FILES: usize = 1000;
const PAGE: usize = 20;

/// It is served below `/gitlab`, as a server with a relative root is. The project's number is 42.
pub struct GitLab;

impl GitLab {
    /// Starts it, and gives `env` the variables of a pipeline for its merge request.
    pub fn start(env: &TestEnv) -> Forge {
        let forge = Forge::start("gitlab", "project_42_bot", PullRequest::answer_as_gitlab);
        env.set("CI_API_V4_URL", forge.server.url() + "/gitlab/api/v4")
            .set("CI_PROJECT_ID", "42")
            .set("CI_MERGE_REQUEST_PROJECT_ID", "42")
            .set("CI_MERGE_REQUEST_IID", "7")
            .set("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "")
            .set("CI_COMMIT_SHA", HEAD)
            .set("CI_JOB_TOKEN", JOB_TOKEN)
            .set("GITLAB_TOKEN", GITLAB_TOKEN);
        forge
    }
}

/// Each line of a diff: its sign, and how far it is in the old file and in the new one.
fn rows(patch: &str) -> Vec<(char, u64, u64)> {
    let (mut rows, mut old, mut new) = (Vec::new(), 0, 0);
    for line in patch.lines() {
        match line.chars().next() {
            Some('@') => {
                let start = |field| {
                    let range = &line.split(' ').nth(field).unwrap()[1..];
                    range.split(',').next().unwrap().parse().unwrap()
                };
                (old, new) = (start(1), start(2));
            }
            Some(sign @ ('-' | '+' | ' ')) => {
                rows.push((sign, old, new));
                old += u64::from(sign != '+');
                new += u64::from(sign != '-');
            }
            _ => {}
        }
    }
    rows
}

fn note(comment: &Value) -> Value {
    let author = comment["user"]["login"].as_str().unwrap_or("ghost");
    let mut note = json!({"id": comment["id"], "body": comment["body"], "system": comment["system"] == true,
        "internal": comment["internal"] == true,
        "author": {"id": user_id(author), "username": author}, "resolved": comment["resolved"] == true});
    if let Some(position) = comment.get("position") {
        note["position"] = position.clone();
    }
    note
}

fn invalid(field: &str, why: &str) -> Response {
    refuse(
        400,
        &format!("400 Bad request - Note {{:{field}=>[\"{why}\"]}}"),
    )
}

impl PullRequest {
    fn answer_as_gitlab(&mut self, request: &HttpRequest) -> Response {
        // A job's token is none for these calls.
        let bearer = request
            .header("authorization")
            .and_then(|it| it.strip_prefix("Bearer "));
        if bearer.or(request.header("private-token")) != Some(GITLAB_TOKEN) {
            return refuse(401, "401 Unauthorized");
        }
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let method = &*request.method;
        if let Some(response) = self.fault(method, path) {
            return response;
        }
        let path = path.strip_prefix("/gitlab/api/v4/").unwrap_or_default();
        let found = |body| Response::json(200, &body);
        let writer = |id: &str| self.writers.iter().find(|it| user_id(it).to_string() == id);
        let parts: Vec<_> = path.split('/').collect();
        let rest = match (method, &parts[..]) {
            ("GET", ["user"]) => {
                return found(json!({"id": user_id(&self.login), "username": self.login}));
            }
            ("GET", ["users", id]) => {
                return found(json!({"bot": writer(id).is_some_and(|name| is_bot(name))}));
            }
            (_, ["projects", "42" | "acme%2Fapp", rest @ ..]) => rest,
            _ => return refuse(404, "404 Project Not Found"),
        };
        match (method, rest) {
            ("GET", ["members", "all", id]) if writer(id).is_some() => {
                found(json!({"state": "active", "access_level": 30}))
            }
            // The author is a Reporter, and anyone else no member.
            ("GET", ["members", "all", id]) if user_id(&self.author).to_string() == *id => {
                found(json!({"state": "active", "access_level": 20}))
            }
            ("GET", ["repository", "commits", id]) if self.merges.contains_key(*id) => {
                found(json!({"id": id, "parent_ids": [START, self.merges[*id]]}))
            }
            ("HEAD", ["repository", "files", path]) => {
                let is_known = self.commits.iter().any(|it| query == format!("ref={it}"));
                match self
                    .ids
                    .get(&decoded(path))
                    .filter(|id| is_known && !id.is_empty())
                {
                    Some(id) => Response::new(200, "").header("x-gitlab-blob-id", id),
                    None => Response::new(404, ""),
                }
            }
            ("GET", ["merge_requests", "7", rest @ ..]) => self.show(request, rest),
            ("POST" | "PUT", _) if self.read_only => {
                Response::json(403, &json!({"error": "insufficient_scope", "scope": "api"}))
            }
            (_, ["merge_requests", "7", rest @ ..]) => {
                match self.write(method, rest, &request.json()) {
                    Ok(note) => {
                        self.writes += 1;
                        Response::json(if method == "POST" { 201 } else { 200 }, &note)
                    }
                    Err(refusal) => *refusal,
                }
            }
            _ => refuse(404, "404 Not found"),
        }
    }

    fn show(&self, request: &HttpRequest, rest: &[&str]) -> Response {
        let version = |(id, head)| json!({"id": id, "base_commit_sha": BASE, "start_commit_sha": START, "head_commit_sha": head});
        let versions: Vec<_> = self.commits.iter().enumerate().rev().map(version).collect();
        match rest {
            [] => {
                let author = json!({"id": user_id(&self.author), "username": self.author});
                Response::json(
                    200,
                    &json!({"iid": 7, "sha": self.commits.last(), "author": author}),
                )
            }
            ["versions"] => page(request, &versions, PAGE),
            ["versions", id] if id.parse().is_ok_and(|id: usize| id < versions.len()) => {
                let file = |(path, diff): &(String, String)| {
                    json!({"old_path": self.renamed.get(path).unwrap_or(path), "new_path": path, "diff": diff,
                        "deleted_file": self.ids.get(path).is_some_and(String::is_empty)})
                };
                let diffs: Vec<_> = self.files.iter().take(MAX_FILES).map(file).collect();
                let more = if self.files.len() > MAX_FILES {
                    "+"
                } else {
                    ""
                };
                let size = format!("{}{more}", diffs.len());
                Response::json(200, &json!({"real_size": size, "diffs": diffs}))
            }
            ["discussions"] => {
                let all = || self.inline.iter().chain(&self.comments);
                let thread = |first: &Value| {
                    let replies = all().filter(|it| it["in_reply_to_id"] == first["id"]);
                    let notes: Vec<_> = [first].into_iter().chain(replies).map(note).collect();
                    json!({"id": first["id"].to_string(), "notes": notes})
                };
                let firsts = all().filter(|it| it["in_reply_to_id"].is_null());
                page(request, &firsts.map(thread).collect::<Vec<_>>(), PAGE)
            }
            _ => refuse(404, "404 Not found"),
        }
    }

    fn write(&mut self, method: &str, rest: &[&str], sent: &Value) -> Result<Value, Box<Response>> {
        let body = sent["body"].as_str().unwrap_or_default().replace('\r', "");
        match body.trim().chars().count() {
            0 => return Err(invalid("note", "can't be blank").into()),
            1_000_001.. => return Err(invalid("note", "is too long").into()),
            _ => {}
        }
        // Which fences hide one depends on GitLab's version, so here none does.
        let is_action = |line: &&str| {
            let name = line.strip_prefix('/');
            name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
        };
        self.quick_actions
            .extend(body.lines().filter(is_action).map(String::from));
        let mut comment = self.signed(&json!({"body": body.trim_end()}));
        match (method, rest) {
            ("POST", ["notes"]) => self.comments.push(comment.clone()),
            ("POST", ["discussions"]) => {
                self.place(&mut comment, &sent["position"])?;
                self.inline.push(comment.clone());
            }
            ("PUT", ["notes", id]) => {
                let mut all = self.inline.iter_mut().chain(&mut self.comments);
                let old = all.find(|it| it["id"].as_u64() == id.parse().ok());
                let old = old.ok_or_else(|| refuse(404, "404 Not found"))?;
                if old["user"]["login"] != self.login {
                    return Err(refuse(403, "403 Forbidden").into());
                }
                old["body"] = comment["body"].take();
                comment = old.clone();
            }
            _ => return Err(refuse(404, "404 Not found").into()),
        }
        Ok(note(&comment))
    }

    fn place(&self, comment: &mut Value, position: &Value) -> Result<(), Box<Response>> {
        let is_of_a_version = position["base_sha"] == BASE
            && position["start_sha"] == START
            && self.commits.iter().any(|it| position["head_sha"] == *it);
        if !is_of_a_version || position["position_type"] != "text" {
            return Err(invalid("position", "is incomplete").into());
        }
        let bad_line = || invalid("line_code", "must be a valid line code");
        let file = self.files.iter().find(|(path, _)| {
            position["new_path"] == *path
                && position["old_path"] == *self.renamed.get(path).unwrap_or(path)
        });
        let (path, patch) = file.ok_or_else(bad_line)?;
        let rows = rows(patch);
        let named = (position["old_line"].as_u64(), position["new_line"].as_u64());
        let is_named = |(sign, old, new): &(char, u64, u64)| {
            named
                == (
                    (*sign != '+').then_some(*old),
                    (*sign != '-').then_some(*new),
                )
        };
        let last = rows.iter().position(is_named).ok_or_else(bad_line)?;
        let line = |at: usize| named.1.map_or(rows[at].1, |_| rows[at].2);
        if let Some(range) = position.get("line_range") {
            let hash = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, path.as_bytes()));
            let at = |end: &Value| {
                rows.iter().position(|(sign, old, new)| {
                    end["line_code"] == format!("{hash}_{old}_{new}")
                        && end["type"] == if *sign == '+' { "new" } else { "old" }
                        && *sign != named.1.map_or('+', |_| '-')
                })
            };
            let first = at(&range["start"])
                .filter(|first| *first <= last && at(&range["end"]) == Some(last));
            comment["start_line"] = line(first.ok_or_else(bad_line)?).into();
        }
        comment["path"] = json!(path);
        comment["side"] = named.1.map_or("LEFT", |_| "RIGHT").into();
        comment["line"] = line(last).into();
        comment["position"] = position.clone();
        Ok(())
    }
}
