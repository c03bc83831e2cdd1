//! The cluster as the rules see it, filled from watches or from files.

mod grants;
mod index;
mod load;
mod selector;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use index::Topic;
use kube::api::ObjectMeta;
pub use load::Load;
pub use selector::parse as parse_selector;
pub use settings::{ApiGroup, Settings};

use self::index::RouteIndex;
use crate::api::{
    CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel, ExternalBackend,
    GatewayClassConfig, GatewayConfig, TargetKind,
};
use crate::model::backend_tls::{BackendTlsPolicy, CaBundle};
use crate::model::endpoints::EndpointSlice;
use crate::model::gateway::{Gateway, GatewayClass, ListenerSet};
use crate::model::route::Route;
use crate::model::service::Service;
use crate::{Grant, Key, Kind, Object};

const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    settings: Settings,
    objects: BTreeMap<Kind, BTreeMap<Key, Object>>,
    route_index: RouteIndex,
    /// The EndpointSlices of each Service.
    slices: BTreeSet<(Key, Key)>,
    /// The applications that target each HTTPRoute.
    targeted: BTreeSet<(Key, Key)>,
    loads: load::Totals,
}

macro_rules! accessors {
    ($($one:ident, $all:ident: $kind:ident as $variant:ident($type:ty);)*) => {$(
        pub fn $one(&self, key: &Key) -> Option<&Arc<$type>> {
            match self.get(Kind::$kind, key)? {
                Object::$variant(found) => Some(found),
                _ => None,
            }
        }

        pub fn $all(&self) -> impl Iterator<Item = (&Key, &Arc<$type>)> {
            self.all(Kind::$kind).filter_map(|(key, object)| match object {
                Object::$variant(found) => Some((key, found)),
                _ => None,
            })
        }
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
        let old = self.objects.entry(object.kind()).or_default().insert(object.key(), object.clone());
        if !old.as_ref().is_some_and(|old| object.has_intent_of(old)) {
            self.update_derived(old.as_ref(), Some(&object));
        } else if let Object::Route(route) = &object {
            self.route_index.insert(route);
        }
        old
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Option<Object> {
        let old = self.objects.get_mut(&kind)?.remove(key)?;
        self.update_derived(Some(&old), None);
        Some(old)
    }

    fn update_derived(&mut self, old: Option<&Object>, new: Option<&Object>) {
        self.loads.note(old, new);
        let slice_entry = |object: Option<&Object>| match object {
            Some(Object::EndpointSlice(slice)) => Some((slice.service.clone()?, Key::of(&slice.metadata))),
            _ => None,
        };
        if let Some(entry) = slice_entry(old) {
            self.slices.remove(&entry);
        }
        self.slices.extend(slice_entry(new));
        for entry in targeted_routes(old) {
            self.targeted.remove(&entry);
        }
        self.targeted.extend(targeted_routes(new));
        if let Some(Object::Route(route)) = old {
            self.route_index.remove(route);
        }
        if let Some(Object::Route(route)) = new {
            self.route_index.insert(route);
        }
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<&Object> {
        self.objects.get(&kind)?.get(key)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Object)> {
        self.objects.get(&kind).into_iter().flatten()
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
        tunnel, tunnels: Tunnel as Tunnel(CloudflareTunnel);
        dns, all_dns: Dns as Dns(CloudflareDns);
        policy, policies: AccessPolicy as AccessPolicy(CloudflareAccessPolicy);
        application, applications: AccessApplication as AccessApplication(CloudflareAccessApplication);
        class, classes: GatewayClass as GatewayClass(GatewayClass);
        gateway, gateways: Gateway as Gateway(Gateway);
        route, routes: HttpRoute as Route(Route);
        service, services: Service as Service(Service);
        service_import, service_imports: ServiceImport as ServiceImport(Service);
        class_config, class_configs: ClassConfig as ClassConfig(GatewayClassConfig);
        gateway_config, gateway_configs: GatewayConfig as GatewayConfig(GatewayConfig);
        external_backend, external_backends: ExternalBackend as ExternalBackend(ExternalBackend);
        listener_set, listener_sets: ListenerSet as ListenerSet(ListenerSet);
        tls_policy, tls_policies: BackendTlsPolicy as BackendTlsPolicy(BackendTlsPolicy);
        ca_bundle, ca_bundles: ConfigMap as ConfigMap(CaBundle);
    }

    pub fn route_of(&self, kind: Kind, key: &Key) -> Option<&Arc<Route>> {
        self.get(kind, key).and_then(Object::as_route)
    }

    /// The routes of every kind.
    pub fn all_routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        Kind::ROUTES.into_iter().flat_map(|kind| self.all(kind)).filter_map(|(_, object)| object.as_route())
    }

    pub fn slices_of<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a EndpointSlice> {
        let entries = self.slices.range((service.clone(), Key::default())..).take_while(move |(of, _)| of == service);
        entries.filter_map(|(_, key)| match self.get(Kind::EndpointSlice, key)? {
            Object::EndpointSlice(slice) => Some(&**slice),
            _ => None,
        })
    }

    pub fn applications_targeting<'a>(
        &'a self,
        route: &'a Key,
    ) -> impl Iterator<Item = &'a Arc<CloudflareAccessApplication>> {
        let entries = self.targeted.range((route.clone(), Key::default())..).take_while(move |(of, _)| of == route);
        entries.filter_map(|(_, key)| self.application(key))
    }

    pub fn tls_policies_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a BackendTlsPolicy> + use<'a> {
        self.all_in(Kind::BackendTlsPolicy, namespace).filter_map(|object| match object {
            Object::BackendTlsPolicy(policy) => Some(&**policy),
            _ => None,
        })
    }

    pub fn gateways_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Gateway> + use<'a> {
        self.all_in(Kind::Gateway, namespace).filter_map(|object| match object {
            Object::Gateway(gateway) => Some(&**gateway),
            _ => None,
        })
    }

    /// The ListenerSets that name `gateway`, whether or not it allows them.
    pub fn sets_naming<'a>(&'a self, gateway: &'a Key) -> impl Iterator<Item = &'a Arc<ListenerSet>> {
        self.listener_sets().map(|(_, set)| set).filter(move |set| set.gateway.as_ref() == Some(gateway))
    }

    /// The Gateway that a parent is, or that it adds listeners to.
    pub fn gateway_behind(&self, (kind, key): (Kind, &Key)) -> Option<&Arc<Gateway>> {
        self.gateway(if kind == Kind::ListenerSet { self.listener_set(key)?.gateway.as_ref()? } else { key })
    }

    /// The Gateways that a route asks to attach to, itself or through ListenerSets.
    pub fn gateways_of<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Arc<Gateway>> {
        route.parent_keys().filter_map(|parent| self.gateway_behind(parent))
    }

    pub fn grants_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Grant> + use<'a> {
        self.all_in(Kind::ReferenceGrant, namespace).filter_map(|object| match object {
            Object::Grant(grant) => Some(&**grant),
            _ => None,
        })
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

    /// The routes that mention `topic`, and rarely one that does not.
    pub fn routes_about<'a>(&'a self, topic: &Topic<'_>) -> impl Iterator<Item = &'a Arc<Route>> + use<'a> {
        self.route_index.get(topic)
    }

    /// The Gateways that name `tunnel`, whether or not they may use it.
    pub fn gateways_naming<'a>(&'a self, tunnel: &'a Key) -> impl Iterator<Item = &'a Arc<Gateway>> {
        self.gateways().map(|(_, gateway)| gateway).filter(move |gateway| gateway.named_tunnel() == Some(tunnel))
    }

    /// The routes that ask to attach to a Gateway which names `tunnel`, each once.
    pub fn routes_through<'a>(&'a self, tunnel: &Key) -> impl Iterator<Item = &'a Arc<Route>> + use<'a> {
        self.routes_on(
            self.gateways().filter(|(_, gateway)| gateway.named_tunnel() == Some(tunnel)).map(|(key, _)| key),
        )
    }

    /// The routes that ask to attach to one of these Gateways or to their ListenerSets, each once.
    pub fn routes_on<'a>(&'a self, gateways: impl IntoIterator<Item = &'a Key>) -> std::vec::IntoIter<&'a Arc<Route>> {
        let topics = gateways.into_iter().flat_map(|gateway| {
            self.sets_naming(gateway).map(|set| Topic::ListenerSet(&set.key)).chain([Topic::Gateway(gateway)])
        });
        let mut routes: Vec<&Arc<Route>> = topics.flat_map(|topic| self.route_index.get(&topic)).collect();
        routes.sort_by_key(|route| (route.kind, &route.key));
        routes.dedup_by(|a, b| Arc::ptr_eq(a, b));
        routes.into_iter()
    }

    /// The API whose controller the Gateway's class names, if that is one of ours.
    pub fn api_of(&self, gateway: &Gateway) -> Option<ApiGroup> {
        self.settings.api_of(self.class(&gateway.class)?)
    }

    pub fn manages(&self, gateway: &Gateway) -> bool {
        self.settings.local || self.api_of(gateway).is_some()
    }

    /// Whether flaregate is known to be responsible for the object.
    pub fn is_ours(&self, object: &Object) -> bool {
        let serves = |route: &Route| self.gateways_of(route).any(|gateway| self.manages(gateway));
        match object {
            Object::GatewayClass(class) => self.settings.api_of(class).is_some(),
            Object::Gateway(gateway) => self.manages(gateway),
            Object::ListenerSet(set) => {
                set.gateway.as_ref().and_then(|key| self.gateway(key)).is_some_and(|gateway| self.manages(gateway))
            }
            Object::Route(route) => serves(route),
            Object::BackendTlsPolicy(policy) => {
                let mut routes = policy.targets.iter().flat_map(|(key, _)| self.routes_about(&Topic::Service(key)));
                routes.any(|route| serves(route))
            }
            other => other.kind().is_custom() && self.settings.serves(other.kind()),
        }
    }
}

fn targeted_routes(object: Option<&Object>) -> Vec<(Key, Key)> {
    let Some(Object::AccessApplication(application)) = object else { return Vec::new() };
    let (key, spec) = (Key::of(&application.metadata), &application.spec);
    let routes = spec.target_ref.iter().chain(&spec.target_refs).filter(|target| target.kind == TargetKind::HttpRoute);
    routes.map(|route| (key.resolve(route.namespace.as_deref(), &route.name), key.clone())).collect()
}
