//! Sends calls: within the budget, behind the fence, with retries for reads and paging for lists.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;
use url::Url;

use super::account::Knowledge;
use super::budget::{Budget, Window};
use super::envelope::{self, PageInfo};
use super::{Error, Priority, Transport};
use crate::base::{Fence, Metrics, sha256_hex};

const READ_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// A wait for the budget beyond this ends the pass, which frees its worker and its locks.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// Half of what Cloudflare allows one address.
const CALLS_PER_SECOND: usize = 100;
const MOST_PAGES: usize = 1000;
/// A token that nothing has used for this long was replaced.
const FORGET_AFTER: Duration = Duration::from_secs(2 * 3600);

/// The way to Cloudflare, for all credentials.
pub struct Cloudflare {
    transport: Arc<dyn Transport>,
    base_url: Url,
    request_timeout: Duration,
    fence: Fence,
    metrics: Metrics,
    last_second: Mutex<Window>,
    credentials: Mutex<HashMap<String, (Arc<Credential>, Instant)>>,
}

/// What all controllers share about one token.
#[derive(Default)]
pub(super) struct Credential {
    budget: Mutex<Budget>,
    /// The calls of each priority take their turns in order of arrival.
    routine_turn: tokio::sync::Mutex<()>,
    withdrawal_turn: tokio::sync::Mutex<()>,
    pub knowledge: Knowledge,
}

/// Cloudflare as one token sees it.
#[derive(Clone)]
pub struct Api {
    cloudflare: Arc<Cloudflare>,
    pub(super) token: SecretString,
    pub(super) credential: Arc<Credential>,
    fingerprint: Arc<str>,
    /// Where the token came from, for metrics.
    source: Arc<str>,
    priority: Priority,
}

/// Something that Cloudflare lists.
pub trait Identified {
    fn id(&self) -> &str;
}

/// One call, ready to be sent.
#[derive(Clone)]
pub struct Call {
    method: Method,
    /// What the call is about, from a small fixed set: a label for metrics.
    resource: &'static str,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    body: Bytes,
}

impl Call {
    /// Each segment of `path` is escaped, so ids and names stay one segment whatever they hold.
    pub fn new(method: Method, resource: &'static str, path: &[&str]) -> Self {
        let path = path.iter().map(|segment| (*segment).to_owned()).collect();
        Self { method, resource, path, query: Vec::new(), body: Bytes::new() }
    }

    pub fn get(resource: &'static str, path: &[&str]) -> Self {
        Self::new(Method::GET, resource, path)
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        // Bodies are plain data with string keys, which always serialises.
        Self { body: serde_json::to_vec(body).unwrap_or_default().into(), ..self }
    }

    fn describe(&self) -> String {
        format!("{} /{}", self.method, self.path.join("/").escape_debug())
    }
}

impl Cloudflare {
    pub fn new(
        transport: Arc<dyn Transport>,
        base_url: Url,
        request_timeout: Duration,
        fence: Fence,
        metrics: Metrics,
    ) -> Arc<Self> {
        let (last_second, credentials) = Default::default();
        Arc::new(Self { transport, base_url, request_timeout, fence, metrics, last_second, credentials })
    }

    /// A client for `token`, which shares its budget with every other client for the same token.
    pub fn api(self: &Arc<Self>, token: SecretString, source: &str) -> Api {
        let (fingerprint, now) = (sha256_hex(token.expose_secret()), Instant::now());
        let mut credentials = self.credentials.lock();
        credentials.retain(|_, (_, used)| now - *used < FORGET_AFTER);
        let (credential, used) = credentials.entry(fingerprint.clone()).or_insert_with(|| (Arc::default(), now));
        *used = now;
        Api {
            cloudflare: self.clone(),
            token,
            credential: credential.clone(),
            fingerprint: fingerprint.into(),
            source: source.into(),
            priority: Priority::Routine,
        }
    }
}

impl Api {
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    /// Identifies the token without revealing it. What one token may read must not be cached for another.
    pub fn fingerprint(&self) -> &Arc<str> {
        &self.fingerprint
    }

    /// Makes a call and returns its `result`.
    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Error> {
        self.call_with_page_info(&call).await.map(|(result, _)| result)
    }

    /// Reads every page of a list. Pages are no snapshot, so an item may come twice; it is returned once.
    pub async fn list<T: DeserializeOwned + Identified>(&self, call: Call, per_page: usize) -> Result<Vec<T>, Error> {
        let mut items: Vec<T> = Vec::new();
        for page in 1..=MOST_PAGES {
            let paged = call.clone().query("per_page", per_page).query("page", page);
            let (found, info): (Option<Vec<T>>, PageInfo) = self.call_with_page_info(&paged).await?;
            // An empty list may come as null. What is read as empty gets created or forgotten, so a count must agree.
            if page == 1 && found.is_none() && info.total_count.is_some_and(|total| total > 0) {
                let cause = "the list is null, but its count is not 0".to_owned();
                return Err(Error::Unanswered { call: call.describe(), cause });
            }
            let mut found = found.unwrap_or_default();
            let served = found.len();
            let known: HashSet<&str> = items.iter().map(T::id).collect();
            found.retain(|item| !known.contains(item.id()));
            // The server may have clamped the page size without saying so, and one that does not page repeats itself.
            let is_last = served == 0
                || match (info.total_pages, info.per_page) {
                    (Some(total), _) => page >= total,
                    (None, _) if found.is_empty() => true,
                    (None, Some(size)) => served < size,
                    (None, None) => info.total_count.is_some_and(|total| items.len() + found.len() >= total),
                };
            if items.is_empty() {
                items = found;
            } else {
                items.append(&mut found);
            }
            if is_last {
                return Ok(items);
            }
        }
        Err(Error::Unanswered { call: call.describe(), cause: format!("the list has over {MOST_PAGES} pages") })
    }

    async fn call_with_page_info<T: DeserializeOwned>(&self, call: &Call) -> Result<(T, PageInfo), Error> {
        let mut retry_delays = READ_RETRY_DELAYS.iter().filter(|_| call.method == Method::GET);
        loop {
            let answer = self.attempt(call).await;
            let outcome =
                answer.and_then(|response| envelope::open(&call.describe(), &response, self.token.expose_secret()));
            match (&outcome, retry_delays.next()) {
                (Err(Error::Unanswered { .. }), Some(delay)) => sleep(*delay).await,
                // Verifying a token of unknown kind begins with a denial that means nothing.
                (Err(error), _) if error.is_denied() && call.resource != "tokens" => {
                    self.credential.knowledge.doubt();
                    return outcome;
                }
                _ => return outcome,
            }
        }
    }

    async fn attempt(&self, call: &Call) -> Result<Response<Bytes>, Error> {
        let Cloudflare { transport, request_timeout, fence, metrics, .. } = &*self.cloudflare;
        let request = self.request(call)?;
        self.take_turn(call.resource).await?;
        // Checked last, after every wait: Cloudflare cannot tell a deposed leader's call from the new one's.
        fence.check().map_err(|lost| Error::NotSent(lost.to_string()))?;

        let started = Instant::now();
        let answer = timeout(*request_timeout, transport.send(request)).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("timed out after {request_timeout:?}")));
        let status = answer.as_ref().ok().map(Response::status);
        metrics.cloudflare_call(&call.method, call.resource, status, started.elapsed());
        debug!(call = call.describe(), status = status.map(|status| status.as_u16()), "called Cloudflare");

        let response = answer.map_err(|cause| Error::Unanswered { call: call.describe(), cause })?;
        let mut budget = self.credential.budget.lock();
        let block = budget.observe(Instant::now(), call.resource, response.status(), response.headers());
        metrics.budget_remaining(&self.source, budget.remaining(Instant::now()));
        block.map_or(Ok(response), |wait| Err(Error::Throttled { wait }))
    }

    async fn take_turn(&self, resource: &'static str) -> Result<(), Error> {
        let _turn = match self.priority {
            Priority::Routine => self.credential.routine_turn.lock().await,
            Priority::Withdrawal => self.credential.withdrawal_turn.lock().await,
        };
        let give_up = Instant::now() + LONGEST_SLEEP;
        while let Err(wait) = self.book(Instant::now(), resource) {
            if Instant::now() + wait > give_up {
                self.cloudflare.metrics.throttled();
                return Err(Error::Throttled { wait });
            }
            sleep(wait).await;
        }
        Ok(())
    }

    fn book(&self, now: Instant, resource: &'static str) -> Result<(), Duration> {
        let mut last_second = self.cloudflare.last_second.lock();
        last_second.wait(now, CALLS_PER_SECOND, Duration::from_secs(1)).map_or(Ok(()), Err)?;
        self.credential.budget.lock().spend(now, resource, self.priority)?;
        last_second.record(now);
        Ok(())
    }

    fn request(&self, call: &Call) -> Result<Request<Bytes>, Error> {
        let invalid = |what: &str| Error::NotSent(format!("cannot call {}: {what}", call.describe()));
        if call.path.iter().any(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            return Err(invalid("an id is empty or only dots"));
        }
        let mut url = self.cloudflare.base_url.clone();
        url.path_segments_mut()
            .map_err(|()| invalid("the base address takes no path"))?
            .pop_if_empty()
            .extend(&call.path);
        if !call.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&call.query);
        }
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", self.token.expose_secret()))
            .map_err(|_| invalid("the token holds characters that no token has"))?;
        authorization.set_sensitive(true);
        let mut request =
            Request::builder().method(&call.method).uri(url.as_str()).header(header::AUTHORIZATION, authorization);
        if !call.body.is_empty() {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        request.body(call.body.clone()).map_err(|error| invalid(&error.to_string()))
    }
}
