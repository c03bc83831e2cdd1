//! The cluster as the rules see it, filled from watches or from files.

mod dns_index;
mod grants;
mod index;
mod ingress_classes;
mod load;
mod selector;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use index::Mention;
use kube::api::{ApiResource, ObjectMeta};
pub use load::{Limit, Load};
pub use selector::parse as parse_selector;
pub use settings::{AccessChanges, ApiGroup, Overload, Settings};

use self::index::RouteIndex;
use crate::api::{
    CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel, ExternalBackend,
    GatewayClassConfig, GatewayConfig,
};
use crate::model::backend_tls::{BackendTlsPolicy, CaBundle};
use crate::model::endpoints::EndpointSlice;
use crate::model::gateway::{Gateway, GatewayClass, ListenerSet};
use crate::model::grant::target_references;
use crate::model::ingress::IngressClass;
use crate::model::route::Route;
use crate::model::service::Service;
use crate::{Grant, Hostname, Key, Kind, Object};

const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// What an object names, and its own key.
type Referrer = (Kind, Key, Key);

/// A copy shares its parts with the original until one of them is changed.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    settings: Settings,
    objects: BTreeMap<Kind, Arc<BTreeMap<Key, Object>>>,
    route_index: Arc<RouteIndex>,
    dns_index: Arc<dns_index::DnsIndex>,
    /// By the kind of the object that refers to another.
    referrers: BTreeMap<Kind, Arc<BTreeSet<Referrer>>>,
    loads: load::Totals,
    /// The version at which the cluster serves each kind, as far as that is known.
    pub(crate) versions: BTreeMap<Kind, &'static str>,
}

/// For each kind, by the names that are given: one object, all of them, and those in a namespace.
macro_rules! accessors {
    ($($variant:ident($type:ty) is $kind:ident: $(one $one:ident)? $(, all $all:ident)? $(, in $within:ident)?;)*) => {$(
        $(pub fn $one(&self, key: &Key) -> Option<&Arc<$type>> {
            if let Object::$variant(found) = self.get(Kind::$kind, key)? { Some(found) } else { None }
        })?

        $(pub fn $all(&self) -> impl Iterator<Item = (&Key, &Arc<$type>)> {
            let objects = self.all(Kind::$kind);
            objects.filter_map(|(key, it)| if let Object::$variant(found) = it { Some((key, found)) } else { None })
        })?

        $(pub fn $within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a $type> + use<'a> {
            let objects = self.all_in(Kind::$kind, namespace);
            objects.filter_map(|it| if let Object::$variant(found) = it { Some(&**found) } else { None })
        })?
    )*};
}

impl Snapshot {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Stores an object, and returns the version that it replaces.
    pub fn insert(&mut self, object: Object) -> Option<Object> {
        if let Object::Dns(dns) = &object {
            Arc::make_mut(&mut self.dns_index).insert(object.key(), dns_index::positions(dns));
        }
        let old = Arc::make_mut(self.objects.entry(object.kind()).or_default()).insert(object.key(), object.clone());
        if !old.as_ref().is_some_and(|old| object.is(old) || object.has_intent_of(old)) {
            self.update_derived(old.as_ref(), Some(&object));
        } else if let Object::Route(route) = &object {
            let index = Arc::make_mut(&mut self.route_index);
            let earlier = old.as_ref().and_then(Object::as_route);
            if let Some(earlier) = earlier.filter(|it| it.former_parents != route.former_parents) {
                index.remove(earlier);
            }
            index.insert(route);
        }
        old
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Option<Object> {
        let old = Arc::make_mut(self.objects.get_mut(&kind)?).remove(key)?;
        if kind == Kind::Dns {
            Arc::make_mut(&mut self.dns_index).remove(key);
        }
        self.update_derived(Some(&old), None);
        Some(old)
    }

    fn update_derived(&mut self, old: Option<&Object>, new: Option<&Object>) {
        self.loads.note(old, new);
        if let Some(kind) = old.or(new).map(Object::kind) {
            let referrers = Arc::make_mut(self.referrers.entry(kind).or_default());
            references(old).iter().for_each(|entry| _ = referrers.remove(entry));
            referrers.extend(references(new));
        }
        if let Some(Object::Route(route)) = old {
            Arc::make_mut(&mut self.route_index).remove(route);
        }
        if let Some(Object::Route(route)) = new {
            Arc::make_mut(&mut self.route_index).insert(route);
        }
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<&Object> {
        self.objects.get(&kind)?.get(key)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Object)> {
        self.objects.get(&kind).into_iter().flat_map(|objects| objects.iter())
    }

    pub fn all_in<'a>(&'a self, kind: Kind, namespace: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        let first = Key::new(namespace, "");
        let from_first = self.objects.get(&kind).map(|objects| objects.range(first.clone()..));
        from_first
            .into_iter()
            .flatten()
            .take_while(move |(key, _)| key.namespace == first.namespace)
            .map(|(_, found)| found)
    }

    accessors! {
        Tunnel(CloudflareTunnel) is Tunnel: one tunnel, all tunnels;
        Dns(CloudflareDns) is Dns: one dns, all all_dns;
        AccessPolicy(CloudflareAccessPolicy) is AccessPolicy: one policy, all policies;
        AccessApplication(CloudflareAccessApplication) is AccessApplication: one application, all applications;
        GatewayClass(GatewayClass) is GatewayClass: one class, all classes;
        Gateway(Gateway) is Gateway: one gateway, all gateways, in gateways_in;
        Route(Route) is HttpRoute: one route, all routes;
        IngressClass(IngressClass) is IngressClass: one ingress_class, all ingress_classes;
        Service(Service) is Service: one service;
        ServiceImport(Service) is ServiceImport: one service_import;
        ClassConfig(GatewayClassConfig) is ClassConfig: one class_config, all class_configs;
        GatewayConfig(GatewayConfig) is GatewayConfig: one gateway_config;
        ExternalBackend(ExternalBackend) is ExternalBackend: one external_backend;
        ListenerSet(ListenerSet) is ListenerSet: one listener_set, all listener_sets;
        BackendTlsPolicy(BackendTlsPolicy) is BackendTlsPolicy: one tls_policy, in tls_policies_in;
        ConfigMap(CaBundle) is ConfigMap: one ca_bundle;
        EndpointSlice(EndpointSlice) is EndpointSlice: one slice;
        Grant(Grant) is ReferenceGrant: , in grants_in;
    }

    pub fn route_of(&self, kind: Kind, key: &Key) -> Option<&Arc<Route>> {
        self.get(kind, key).and_then(Object::as_route)
    }

    /// The routes of every kind.
    pub fn all_routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        Kind::ROUTES.into_iter().flat_map(|kind| self.all(kind)).filter_map(|(_, object)| object.as_route())
    }

    /// The objects of the kind `from` that name this one.
    fn referrers<'a>(&'a self, from: Kind, kind: Kind, key: &Key) -> impl Iterator<Item = &'a Key> + use<'a> {
        let first = (kind, key.clone(), Key::default());
        let from_first = self.referrers.get(&from).map(|referrers| referrers.range(first.clone()..));
        let named = from_first.into_iter().flatten().take_while(move |entry| (entry.0, &entry.1) == (kind, &first.1));
        named.map(|(.., referrer)| referrer)
    }

    pub(crate) fn slices_of(&self, service: &Key) -> impl Iterator<Item = &Arc<EndpointSlice>> {
        self.referrers(Kind::EndpointSlice, Kind::Service, service).filter_map(|key| self.slice(key))
    }

    pub fn applications_targeting(&self, route: &Route) -> impl Iterator<Item = &Arc<CloudflareAccessApplication>> {
        self.referrers(Kind::AccessApplication, route.kind, &route.key).filter_map(|key| self.application(key))
    }

    /// Whether a BackendTLSPolicy takes its certificates from this ConfigMap.
    pub(crate) fn needs_config_map(&self, key: &Key) -> bool {
        self.referrers(Kind::BackendTlsPolicy, Kind::ConfigMap, key).next().is_some()
    }

    /// The ListenerSets that name `gateway`, whether or not it allows them.
    pub fn sets_naming<'a>(&'a self, gateway: &'a Key) -> impl Iterator<Item = &'a Arc<ListenerSet>> {
        self.referrers(Kind::ListenerSet, Kind::Gateway, gateway).filter_map(|key| self.listener_set(key))
    }

    pub fn parent_of(&self, set: &ListenerSet) -> Option<&Arc<Gateway>> {
        self.gateway(set.gateway.as_ref()?)
    }

    /// The Gateway that a parent is, that it adds listeners to, or that it names as its parameters.
    pub fn gateway_behind(&self, (kind, key): (Kind, &Key)) -> Option<&Arc<Gateway>> {
        match kind {
            Kind::ListenerSet => self.parent_of(self.listener_set(key)?),
            Kind::IngressClass => self.gateway(self.our_ingress_class(key)?.gateway.as_ref().ok()?),
            _ => self.gateway(key),
        }
    }

    /// The Gateways that a route asks to attach to, itself or through ListenerSets and classes.
    pub fn gateways_of<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Arc<Gateway>> {
        route.parent_keys().filter_map(|parent| self.gateway_behind(parent))
    }

    pub fn namespace(&self, name: &str) -> Option<&ObjectMeta> {
        self.get(Kind::Namespace, &Key::cluster(name)).map(Object::metadata)
    }

    /// A namespace's labels, with the one that the API server adds and a file lacks.
    pub fn namespace_labels(&self, name: &str) -> BTreeMap<String, String> {
        let mut labels = self.namespace(name).and_then(|metadata| metadata.labels.clone()).unwrap_or_default();
        labels.insert(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned());
        labels
    }

    /// The UID that identifies this installation in ownership markers.
    pub fn installation_uid(&self) -> Option<&str> {
        self.namespace(self.settings.installation_namespace.as_deref()?)?.uid.as_deref()
    }

    /// The routes with this `mention`, and rarely one that does not.
    pub fn routes_about<'a>(&'a self, mention: &Mention<'_>) -> impl Iterator<Item = &'a Arc<Route>> + use<'a> {
        self.route_index.get(mention)
    }

    /// The routes that may serve `hostname` itself: those that declare it, and those that a listener may narrow to it.
    pub fn routes_for(&self, hostname: &Hostname, only_protected: bool) -> Vec<&Arc<Route>> {
        let declaring = |name: Option<&Hostname>| {
            self.routes_about(&if only_protected { Mention::ProtectedHostname(name) } else { Mention::Hostname(name) })
        };
        let wider = hostname.wildcards().flat_map(|wildcard| declaring(Some(&wildcard)));
        declaring(Some(hostname)).chain(wider).chain(declaring(None)).collect()
    }

    /// The Gateways that name `tunnel`, whether or not they may use it.
    pub fn gateways_naming(&self, tunnel: &Key) -> impl Iterator<Item = &Arc<Gateway>> {
        self.referrers(Kind::Gateway, Kind::Tunnel, tunnel).filter_map(|key| self.gateway(key))
    }

    /// The routes that ask to attach to a Gateway which names `tunnel`, each once.
    pub fn routes_through<'a>(&'a self, tunnel: &Key) -> impl Iterator<Item = &'a Arc<Route>> + use<'a> {
        self.routes_on(self.gateways_naming(tunnel).map(|gateway| &gateway.key))
    }

    /// The routes that ask to attach to one of these Gateways or to their ListenerSets, each once.
    pub fn routes_on<'a>(&'a self, gateways: impl IntoIterator<Item = &'a Key>) -> std::vec::IntoIter<&'a Arc<Route>> {
        self.routes_naming(gateways, |kind, key| Mention::Object(kind, key))
    }

    /// The routes that have one of these Gateways or of their ListenerSets as a `mention`, each once.
    pub(crate) fn routes_naming<'a>(
        &'a self,
        gateways: impl IntoIterator<Item = &'a Key>,
        mention: fn(Kind, &Key) -> Mention<'_>,
    ) -> std::vec::IntoIter<&'a Arc<Route>> {
        let parents = gateways.into_iter().flat_map(|gateway| {
            let sets = self.sets_naming(gateway).map(|set| (Kind::ListenerSet, set.key.clone()));
            sets.chain(self.ways_to(Kind::Gateway, gateway))
        });
        let mut routes = Vec::from_iter(parents.flat_map(|(kind, key)| self.routes_about(&mention(kind, &key))));
        routes.sort_by_key(|route| (route.kind, &route.key));
        routes.dedup_by(|a, b| Arc::ptr_eq(a, b));
        routes.into_iter()
    }

    /// The API whose controller the Gateway's class names, if that is one of ours.
    pub fn api_of(&self, gateway: &Gateway) -> Option<ApiGroup> {
        self.settings.api_of(self.class(&gateway.class)?)
    }

    pub(crate) fn manages(&self, gateway: &Gateway) -> bool {
        self.settings.local || self.api_of(gateway).is_some()
    }

    pub fn resource(&self, kind: Kind) -> ApiResource {
        self.versions.get(&kind).map_or_else(|| kind.resource(), |version| kind.resource_at(version))
    }

    /// Whether flaregate is known to be responsible for the object.
    pub fn is_ours(&self, object: &Object) -> bool {
        let serves = |route: &Route| self.gateways_of(route).any(|gateway| self.manages(gateway));
        match object {
            Object::GatewayClass(class) => self.settings.api_of(class).is_some(),
            Object::Gateway(gateway) => self.manages(gateway),
            Object::ListenerSet(set) => self.parent_of(set).is_some_and(|gateway| self.manages(gateway)),
            Object::IngressClass(class) => self.answers_to(class),
            Object::Route(route) => serves(route) || self.class_of(route).is_some(),
            Object::BackendTlsPolicy(policy) => {
                let mut routes =
                    policy.targets.iter().flat_map(|(key, _)| self.routes_about(&Mention::Object(Kind::Service, key)));
                routes.any(|route| serves(route))
            }
            other => other.kind().is_custom() && self.settings.serves(other.kind()),
        }
    }
}

/// The entries of [`Snapshot::referrers`] that an object makes.
fn references(object: Option<&Object>) -> Vec<Referrer> {
    let Some(object) = object else { return Vec::new() };
    let named: Vec<(Kind, Key)> = match object {
        Object::EndpointSlice(slice) => slice.service.iter().map(|key| (Kind::Service, key.clone())).collect(),
        Object::AccessApplication(it) => target_references(it).into_iter().map(|(_, to)| (to.to, to.target)).collect(),
        Object::Gateway(gateway) => Vec::from_iter(gateway.named_tunnel().map(|key| (Kind::Tunnel, key.clone()))),
        Object::ListenerSet(set) => set.gateway.iter().map(|key| (Kind::Gateway, key.clone())).collect(),
        Object::BackendTlsPolicy(it) => {
            it.authorities.iter().flatten().map(|key| (Kind::ConfigMap, key.clone())).collect()
        }
        _ => Vec::new(),
    };
    named.into_iter().map(|(kind, key)| (kind, key, object.key())).collect()
}
