//! The metrics of cloudflare-tunnel-gateway-controller, so that its users' dashboards and alerts go on working.

use std::collections::HashMap;
use std::time::Duration;

use flaregate_shared::Kind;
use flaregate_shared::routing::PlaneId;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::metrics::{Durations, Labels, saturate};

/// A plane's routes, and their references that do not resolve, for each of [`Kind::ROUTES`].
pub type Tally = [(usize, usize); Kind::ROUTES.len()];

/// The first of those kinds. These planes serve no TCP.
const ROUTE_TYPES: [&str; 3] = ["http", "grpc", "ingress"];

#[derive(Default)]
pub struct Series {
    planes: Mutex<HashMap<PlaneId, Tally>>,
    sync_seconds: Durations,
    sync_errors: Family<Labels, Counter>,
    routes: Family<Labels, Gauge>,
    failed_references: Family<Labels, Gauge>,
    ingress_rules: Gauge,
    call_seconds: Durations,
    calls: Family<Labels, Counter>,
    call_errors: Family<Labels, Counter>,
}

impl Series {
    pub(super) fn register(&self, registry: &mut Registry) {
        let own = registry.sub_registry_with_prefix("cftunnel");
        own.register("sync_duration_seconds", "Time to compile and push a plane's table", self.sync_seconds.0.clone());
        own.register("sync_errors", "Tables that did not reach every pod", self.sync_errors.clone());
        own.register("synced_routes", "Routes in the planes' tables", self.routes.clone());
        own.register("failed_backend_refs", "Their references that do not resolve", self.failed_references.clone());
        own.register("ingress_rules", "Rules in the planes' documents, which is one each", self.ingress_rules.clone());
        own.register("cloudflare_api_duration_seconds", "Time that a call takes", self.call_seconds.0.clone());
        own.register("cloudflare_api_calls", "Calls about tunnels' documents and accounts", self.calls.clone());
        own.register("cloudflare_api_errors", "Those of them that failed", self.call_errors.clone());
    }

    pub fn plane_synced(&self, plane: &PlaneId, tally: Tally, succeeded: bool, took: Duration) {
        self.sync_seconds.observe(&labels([("status", outcome(succeeded))]), took);
        if !succeeded {
            self.sync_errors.get_or_create(&labels([("error_type", "proxy_push")])).inc();
        }
        let mut planes = self.planes.lock();
        planes.insert(plane.clone(), tally);
        self.sum_up(&planes);
    }

    pub fn plane_removed(&self, plane: &PlaneId) {
        let mut planes = self.planes.lock();
        if planes.remove(plane).is_some() {
            self.sum_up(&planes);
        }
    }

    fn sum_up(&self, planes: &HashMap<PlaneId, Tally>) {
        self.ingress_rules.set(saturate(planes.len()));
        for (index, name) in ROUTE_TYPES.into_iter().enumerate() {
            let (counts, of_type) = (planes.values().filter_map(|tally| tally.get(index)), labels([("type", name)]));
            self.routes.get_or_create(&of_type).set(saturate(counts.clone().map(|(routes, _)| routes).sum()));
            self.failed_references.get_or_create(&of_type).set(saturate(counts.map(|(_, failed)| failed).sum()));
        }
    }

    /// Counts the kinds of call that the original makes.
    pub(super) fn cloudflare_call(&self, method: &Method, resource: &str, status: Option<StatusCode>, took: Duration) {
        let (method, resource) = match resource {
            "tunnel_configuration" => (if method == Method::GET { "get" } else { "update" }, "tunnel_config"),
            "accounts" => ("list", "accounts"),
            _ => return,
        };
        let error = match status.map(|status| status.as_u16()) {
            None => Some("network"),
            Some(401 | 403) => Some("auth"),
            Some(429) => Some("rate_limit"),
            Some(500..) => Some("server_error"),
            Some(400..) => Some("client_error"),
            Some(_) => None,
        };
        let [method, resource] = [("method", method), ("resource", resource)];
        self.call_seconds.observe(&labels([method, resource]), took);
        self.calls.get_or_create(&labels([method, resource, ("status", outcome(error.is_none()))])).inc();
        if let Some(error) = error {
            self.call_errors.get_or_create(&labels([method, ("error_type", error)])).inc();
        }
    }
}

fn outcome(succeeded: bool) -> &'static str {
    if succeeded { "success" } else { "error" }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}
