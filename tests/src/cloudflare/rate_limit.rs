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
    pub refill: Refill,
    /// How long every call is refused after a breach of a window, or of the limit per second.
    pub block: Duration,
    /// Calls in one second from one address. All of a test's calls count as one address's, and they take no time on a
    /// paused or frozen clock.
    pub per_second: u32,
}

/// How spent calls come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refill {
    /// A token bucket, which is what has been measured. An empty one refuses calls only until it has one again.
    Steadily,
    /// A window that opens with its first call, and a block for a breach, which is what is documented.
    AtOnce,
}

impl RateLimit {
    pub const CLOUDFLARE: Self = Self {
        quota: 1_200,
        window: Duration::from_secs(300),
        refill: Refill::Steadily,
        block: Duration::from_secs(300),
        per_second: 200,
    };

    pub const DOCUMENTED: Self = Self { refill: Refill::AtOnce, ..Self::CLOUDFLARE };

    /// Out of any test's reach; the headers are still sent.
    pub const UNLIMITED: Self = Self { quota: 1_000_000_000, per_second: 1_000_000_000, ..Self::DOCUMENTED };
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

#[derive(Default)]
struct Meter {
    /// In a window. A bucket needs only the time.
    used: u32,
    /// When the whole quota is back.
    resets_at: Option<Timestamp>,
    blocked_until: Option<Timestamp>,
}

impl Meter {
    fn spend(&mut self, calls: u32, limit: RateLimit, now: Timestamp) {
        let running = self.resets_at.filter(|at| now < *at);
        match limit.refill {
            Refill::Steadily => {
                let full_at = running.unwrap_or(now) + limit.window * calls / limit.quota;
                self.resets_at = Some(full_at.min(now + limit.window));
            }
            Refill::AtOnce if running.is_some() => self.used += calls,
            Refill::AtOnce => (self.used, self.resets_at) = (calls, Some(now + limit.window)),
        }
    }

    fn resets_in(&self, now: Timestamp) -> Duration {
        self.blocked_until
            .or(self.resets_at)
            .map_or(Duration::ZERO, |at| at.max(now).duration_since(now).unsigned_abs())
    }

    fn remaining(&self, limit: RateLimit, now: Timestamp) -> u32 {
        let refilled = limit.window.saturating_sub(self.resets_in(now));
        match limit.refill {
            _ if self.blocked_until.is_some() => 0,
            Refill::Steadily => (refilled.as_nanos() * u128::from(limit.quota) / limit.window.as_nanos()) as u32,
            Refill::AtOnce => limit.quota.saturating_sub(self.used),
        }
    }
}

/// Where a payer stands after a call.
pub(super) struct Allowance {
    limit: RateLimit,
    remaining: u32,
    resets_in: u64,
    /// Set if the call is refused.
    pub retry_after: Option<u64>,
}

impl Limiter {
    pub(crate) fn charge(&mut self, payer: &str, now: Timestamp, prolong: bool) -> Allowance {
        let limit = self.limit;
        let meter = self.payers.entry(payer.to_owned()).or_default();
        meter.blocked_until.take_if(|until| *until <= now);
        let is_empty = limit.refill == Refill::Steadily && meter.remaining(limit, now) == 0;
        let starts_block = if meter.blocked_until.is_some() {
            prolong
        } else if is_empty {
            false
        } else {
            meter.spend(1, limit, now);
            self.address.spend(1, RateLimit { window: Duration::from_secs(1), refill: Refill::AtOnce, ..limit }, now);
            meter.used > limit.quota || self.address.used > limit.per_second
        };
        if starts_block {
            *meter = Meter { blocked_until: Some(now + limit.block), ..Meter::default() };
        }
        let rounded_up = |wait: Duration| wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        let resets_in = rounded_up(meter.resets_in(now));
        let retry_after = match meter.blocked_until {
            Some(_) => Some(resets_in),
            None => is_empty.then(|| rounded_up(limit.window / limit.quota)),
        };
        self.refusals += usize::from(retry_after.is_some());
        Allowance { limit, remaining: meter.remaining(limit, now), resets_in, retry_after }
    }
}

impl Allowance {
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
        let limit = world.limiter.limit;
        world.limiter.payers.entry(payer).or_default().spend(calls, limit, world.clock.now());
    }

    /// How many calls the rate limit has refused, injected 429s aside.
    pub fn rate_limited_calls(&self) -> usize {
        self.world().limiter.refusals
    }
}
