//! The shared and the dedicated planes, as `plan` and `explain` see them.

use flaregate_shared::Snapshot;
use flaregate_shared::routing::plane::configs_in_use;
use flaregate_shared::routing::{PlaneId, plane};

use crate::control::{Context, Failure};
use crate::planes::{Preview, dedicated, shared};

pub fn all(snapshot: &Snapshot) -> Vec<PlaneId> {
    let shared = configs_in_use(snapshot).map(|(key, _)| PlaneId::Shared(key.clone()));
    let staying = snapshot.gateways().filter(|(_, gateway)| gateway.metadata.deletion_timestamp.is_none());
    let asked = staying.filter_map(|(_, gateway)| PlaneId::asked_by(gateway, snapshot));
    let mut planes: Vec<PlaneId> = shared.chain(asked.filter(|plane| matches!(plane, PlaneId::Dedicated(_)))).collect();
    planes.sort();
    planes.dedup();
    planes
}

/// The plane whose tunnel has this name in DNS.
pub fn at(domain: &str, snapshot: &Snapshot) -> Option<PlaneId> {
    let id = domain.strip_suffix(flaregate_shared::model::gateway::TUNNEL_DOMAIN_SUFFIX)?;
    plane::planes_on(id, snapshot).into_iter().next()
}

/// None for the plane of a CloudflareTunnel, or of an object that is gone.
pub async fn preview(context: &Context, plane: &PlaneId) -> Result<Option<Preview>, Failure> {
    match plane {
        PlaneId::Shared(key) => {
            let Some(config) = context.cache.read().class_config(key).cloned() else { return Ok(None) };
            shared::preview(context, &config).await.map(Some)
        }
        PlaneId::Dedicated(key) => {
            let Some(gateway) = context.cache.read().gateway(key).cloned() else { return Ok(None) };
            dedicated::preview(context, &gateway).await
        }
        PlaneId::Tunnel(_) | PlaneId::Local => Ok(None),
    }
}
