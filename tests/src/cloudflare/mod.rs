//! A stateful stand-in for the Cloudflare API. It shares no types with the product, so it can catch the client's
//! mistakes.
//!
//! ```text
//! let cloudflare = Cloudflare::new();
//! let account = cloudflare.add_account("Acme");
//! let zone = account.add_zone("example.com", Plan::Pro);
//! let token = account.token();
//! let server = cloudflare.serve()?;       // or call `handle` and `answer` in process
//!
//! zone.add_record("A", "taken.example.com", "203.0.113.7");
//! cloudflare.when(Method::POST, "dns_records/batch").once(Fault::LoseAnswer);
//! // … run the client against `server.url()` with `token` …
//! assert_eq!(zone.records().len(), 3);
//! assert_eq!(cloudflare.count_writes("dns_records"), 1);
//! ```
//!
//! Set-up methods act as a dashboard user: they obey the API's value rules, panic when refused, and leave no trace in
//! the call log or the rate limit.
#![expect(clippy::expect_used, clippy::panic, reason = "a mistake in a test's set-up fails that test")]

mod access;
mod accounts;
mod auth;
mod clock;
pub mod cloudflared;
mod dns;
mod faults;
mod ids;
mod log;
mod openapi;
mod private_routes;
mod quirks;
mod rate_limit;
mod reply;
mod request;
mod router;
mod server;
#[cfg(test)]
mod tests;
mod tunnels;

use std::{collections::HashMap, fmt, sync::Arc};

use bytes::Bytes;
use http::{Method, Request, Response};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

pub use self::{
    access::{App, Link, Policy, ServiceToken},
    accounts::{Account, Plan, Zone, ZoneStatus},
    auth::{Permission, Token, TokenStatus},
    dns::Record,
    faults::{Fault, Injection, Stall, When},
    log::Call,
    quirks::{Quirks, TxtForm},
    rate_limit::{RateLimit, Refill},
    reply::ApiError,
    server::Server,
    tunnels::Tunnel,
};

/// The path that every API call starts with.
pub const BASE_PATH: &str = "/client/v4";

/// A handle on one simulated Cloudflare. Clones share its state.
#[derive(Clone, Default)]
pub struct Cloudflare(Arc<Mutex<World>>);

/// What the client gets for a request.
#[derive(Debug)]
pub enum Outcome {
    Response(Response<Bytes>),
    /// The connection closed with no answer.
    Dropped,
    /// Nothing comes until the test releases the [`Injection`] that holds the call.
    Stalled(Stall),
}

#[derive(Default)]
struct World {
    clock: clock::Clock,
    ids: ids::Ids,
    quirks: Quirks,
    accounts: Vec<accounts::AccountState>,
    zones: Vec<accounts::ZoneState>,
    /// By secret.
    tokens: HashMap<String, Arc<Token>>,
    limiter: rate_limit::Limiter,
    faults: Vec<faults::Armed>,
    log: log::Log,
    validator: openapi::Validator,
}

impl Cloudflare {
    /// An empty Cloudflare. The same steps always yield the same ids.
    pub fn new() -> Self {
        Self::default()
    }

    /// Like [`new`](Self::new), with other ids and therefore another order of DNS listings.
    pub(crate) fn with_seed(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(World { ids: ids::Ids::seeded(seed), ..World::default() })))
    }

    /// Answers one API call. The URI's path starts with [`BASE_PATH`]; its scheme and host are ignored.
    pub(crate) fn handle(&self, request: Request<Bytes>) -> Outcome {
        self.world().receive(request)
    }

    /// [`handle`](Self::handle), waiting out a stall. `None` is a dropped connection.
    pub async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        match self.handle(request) {
            Outcome::Response(response) => Some(response),
            Outcome::Dropped => None,
            Outcome::Stalled(stall) => stall.released().await,
        }
    }

    /// Makes any API call as a dashboard user with every right, and returns its `result`. `path` follows
    /// [`BASE_PATH`] and may have a query; `Value::Null` sends no body.
    pub fn dashboard(&self, method: Method, path: &str, body: Value) -> Result<Value, ApiError> {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = self.world().route(&auth::Caller::Dashboard, &method, path, query, body.as_bytes())?;
        Ok(serde_json::from_str(&reply.result).expect("results are JSON"))
    }

    /// A dashboard call that the test relies on.
    #[track_caller]
    fn arrange(&self, method: Method, path: &str, body: Value) -> Value {
        match self.dashboard(method.clone(), path, body) {
            Ok(result) => result,
            Err(error) => panic!("set-up call {method} {path} was refused: {error}"),
        }
    }

    /// Creates something through the dashboard and returns its id.
    #[track_caller]
    fn create(&self, path: &str, body: Value) -> String {
        self.arrange(Method::POST, path, body)["id"].as_str().expect("what is created has an id").to_owned()
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock()
    }
}

impl fmt::Debug for Cloudflare {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Cloudflare").finish_non_exhaustive()
    }
}
