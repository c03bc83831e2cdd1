//! Which objects need a pass after a change. Waking one too many costs a look; missing one leaves Cloudflare stale.

use std::collections::BTreeSet;

use flaregate_shared::access::{policy_references, target_references};
use flaregate_shared::api::{AccessDependency, CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareTunnel};
use flaregate_shared::dns::tunnel_reference;
use flaregate_shared::model::annotations::ACCESS_POLICY;
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::model::route::Route;
use flaregate_shared::snapshot::Topic;
use flaregate_shared::watch::Change;
use flaregate_shared::{Key, Kind, Object, Snapshot};

use super::conditions::{READY, is_current};
use super::workers::CONTROLLERS;

pub type Woken = BTreeSet<(Kind, Key)>;

/// Everything that has a controller, for the first passes after a start.
pub fn everything(snapshot: &Snapshot) -> Woken {
    CONTROLLERS.iter().flat_map(|kind| snapshot.all(*kind).map(|(key, _)| (*kind, key.clone()))).collect()
}

/// `snapshot` already holds the change.
pub fn affected_by(change: &Change, snapshot: &Snapshot) -> Woken {
    let mut spread = Spread { snapshot, woken: Woken::new(), routes: BTreeSet::new(), gateways: BTreeSet::new() };
    match (&change.old, &change.new) {
        (Some(old), Some(new)) if new.has_intent_of(old) => spread.status_changed(old, new),
        (old, new) => {
            spread.wake(change.kind, &change.key);
            old.iter().chain(new).for_each(|version| spread.touch(version));
            if old.is_none() || new.is_none() {
                spread.came_or_went(change);
            }
        }
    }
    spread.finish()
}

struct Spread<'a> {
    snapshot: &'a Snapshot,
    woken: Woken,
    /// Touched routes and Gateways, whose readers are looked for once at the end.
    routes: BTreeSet<Key>,
    gateways: BTreeSet<Key>,
}

impl Spread<'_> {
    fn wake(&mut self, kind: Kind, key: &Key) {
        self.woken.insert((kind, key.clone()));
    }

    /// Wakes an object and whatever depends on it.
    fn touch(&mut self, object: &Object) {
        let (snapshot, key) = (self.snapshot, object.key());
        self.wake(object.kind(), &key);
        match object {
            Object::Route(route) => self.touch_route(route),
            Object::Gateway(gateway) => self.touch_gateway(gateway),
            Object::Tunnel(_) => self.touch_tunnel_users(&key),
            Object::AccessApplication(application) => self.touch_application_users(&key, application),
            Object::AccessPolicy(_) => self.touch_policy_users(&key),
            Object::GatewayClass(_) => {
                snapshot
                    .gateways()
                    .filter(|(_, gateway)| gateway.class == key)
                    .for_each(|(_, gateway)| self.touch_gateway(gateway));
            }
            Object::Service(_) => {
                snapshot.routes_about(&Topic::Service(&key)).for_each(|route| self.touch_route(route))
            }
            Object::Namespace(_) => snapshot.all_in(Kind::HttpRoute, &key.name).for_each(|route| self.touch(route)),
            Object::Grant(grant) => {
                let sources = grant
                    .spec
                    .from
                    .iter()
                    .filter_map(|from| Some((Kind::from_group_kind(&from.group, &from.kind)?, from)));
                let sources = sources.filter(|(kind, _)| CONTROLLERS.contains(kind));
                sources
                    .flat_map(|(kind, from)| snapshot.all_in(kind, &from.namespace))
                    .for_each(|source| self.touch(source));
            }
            Object::Dns(_) => {}
        }
    }

    /// Our own status writes end here, unless they say something that another controller reads.
    fn status_changed(&mut self, old: &Object, new: &Object) {
        let key = new.key();
        match (old, new) {
            // Others write these statuses too, and may have dropped ours.
            (Object::Route(_) | Object::Gateway(_) | Object::GatewayClass(_), _) => self.wake(new.kind(), &key),
            (Object::Tunnel(old), Object::Tunnel(new)) => {
                if (old.tunnel_id(), old.account_id()) != (new.tunnel_id(), new.account_id()) {
                    self.touch_tunnel_users(&key);
                }
                let (before, after) = (receipts(old), receipts(new));
                before
                    .iter()
                    .filter(|receipt| !after.contains(receipt))
                    .for_each(|receipt| self.wake_named_in(receipt));
            }
            (Object::AccessApplication(old), Object::AccessApplication(new)) if protection(old) != protection(new) => {
                self.touch_application_users(&key, new);
            }
            (Object::AccessPolicy(old), Object::AccessPolicy(new)) if linkable(old) != linkable(new) => {
                self.touch_policy_users(&key)
            }
            _ => {}
        }
    }

    fn came_or_went(&mut self, change: &Change) {
        let snapshot = self.snapshot;
        if let Some(Object::Tunnel(tunnel)) = &change.old {
            receipts(tunnel).iter().for_each(|receipt| self.wake_named_in(receipt));
        }
        if change.kind == Kind::AccessPolicy {
            let naming = snapshot.routes().filter(|(_, route)| ACCESS_POLICY.get(&route.metadata).is_some());
            naming.for_each(|(key, _)| self.wake(Kind::HttpRoute, key));
        }
        // What the departed object held may be what one of its kind is waiting for.
        if change.new.is_none() && change.kind.finalizer().is_some() {
            snapshot
                .all(change.kind)
                .filter(|(_, other)| !is_ready(other))
                .for_each(|(key, _)| self.wake(change.kind, key));
        }
    }

    fn touch_route(&mut self, route: &Route) {
        self.wake(Kind::HttpRoute, &route.key);
        self.routes.insert(route.key.clone());
        for gateway in route.gateways().filter_map(|key| self.snapshot.gateway(key)) {
            self.wake(Kind::Gateway, &gateway.key);
            self.woken.extend(gateway.named_tunnel().map(|tunnel| (Kind::Tunnel, tunnel.clone())));
        }
    }

    fn touch_gateway(&mut self, gateway: &Gateway) {
        self.wake(Kind::Gateway, &gateway.key);
        self.gateways.insert(gateway.key.clone());
        self.woken.extend(gateway.named_tunnel().map(|tunnel| (Kind::Tunnel, tunnel.clone())));
        self.snapshot.routes_about(&Topic::Gateway(&gateway.key)).for_each(|route| self.touch_route(route));
    }

    fn touch_tunnel_users(&mut self, tunnel: &Key) {
        let snapshot = self.snapshot;
        snapshot.gateways_naming(tunnel).for_each(|gateway| self.touch_gateway(gateway));
        let pointing =
            snapshot.all_dns().filter(|(_, dns)| tunnel_reference(dns).is_some_and(|named| named.target == *tunnel));
        pointing.for_each(|(key, _)| self.wake(Kind::Dns, key));
    }

    fn touch_application_users(&mut self, key: &Key, application: &CloudflareAccessApplication) {
        policy_references(application).iter().for_each(|(policy, _)| self.wake(Kind::AccessPolicy, &policy.target));
        self.wake_requiring(key);
    }

    fn touch_policy_users(&mut self, policy: &Key) {
        for (key, application) in self.snapshot.applications() {
            if policy_references(application).iter().any(|(linked, _)| linked.target == *policy) {
                self.wake(Kind::AccessApplication, key);
                self.wake_requiring(key);
            }
        }
    }

    /// Wakes the routes that require an application, and their tunnels.
    fn wake_requiring(&mut self, application: &Key) {
        let snapshot = self.snapshot;
        for route in snapshot.routes_about(&Topic::RequiredApplication(application)) {
            self.wake(Kind::HttpRoute, &route.key);
            let tunnels = route.gateways().filter_map(|key| snapshot.gateway(key)?.named_tunnel());
            tunnels.for_each(|tunnel| self.wake(Kind::Tunnel, tunnel));
        }
    }

    fn wake_named_in(&mut self, receipt: &AccessDependency) {
        // Only one that is not ready can be waiting for the receipt to go.
        let policies =
            receipt.policies.iter().map(|policy| (Kind::AccessPolicy, Key::new(&policy.namespace, &policy.name)));
        let named = policies.chain([(Kind::AccessApplication, Key::new(&receipt.namespace, &receipt.name))]);
        self.woken
            .extend(named.filter(|(kind, key)| self.snapshot.get(*kind, key).is_some_and(|object| !is_ready(object))));
    }

    /// Adds the CloudflareDNS objects and applications that read the touched routes and Gateways.
    fn finish(mut self) -> Woken {
        let snapshot = self.snapshot;
        if self.routes.is_empty() && self.gateways.is_empty() {
            return self.woken;
        }
        let tunnels: BTreeSet<Key> =
            self.woken.iter().filter(|(kind, _)| *kind == Kind::Tunnel).map(|(_, key)| key.clone()).collect();
        for (key, dns) in snapshot.all_dns().filter(|(_, dns)| dns.spec.discovery().is_some()) {
            if tunnel_reference(dns).map_or(!tunnels.is_empty(), |named| tunnels.contains(&named.target)) {
                self.wake(Kind::Dns, key);
            }
        }
        for (key, application) in snapshot.applications() {
            let touched = |kind: Kind| if kind == Kind::Gateway { &self.gateways } else { &self.routes };
            if target_references(application).iter().any(|(_, target)| touched(target.to).contains(&target.target)) {
                self.wake(Kind::AccessApplication, key);
                self.wake_requiring(key);
            }
        }
        self.woken
    }
}

fn receipts(tunnel: &CloudflareTunnel) -> &[AccessDependency] {
    tunnel.status.as_ref().map_or(&[], |status| &status.access_dependencies)
}

/// What a tunnel reads of an application's status.
fn protection(application: &CloudflareAccessApplication) -> Option<impl PartialEq> {
    let status = application.status.as_ref()?;
    Some((is_current(&status.conditions, READY, application.metadata.generation), &status.applications))
}

/// What an application reads of a policy's status.
fn linkable(policy: &CloudflareAccessPolicy) -> Option<impl PartialEq> {
    let status = policy.status.as_ref()?;
    Some((is_current(&status.conditions, READY, policy.metadata.generation), &status.policy_id))
}

fn is_ready(object: &Object) -> bool {
    let conditions = match object {
        Object::Tunnel(tunnel) => tunnel.status.as_ref().map(|status| &status.conditions),
        Object::Dns(dns) => dns.status.as_ref().map(|status| &status.conditions),
        Object::AccessPolicy(policy) => policy.status.as_ref().map(|status| &status.conditions),
        Object::AccessApplication(application) => application.status.as_ref().map(|status| &status.conditions),
        _ => None,
    };
    conditions.is_some_and(|conditions| is_current(conditions, READY, object.metadata().generation))
}
