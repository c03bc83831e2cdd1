//! Holds every request that a client makes, and every answer that it gets, to Cloudflare's OpenAPI description.
//!
//! The description is not part of the repository: `CLOUDFLARE_OPENAPI` names its file. A violation changes nothing
//! about the call. It is kept, and fails the test when its simulation ends or its [`Server`](super::Server) stops.

mod amendments;
mod description;
mod schema;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use http::{Request, Response};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};

use self::description::{Description, parse};
use super::{BASE_PATH, Cloudflare, Quirks};

/// Errors that are seen live in forms that the description lacks: a gateway's two, and a denial by Access.
const UNDESCRIBED_ERRORS: [u64; 3] = [971, 10000, 1010];

static FROM_ENVIRONMENT: LazyLock<Option<Arc<Description>>> = LazyLock::new(|| {
    let path = std::env::var("CLOUDFLARE_OPENAPI").ok().filter(|path| !path.is_empty())?;
    let text = std::fs::read(&path).unwrap_or_else(|error| panic!("reading {path} for CLOUDFLARE_OPENAPI: {error}"));
    let mut document = serde_json::from_slice(&text).expect("CLOUDFLARE_OPENAPI names a JSON file");
    amendments::apply(&mut document);
    Some(Arc::new(Description::new(&document)))
});

pub(super) struct Validator {
    description: Option<Arc<Description>>,
    /// Digests of the answers and list items that have been checked. Lists are read over and over.
    checked: HashSet<[u8; 32]>,
    violations: BTreeSet<String>,
}

impl Default for Validator {
    fn default() -> Self {
        Self { description: FROM_ENVIRONMENT.clone(), checked: HashSet::new(), violations: BTreeSet::new() }
    }
}

#[derive(Deserialize)]
struct Listing<'a> {
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
}

fn api_path(request: &Request<Bytes>) -> &str {
    request.uri().path().strip_prefix(BASE_PATH).unwrap_or_default()
}

impl Validator {
    pub fn request(&mut self, request: &Request<Bytes>) {
        let (method, path) = (request.method(), api_path(request));
        let operation = self.description.as_ref().and_then(|description| description.operation(method, path));
        if let Some(Err(fault)) = operation.map(|operation| operation.check_request(path, request)) {
            self.violations.insert(format!("request {method} {path}: {fault}"));
        }
    }

    pub fn answer(&mut self, request: &Request<Bytes>, response: &Response<Bytes>, quirks: Quirks) {
        let Some(description) = self.description.clone() else { return };
        let (method, path, status) = (request.method(), api_path(request), response.status());
        let Some(operation) = description.operation(method, path) else {
            // Asking for a path that Cloudflare does not have is a test of its own. Being served there is the fault.
            if status.is_success() {
                self.violations.insert(format!("request {method} {path}: no such operation is described"));
            }
            return;
        };
        let call = Sha256::new().chain_update(method.as_str()).chain_update(path).chain_update(status.as_str());
        let Some(body) = self.unchecked(&call, response.body()) else { return };
        let checked = parse(&body).and_then(|mut body| {
            let code = body.get("code").or(body.pointer("/errors/0/code")).and_then(Value::as_u64);
            if code.is_some_and(|code| UNDESCRIBED_ERRORS.contains(&code)) {
                return Ok(());
            }
            if quirks.empty_lists_are_null && status.is_success() && method == "GET" && body["result"].is_null() {
                body["result"] = Value::Array(Vec::new());
            }
            operation.check_answer(status.as_u16(), &body)
        });
        if let Err(fault) = checked {
            self.violations.insert(format!("answer {} to {method} {path}: {fault}", status.as_u16()));
        }
    }

    /// The answer without the list items that `call` has had before, or nothing if it has had all of this answer.
    fn unchecked(&mut self, call: &Sha256, body: &Bytes) -> Option<Bytes> {
        let mut is_new = |part: &[u8]| self.checked.insert(call.clone().chain_update(part).finalize().into());
        if !is_new(body) {
            return None;
        }
        let listing = body.starts_with(br#"{"result":["#).then(|| serde_json::from_slice(body).ok()).flatten();
        let Some(Listing { result: items }) = listing else { return Some(body.clone()) };
        // The stand-in writes no white space, so the items end where their lengths and their commas add up.
        let start = r#"{"result":["#.len();
        let end = start + items.iter().map(|item| item.get().len() + 1).sum::<usize>().saturating_sub(1);
        let new: Vec<&str> = items.iter().map(|item| item.get()).filter(|item| is_new(item.as_bytes())).collect();
        Some([&body[..start], new.join(",").as_bytes(), &body[end..]].concat().into())
    }
}

impl Cloudflare {
    /// How the calls since this was last asked have departed from the API's description.
    pub(crate) fn take_violations(&self) -> Vec<String> {
        std::mem::take(&mut self.world().validator.violations).into_iter().collect()
    }

    /// Fails the test for any violation, unless it is failing already.
    #[track_caller]
    pub(crate) fn assert_calls_are_as_described(&self) {
        let violations = self.take_violations();
        let shown = violations[..violations.len().min(20)].join("\n");
        assert!(violations.is_empty() || std::thread::panicking(), "against Cloudflare's API description:\n{shown}");
    }
}
