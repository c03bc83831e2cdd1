//! The objects that went with an optional kind's CRD. The operator keeps them in a ConfigMap, so that they still count
//! after a restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Client};
use serde_json::json;
use tracing::warn;

use super::retry::status_of;
use crate::{Kind, Settings};

const DATA_KEY: &str = "objects.json";

/// For each optional kind that has been watched: None while it is served, and else what went with its CRD.
pub type Uninstalled = BTreeMap<Kind, Option<Arc<[DynamicObject]>>>;

#[derive(serde::Deserialize)]
struct List {
    items: Vec<DynamicObject>,
}

/// The name of the kind's ConfigMap in the installation namespace.
pub fn name(kind: Kind) -> String {
    format!("flaregate-uninstalled-{}", kind.resource().plural)
}

pub fn config_map(kind: Kind, objects: &[DynamicObject]) -> ConfigMap {
    let items = objects.iter().cloned().map(|mut object| {
        (object.metadata.managed_fields, object.metadata.deletion_timestamp) = (None, None);
        object
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)});
    ConfigMap {
        metadata: ObjectMeta { name: Some(name(kind)), ..ObjectMeta::default() },
        data: Some([(DATA_KEY.to_owned(), list.to_string())].into()),
        ..ConfigMap::default()
    }
}

/// Empty for an account that may not read the ConfigMap, such as the webhook's.
pub(super) async fn load(client: &Client, settings: &Settings, kind: Kind) -> kube::Result<Vec<DynamicObject>> {
    let Some(namespace) = &settings.installation_namespace else { return Ok(Vec::new()) };
    let stored = match Api::<ConfigMap>::namespaced(client.clone(), namespace).get(&name(kind)).await {
        Err(error) if matches!(status_of(&error), Some(403 | 404)) => return Ok(Vec::new()),
        answer => answer?.data.unwrap_or_default().remove(DATA_KEY).unwrap_or_default(),
    };
    let list = serde_json::from_str::<List>(&stored)
        .inspect_err(|error| warn!(config_map = name(kind), %error, "cannot decode {DATA_KEY}; ignoring it"));
    Ok(list.map(|list| list.items).unwrap_or_default())
}
