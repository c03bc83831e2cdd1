//! The two endpoints: which requests are judged, and by what.

mod deletion;
mod grants;
mod lanes;
mod live;
mod request;
mod response;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use flaregate_shared::model::size::{MOST_VALUES, Size};
use flaregate_shared::watch::Cache;
use flaregate_shared::{Kind, Object, rules};
use http::StatusCode;
use json_patch::Patch;
use kube::Client;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;
use tracing::{debug, info};

use crate::fault::Fault;
use crate::metrics::Metrics;
use crate::mutation;
use crate::policy::{ObjectVersion, Policies, PolicyInput};
use crate::server::BoundedBody;
pub use grants::MissingGrant;
use lanes::Lanes;
use live::LiveReader;
use request::{Manifest, Operation, Request, Review};
use response::AdmissionResponse;

const MAX_CONCURRENT_POLICY_RUNS: usize = 4;
/// Includes the wait for a turn, and leaves time to answer before the API server gives up.
const POLICY_TIMEOUT: Duration = Duration::from_secs(4);
/// Policies get all of a review, with both versions and their bookkeeping.
const MOST_POLICY_VALUES: usize = 4 * MOST_VALUES;

pub struct Reviewer {
    lanes: Lanes,
    cache: Cache,
    live: LiveReader,
    missing_grant: MissingGrant,
    policies: watch::Receiver<Arc<Policies>>,
    policy_runs: Arc<Semaphore>,
    metrics: Metrics,
}

impl Reviewer {
    pub fn new(
        client: Client,
        cache: Cache,
        missing_grant: MissingGrant,
        policies: watch::Receiver<Arc<Policies>>,
        metrics: Metrics,
    ) -> std::io::Result<Self> {
        let policy_runs = Arc::new(Semaphore::new(MAX_CONCURRENT_POLICY_RUNS));
        let (lanes, live) = (Lanes::start()?, LiveReader::new(client, cache.clone()));
        Ok(Self { lanes, live, cache, missing_grant, policies, policy_runs, metrics })
    }

    pub fn into_router(self) -> Router {
        let validating = async |State(reviewer): State<Arc<Self>>, body| {
            reviewer.lanes.run(body, |body| validate(reviewer.clone(), body)).await
        };
        let mutating = async |State(reviewer): State<Arc<Self>>, body| reviewer.lanes.run(body, mutate).await;
        Router::new().route("/validate", post(validating)).route("/mutate", post(mutating)).with_state(Arc::new(self))
    }

    /// The object and its old version, or else the whole answer.
    fn decode(&self, kind: Kind, request: &Request<'_>) -> Result<(Object, Option<Object>), Vec<Fault>> {
        let Some(new) = &request.object else { return Err(Vec::new()) };
        let Manifest { json, excess } = new.read(kind).map_err(|error| vec![unreadable(&error)])?;
        let old = || request.old_object.as_ref()?.read(kind).ok().map(|old| old.json);
        let is_ours = |object: &Object| self.cache.read().is_ours(object);
        let decoded = Object::decode(kind, &json);
        if let Some(excess) = excess {
            let is_old = excess.field == "spec" && request.old_object.as_ref().is_some_and(|old| old.has_spec_of(new));
            let is_judged = kind.is_custom() || decoded.is_ok_and(|outline| is_ours(&outline));
            return Err(Vec::from_iter(
                is_judged.then(|| Fault::from(if is_old { excess.into_warning() } else { excess })),
            ));
        }
        match decoded {
            Ok(object) if is_ours(&object) => {
                drop(json);
                Ok((object, old().and_then(|old| Object::decode(kind, &old).ok())))
            }
            Err(error) if kind.is_custom() && old().is_none_or(|old| old.get("spec") != json.get("spec")) => {
                Err(vec![error.into()])
            }
            // It is not known to be ours, or the update is not what broke it.
            _ => Err(Vec::new()),
        }
    }

    async fn faults(&self, kind: Kind, request: &Request<'_>, body: &[u8]) -> Vec<Fault> {
        let (object, old) = match self.decode(kind, request) {
            Ok(versions) => versions,
            Err(faults) => return faults,
        };
        let findings = rules::review(&object, old.as_ref(), &self.cache.read());
        let mut faults: Vec<Fault> = findings.into_iter().map(Fault::from).collect();
        grants::settle(&mut faults, object.metadata(), self.missing_grant, &self.live).await;

        let policies = self.policies.borrow().clone();
        if policies.cover(kind) {
            let judged =
                tokio::time::timeout(POLICY_TIMEOUT, self.apply(policies.clone(), &object, old.as_ref(), body));
            let judged = judged.await.unwrap_or_else(|_| Err(anyhow::anyhow!("the webhook is too busy")));
            faults.extend(judged.unwrap_or_else(|error| policies.unanswered(kind, &error.to_string())));
        }
        if !faults.is_empty() {
            let rules: Vec<_> = faults.iter().map(|fault| &fault.rule).collect();
            if faults.iter().any(Fault::refuses) {
                info!(%kind, object = %object.key(), ?rules, "refused");
            } else {
                debug!(%kind, object = %object.key(), ?rules, "admitted with warnings");
            }
        }
        faults
    }

    async fn apply(
        &self,
        policies: Arc<Policies>,
        object: &Object,
        old: Option<&Object>,
        body: &[u8],
    ) -> anyhow::Result<Vec<Fault>> {
        if body.len() > MOST_POLICY_VALUES {
            let Size(values) = serde_json::from_slice(body)?;
            anyhow::ensure!(
                values <= MOST_POLICY_VALUES,
                "the review holds {values} values, over the limit of {MOST_POLICY_VALUES}"
            );
        }
        let name = object.key().namespace;
        let cached = self.cache.read().namespace(&name).cloned();
        let namespace = match cached {
            Some(namespace) => namespace,
            None => self.live.namespace(&name).await,
        };
        let turn = self.policy_runs.clone().acquire_owned().await?;
        // Policies may read any field, so only they pay for parsing all of the review.
        let mut request = serde_json::from_slice::<Review<Value>>(body)?.request;
        let mut version = |field: &str, object| {
            let manifest = request.as_object_mut().and_then(|request| request.remove(field));
            ObjectVersion::new(manifest.unwrap_or_default(), object, &self.cache.read())
        };
        let (kind, object, old) = (object.kind(), version("object", object), old.map(|old| version("oldObject", old)));
        let input = PolicyInput { kind, object, old, request, namespace };
        let judge = move || {
            let _held_even_if_the_caller_gives_up = turn;
            policies.judge(&input)
        };
        Ok(spawn_blocking(judge).await?)
    }
}

async fn validate(reviewer: Arc<Reviewer>, body: BoundedBody) -> Response {
    let started = Instant::now();
    let mut request = match request::parse(&body.bytes) {
        Ok(request) => request,
        Err(error) => return malformed(&body.bytes, &error),
    };
    if let Some(faults) = deletion::faults(&mut request, &reviewer.cache) {
        let answer = AdmissionResponse::judging(&request.uid, &faults);
        reviewer.metrics.reviewed(
            request.deleted_kind(),
            request.operation.into(),
            answer.verdict(),
            started.elapsed(),
        );
        return answer.into_response();
    }
    let kind = request.judged_kind();
    let faults = match kind {
        Some(kind) => reviewer.faults(kind, &request, &body.bytes).await,
        None => Vec::new(),
    };
    let answer = AdmissionResponse::judging(&request.uid, &faults);
    reviewer.metrics.reviewed(kind, request.operation.into(), answer.verdict(), started.elapsed());
    answer.into_response()
}

async fn mutate(body: BoundedBody) -> Response {
    let request = match request::parse(&body.bytes) {
        Ok(request) => request,
        Err(error) => return malformed(&body.bytes, &error),
    };
    let created = request.judged_kind().zip(request.object).filter(|_| request.operation == Operation::Create);
    // Validation refuses what cannot be read whole.
    let patch = match created.and_then(|(kind, object)| Some((kind, object.read(kind).ok()?))) {
        Some((kind, Manifest { json, excess: None })) => mutation::additions(kind, &json),
        _ => Patch::default(),
    };
    AdmissionResponse::patching(&request.uid, &patch).into_response()
}

fn unreadable(error: &serde_json::Error) -> Fault {
    Fault::schema("", format!("this is not a well-formed AdmissionReview: {error}"), "")
}

/// A refusal where there is a request to refuse: an HTTP error would reach the user as a broken webhook.
fn malformed(body: &[u8], error: &serde_json::Error) -> Response {
    match request::uid(body) {
        Some(uid) => AdmissionResponse::judging(&uid, &[unreadable(error)]).into_response(),
        None => (StatusCode::BAD_REQUEST, unreadable(error).problem + "\n").into_response(),
    }
}
