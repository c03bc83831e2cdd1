//! Any object that a snapshot holds, and how it is decoded.

use std::sync::Arc;

use gateway_api::apis::standard::gatewayclasses::GatewayClassSpec;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::gateway::{Gateway, GatewayClass};
use super::route::Route;
use super::service::Service;
use crate::api::{CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel};
use crate::{Grant, Key, Kind};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug)]
pub enum Object {
    Tunnel(Arc<CloudflareTunnel>),
    Dns(Arc<CloudflareDns>),
    AccessPolicy(Arc<CloudflareAccessPolicy>),
    AccessApplication(Arc<CloudflareAccessApplication>),
    GatewayClass(Arc<GatewayClass>),
    Gateway(Arc<Gateway>),
    Route(Arc<Route>),
    Grant(Arc<Grant>),
    Namespace(Arc<ObjectMeta>),
    Service(Arc<Service>),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct DecodeError {
    pub field: String,
    pub problem: String,
}

impl Object {
    /// Decodes a whole manifest.
    pub fn decode(kind: Kind, manifest: &Value) -> Result<Self, DecodeError> {
        Self::from_parts(kind, section::<Option<_>>(manifest, "metadata")?.unwrap_or_default(), manifest)
    }

    /// Decodes an object whose metadata is already parsed. Only `spec` and `status` are read from `body`.
    pub fn from_parts(kind: Kind, mut metadata: ObjectMeta, body: &Value) -> Result<Self, DecodeError> {
        // These two are most of an object's size, and nothing reads them.
        metadata.managed_fields = None;
        metadata.annotations.take_if(|annotations| {
            annotations.remove(LAST_APPLIED);
            annotations.is_empty()
        });
        macro_rules! custom {
            ($resource:ident) => {
                Arc::new($resource { metadata, spec: section(body, "spec")?, status: section(body, "status")? })
            };
        }
        let status = body.get("status").unwrap_or(&Value::Null);
        Ok(match kind {
            Kind::Tunnel => Self::Tunnel(custom!(CloudflareTunnel)),
            Kind::Dns => Self::Dns(custom!(CloudflareDns)),
            Kind::AccessPolicy => Self::AccessPolicy(custom!(CloudflareAccessPolicy)),
            Kind::AccessApplication => Self::AccessApplication(custom!(CloudflareAccessApplication)),
            Kind::GatewayClass => {
                let GatewayClassSpec { controller_name, .. } = section(body, "spec")?;
                Self::GatewayClass(Arc::new(GatewayClass { metadata, controller_name, status: status.clone() }))
            }
            Kind::Gateway => Self::Gateway(Arc::new(Gateway::new(metadata, section(body, "spec")?, status.clone()))),
            Kind::HttpRoute => Self::Route(Arc::new(Route::new(metadata, section(body, "spec")?, status))),
            Kind::ReferenceGrant => Self::Grant(Arc::new(Grant { metadata, spec: section(body, "spec")? })),
            Kind::Namespace => Self::Namespace(Arc::new(metadata)),
            Kind::Service => {
                Self::Service(Arc::new(Service::new(metadata, section::<Option<_>>(body, "spec")?.unwrap_or_default())))
            }
            Kind::Secret => {
                return Err(DecodeError { field: "kind".to_owned(), problem: "Secrets are never decoded".to_owned() });
            }
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Tunnel(_) => Kind::Tunnel,
            Self::Dns(_) => Kind::Dns,
            Self::AccessPolicy(_) => Kind::AccessPolicy,
            Self::AccessApplication(_) => Kind::AccessApplication,
            Self::GatewayClass(_) => Kind::GatewayClass,
            Self::Gateway(_) => Kind::Gateway,
            Self::Route(_) => Kind::HttpRoute,
            Self::Grant(_) => Kind::ReferenceGrant,
            Self::Namespace(_) => Kind::Namespace,
            Self::Service(_) => Kind::Service,
        }
    }

    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Tunnel(tunnel) => &tunnel.metadata,
            Self::Dns(dns) => &dns.metadata,
            Self::AccessPolicy(policy) => &policy.metadata,
            Self::AccessApplication(application) => &application.metadata,
            Self::GatewayClass(class) => &class.metadata,
            Self::Gateway(gateway) => &gateway.metadata,
            Self::Route(route) => &route.metadata,
            Self::Grant(grant) => &grant.metadata,
            Self::Namespace(metadata) => metadata,
            Self::Service(service) => &service.metadata,
        }
    }

    pub fn key(&self) -> Key {
        Key::of(self.metadata())
    }

    /// Whether a stored object still asks for what its earlier version did, so that only its status or bookkeeping moved.
    pub fn has_intent_of(&self, earlier: &Self) -> bool {
        let (now, before) = (self.metadata(), earlier.metadata());
        match (self, earlier) {
            // These two kinds have no generation.
            (Self::Service(now), Self::Service(before)) => {
                now.addressing == before.addressing && now.ports == before.ports
            }
            (Self::Namespace(_), _) => now.uid == before.uid && now.labels == before.labels,
            _ => {
                now.generation.is_some()
                    && (&now.uid, now.generation, &now.annotations, &now.deletion_timestamp)
                        == (&before.uid, before.generation, &before.annotations, &before.deletion_timestamp)
            }
        }
    }
}

fn section<T: DeserializeOwned>(body: &Value, name: &str) -> Result<T, DecodeError> {
    serde_path_to_error::deserialize(body.get(name).unwrap_or(&Value::Null)).map_err(|error| {
        let field = if error.path().iter().len() == 0 { name.to_owned() } else { format!("{name}.{}", error.path()) };
        DecodeError { field, problem: error.into_inner().to_string() }
    })
}
