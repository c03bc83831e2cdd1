//! Keeps a route on the tunnel that it has left, until its DNS records have followed it.
//!
//! Statuses say where a route was: its own still lists a former parent, or its Gateway's still has the address of a
//! former tunnel. Nothing else is remembered. The route is judged on the old tunnel as if it had never left, so a
//! listener, a grant or a login that would withdraw it there still does.

use std::collections::{BTreeMap, BTreeSet};

use super::attach::{admit, common_hostnames};
use super::{Attachment, Binding, ListenerOwner, Plane};
use crate::model::annotations::TUNNEL_REF;
use crate::model::gateway::Gateway;
use crate::model::route::{Parent, Route};
use crate::snapshot::Mention;
use crate::{ApiGroup, Key, Kind, Reference, Snapshot};

impl<'a> Binding<'a> {
    /// The attachments that a route has left, for the hostnames that another tunnel has accepted in their place.
    pub fn departures(route: &'a Route, snapshot: &'a Snapshot) -> Self {
        let mut current = None;
        let attachments = places_left(route, snapshot).filter_map(|(parent, holder, key)| {
            let gateway = holder.gateway;
            let reference = Reference::new(TUNNEL_REF.field(), (Kind::Gateway, &gateway.key), (Kind::Tunnel, key));
            reference.authorize(snapshot).ok()?;
            let plane = Plane::Tunnel(key, snapshot.tunnel(key)?);

            let current = current.get_or_insert_with(|| Self::of(route, snapshot));
            let moving = &current.accepted_hostnames(None) - &current.hostnames_on(key);
            let mut admitted = admit(route, 0, parent, holder, snapshot).ok()?;
            admitted
                .hostnames
                .retain(|name| moving.contains(name) && super::tcp::conflict(route, name, key, snapshot).is_none());
            admitted.listeners.retain(|it| common_hostnames(route, it).is_some_and(|names| !names.is_empty()));
            let listeners = Ok(Some(admitted).filter(|admitted| !admitted.hostnames.is_empty())?);
            Some(Attachment {
                is_tcp: route.protocol.is_tcp(),
                index: 0,
                parent,
                gateway,
                holder,
                listeners,
                plane: Ok(plane),
            })
        });
        Self { route, attachments: attachments.collect(), snapshot }
    }

    /// The departures of each route that `tunnel` still serves.
    pub fn leaving(tunnel: &Key, snapshot: &'a Snapshot) -> Vec<Self> {
        let repointed = snapshot.gateways().filter(|(_, it)| former_tunnels(it, snapshot).any(|key| key == tunnel));
        let repointed = Vec::from_iter(repointed.map(|(key, _)| key));
        let gateways = snapshot.gateways_naming(tunnel).map(|gateway| &gateway.key).chain(repointed.iter().copied());
        let routes = snapshot
            .routes_naming(gateways, |kind, key| Mention::FormerParent(kind, key))
            .chain(snapshot.routes_on(repointed));
        let routes = BTreeMap::from_iter(routes.map(|route| ((route.kind, &route.key), route))).into_values();
        routes.map(|route| Self::departures(route, snapshot)).filter(|it| it.tunnels().contains(tunnel)).collect()
    }
}

/// The tunnels that may still serve a route although it has left them.
pub fn tunnels_left<'a>(route: &'a Route, snapshot: &'a Snapshot) -> BTreeSet<&'a Key> {
    places_left(route, snapshot).map(|(.., tunnel)| tunnel).collect()
}

/// The tunnels among a Gateway's addresses that it no longer names.
pub fn former_tunnels<'a>(gateway: &'a Gateway, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Key> {
    let named = gateway.named_tunnel();
    let current = named.and_then(|key| snapshot.tunnel(key)?.tunnel_id());
    let others = gateway.addressed_tunnels().filter(move |id| named.is_some() && Some(*id) != current);
    others.filter_map(|id| snapshot.tunnels().find(|(_, tunnel)| tunnel.tunnel_id() == Some(id)).map(|(key, _)| key))
}

fn places_left<'a>(
    route: &'a Route,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a Parent, ListenerOwner<'a>, &'a Key)> {
    let parents = route.parents.iter().map(|it| (it, false)).chain(route.former_parents.iter().map(|it| (it, true)));
    let places = parents.filter_map(|(parent, is_former)| {
        let (kind, key) = parent.target.as_ref()?;
        let holder = ListenerOwner::of((*kind, key), snapshot)
            .filter(|holder| snapshot.api_of(holder.gateway) == Some(ApiGroup::Cfgate))?;
        let named = holder.gateway.named_tunnel().filter(|_| is_former);
        Some(named.into_iter().chain(former_tunnels(holder.gateway, snapshot)).map(move |key| (parent, holder, key)))
    });
    places.flatten()
}
