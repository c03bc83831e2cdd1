//! EndpointSlices, and which of a Service's endpoints take traffic.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort};
use kube::api::ObjectMeta;

use crate::Key;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Debug)]
pub struct EndpointSlice {
    pub metadata: ObjectMeta,
    pub service: Option<Key>,
    /// The name of the Service's port, and the number that the pods listen on.
    pub ports: Vec<(String, u16)>,
    pub endpoints: Vec<(IpAddr, Health)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Ready,
    /// Terminating, but still answering.
    Draining,
    Unready,
}

impl EndpointSlice {
    pub(crate) fn new(
        metadata: ObjectMeta,
        ports: Option<Vec<EndpointPort>>,
        endpoints: Option<Vec<Endpoint>>,
    ) -> Self {
        let name = metadata.labels.as_ref().and_then(|labels| labels.get(SERVICE_LABEL));
        let ports = ports.into_iter().flatten();
        let endpoints = endpoints.into_iter().flatten().filter_map(|endpoint| {
            let conditions = endpoint.conditions.unwrap_or_default();
            let health = match (conditions.ready, conditions.serving, conditions.terminating) {
                (None | Some(true), ..) => Health::Ready,
                (_, Some(true), Some(true)) => Health::Draining,
                _ => Health::Unready,
            };
            Some((endpoint.addresses.first()?.parse().ok()?, health))
        });
        Self {
            service: name.map(|name| Key::of(&metadata).resolve(None, name)),
            ports: ports
                .filter_map(|port| Some((port.name.unwrap_or_default(), port.port?.try_into().ok()?)))
                .collect(),
            endpoints: endpoints.collect(),
            metadata: super::object::identity(metadata),
        }
    }

    /// The number that the pods listen on for the Service's port of this name.
    pub(crate) fn port_named(&self, port: &str) -> Option<u16> {
        self.ports.iter().find(|(name, _)| name == port).map(|(_, number)| *number)
    }

    /// Every endpoint at the port of this name.
    pub fn at(&self, port: &str) -> impl Iterator<Item = (SocketAddr, Health)> + use<'_> {
        let number = self.port_named(port);
        self.endpoints.iter().filter_map(move |(address, health)| Some((SocketAddr::new(*address, number?), *health)))
    }
}

/// The ready endpoints or, as kube-proxy does when there are none, the draining ones. A pod with two addresses is in
/// two slices, so only one family counts: the Service's first, if it has any.
pub fn serving(endpoints: &[(SocketAddr, Health)], prefer_ipv6: bool) -> Vec<SocketAddr> {
    let choices = [Health::Ready, Health::Draining]
        .into_iter()
        .flat_map(|health| [(health, prefer_ipv6), (health, !prefer_ipv6)]);
    let mut groups = choices.map(|choice| {
        let members = endpoints.iter().filter(|(address, health)| (*health, address.is_ipv6()) == choice);
        members.map(|(address, _)| *address).collect::<BTreeSet<_>>()
    });
    groups.find(|group| !group.is_empty()).into_iter().flatten().collect()
}
