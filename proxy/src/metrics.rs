//! The `cftunnel_proxy_` metrics. A host's series is found when the table compiles, so a request only adds to atomics.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, slice};

use flaregate_shared::proxy::IN_FLIGHT_METRIC;
use http::StatusCode;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

const BUCKETS_MS: [u32; 12] = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000];
const STATUS_CLASSES: [&str; 7] = ["aborted", "1xx", "2xx", "3xx", "4xx", "5xx", "other"];
const REASONS: [&str; 7] = ["dial", "timeout", "tls", "canceled", "ws_dial", "ws_handshake", "other"];

/// In the order of [`REASONS`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    Dial,
    Timeout,
    Tls,
    Canceled,
    WebSocketDial,
    WebSocketHandshake,
    Other,
}

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    pub in_flight: AtomicI64,
    pub websockets: AtomicI64,
    /// Requests that no entry took. Their `hostname` is empty.
    pub unmatched: Arc<Series>,
    by_hostname: Mutex<BTreeMap<Box<str>, Arc<Series>>>,
}

impl Metrics {
    /// The series of a hostname as the table writes it. It keeps counting from one table to the next.
    pub(crate) fn series(&self, hostname: &str) -> Arc<Series> {
        self.by_hostname.lock().entry(hostname.into()).or_default().clone()
    }

    /// Forgets the series that neither a table nor a request holds.
    pub(crate) fn prune(&self) {
        self.by_hostname.lock().retain(|_, series| Arc::strong_count(series) > 1);
    }
}

/// Empty until its first request, so that idle hosts cost neither memory nor lines.
#[derive(Debug, Default)]
pub(crate) struct Series(OnceLock<Box<Counters>>);

#[derive(Debug, Default)]
struct Counters {
    requests: [AtomicU64; STATUS_CLASSES.len()],
    errors: [AtomicU64; REASONS.len()],
    durations: [AtomicU64; BUCKETS_MS.len() + 1],
    microseconds: AtomicU64,
    request_bytes: AtomicU64,
    response_bytes: AtomicU64,
}

impl Series {
    fn counters(&self) -> &Counters {
        self.0.get_or_init(Box::default)
    }

    /// `status` is none if the visitor left before there was one.
    pub(crate) fn count_request(&self, status: Option<StatusCode>, took: Duration) {
        let counters = self.counters();
        let microseconds = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
        let bucket = BUCKETS_MS.iter().take_while(|&&bound| microseconds > u64::from(bound) * 1000).count();
        let class = status.map_or(0, |status| usize::from(status.as_u16() / 100).min(STATUS_CLASSES.len() - 1));
        increment(&counters.requests, class);
        increment(&counters.durations, bucket);
        counters.microseconds.fetch_add(microseconds, Relaxed);
    }

    pub(crate) fn count_error(&self, reason: Reason) {
        increment(&self.counters().errors, reason as usize);
    }

    pub(crate) fn count_request_bytes(&self, bytes: usize) {
        self.counters().request_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn count_response_bytes(&self, bytes: usize) {
        self.counters().response_bytes.fetch_add(bytes as u64, Relaxed);
    }
}

fn increment(counters: &[AtomicU64], index: usize) {
    if let Some(counter) = counters.get(index) {
        counter.fetch_add(1, Relaxed);
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, gauge) in [
            (IN_FLIGHT_METRIC, "Requests being served, WebSocket sessions apart.", &self.in_flight),
            ("cftunnel_proxy_websocket_active_sessions", "Open WebSocket sessions.", &self.websockets),
        ] {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&gauge.load(Relaxed))?;
        }
        self.prune();
        let by_hostname = self.by_hostname.lock();
        let all = by_hostname.iter().map(|(hostname, series)| (&**hostname, series)).chain([("", &self.unmatched)]);
        let hosts: Vec<_> = all.filter_map(|(hostname, series)| Some((hostname, &**series.0.get()?))).collect();
        encode_durations(&mut encoder, &hosts)?;
        let mut family = |name: &str, help, label: Option<(&str, &[&str])>, of: fn(&Counters) -> &[AtomicU64]| {
            let name = format!("cftunnel_proxy_{name}");
            let mut family = encoder.encode_descriptor(&name, help, None, MetricType::Counter)?;
            for &(hostname, counters) in &hosts {
                for (index, counter) in of(counters).iter().enumerate() {
                    let count = counter.load(Relaxed);
                    let label = label.and_then(|(label, values)| Some((label, *values.get(index)?)));
                    if count > 0 || label.is_none() {
                        let labels: Vec<_> = [("hostname", hostname)].into_iter().chain(label).collect();
                        family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&count, None)?;
                    }
                }
            }
            Ok(())
        };
        family("requests", "Requests served.", Some(("status_class", &STATUS_CLASSES)), |it| &it.requests)?;
        family("backend_errors", "Attempts on a backend that failed.", Some(("reason", &REASONS)), |it| &it.errors)?;
        family("request_bytes", "Bytes of request bodies.", None, |it| slice::from_ref(&it.request_bytes))?;
        family("response_bytes", "Bytes of response bodies.", None, |it| slice::from_ref(&it.response_bytes))
    }
}

fn encode_durations(encoder: &mut DescriptorEncoder, hosts: &[(&str, &Counters)]) -> fmt::Result {
    let (name, help) = ("cftunnel_proxy_request_duration_seconds", "Time from a request's head to its response's end.");
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for &(hostname, counters) in hosts {
        let bounds = BUCKETS_MS.iter().map(|&bound| f64::from(bound) / 1e3).chain([f64::MAX]);
        let buckets: Vec<_> = bounds.zip(counters.durations.iter().map(|count| count.load(Relaxed))).collect();
        let sum = Duration::from_micros(counters.microseconds.load(Relaxed)).as_secs_f64();
        let count = buckets.iter().map(|(_, count)| count).sum();
        family.encode_family(&[("hostname", hostname)])?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
    }
    Ok(())
}
