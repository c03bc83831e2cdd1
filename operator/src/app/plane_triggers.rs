//! Which planes need their table compiled again after a change.

use std::collections::BTreeSet;

use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::routing::plane::planes_on;
use flaregate_shared::routing::{PlaneId, tunnels_left};
use flaregate_shared::snapshot::Mention;
use flaregate_shared::watch::Change;
use flaregate_shared::{Key, Kind, Object, Snapshot};

use super::triggers::Woken;

/// The owners of the planes of the Gateways that the change `woke`, and of those behind endpoints that moved. Endpoints
/// wake nothing else: they change often, and no status depends on them.
pub fn affected_by(change: &Change, woke: &Woken, snapshot: &Snapshot) -> Woken {
    let mut gateways: BTreeSet<&Key> =
        woke.iter().filter(|(kind, _)| *kind == Kind::Gateway).map(|(_, key)| key).collect();
    // A tunnel also serves the routes that are leaving it, which none of its Gateways shows.
    let tunnels = woke.iter().filter(|(kind, _)| *kind == Kind::Tunnel);
    let mut planes = BTreeSet::from_iter(tunnels.map(|(_, key)| PlaneId::Tunnel(key.clone())));
    let is_same = change.old.as_ref().zip(change.new.as_ref()).is_some_and(|(old, new)| new.has_intent_of(old));
    for version in change.old.iter().chain(&change.new) {
        match version {
            Object::EndpointSlice(slice) if !is_same => {
                let routes = slice
                    .service
                    .iter()
                    .flat_map(|service| snapshot.routes_about(&Mention::Object(Kind::Service, service)));
                for route in routes {
                    gateways.extend(snapshot.gateways_of(route).map(|gateway| &gateway.key));
                    planes.extend(tunnels_left(route, snapshot).into_iter().cloned().map(PlaneId::Tunnel));
                }
            }
            // The snapshot no longer shows the plane that a Gateway has left.
            Object::Gateway(gateway) => planes.extend(planes_of(gateway, snapshot)),
            // Its receipts decide which Access-required hosts are served.
            Object::Tunnel(_) => _ = planes.insert(PlaneId::Tunnel(change.key.clone())),
            _ => {}
        }
    }
    planes.extend(
        gateways.into_iter().filter_map(|key| snapshot.gateway(key)).flat_map(|gateway| planes_of(gateway, snapshot)),
    );
    planes.iter().filter_map(PlaneId::owner).map(|(kind, key)| (kind, key.clone())).collect()
}

fn planes_of(gateway: &Gateway, snapshot: &Snapshot) -> Vec<PlaneId> {
    let own = PlaneId::asked_by(gateway, snapshot);
    let held = gateway.held_tunnel().filter(|_| matches!(own, Some(PlaneId::Shared(_) | PlaneId::Dedicated(_))));
    held.into_iter().flat_map(|id| planes_on(id, snapshot)).chain(own).collect()
}
