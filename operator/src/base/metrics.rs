//! The operator's Prometheus metrics.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::{Key, Kind};
use http::{Method, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::cftunnel;

pub(super) type Labels = Vec<(&'static str, String)>;

const RECORD_STATES: [&str; 3] = ["synced", "pending", "failed"];

#[derive(Clone, Default)]
pub struct Metrics(Arc<Series>);

#[derive(Default)]
struct Series {
    passes: Family<Labels, Counter>,
    pass_seconds: Durations,
    last_pass: Family<Labels, Gauge>,
    ready: Family<Labels, Gauge>,
    paused: Family<Labels, Gauge>,
    calls: Family<Labels, Counter>,
    call_seconds: Durations,
    budget: Family<Labels, Gauge>,
    throttled: Counter,
    records: Family<Labels, Gauge>,
    ingress_rules: Family<Labels, Gauge>,
    stale_connectors: Family<Labels, Gauge>,
    routes_left_out: Family<Labels, Gauge>,
    leader: Gauge,
    cftunnel: cftunnel::Series,
}

pub(super) struct Durations(pub Family<Labels, Histogram, fn() -> Histogram>);

impl Default for Durations {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.005, 3.0, 10))))
    }
}

impl Durations {
    pub fn observe(&self, labels: &Labels, took: Duration) {
        self.0.get_or_create(labels).observe(took.as_secs_f64());
    }
}

impl Metrics {
    pub fn registry(&self) -> Registry {
        let series = &self.0;
        let mut registry = Registry::default();
        registry.register(
            "cfgate_controller_last_completed_reconcile_timestamp_seconds",
            "When a pass last ended, failed ones included",
            series.last_pass.clone(),
        );
        let own = registry.sub_registry_with_prefix("flaregate");
        own.register("reconciles", "Passes, by result", series.passes.clone());
        own.register("reconcile_duration_seconds", "Time that a pass takes", series.pass_seconds.0.clone());
        own.register("resource_ready", "1 while an object is ready", series.ready.clone());
        own.register("resource_paused", "1 while an object is paused", series.paused.clone());
        own.register("cloudflare_requests", "Calls to Cloudflare, by HTTP status or `none`", series.calls.clone());
        own.register("cloudflare_request_duration_seconds", "Time that a call takes", series.call_seconds.0.clone());
        own.register("cloudflare_budget_remaining", "Calls left in the rate limit", series.budget.clone());
        own.register("cloudflare_throttled", "Calls put off to stay within the rate limit", series.throttled.clone());
        own.register("dns_records", "Records of a CloudflareDNS, by state", series.records.clone());
        own.register("tunnel_ingress_rules", "Rules that a tunnel's routes need", series.ingress_rules.clone());
        own.register("tunnel_stale_connectors", "Connectors on an old document", series.stale_connectors.clone());
        own.register("routes_left_out", "Routes that a limit has no room for", series.routes_left_out.clone());
        own.register("leader", "1 while this process runs the controllers", series.leader.clone());
        series.cftunnel.register(&mut registry);
        registry
    }

    pub fn cftunnel(&self) -> &cftunnel::Series {
        &self.0.cftunnel
    }

    pub fn pass_ended(&self, controller: &str, succeeded: bool, took: Duration) {
        let controller = vec![("controller", controller.to_owned())];
        self.0.pass_seconds.observe(&controller, took);
        self.0.last_pass.get_or_create(&controller).set(jiff::Timestamp::now().as_second());
        self.0.passes.get_or_create(&with(controller, "result", if succeeded { "success" } else { "error" })).inc();
    }

    pub fn readiness(&self, kind: Kind, key: &Key, ready: bool) {
        self.0.ready.get_or_create(&with(object(key), "kind", kind.name())).set(ready.into());
    }

    pub fn paused(&self, kind: Kind, key: &Key, paused: bool) {
        self.0.paused.get_or_create(&with(object(key), "kind", kind.name())).set(paused.into());
    }

    pub fn cloudflare_call(&self, method: &Method, resource: &'static str, status: Option<StatusCode>, took: Duration) {
        self.0.cftunnel.cloudflare_call(method, resource, status, took);
        let call = vec![("method", method.to_string()), ("resource", resource.to_owned())];
        self.0.call_seconds.observe(&call, took);
        self.0.calls.get_or_create(&with(call, "status", status.as_ref().map_or("none", StatusCode::as_str))).inc();
    }

    pub fn budget_remaining(&self, secret: &str, calls: usize) {
        self.0.budget.get_or_create(&vec![("secret", secret.to_owned())]).set(saturate(calls));
    }

    pub fn throttled(&self) {
        self.0.throttled.inc();
    }

    /// The counts are of synced, pending and failed records.
    pub fn dns_records(&self, key: &Key, counts: [usize; 3]) {
        for (state, count) in RECORD_STATES.into_iter().zip(counts) {
            self.0.records.get_or_create(&with(object(key), "state", state)).set(saturate(count));
        }
    }

    pub fn ingress_rules(&self, key: &Key, count: usize) {
        self.0.ingress_rules.get_or_create(&object(key)).set(saturate(count));
    }

    /// None drops the series.
    pub fn stale_connectors(&self, kind: Kind, key: &Key, count: Option<usize>) {
        set_or_drop(&self.0.stale_connectors, &with(object(key), "kind", kind.name()), count);
    }

    /// `from` is `document` or `table`. None drops the series.
    pub fn routes_left_out(&self, kind: Kind, key: &Key, from: &str, count: Option<usize>) {
        set_or_drop(&self.0.routes_left_out, &with(with(object(key), "kind", kind.name()), "from", from), count);
    }

    pub fn leading(&self) {
        self.0.leader.set(1);
    }

    /// Drops the series of an object that is gone.
    pub fn forget(&self, kind: Kind, key: &Key) {
        self.0.ready.remove(&with(object(key), "kind", kind.name()));
        self.0.paused.remove(&with(object(key), "kind", kind.name()));
        match kind {
            Kind::Tunnel => _ = self.0.ingress_rules.remove(&object(key)),
            Kind::Dns => {
                RECORD_STATES.iter().for_each(|state| _ = self.0.records.remove(&with(object(key), "state", state)))
            }
            _ => {}
        }
    }
}

fn set_or_drop(family: &Family<Labels, Gauge>, labels: &Labels, count: Option<usize>) {
    match count {
        Some(count) => _ = family.get_or_create(labels).set(saturate(count)),
        None => _ = family.remove(labels),
    }
}

fn object(key: &Key) -> Labels {
    // Not `namespace`, which Prometheus sets to the operator's own.
    vec![("resource_namespace", key.namespace.to_string()), ("name", key.name.to_string())]
}

fn with(mut labels: Labels, name: &'static str, value: &str) -> Labels {
    labels.push((name, value.to_owned()));
    labels
}

pub(super) fn saturate(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}
