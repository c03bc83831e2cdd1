//! The few requests that we make of the Kubernetes API, as plain data.

use std::time::Duration;

pub use flaregate_shared::model::object::FIELD_MANAGER;
use flaregate_shared::watch::Cache;
use flaregate_shared::{Key, Kind};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE};
use kube::Resource;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::Request;
use serde_json::Value;

/// kube's client has no read timeout of its own.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const JSON_PATCH: HeaderValue = HeaderValue::from_static("application/json-patch+json");
const METADATA_ALONE: HeaderValue =
    HeaderValue::from_static("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");

#[derive(Clone, Debug)]
pub enum Verb {
    Get,
    GetMetadata,
    /// The objects in the key's namespace, or in all if that is empty, which match a label selector.
    List(String),
    Create(Value),
    /// Fails with a conflict unless the object's `resourceVersion` is the stored one.
    Replace(Value),
    /// Server-side apply, which takes fields over from other managers.
    Apply(Value),
    /// A JSON merge patch. It is conditional if it holds a `resourceVersion`.
    Merge(Value),
    /// Replaces the whole status of the object with this UID, and if one is given, this version. Only the
    /// metadata comes back.
    SetStatus {
        uid: String,
        version: Option<String>,
        status: Value,
    },
    Delete {
        uid: Option<String>,
        version: Option<String>,
    },
}

impl Verb {
    pub fn is_write(&self) -> bool {
        !matches!(self, Self::Get | Self::GetMetadata | Self::List(_))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Get | Self::GetMetadata => "read",
            Self::List(_) => "list",
            Self::Create(_) => "create",
            Self::Replace(_) | Self::Apply(_) | Self::Merge(_) => "write",
            Self::SetStatus { .. } => "write the status of",
            Self::Delete { .. } => "delete",
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("it does not exist")]
    NotFound,
    /// It exists already, or it is no longer the version that was read.
    #[error("it was changed by someone else")]
    Conflict,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// Whether the object has gone or changed, as against a call that failed.
    pub fn is_about_the_object(&self) -> bool {
        matches!(self, Self::NotFound | Self::Conflict)
    }
}

/// Where objects live: the API server, or memory in a simulation.
pub trait Store: Send + Sync {
    fn call<'a>(
        &'a self,
        resource: &'a ApiResource,
        key: &'a Key,
        verb: Verb,
    ) -> BoxFuture<'a, Result<Value, StoreError>>;
}

impl Store for kube::Client {
    fn call<'a>(
        &'a self,
        resource: &'a ApiResource,
        key: &'a Key,
        verb: Verb,
    ) -> BoxFuture<'a, Result<Value, StoreError>> {
        async move {
            let request = request(resource, key, verb).map_err(|error| StoreError::Other(error.to_string()))?;
            match tokio::time::timeout(REQUEST_TIMEOUT, self.request(request)).await {
                Ok(Ok(answer)) => Ok(answer),
                Ok(Err(kube::Error::Api(status))) => Err(match status.code {
                    403 => StoreError::Forbidden(status.message),
                    404 => StoreError::NotFound,
                    409 => StoreError::Conflict,
                    _ => StoreError::Other(status.message),
                }),
                Ok(Err(error)) => Err(StoreError::Other(error.to_string())),
                Err(_) => Err(StoreError::Other(format!("the API server did not answer within {REQUEST_TIMEOUT:?}"))),
            }
        }
        .boxed()
    }
}

/// Asks for each kind at the version that the cache has found to be served.
pub struct AsServed(pub kube::Client, pub Cache);

impl Store for AsServed {
    fn call<'a>(
        &'a self,
        resource: &'a ApiResource,
        key: &'a Key,
        verb: Verb,
    ) -> BoxFuture<'a, Result<Value, StoreError>> {
        async move {
            let served = Kind::from_group_kind(&resource.group, &resource.kind).map(|it| self.1.read().resource(it));
            self.0.call(served.as_ref().unwrap_or(resource), key, verb).await
        }
        .boxed()
    }
}

/// Names come from users' references, and kube puts them into the address as they are.
pub(super) fn is_addressable(key: &Key) -> bool {
    [&key.namespace, &key.name].iter().all(|part| !part.contains(['/', '?', '#', '%']))
}

fn request(resource: &ApiResource, key: &Key, verb: Verb) -> anyhow::Result<http::Request<Vec<u8>>> {
    anyhow::ensure!(is_addressable(key), "that is no valid name");
    let namespace = Some(&*key.namespace).filter(|namespace| !namespace.is_empty());
    let collection = Request::new(DynamicObject::url_path(resource, namespace));
    let post = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
    let patch = PatchParams::apply(FIELD_MANAGER);
    Ok(match verb {
        Verb::Get => collection.get(&key.name, &GetParams::default()),
        Verb::GetMetadata => collection.get_metadata(&key.name, &GetParams::default()),
        Verb::List(selector) => collection.list(&ListParams::default().labels(&selector)),
        Verb::Create(object) => collection.create(&post, serde_json::to_vec(&object)?),
        Verb::Replace(object) => collection.replace(&key.name, &post, serde_json::to_vec(&object)?),
        Verb::Apply(object) => collection.patch(&key.name, &patch.force(), &Patch::Apply(object)),
        Verb::Merge(changes) => collection.patch(&key.name, &patch, &Patch::Merge(changes)),
        Verb::SetStatus { uid, version, status } => {
            let step = |op: &str, path: &str, value: Value| {
                Value::from_iter([("op", op.into()), ("path", path.into()), ("value", value)])
            };
            let mut steps = vec![step("test", "/metadata/uid", uid.into())];
            steps.extend(version.map(|version| step("replace", "/metadata/resourceVersion", version.into())));
            steps.push(step("add", "/status", status));
            // kube's own type for a JSON patch would copy the status, which can be large, and its echo is of no use.
            collection.patch_subresource("status", &key.name, &patch, &Patch::Merge(steps)).map(|mut request| {
                request.headers_mut().insert(CONTENT_TYPE, JSON_PATCH);
                request.headers_mut().insert(ACCEPT, METADATA_ALONE);
                request
            })
        }
        Verb::Delete { uid, version } => {
            let preconditions = Preconditions { uid, resource_version: version };
            collection.delete(&key.name, &DeleteParams::background().preconditions(preconditions))
        }
    }?)
}
