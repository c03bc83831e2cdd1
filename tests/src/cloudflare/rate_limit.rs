//! Which calls the rate limit refuses, and the headers that report it.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header::RETRY_AFTER};
use jiff::Timestamp;

use super::{ApiError, Cloudflare};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    /// Calls in one window, for each user and each account-owned token.
    pub quota: u32,
    pub window: Duration,
    /// How long every call is refused after a breach.
    pub block: Duration,
    /// Calls in one second from one address. All of a test's calls count as one address's, and they take no time on a
    /// paused or frozen clock.
    pub per_second: u32,
}

impl RateLimit {
    pub const CLOUDFLARE: Self =
        Self { quota: 1_200, window: Duration::from_secs(300), block: Duration::from_secs(300), per_second: 200 };

    /// Out of any test's reach; the headers are still sent.
    pub const UNLIMITED: Self = Self { quota: 1_000_000_000, per_second: 1_000_000_000, ..Self::CLOUDFLARE };
}

impl Default for RateLimit {
    fn default() -> Self {
        Self::CLOUDFLARE
    }
}

#[derive(Default)]
pub(super) struct Limiter {
    limit: RateLimit,
    address: Meter,
    payers: HashMap<String, Meter>,
    refusals: usize,
}

/// A fixed window that opens with its first call.
#[derive(Default)]
struct Meter {
    used: u32,
    resets_at: Option<Timestamp>,
    blocked_until: Option<Timestamp>,
}

impl Meter {
    fn spend(&mut self, calls: u32, window: Duration, now: Timestamp) {
        if self.resets_at.is_none_or(|at| at <= now) {
            (self.used, self.resets_at) = (0, Some(now + window));
        }
        self.used += calls;
    }
}

/// Where a payer stands after a call.
pub(super) struct Standing {
    limit: RateLimit,
    remaining: u32,
    resets_in: u64,
    pub blocked: bool,
}

impl Limiter {
    pub fn charge(&mut self, payer: &str, now: Timestamp, prolong: bool) -> Standing {
        let limit = self.limit;
        let meter = self.payers.entry(payer.to_owned()).or_default();
        meter.blocked_until.take_if(|until| *until <= now);
        let starts_block = if meter.blocked_until.is_some() {
            prolong
        } else {
            meter.spend(1, limit.window, now);
            self.address.spend(1, Duration::from_secs(1), now);
            meter.used > limit.quota || self.address.used > limit.per_second
        };
        if starts_block {
            *meter = Meter { blocked_until: Some(now + limit.block), ..Meter::default() };
        }
        let blocked = meter.blocked_until.is_some();
        self.refusals += usize::from(blocked);
        let wait = meter.blocked_until.or(meter.resets_at).unwrap_or(now).duration_since(now).unsigned_abs();
        Standing {
            limit,
            remaining: if blocked { 0 } else { limit.quota - meter.used },
            resets_in: wait.as_secs() + u64::from(wait.subsec_nanos() > 0),
            blocked,
        }
    }
}

impl Standing {
    pub fn refusal(&self) -> Response<Bytes> {
        too_many_requests(Some(self.resets_in))
    }

    pub fn report(&self, path: &str, headers: &mut HeaderMap) {
        let policy = match path {
            "/zones" => "list_zones",
            _ if path.ends_with("/tokens/verify") => return,
            _ => "default",
        };
        let value = |text: String| HeaderValue::try_from(text).expect("the header is ASCII");
        let (quota, window) = (self.limit.quota, self.limit.window.as_secs());
        headers.insert("ratelimit", value(format!(r#""{policy}";r={};t={}"#, self.remaining, self.resets_in)));
        headers.insert("ratelimit-policy", value(format!(r#""{policy}";q={quota};w={window}"#)));
    }
}

pub(super) fn too_many_requests(retry_after: Option<u64>) -> Response<Bytes> {
    let mut response = ApiError::new(429, 971, "Too many requests; slow down").into_response();
    if let Some(seconds) = retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

impl Cloudflare {
    /// Replaces the limit, and forgets what was spent and who is blocked.
    pub fn set_rate_limit(&self, limit: RateLimit) {
        let limiter = &mut self.world().limiter;
        *limiter = Limiter { limit, refusals: limiter.refusals, ..Limiter::default() };
    }

    /// Spends `calls` of a token's quota, as its user's other tools would.
    pub fn spend_rate_limit(&self, token: &str, calls: u32) {
        let world = &mut *self.world();
        let payer = world.tokens.get(token).expect("the token was issued").payer().to_owned();
        let window = world.limiter.limit.window;
        world.limiter.payers.entry(payer).or_default().spend(calls, window, world.clock.now());
    }

    /// How many calls the rate limit has refused, injected 429s aside.
    pub fn rate_limited_calls(&self) -> usize {
        self.world().limiter.refusals
    }
}
