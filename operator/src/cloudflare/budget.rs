//! Decides whether a credential may make another call now.
//!
//! The limit has been measured as a bucket that refills steadily, and is documented as a window whose breach locks the
//! token's user out of the whole API for five minutes. The budget counts on the refill, so it slows down and does not
//! stop. It also keeps a reserve, and every answer says what is really left. If the refill does not come, each call
//! therefore waits longer than the last, and the window ends long before the reserve is used up.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use tokio::time::Instant;

const DEFAULT_QUOTA: u32 = 1200;
const DEFAULT_WINDOW: Duration = Duration::from_secs(300);
/// No header is believed beyond this, or one bad answer would silence a credential for good.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// After a 429 that does not say how long to wait. The pause doubles while that answer repeats.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How far the reported time may be from a bucket's, given rounding and calls under way.
const BUCKET_TOLERANCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    /// Leaves a fifth of the quota unused.
    Routine,
    /// Takes access away, and may spend half of that fifth. The rest stays for the account's other users.
    Withdrawal,
}

/// The times of recent calls.
#[derive(Debug, Default)]
pub(super) struct Window(VecDeque<Instant>);

impl Window {
    /// How long until fewer than `most` calls lie within `length`.
    pub fn wait(&mut self, now: Instant, most: usize, length: Duration) -> Option<Duration> {
        while self.0.pop_front_if(|call| *call + length <= now).is_some() {}
        let oldest_too_many = self.0.get(self.0.len().checked_sub(most.max(1))?)?;
        Some((*oldest_too_many + length).duration_since(now))
    }

    pub fn record(&mut self, now: Instant) {
        self.0.push_back(now);
    }
}

/// A token bucket, kept as the time at which it is full again.
#[derive(Clone, Copy, Debug)]
struct Bucket {
    size: u32,
    /// How long one call takes to come back.
    interval: Duration,
    full_at: Instant,
}

impl Bucket {
    fn new(size: u32, interval: Duration, now: Instant) -> Self {
        Self { size, interval, full_at: now }
    }

    /// How long until a call leaves `reserve` others.
    fn wait(&self, now: Instant, reserve: u32) -> Duration {
        (self.full_at - now).saturating_sub(self.interval * self.size.saturating_sub(reserve + 1))
    }

    fn take(&mut self, now: Instant, calls: u32) {
        self.full_at = self.full_at.max(now) + self.interval * calls;
    }

    fn left(&self, now: Instant) -> u32 {
        let missing = (self.full_at - now).as_nanos().div_ceil(self.interval.as_nanos().max(1));
        self.size.saturating_sub(missing.try_into().unwrap_or(u32::MAX))
    }
}

/// What the last answer under one policy said, less our calls since.
#[derive(Debug)]
struct Allowance {
    bucket: Bucket,
    /// When the whole quota is back, whichever way it comes back.
    reset: Instant,
    /// Next to nothing is left, and the answer is not a bucket's. One more call could bring the lock-out.
    is_spent: bool,
}

#[derive(Debug)]
struct Pause {
    until: Instant,
    length: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Budget {
    /// By the policy's name.
    reports: HashMap<String, Allowance>,
    /// The calls whose answers told nothing of the limit.
    unreported: Option<Bucket>,
    blocked_until: Option<Instant>,
    /// By resource: a 429 without `Retry-After` comes from the limit of one product.
    pauses: HashMap<&'static str, Pause>,
    /// Since when every answer has been such a 429.
    refused_since: Option<Instant>,
}

impl Budget {
    /// Books one call, or says how long to wait first.
    pub fn spend(&mut self, now: Instant, resource: &'static str, priority: Priority) -> Result<(), Duration> {
        let is_routine = priority == Priority::Routine;
        self.reports.retain(|_, report| report.reset > now);
        // Half the quota at once and two fifths of it over a window: no window then holds more than the priorities allow.
        let unreported = self
            .unreported
            .get_or_insert_with(|| Bucket::new(DEFAULT_QUOTA / 2, DEFAULT_WINDOW / (DEFAULT_QUOTA * 2 / 5), now));
        let reported = self.reports.values().map(|Allowance { bucket, reset, is_spent }| {
            let refill = bucket.wait(now, bucket.size / if is_routine { 5 } else { 10 });
            if *is_spent { *reset - now } else { refill.min(*reset - now) }
        });
        let blocks = self.blocked_until.into_iter().chain(self.pauses.get(resource).map(|pause| pause.until));
        let own = unreported.wait(now, if is_routine { DEFAULT_QUOTA / 10 } else { 0 });
        let wait = reported.chain(blocks.map(|until| until - now)).fold(own, Duration::max);
        if !wait.is_zero() {
            return Err(wait);
        }
        unreported.take(now, 1);
        self.reports.values_mut().for_each(|report| report.bucket.take(now, 1));
        Ok(())
    }

    /// Learns from an answer. If that is a 429, returns how long the call has to wait.
    pub fn observe(
        &mut self,
        now: Instant,
        resource: &'static str,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Option<Duration> {
        self.read_reports(now, headers);
        if status != StatusCode::TOO_MANY_REQUESTS {
            self.pauses.remove(resource);
            self.refused_since = None;
            return None;
        }
        let asked = headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let block = match asked {
            Some(count) => seconds(count),
            // Longer than a lock-out lasts, so our own attempts may be what keeps one going.
            None if now - *self.refused_since.get_or_insert(now) > DEFAULT_WINDOW + LONGEST_PAUSE => DEFAULT_WINDOW,
            None => return Some(self.pause(now, resource)),
        };
        self.refused_since = None;
        self.blocked_until = self.blocked_until.max(Some(now + block));
        Some(block)
    }

    fn read_reports(&mut self, now: Instant, headers: &HeaderMap) {
        for (policy, left, reset) in items(headers, "ratelimit", "r", "t") {
            let stated = items(headers, "ratelimit-policy", "q", "w").find(|(name, ..)| *name == policy);
            let (quota, window) = stated.map_or((DEFAULT_QUOTA, DEFAULT_WINDOW), |(_, q, w)| (q.max(1), seconds(w)));
            let (mut bucket, reset) = (Bucket::new(quota, window / quota, now), now + seconds(reset));
            bucket.take(now, quota.saturating_sub(left));
            let is_bucket = (bucket.full_at - now).abs_diff(reset - now) <= BUCKET_TOLERANCE;
            let is_spent = !is_bucket && left <= quota / 50;
            self.reports.insert(policy.to_owned(), Allowance { bucket, reset, is_spent });
        }
        if let Some(unreported) = &mut self.unreported
            && items(headers, "ratelimit", "r", "t").next().is_some()
        {
            unreported.full_at = unreported.full_at.checked_sub(unreported.interval).unwrap_or(now);
        }
    }

    fn pause(&mut self, now: Instant, resource: &'static str) -> Duration {
        let pause = self.pauses.entry(resource).or_insert(Pause { until: now + FIRST_PAUSE, length: FIRST_PAUSE });
        // Calls that were under way together count as one refusal.
        if pause.until <= now {
            pause.length = (pause.length * 2).min(LONGEST_PAUSE);
            pause.until = now + pause.length;
        }
        pause.until - now
    }

    /// Calls left before Cloudflare's limit, as far as is known.
    pub fn remaining(&self, now: Instant) -> usize {
        let blocked = self.blocked_until.filter(|until| *until > now).map(|_| 0);
        let reported = self.reports.values().map(|report| report.bucket.left(now)).chain(blocked).min();
        let unreported = self.unreported.map_or(0, |bucket| bucket.size - bucket.left(now));
        reported.unwrap_or(DEFAULT_QUOTA - unreported) as usize
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.max(1).into()).min(LONGEST_WAIT)
}

/// The items of a header such as `"default";r=50;t=30`, each as its name and two of its parameters.
fn items<'a>(
    headers: &'a HeaderMap,
    name: &'static str,
    first: &'a str,
    second: &'a str,
) -> impl Iterator<Item = (&'a str, u32, u32)> {
    let listed =
        headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','));
    listed.filter_map(move |item| {
        let parameter =
            |key: &str| item.split(';').find_map(|part| part.trim().strip_prefix(key)?.strip_prefix('=')?.parse().ok());
        Some((item.split(';').next()?.trim(), parameter(first)?, parameter(second)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DNS: &str = "dns_records";
    const SECOND: Duration = Duration::from_secs(1);

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn report(budget: &mut Budget, now: Instant, text: &str) {
        assert_eq!(budget.observe(now, DNS, StatusCode::OK, &headers(&[("ratelimit", text)])), None);
    }

    fn refuse(budget: &mut Budget, now: Instant) -> Duration {
        budget.observe(now, DNS, StatusCode::TOO_MANY_REQUESTS, &HeaderMap::new()).unwrap()
    }

    fn spend_all(budget: &mut Budget, now: Instant, priority: Priority) -> usize {
        (0..).take_while(|_| budget.spend(now, DNS, priority).is_ok()).count()
    }

    #[test]
    fn without_headers_no_window_is_breached_and_no_wait_is_long() {
        for (priority, most) in [(Priority::Routine, 960), (Priority::Withdrawal, 1080)] {
            let (mut budget, start) = (Budget::default(), Instant::now());
            let (mut now, mut calls) = (start, 0);
            while now - start <= DEFAULT_WINDOW {
                calls += spend_all(&mut budget, now, priority);
                let wait = budget.spend(now, DNS, priority).unwrap_err();
                assert!(wait < SECOND);
                now += wait;
            }
            assert_eq!(calls, most);
        }
    }

    #[test]
    fn other_users_calls_count_and_come_back_at_the_policys_rate() {
        let (mut budget, now) = (Budget::default(), Instant::now());
        report(&mut budget, now, r#""default";r=245;t=239, "other";r=900;t=75"#);
        report(&mut budget, now, r#""list_zones";r=1200;t=1"#);
        assert_eq!((budget.remaining(now), spend_all(&mut budget, now, Priority::Routine)), (245, 5));
        assert_eq!(budget.spend(now, DNS, Priority::Routine), Err(SECOND / 4));
        assert_eq!(spend_all(&mut budget, now + 10 * SECOND, Priority::Routine), 40);
        assert_eq!(spend_all(&mut budget, now + 10 * SECOND, Priority::Withdrawal), 120);
    }

    #[test]
    fn an_empty_bucket_is_waited_for_until_it_has_the_reserve_and_an_empty_window_until_it_ends() {
        for (text, wait) in [(r#""default";r=0;t=300"#, SECOND * 121 / 4), (r#""default";r=3;t=200"#, 200 * SECOND)] {
            let (mut budget, now) = (Budget::default(), Instant::now());
            report(&mut budget, now, text);
            assert_eq!(budget.spend(now, DNS, Priority::Withdrawal), Err(wait));
            assert_eq!(budget.spend(now + wait, DNS, Priority::Withdrawal), Ok(()));
        }
    }

    #[test]
    fn absurd_headers_do_not_silence_a_credential() {
        for policy in [r#""d";q=0;w=0"#, r#""d";q=1;w=4294967295"#, r#""d";q=4294967295;w=1"#, "q=;w"] {
            let (mut budget, now) = (Budget::default(), Instant::now());
            let answer = headers(&[("ratelimit", r#""d";r=0;t=4294967295"#), ("ratelimit-policy", policy)]);
            budget.observe(now, DNS, StatusCode::OK, &answer);
            assert_eq!(budget.spend(now + LONGEST_WAIT, DNS, Priority::Routine), Ok(()), "{policy}");
        }
    }

    #[test]
    fn a_429_with_a_time_stops_every_call_for_that_long() {
        let (mut budget, now, answer) = (Budget::default(), Instant::now(), headers(&[("retry-after", "7")]));
        assert_eq!(budget.observe(now, DNS, StatusCode::TOO_MANY_REQUESTS, &answer), Some(7 * SECOND));
        assert_eq!(budget.spend(now, "tunnels", Priority::Withdrawal), Err(7 * SECOND));
        assert_eq!(budget.spend(now + 7 * SECOND, DNS, Priority::Routine), Ok(()));
    }

    #[test]
    fn a_429_without_a_time_pauses_only_its_resource() {
        let (mut budget, now) = (Budget::default(), Instant::now());
        assert_eq!([refuse(&mut budget, now), refuse(&mut budget, now)], [FIRST_PAUSE; 2]);
        assert_eq!(budget.spend(now, DNS, Priority::Withdrawal), Err(FIRST_PAUSE));
        assert_eq!(budget.spend(now, "tunnels", Priority::Routine), Ok(()));
        budget.observe(now + FIRST_PAUSE, DNS, StatusCode::OK, &HeaderMap::new());
        assert_eq!(refuse(&mut budget, now + FIRST_PAUSE), FIRST_PAUSE);
    }

    #[test]
    fn pauses_grow_and_only_refusals_that_outlast_a_lock_out_silence_the_credential() {
        let (mut budget, mut now, mut waits) = (Budget::default(), Instant::now(), Vec::new());
        for _ in 0..11 {
            let wait = refuse(&mut budget, now);
            assert_eq!(budget.spend(now, "tunnels", Priority::Routine).is_err(), wait == DEFAULT_WINDOW);
            waits.push(wait.as_secs());
            now += wait;
        }
        assert_eq!(waits, [2, 4, 8, 16, 32, 60, 60, 60, 60, 60, 300]);
    }
}
