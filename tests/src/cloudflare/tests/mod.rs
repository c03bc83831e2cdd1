//! The stand-in is as strict as the API that it stands for.

mod access;
mod cloudflared;
mod dns;
mod gateway;
mod tunnels;

use jiff::Timestamp;
use serde_json::{Value::Null, json};

use super::*;

/// One account with the zone example.com, on a frozen clock, and a client for it.
struct Api {
    cloudflare: Cloudflare,
    account: Account,
    zone: Zone,
    token: String,
}

impl Api {
    fn new(plan: Plan) -> Self {
        let cloudflare = Cloudflare::new();
        cloudflare.freeze_time(Timestamp::UNIX_EPOCH);
        cloudflare.set_rate_limit(RateLimit::UNLIMITED);
        let account = cloudflare.add_account("Acme");
        Self { zone: account.add_zone("example.com", plan), token: account.token(), account, cloudflare }
    }

    /// `line` is a method and a path, in which `{A}` and `{Z}` stand for the account's and the zone's.
    fn request(&self, line: &str, body: Value) -> Request<Bytes> {
        let (method, path) = line.split_once(' ').unwrap();
        let path = path.replace("{A}/", &self.account.path("")).replace("{Z}/", &self.zone.path(""));
        Request::builder()
            .method(method)
            .uri(format!("{BASE_PATH}{path}"))
            .header("authorization", format!("Bearer {}", self.token))
            .body(if body.is_null() { Bytes::new() } else { body.to_string().into() })
            .unwrap()
    }

    fn send(&self, line: &str, body: Value) -> Response<Value> {
        let outcome = self.cloudflare.handle(self.request(line, body));
        // These tests send bad requests on purpose. The answers must be right all the same.
        let violations = self.cloudflare.take_violations();
        assert!(!violations.iter().any(|violation| violation.starts_with("answer")), "{violations:#?}");
        match outcome {
            Outcome::Response(response) => response.map(|body| serde_json::from_slice(&body).unwrap()),
            other => panic!("{line}: {other:?}"),
        }
    }

    /// The result of a call that must succeed.
    #[track_caller]
    fn ok(&self, line: &str, body: Value) -> Value {
        let mut envelope = self.send(line, body).into_body();
        assert_eq!(envelope["success"], true, "{line}: {envelope}");
        envelope["result"].take()
    }

    /// The status and the error code, which is 0 on success.
    fn verdict(&self, line: &str, body: Value) -> (u16, u64) {
        let response = self.send(line, body);
        (response.status().as_u16(), response.body()["errors"][0]["code"].as_u64().unwrap_or(0))
    }

    /// One field of each item of a listing.
    #[track_caller]
    fn list(&self, path: &str, field: &str) -> Vec<String> {
        let items = self.ok(&format!("GET {path}"), Null);
        items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
    }
}

fn record(kind: &str, name: &str, content: &str) -> Value {
    json!({"type": kind, "name": name, "content": content})
}

fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}
