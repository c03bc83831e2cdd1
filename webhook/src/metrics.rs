//! What the webhook reports to Prometheus.

use std::time::Duration;

use flaregate_shared::Kind;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone)]
pub struct Metrics {
    reviews: Family<[(&'static str, &'static str); 3], Counter>,
    duration: Histogram,
    pub certificate_expiry: Gauge,
    pub policy_file_broken: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            reviews: Family::default(),
            duration: Histogram::new(exponential_buckets(0.0001, 3.0, 11)),
            certificate_expiry: Gauge::default(),
            policy_file_broken: Gauge::default(),
        };
        registry.register("flaregate_admission_reviews", "Validating reviews answered", metrics.reviews.clone());
        registry.register(
            "flaregate_admission_duration_seconds",
            "Time taken to judge a validating review",
            metrics.duration.clone(),
        );
        registry.register(
            "flaregate_webhook_certificate_expiry_timestamp_seconds",
            "When the certificate being served expires",
            metrics.certificate_expiry.clone(),
        );
        registry.register(
            "flaregate_webhook_policy_file_broken",
            "1 while the policy file on disk fails to load",
            metrics.policy_file_broken.clone(),
        );
        metrics
    }

    pub(crate) fn reviewed(&self, kind: Option<Kind>, operation: &'static str, verdict: &'static str, took: Duration) {
        let labels = [("kind", kind.map_or("other", Kind::name)), ("operation", operation), ("verdict", verdict)];
        self.reviews.get_or_create(&labels).inc();
        self.duration.observe(took.as_secs_f64());
    }
}
