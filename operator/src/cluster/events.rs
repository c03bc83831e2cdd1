//! Kubernetes events. The same one is not repeated while the API server still keeps it.

use std::collections::HashMap;
use std::time::Duration;

use flaregate_shared::{Key, Kind};
use k8s_openapi::api::events::v1::Event;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{Cluster, Typed, Verb};
use crate::base::short_hash;

/// The API server drops an event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(55 * 60);
pub const LONGEST_NOTE: usize = 1024;
pub const REPORTER: &str = "cfgate.io/flaregate-operator";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventType {
    Normal,
    Warning,
}

pub struct Events {
    cluster: Cluster,
    sent: Mutex<HashMap<String, Instant>>,
}

impl Events {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, sent: Mutex::default() }
    }

    /// Logs and records an event. A failure to record it fails nothing else.
    pub async fn emit(&self, (kind, object): (Kind, &ObjectMeta), event_type: EventType, reason: &str, note: &str) {
        let digest = short_hash(format!("{:?} {reason} {note}", object.uid), 16);
        if !self.is_news(&digest) {
            return;
        }
        let key = Key::of(object);
        match event_type {
            EventType::Normal => info!(%kind, object = %key, reason, "{note}"),
            EventType::Warning => warn!(%kind, object = %key, reason, "{note}"),
        }
        let now = jiff::Timestamp::now();
        let namespace = if kind.is_namespaced() { &key.namespace } else { "default" };
        let name = format!("{}.{digest}.{:x}", kind.name().to_lowercase(), now.as_millisecond());
        let event = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name, "namespace": namespace},
            "eventTime": format!("{now:.6}"),
            "type": if event_type == EventType::Normal { "Normal" } else { "Warning" },
            "reason": reason,
            "action": "Reconcile",
            "note": note.get(..note.floor_char_boundary(LONGEST_NOTE)),
            "reportingController": REPORTER,
            "reportingInstance": "flaregate-operator",
            "regarding": {
                "apiVersion": kind.resource().api_version,
                "kind": kind.name(),
                "namespace": object.namespace,
                "name": object.name,
                "uid": object.uid,
            },
        });
        if let Err(error) =
            self.cluster.call(&Event::resource(), &Key::new(namespace, &name), Verb::Create(event)).await
        {
            warn!(%error, "event not recorded");
        }
    }

    fn is_news(&self, digest: &str) -> bool {
        let (mut sent, now) = (self.sent.lock(), Instant::now());
        if sent.get(digest).is_some_and(|at| now - *at < REPEAT_AFTER) {
            return false;
        }
        // Pruning only when the map would grow keeps the cost for each event constant.
        if sent.len() == sent.capacity() {
            sent.retain(|_, at| now - *at < REPEAT_AFTER);
        }
        sent.insert(digest.to_owned(), now);
        true
    }
}
