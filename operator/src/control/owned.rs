//! Objects that we generate for one of ours. One that has such a name and another owner is left alone.

use flaregate_shared::{Key, Kind};
use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::Pass;
use crate::base::json::contains;
use crate::base::{Failure, sha256_hex};
use crate::cluster::Typed;

pub const SPEC_DIGEST: &str = "cfgate.io/spec-digest";

pub fn owner_reference(kind: Kind, owner: &ObjectMeta) -> Value {
    json!({
        "apiVersion": kind.resource().api_version,
        "kind": kind.name(),
        "name": owner.name,
        "uid": owner.uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// Adds a digest, which shows what comparing cannot: that a field which we used to set is no longer wanted.
pub fn stamp(rendered: &mut Value) -> String {
    let digest = sha256_hex(rendered.to_string());
    json_patch::merge(rendered, &json!({"metadata": {"annotations": {SPEC_DIGEST: digest}}}));
    digest
}

impl Pass {
    /// Whether the object of this pass is the controller of `object`.
    pub fn controls<K: Typed>(&self, object: &K) -> bool {
        let uid = self.subject.as_ref().and_then(|subject| subject.metadata().uid.as_ref());
        let mut references = object.meta().owner_references.iter().flatten();
        references.any(|reference| reference.controller == Some(true) && Some(&reference.uid) == uid)
    }

    pub fn require_control<K: Typed>(&self, object: Option<&K>) -> Result<(), Failure> {
        object.filter(|object| !self.controls(*object)).map_or(Ok(()), |other| {
            let (kind, key) = (K::kind(&()), Key::of(other.meta()));
            Err(Failure::new(format!("{kind} {key} exists and does not belong to this object; delete or rename it")))
        })
    }

    /// Writes an object unless it already says what is rendered, and returns it as it is then.
    pub async fn ensure<K: Typed + Serialize>(&self, key: &Key, rendered: Value) -> Result<K, Failure> {
        self.update(key, self.read(key).await?, rendered).await
    }

    /// [`Self::ensure`] for an object that this pass has read already.
    pub async fn update<K>(&self, key: &Key, live: Option<K>, mut rendered: Value) -> Result<K, Failure>
    where
        K: Typed + Serialize,
    {
        self.require_control(live.as_ref())?;
        stamp(&mut rendered);
        match live {
            Some(live) if contains(&json!(live), &rendered) => Ok(live),
            live => Ok(self.context.cluster.write(key, live.as_ref(), rendered).await?),
        }
    }

    pub async fn read_own<K: Typed>(&self, key: &Key) -> Result<Option<K>, Failure> {
        Ok(self.context.cluster.get(key).await?.filter(|live| self.controls(live)))
    }

    pub async fn delete_own<K: Typed>(&self, key: &Key) -> Result<(), Failure> {
        match self.read_own::<K>(key).await? {
            Some(live) => Ok(self.context.cluster.delete(&live).await?),
            None => Ok(()),
        }
    }
}
