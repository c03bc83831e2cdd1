//! Decides whether a credential may make another call now.
//!
//! Breaking Cloudflare's limit locks the token's user out of the whole API for five minutes, dashboard included. So
//! the budget stops short of it, by our own count and by what the answers say is left after everybody's calls.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use http::{HeaderMap, StatusCode, header};
use tokio::time::Instant;

const DEFAULT_QUOTA: usize = 1200;
const DEFAULT_WINDOW: Duration = Duration::from_secs(300);
/// No header is believed beyond this, or one bad answer would silence a credential for good.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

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

#[derive(Debug)]
pub(super) struct Budget {
    quota: usize,
    length: Duration,
    own_calls: Window,
    /// Calls left and when that resets, for each policy that an answer has named.
    reported: HashMap<String, (usize, Instant)>,
    blocked_until: Option<Instant>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            quota: DEFAULT_QUOTA,
            length: DEFAULT_WINDOW,
            own_calls: Window::default(),
            reported: HashMap::new(),
            blocked_until: None,
        }
    }
}

impl Budget {
    /// Books one call, or says how long to wait first.
    pub fn spend(&mut self, now: Instant, priority: Priority) -> Result<(), Duration> {
        let reserve = self.quota / if priority == Priority::Routine { 5 } else { 10 };
        self.reported.retain(|_, (_, reset)| *reset > now);
        let exhausted = self.reported.values().filter(|(left, _)| *left <= reserve).map(|(_, reset)| *reset);
        let waits = exhausted.chain(self.blocked_until.filter(|until| *until > now)).map(|until| until - now);
        if let Some(wait) = waits.chain(self.own_calls.wait(now, self.quota - reserve, self.length)).max() {
            return Err(wait);
        }
        self.own_calls.record(now);
        self.reported.values_mut().for_each(|(left, _)| *left = left.saturating_sub(1));
        Ok(())
    }

    /// Learns from an answer. Returns the length of the block if the answer is a 429.
    pub fn observe(&mut self, now: Instant, status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
        let seconds = |count: usize| Duration::from_secs(count as u64).min(LONGEST_WAIT);
        if let Some((_, quota, length)) =
            items(headers, "ratelimit-policy", "q", "w").min_by_key(|(_, quota, _)| *quota)
        {
            (self.quota, self.length) = (quota, seconds(length));
        }
        for (policy, left, reset) in items(headers, "ratelimit", "r", "t") {
            self.reported.insert(policy.to_owned(), (left, now + seconds(reset)));
        }
        (status == StatusCode::TOO_MANY_REQUESTS).then(|| {
            let asked = headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
            let block = asked.map_or(DEFAULT_WINDOW, |count: usize| seconds(count.max(1)));
            self.blocked_until = self.blocked_until.max(Some(now + block));
            block
        })
    }

    /// Calls left before Cloudflare's limit, as far as is known.
    pub fn remaining(&self, now: Instant) -> usize {
        let blocked = self.blocked_until.filter(|until| *until > now).map(|_| 0);
        let reported = self.reported.values().map(|(left, _)| *left).chain(blocked);
        reported.fold(self.quota.saturating_sub(self.own_calls.0.len()), usize::min)
    }
}

/// The items of a header such as `"default";r=50;t=30`, each as its name and two of its parameters.
fn items<'a>(
    headers: &'a HeaderMap,
    name: &'static str,
    first: &'a str,
    second: &'a str,
) -> impl Iterator<Item = (&'a str, usize, usize)> {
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

    fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn spend_all(budget: &mut Budget, now: Instant, priority: Priority) -> usize {
        (0..).take_while(|_| budget.spend(now, priority).is_ok()).count()
    }

    #[test]
    fn without_headers_it_counts_for_itself_and_keeps_headroom() {
        let (mut budget, now) = (Budget::default(), Instant::now());
        assert_eq!(spend_all(&mut budget, now, Priority::Routine), 960);
        assert_eq!(spend_all(&mut budget, now, Priority::Withdrawal), 120);
        assert_eq!(budget.spend(now, Priority::Withdrawal), Err(DEFAULT_WINDOW));
        assert_eq!(spend_all(&mut budget, now + DEFAULT_WINDOW, Priority::Routine), 960);
    }

    #[test]
    fn other_users_calls_count_and_the_smallest_policy_rules() {
        let (mut budget, now) = (Budget::default(), Instant::now());
        budget.observe(now, StatusCode::OK, &headers(&[("ratelimit", r#""default";r=245;t=30, "other";r=900;t=60"#)]));
        budget.observe(now, StatusCode::OK, &headers(&[("ratelimit", r#""list_zones";r=1200;t=1"#)]));
        assert_eq!(spend_all(&mut budget, now, Priority::Routine), 5);
        assert_eq!(budget.spend(now, Priority::Routine), Err(Duration::from_secs(30)));
        assert_eq!(budget.spend(now, Priority::Withdrawal), Ok(()));
    }

    #[test]
    fn a_429_stops_even_withdrawals_for_as_long_as_it_says() {
        for (answer, seconds) in [(headers(&[("retry-after", "7")]), 7), (headers(&[]), 300)] {
            let (mut budget, now, block) = (Budget::default(), Instant::now(), Duration::from_secs(seconds));
            assert_eq!(budget.observe(now, StatusCode::TOO_MANY_REQUESTS, &answer), Some(block));
            assert_eq!(budget.spend(now, Priority::Withdrawal), Err(block));
            assert_eq!(budget.spend(now + block, Priority::Routine), Ok(()));
        }
    }
}
