//! Reads and writes Kubernetes objects. Reads here are live; cached ones come from the snapshot.

pub mod claims;
mod events;
mod store;

use std::sync::Arc;

pub use events::{EventType, Events, LONGEST_NOTE, REPORTER};
use flaregate_shared::{Key, Kind};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use store::{AsServed, FIELD_MANAGER, Store, StoreError, Verb};

use crate::base::{Failure, Fence};

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {verb} {kind} {key}: {cause}")]
pub struct Error {
    verb: &'static str,
    kind: String,
    key: Key,
    pub cause: StoreError,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_transient = !error.cause.is_about_the_object() && store::is_addressable(&error.key);
        Self { is_transient, ..Self::new(error.to_string()) }
    }
}

/// A built-in kind with a Rust type.
pub trait Typed: Resource<DynamicType = ()> + DeserializeOwned {
    fn resource() -> ApiResource {
        ApiResource::erase::<Self>(&())
    }
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned> Typed for K {}

#[derive(Clone)]
pub struct Cluster {
    store: Arc<dyn Store>,
    fence: Fence,
}

impl Cluster {
    pub fn new(store: Arc<dyn Store>, fence: Fence) -> Self {
        Self { store, fence }
    }

    /// Whether this process may act.
    pub fn is_leader(&self) -> bool {
        self.fence.check().is_ok()
    }

    pub async fn call(&self, resource: &ApiResource, key: &Key, verb: Verb) -> Result<Value, Error> {
        let name = verb.name();
        let answer = match self.fence.check() {
            Err(lost) if verb.is_write() => Err(StoreError::Other(lost.to_string())),
            _ => self.store.call(resource, key, verb).await,
        };
        answer.map_err(|cause| Error { verb: name, kind: resource.kind.clone(), key: key.clone(), cause })
    }

    /// [`Self::call`], with the answer decoded.
    pub async fn typed<K: Typed>(&self, key: &Key, verb: Verb) -> Result<K, Error> {
        decode::<K, K>(key, self.call(&K::resource(), key, verb).await?)
    }

    pub async fn get<K: Typed>(&self, key: &Key) -> Result<Option<K>, Error> {
        optional(self.typed(key, Verb::Get).await)
    }

    /// The objects in `namespace`, or in all if that is empty, which match a label selector.
    pub async fn list<K: Typed>(&self, namespace: &str, selector: &str) -> Result<Vec<K>, Error> {
        let key = Key::new(namespace, "");
        let mut list = self.call(&K::resource(), &key, Verb::List(selector.to_owned())).await?;
        decode::<K, Option<Vec<K>>>(&key, list.get_mut("items").map(Value::take).unwrap_or_default())
            .map(Option::unwrap_or_default)
    }

    /// Applies an object that we generate. `live` is what was read, and found to be ours, just before: if another
    /// object has taken the name since, the write fails and leaves that one alone.
    pub async fn write<K: Typed>(&self, key: &Key, live: Option<&K>, mut rendered: Value) -> Result<K, Error> {
        let condition = match live {
            Some(live) => ("uid", json!(live.meta().uid)),
            // No stored object has this version, while a creation ignores it.
            None => ("resourceVersion", json!("1")),
        };
        if let Some(metadata) = rendered.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert(condition.0.to_owned(), condition.1);
        }
        self.typed(key, Verb::Apply(rendered)).await
    }

    /// Deletes this very version of an object. One that is gone already is no error.
    pub async fn delete<K: Typed>(&self, object: &K) -> Result<(), Error> {
        let metadata = object.meta();
        let verb = Verb::Delete { uid: metadata.uid.clone(), version: metadata.resource_version.clone() };
        optional(self.call(&K::resource(), &Key::of(metadata), verb).await).map(drop)
    }

    /// None if the kind's CRD cannot be read, which roles that were written by hand may forbid.
    pub async fn definition(&self, kind: Kind) -> Option<Value> {
        self.call(&CustomResourceDefinition::resource(), &Key::cluster(&kind.crd_name()?), Verb::Get).await.ok()
    }

    /// Since when the kind's CRD is being deleted, or is gone. None also if the roles forbid a look.
    pub async fn uninstalled_since(&self, kind: Kind) -> Result<Option<Timestamp>, Error> {
        let Some(key) = kind.crd_name().map(|name| Key::cluster(&name)) else { return Ok(None) };
        match self.call(&CustomResourceDefinition::resource(), &key, Verb::GetMetadata).await {
            Ok(mut answer) => {
                let metadata = answer.get_mut("metadata").map(Value::take).unwrap_or_default();
                Ok(decode::<CustomResourceDefinition, ObjectMeta>(&key, metadata)?.deletion_timestamp.map(|it| it.0))
            }
            Err(Error { cause: StoreError::NotFound, .. }) => Ok(Some(Timestamp::MIN)),
            Err(Error { cause: StoreError::Forbidden(_), .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Adds or removes a finalizer, unless this version of the object is already as wanted.
    pub async fn set_finalizer(
        &self,
        kind: Kind,
        metadata: &ObjectMeta,
        finalizer: Option<&str>,
        is_wanted: bool,
    ) -> Result<(), Error> {
        if has_finalizer(metadata, finalizer) == is_wanted {
            return Ok(());
        }
        let others = metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| Some(*name) != finalizer);
        let finalizers: Vec<&str> = others.chain(finalizer.filter(|_| is_wanted)).collect();
        let patch = json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": finalizers}});
        self.call(&kind.resource(), &Key::of(metadata), Verb::Merge(patch)).await.map(drop)
    }

    /// Writes a status that others write too. If the object has moved on, its watch brings another pass.
    pub async fn share_status(&self, kind: Kind, metadata: &ObjectMeta, status: Value) -> Result<(), Error> {
        let uid = metadata.uid.clone().unwrap_or_default();
        let verb = Verb::SetStatus { uid, version: metadata.resource_version.clone(), status };
        match self.call(&kind.resource(), &Key::of(metadata), verb).await {
            Err(error) if !error.cause.is_about_the_object() => Err(error),
            _ => Ok(()),
        }
    }
}

pub fn has_finalizer(metadata: &ObjectMeta, finalizer: Option<&str>) -> bool {
    metadata.finalizers.iter().flatten().any(|name| Some(name.as_str()) == finalizer)
}

/// Turns "it does not exist" into `None`.
pub fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error { cause: StoreError::NotFound, .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn decode<K: Typed, T: DeserializeOwned>(key: &Key, json: Value) -> Result<T, Error> {
    // The parser's own message would quote the value, which may be a Secret's.
    serde_json::from_value(json).map_err(|_| Error {
        verb: "decode",
        kind: K::kind(&()).into_owned(),
        key: key.clone(),
        cause: StoreError::Other("it has an unexpected shape".to_owned()),
    })
}
