//! Which objects need a pass after a change. Waking one too many costs a look; missing one leaves Cloudflare stale.

use std::collections::BTreeSet;

use flaregate_shared::access::{policy_references, target_references};
use flaregate_shared::api::{AccessDependency, CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareTunnel};
use flaregate_shared::credentials::Credentials;
use flaregate_shared::dns::tunnel_reference;
use flaregate_shared::model::annotations::ACCESS_POLICY;
use flaregate_shared::model::backend_tls::BackendTlsPolicy;
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::model::ingress::IngressClass;
use flaregate_shared::model::kind::GATEWAY_GROUP;
use flaregate_shared::model::route::Route;
use flaregate_shared::routing::{PlaneId, former_tunnels, shadow, tcp, tunnels_left};
use flaregate_shared::snapshot::Mention;
use flaregate_shared::watch::Change;
use flaregate_shared::{ApiGroup, Hostname, Key, Kind, Object, Snapshot};

use crate::cluster::has_finalizer;
use crate::control::Controllers;
use crate::control::conditions::{READY, find, is_current};
use crate::gateway::SHADOWED;

pub type Woken = BTreeSet<(Kind, Key)>;

/// `snapshot` already holds the change.
pub fn affected_by(change: &Change, snapshot: &Snapshot, controllers: &Controllers) -> Woken {
    let mut spread = Spread {
        snapshot,
        controllers,
        woken: Woken::new(),
        routes: BTreeSet::new(),
        gateways: BTreeSet::new(),
        hostnames: BTreeSet::new(),
        contested: BTreeSet::new(),
        matches: shadow::Contested::default(),
    };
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
    controllers: &'a Controllers,
    woken: Woken,
    /// Touched routes and Gateways, whose readers are looked for once at the end.
    routes: BTreeSet<Key>,
    gateways: BTreeSet<Key>,
    /// Those whose routes have been looked at already.
    hostnames: BTreeSet<Hostname>,
    /// The parents whose routes of one kind have been woken already.
    contested: BTreeSet<(Kind, Kind, Key)>,
    /// What the touched routes of `cf.k8s.lex.la` ask for.
    matches: shadow::Contested,
}

impl Spread<'_> {
    fn wake(&mut self, kind: Kind, key: &Key) {
        self.woken.insert((kind, key.clone()));
    }

    /// Wakes an object and whatever depends on it.
    fn touch(&mut self, object: &Object) {
        let (snapshot, key) = (self.snapshot, object.key());
        self.wake(object.kind(), &key);
        self.woken.extend(secrets(object));
        // These decide whether some names are one namespace's alone.
        if matches!(object.kind(), Kind::Gateway | Kind::ListenerSet | Kind::Namespace) {
            let ours = snapshot.routes_about(&Mention::CatchAll).filter(|route| snapshot.class_of(route).is_some());
            ours.for_each(|route| self.touch_route(route));
        }
        match object {
            Object::Route(route) => self.touch_route(route),
            Object::Gateway(gateway) => {
                self.touch_gateway(gateway);
                self.touch_rivals(gateway);
            }
            Object::ListenerSet(set) => {
                snapshot
                    .routes_about(&Mention::Object(Kind::ListenerSet, &key))
                    .for_each(|route| self.touch_route(route));
                if let Some(gateway) = set.gateway.as_ref().and_then(|key| snapshot.gateway(key)) {
                    self.touch_gateway(gateway);
                    self.wake_shadowed_beside(gateway);
                }
            }
            Object::IngressClass(class) => self.touch_ingress_class(&key, class),
            Object::ClassConfig(_) => self.touch_planes(),
            Object::GatewayConfig(_) => {
                let naming =
                    snapshot.gateways_in(&key.namespace).filter(|gateway| gateway.parameters == Some(Ok(key.clone())));
                naming.for_each(|gateway| self.touch_gateway(gateway));
            }
            Object::Service(_) | Object::ServiceImport(_) | Object::ExternalBackend(_) => {
                snapshot.routes_about(&Mention::Object(object.kind(), &key)).for_each(|route| self.touch_route(route))
            }
            Object::BackendTlsPolicy(policy) => self.touch_tls_policy(policy),
            Object::ConfigMap(_) => {
                let naming = snapshot
                    .tls_policies_in(&key.namespace)
                    .filter(|policy| policy.authorities.contains(&Ok(key.clone())));
                naming.for_each(|policy| self.touch_tls_policy(policy));
            }
            Object::Tunnel(tunnel) => {
                self.touch_tunnel_users(&key);
                self.wake_users_of(tunnel.tunnel_id());
            }
            Object::AccessApplication(application) => self.touch_application_users(&key, application),
            Object::AccessPolicy(_) => self.touch_policy_users(&key),
            Object::GatewayClass(class) => {
                if snapshot.settings().api_of(class) == Some(ApiGroup::TunnelGateway) {
                    self.touch_planes();
                }
                snapshot
                    .gateways()
                    .filter(|(_, gateway)| gateway.class == key)
                    .for_each(|(_, gateway)| self.touch_gateway(gateway));
            }
            Object::Namespace(_) => {
                let kinds = Kind::ROUTES.into_iter().chain([Kind::ListenerSet, Kind::Gateway]);
                kinds.flat_map(|kind| snapshot.all_in(kind, &key.name)).for_each(|object| self.touch(object));
            }
            Object::Grant(grant) => {
                for from in &grant.spec.from {
                    let kind = Kind::from_group_kind(&from.group, &from.kind);
                    let kind = kind.filter(|kind| self.controllers.of(*kind).next().is_some()).into_iter();
                    kind.flat_map(|kind| snapshot.all_in(kind, &from.namespace)).for_each(|source| self.touch(source));
                }
            }
            Object::Dns(_) | Object::EndpointSlice(_) => {}
        }
    }

    /// Our own status writes end here, unless they say something that another controller reads.
    fn status_changed(&mut self, old: &Object, new: &Object) {
        let key = new.key();
        // `kubectl replace` drops the finalizer, and a deletion would then leave everything behind.
        let is_held = |object: &Object| has_finalizer(object.metadata(), object.kind().finalizer());
        if is_held(old) && !is_held(new) {
            self.wake(new.kind(), &key);
            self.woken.extend(secrets(new));
        }
        self.woken.extend(&secrets(old) ^ &secrets(new));
        match (old, new) {
            (Object::Route(old), Object::Route(new)) if old.former_parents != new.former_parents => {
                self.wake_tunnels_left(old);
                self.wake(new.kind, &key);
                self.wake_tcp_contenders(new);
            }
            (Object::Gateway(old), Object::Gateway(new)) if held_state(old) != held_state(new) => {
                self.woken.extend(former_tunnels(old, self.snapshot).map(|tunnel| (Kind::Tunnel, tunnel.clone())));
                self.touch_gateway(new);
                self.wake_users_of(old.held_tunnel());
                self.wake_users_of(new.held_tunnel());
            }
            (Object::ClassConfig(_), _) => {
                let (plane, snapshot) = (PlaneId::Shared(key.clone()), self.snapshot);
                plane.gateways(snapshot).into_iter().for_each(|gateway| self.wake(Kind::Gateway, &gateway.key));
                self.wake(Kind::ClassConfig, &key);
            }
            // Others write these statuses too, and may have dropped ours.
            _ if new.kind().group() == GATEWAY_GROUP || new.kind() == Kind::Ingress => self.wake(new.kind(), &key),
            (Object::Tunnel(old), Object::Tunnel(new)) => {
                if (old.tunnel_id(), old.account_id()) != (new.tunnel_id(), new.account_id()) {
                    self.touch_tunnel_users(&key);
                    self.wake_users_of(new.tunnel_id());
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
            let naming = snapshot.all_routes().filter(|route| ACCESS_POLICY.get(&route.metadata).is_some());
            naming.for_each(|route| self.wake(route.kind, &route.key));
        }
        // What the departed object held may be what one of its kind is waiting for.
        if change.new.is_none() && change.kind.finalizer().is_some() {
            snapshot
                .all(change.kind)
                .filter(|(_, other)| !is_ready(other))
                .for_each(|(key, _)| self.wake(change.kind, key));
        }
    }

    fn wake_tcp_contenders(&mut self, route: &Route) {
        for other in tcp::affected_by(route, self.snapshot) {
            self.wake(other.kind, &other.key);
            self.routes.insert(other.key.clone());
            other.parent_keys().for_each(|(kind, key)| self.wake(kind, key));
        }
    }

    fn touch_route(&mut self, route: &Route) {
        let snapshot = self.snapshot;
        self.wake(route.kind, &route.key);
        self.routes.insert(route.key.clone());
        self.wake_tunnels_left(route);
        for parent in route.parent_keys() {
            self.wake(parent.0, parent.1);
            // A route of another kind may have lost a hostname to this one, or be getting it back.
            let behind = snapshot.gateway_behind(parent).filter(|_| parent.0 == Kind::IngressClass);
            let holder = behind.map_or(parent, |gateway| (Kind::Gateway, &gateway.key));
            let on_http_listeners =
                Kind::ROUTES.into_iter().filter(|kind| ![*kind, route.kind].contains(&Kind::TcpRoute));
            for kind in on_http_listeners.filter(|kind| kind.route_protocol() != Some(route.protocol)) {
                if self.contested.insert((kind, holder.0, holder.1.clone())) {
                    let ways = snapshot.ways_to(holder.0, holder.1);
                    let others =
                        ways.iter().flat_map(|(way, key)| snapshot.routes_about(&Mention::ParentOf(kind, (*way, key))));
                    others.for_each(|other| self.wake(kind, &other.key));
                }
            }
        }
        self.wake_tcp_contenders(route);
        route.hostnames.iter().for_each(|hostname| self.touch_neighbours(route, hostname));
        for (_, service) in route.backend_keys() {
            let policies = snapshot.tls_policies_in(&service.namespace);
            let governing = policies.filter(|policy| policy.targets.iter().any(|(target, _)| target == service));
            governing.for_each(|policy| self.wake(Kind::BackendTlsPolicy, &policy.key));
        }
        if snapshot.gateways_of(route).any(|gateway| snapshot.api_of(gateway) == Some(ApiGroup::TunnelGateway)) {
            self.matches.add(route, snapshot);
        }
        for gateway in snapshot.gateways_of(route) {
            self.wake(Kind::Gateway, &gateway.key);
            self.woken.extend(gateway.named_tunnel().map(|tunnel| (Kind::Tunnel, tunnel.clone())));
        }
    }

    fn wake_tunnels_left(&mut self, route: &Route) {
        self.woken.extend(tunnels_left(route, self.snapshot).into_iter().map(|tunnel| (Kind::Tunnel, tunnel.clone())));
    }

    /// Who may serve or protect a hostname depends on the other routes that have it, if any of them has a login.
    fn touch_neighbours(&mut self, route: &Route, hostname: &Hostname) {
        let snapshot = self.snapshot;
        if snapshot.applications().next().is_none() || !self.hostnames.insert(hostname.clone()) {
            return;
        }
        let has_login =
            |it: &Route| it.options.access_required.is_some() || snapshot.applications_targeting(it).next().is_some();
        let others = snapshot.routes_about(&Mention::Hostname(Some(hostname)));
        let (is_protecting, others) = (has_login(route), Vec::from_iter(others));
        for other in others
            .into_iter()
            .filter(|other| (other.kind, &other.key) != (route.kind, &route.key) && (is_protecting || has_login(other)))
        {
            self.touch_route(other);
        }
    }

    fn touch_gateway(&mut self, gateway: &Gateway) {
        self.wake(Kind::Gateway, &gateway.key);
        self.gateways.insert(gateway.key.clone());
        self.woken.extend(gateway.named_tunnel().map(|tunnel| (Kind::Tunnel, tunnel.clone())));
        let snapshot = self.snapshot;
        former_tunnels(gateway, snapshot).for_each(|tunnel| self.wake(Kind::Tunnel, tunnel));
        snapshot.sets_naming(&gateway.key).for_each(|set| self.wake(Kind::ListenerSet, &set.key));
        snapshot.routes_on([&gateway.key]).for_each(|route| self.touch_route(route));
    }

    /// Any class, ours or not, may take the Ingresses that name none from the default class, or leave them to it.
    fn touch_ingress_class(&mut self, key: &Key, class: &IngressClass) {
        let snapshot = self.snapshot;
        let defaults = snapshot.ingress_classes().map(|(_, other)| &**other).filter(|other| other.is_default);
        let concerned = defaults.filter(|_| class.is_default).chain([class]).filter(|it| snapshot.answers_to(it));
        let gateways = concerned.filter_map(|it| snapshot.gateway(it.gateway.as_ref().ok()?));
        gateways.for_each(|gateway| self.touch_gateway(gateway));
        for named in [key, &IngressClass::unnamed()] {
            snapshot
                .routes_about(&Mention::Object(Kind::IngressClass, named))
                .for_each(|route| self.touch_route(route));
        }
    }

    /// Wakes the class that the Gateway holds, and the Gateways that may be waiting for its tunnel or its quota.
    fn touch_rivals(&mut self, gateway: &Gateway) {
        self.wake(Kind::GatewayClass, &gateway.class);
        self.wake_shadowed_beside(gateway);
        // It may have been the last reason to keep the plane of a config that no class names.
        self.snapshot.class_configs().for_each(|(key, _)| self.wake(Kind::ClassConfig, key));
        if gateway.parameters.is_some() {
            let neighbours =
                self.snapshot.gateways_in(&gateway.key.namespace).filter(|other| other.parameters.is_some());
            neighbours.for_each(|other| self.touch_gateway(other));
            self.wake_users_of(gateway.held_tunnel());
        }
    }

    /// A listener may have stopped admitting the route that shadowed one of another Gateway.
    fn wake_shadowed_beside(&mut self, gateway: &Gateway) {
        if let Some(plane @ PlaneId::Shared(_)) = PlaneId::asked_by(gateway, self.snapshot) {
            let neighbours = plane.gateways(self.snapshot).into_iter().map(|neighbour| &neighbour.key);
            let shadowed = self.snapshot.routes_on(neighbours).filter(|route| route.status_mentions(SHADOWED));
            shadowed.for_each(|route| self.wake(route.kind, &route.key));
        }
    }

    /// Wakes the planes that are on a tunnel, and the dedicated ones that have none and may have been refused this one.
    fn wake_users_of(&mut self, tunnel_id: Option<&str>) {
        let (Some(id), snapshot) = (tunnel_id, self.snapshot) else { return };
        let configs = snapshot.class_configs().filter(|(_, config)| config.spec.tunnel_id == id);
        configs.for_each(|(key, _)| self.wake(Kind::ClassConfig, key));
        let dedicated = snapshot.gateways().filter(|(_, gateway)| gateway.parameters.is_some());
        dedicated
            .filter(|(_, gateway)| gateway.confirmed_tunnel().is_none_or(|held| held == id))
            .for_each(|(key, _)| self.wake(Kind::Gateway, key));
    }

    /// A class or its config decides who may use which tunnel, for the Gateways of other classes too.
    fn touch_planes(&mut self) {
        let snapshot = self.snapshot;
        snapshot.class_configs().for_each(|(key, _)| self.wake(Kind::ClassConfig, key));
        snapshot.classes().for_each(|(key, _)| self.wake(Kind::GatewayClass, key));
        let gateways =
            snapshot.gateways().filter(|(_, gateway)| snapshot.api_of(gateway) == Some(ApiGroup::TunnelGateway));
        gateways.for_each(|(_, gateway)| self.touch_gateway(gateway));
    }

    fn touch_tls_policy(&mut self, policy: &BackendTlsPolicy) {
        let snapshot = self.snapshot;
        let routes = policy
            .targets
            .iter()
            .flat_map(|(service, _)| snapshot.routes_about(&Mention::Object(Kind::Service, service)));
        routes.for_each(|route| self.touch_route(route));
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
        // What it holds decides who else may have those hostnames. A generated one is also its route's to repair.
        for (_, target) in target_references(application).iter().filter(|(_, target)| target.to != Kind::Gateway) {
            self.wake(target.to, &target.target);
            if let Some(route) = self.snapshot.route_of(target.to, &target.target) {
                route.hostnames.iter().for_each(|hostname| self.touch_neighbours(route, hostname));
            }
        }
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
        for route in snapshot.routes_about(&Mention::Object(Kind::AccessApplication, application)) {
            self.wake(route.kind, &route.key);
            self.wake_tunnels_left(route);
            let tunnels = snapshot.gateways_of(route).filter_map(|gateway| gateway.named_tunnel());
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
        std::mem::take(&mut self.matches).rivals(snapshot).for_each(|route| self.wake(route.kind, &route.key));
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

/// What routes, ListenerSets and other Gateways read of a Gateway's status.
fn held_state(gateway: &Gateway) -> impl PartialEq {
    let status = |name: &str| gateway.condition(name)?.get("status");
    (Vec::from_iter(gateway.addressed_tunnels()), gateway.confirmed_tunnel(), status("Accepted"), status("Programmed"))
}

/// The Secrets that an object may need for its cleanup.
fn secrets(object: &Object) -> Woken {
    Credentials::named_by(object).into_iter().map(|credentials| (Kind::Secret, credentials.secret)).collect()
}

fn receipts(tunnel: &CloudflareTunnel) -> &[AccessDependency] {
    tunnel.status.as_ref().map_or(&[], |status| &status.access_dependencies)
}

/// What a tunnel reads of an application's status.
fn protection(application: &CloudflareAccessApplication) -> Option<impl PartialEq> {
    let status = application.status.as_ref()?;
    let why = find(&status.conditions, READY).map(|ready| &ready.message);
    Some((
        is_current(&status.conditions, READY, application.metadata.generation),
        why,
        &status.applications,
        &status.pending_applications,
    ))
}

/// What applications and tunnels read of a policy's status.
fn linkable(policy: &CloudflareAccessPolicy) -> Option<impl PartialEq> {
    let status = policy.status.as_ref()?;
    let ready = find(&status.conditions, READY).map(|ready| (&ready.status, ready.observed_generation));
    Some((ready, &status.policy_id))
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
