//! Stores the objects that went with an optional kind's CRD, until that CRD is back.

use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::watch::uninstalled;
use flaregate_shared::{Key, Kind};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use serde_json::json;
use tracing::warn;

use crate::cluster::{self, Typed, Verb};
use crate::control::Context;

const RETRY: Duration = Duration::from_secs(30);

/// Runs for as long as this process leads.
pub async fn keep(context: Arc<Context>) {
    let mut changes = context.cache.uninstalled();
    loop {
        let (kinds, mut has_failed) = (changes.borrow_and_update().clone(), false);
        for (kind, objects) in kinds {
            if let Err(error) = store(&context, kind, objects.as_deref()).await {
                warn!(%kind, %error, "cannot bring the record of a deleted CRD's objects up to date");
                has_failed = true;
            }
        }
        tokio::select! {
            // The cache holds the sender, so the channel cannot close.
            _ = changes.changed() => {}
            () = tokio::time::sleep(RETRY), if has_failed => {}
        }
    }
}

async fn store(context: &Context, kind: Kind, objects: Option<&[DynamicObject]>) -> Result<(), cluster::Error> {
    let (cluster, key) = (&context.cluster, Key::new(&context.installation_namespace(), &uninstalled::name(kind)));
    let wanted = objects.map(|objects| uninstalled::config_map(kind, objects));
    match cluster.get::<ConfigMap>(&key).await? {
        Some(stored) if wanted.as_ref().is_some_and(|wanted| wanted.data == stored.data) => return Ok(()),
        Some(stored) => cluster.delete(&stored).await?,
        None => {}
    }
    let Some(wanted) = wanted else { return Ok(()) };
    cluster.call(&ConfigMap::resource(), &key, Verb::Create(json!(wanted))).await.map(drop)
}
