//! What the status of a Gateway or a ListenerSet depends on, beyond the snapshot.

use std::collections::BTreeSet;

use flaregate_shared::routing::{ListenerOwner, Plane, PlaneId, client_certificate};
use flaregate_shared::{ApiGroup, Key, Kind, Object, Snapshot};
use serde_json::Value;

use crate::base::Failure;
use crate::control::Pass;
use crate::control::conditions::Verdict;
use crate::control::secrets::key_pair;
use crate::delivery::Deliveries;
use crate::plane::DedicatedStatus;

const BUNDLE_VERSION: &str = "/metadata/annotations/gateway.networking.k8s.io~1bundle-version";
const CLASS_STATUS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";

#[derive(Default)]
pub(super) struct Facts {
    /// Of a Gateway that asks for a dedicated plane.
    pub plane: Option<DedicatedStatus>,
    /// How the table of a Gateway's plane is faring.
    pub delivery: Vec<Verdict>,
    /// The named Secrets that hold no certificate and key.
    pub bad_certificates: BTreeSet<Key>,
    /// For a class that takes parameters, the release of Gateway API's CRDs. It is empty if they name none.
    pub bundle_version: Option<String>,
    /// The CRD is from before a class had `status.supportedFeatures`.
    pub lacks_features: bool,
}

impl Facts {
    /// All but the plane. This only reads.
    pub async fn gather(pass: &Pass, object: &Object, deliveries: &Deliveries) -> Result<Self, Failure> {
        let (context, mut facts) = (&pass.context, Self::default());
        if let Object::Gateway(gateway) = object {
            let plane = PlaneId::asked_by(gateway, &context.cache.read());
            facts.delivery = plane.map(|plane| deliveries.verdicts(&plane)).unwrap_or_default();
        }
        // A CRD that cannot be read must not keep a class from being accepted.
        if let Object::GatewayClass(class) = object
            && let Some(api) = { context.cache.read().settings().api_of(class) }
            && let Some(definition) = context.cluster.definition(Kind::GatewayClass).await
        {
            let version = definition.pointer(BUNDLE_VERSION).and_then(Value::as_str).unwrap_or_default();
            facts.bundle_version = (api == ApiGroup::TunnelGateway).then(|| version.to_owned());
            facts.lacks_features =
                definition.pointer(CLASS_STATUS).is_some_and(|it| it.get("supportedFeatures").is_none());
        }
        let secrets = certificate_secrets(object, &context.cache.read());
        for secret in secrets {
            if key_pair(pass, &secret).await?.is_none() {
                facts.bad_certificates.insert(secret);
            }
        }
        Ok(facts)
    }
}

/// Without the proxy, certificates are not looked at: cfgate's Gateways often name Secrets that never existed.
pub(super) fn checks_certificates(holder: ListenerOwner<'_>, snapshot: &Snapshot) -> bool {
    Plane::of(holder.gateway, snapshot).is_ok_and(Plane::is_proxied)
}

fn certificate_secrets(object: &Object, snapshot: &Snapshot) -> BTreeSet<Key> {
    let own = matches!(object.kind(), Kind::Gateway | Kind::ListenerSet)
        .then(|| ListenerOwner::of((object.kind(), &object.key()), snapshot));
    let Some(own) = own.flatten().filter(|own| checks_certificates(*own, snapshot)) else { return BTreeSet::new() };
    // A Gateway counts the ListenerSets that are accepted, which depends on their certificates.
    let holders = ListenerOwner::all(own.gateway, snapshot)
        .filter(|holder| own.set.is_none() || holder.set.map(|set| &set.key) == Some(own.key()));
    let of_listeners = holders
        .flat_map(|holder| holder.listeners().iter().flat_map(move |listener| holder.certificates(listener, snapshot)));
    let for_backends = client_certificate(own.gateway, snapshot).and_then(Result::ok).filter(|_| own.set.is_none());
    of_listeners.flatten().chain(for_backends).collect()
}
