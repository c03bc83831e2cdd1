//! A watch that is back within seconds of the API server, however long that was away.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Error, Event};
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tracing::warn;

/// A page is held as parsed JSON, which is many times the size of what is kept of it. Each object may be 1.5 MB.
const PAGE_SIZE: u32 = 20;
const FIRST_DELAY: Duration = Duration::from_millis(250);
/// For a server that is away, starting or busy. Trying again costs it nothing, or one refusal.
const LONGEST_DELAY: Duration = Duration::from_millis(1500);
/// For a refusal that only a person can end, such as a missing permission.
const LONGEST_DELAY_WHEN_REFUSED: Duration = Duration::from_secs(30);
/// A watch that resumes says nothing, so failures this far apart count as unrelated.
const CALM: Duration = Duration::from_secs(60);

/// The client for watches. kube's own retries are off, as their delays have no useful bound.
pub async fn client() -> kube::Result<Client> {
    let mut config = Config::infer().await.map_err(kube::Error::InferConfig)?;
    config.default_retry = false;
    Client::try_from(config)
}

/// When to try again after a failure.
#[derive(Default)]
pub(super) struct Backoff {
    last: Option<Instant>,
    last_logged: Option<Instant>,
    failures: u32,
    refusals: u32,
}

impl Backoff {
    fn delay(&mut self, status: Option<u16>) -> Duration {
        if self.last.replace(Instant::now()).is_some_and(|last| last.elapsed() > CALM) {
            (self.failures, self.refusals) = (0, 0);
        }
        // A server that is starting refuses for a moment too, so refusals are counted apart.
        let (count, longest) = match status {
            Some(400..500) if !matches!(status, Some(410 | 429)) => (&mut self.refusals, LONGEST_DELAY_WHEN_REFUSED),
            _ => (&mut self.failures, LONGEST_DELAY),
        };
        *count = count.saturating_add(1);
        FIRST_DELAY.saturating_mul(2_u32.saturating_pow(*count - 1)).min(longest)
    }

    pub(super) async fn wait(&mut self, what: &str, status: Option<u16>, error: &(dyn std::fmt::Display + Sync)) {
        if self.last_logged.is_none_or(|last| last.elapsed() > LONGEST_DELAY_WHEN_REFUSED) {
            warn!(kind = what, %error, "watch failed; retrying");
            self.last_logged = Some(Instant::now());
        }
        // So that the watches of all replicas do not return together.
        sleep(self.delay(status).mul_f64(rand::random_range(0.5..1.0))).await;
    }
}

pub(super) fn status_of(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// The events of a list and a watch, without end. An error comes before its delay, which is taken on the next read.
pub fn events<K>(kind: String, api: Api<K>, labels: Option<String>) -> BoxStream<'static, Result<Event<K>, Option<u16>>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config { label_selector: labels, ..watcher::Config::default() }.page_size(PAGE_SIZE);
    let state = (kind, watcher::watcher(api, config).boxed(), Backoff::default(), None::<(Option<u16>, Error)>);
    let next = stream::unfold(state, async |(kind, mut events, mut backoff, failure)| {
        if let Some((status, error)) = failure {
            backoff.wait(&kind, status, &error).await;
        }
        let (event, failure) = match events.next().await? {
            Ok(event) => (Ok(event), None),
            Err(error) => {
                let status = match &error {
                    Error::InitialListFailed(it) | Error::WatchStartFailed(it) | Error::WatchFailed(it) => {
                        status_of(it)
                    }
                    Error::WatchError(status) => Some(status.code),
                    Error::NoResourceVersion => None,
                };
                (Err(status), Some((status, error)))
            }
        };
        Some((event, (kind, events, backoff, failure)))
    });
    next.boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_never_lengthens_the_delay_and_a_lasting_refusal_does() {
        for status in [None, Some(410), Some(429), Some(503)] {
            let mut backoff = Backoff::default();
            assert!((0..1000).all(|_| backoff.delay(status) <= LONGEST_DELAY));
            assert_eq!(backoff.delay(Some(403)), FIRST_DELAY);
            assert_eq!((0..20).map(|_| backoff.delay(Some(403))).last(), Some(LONGEST_DELAY_WHEN_REFUSED));
        }
    }
}
