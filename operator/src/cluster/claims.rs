//! Claims: immutable ConfigMaps in the installation's namespace that say which object holds something at Cloudflare.
//!
//! Creating one either succeeds or finds the holder, so two objects never both win. Names and keys are cfgate's.

use std::collections::BTreeMap;

use flaregate_shared::Key;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde_json::json;

use super::{Cluster, StoreError, Verb};
use crate::base::{Failure, short_hash};

/// The claim that one object would hold on one thing.
#[derive(Clone, Debug)]
pub struct Claim {
    pub key: Key,
    /// What is claimed, in words.
    subject: String,
    /// A stored claim is ours if it has all of these.
    decisive: BTreeMap<&'static str, String>,
    informative: BTreeMap<&'static str, String>,
    /// A stored claim with this entry is that of an owner that is gone, and gives way.
    inherited: Option<(&'static str, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claimant {
    Nobody,
    Us,
    /// The `namespace/name` that the claim gives.
    Other(String),
}

impl Claim {
    pub fn tunnel(installation: &str, owner: &ObjectMeta, account: &str, tunnel_id: &str) -> Self {
        let name = format!("cfgate-tunnel-{}", short_hash(format!("{account}/{tunnel_id}"), 32));
        let decisive =
            [("ownerUID", owner.uid.as_deref().unwrap_or_default()), ("accountID", account), ("tunnelID", tunnel_id)];
        Self::new(Key::new(installation, &name), format!("tunnel {tunnel_id}"), owner, &decisive)
    }

    /// `kind` is `application`, `policy` or `token`.
    pub fn access(
        installation: &str,
        owner: &ObjectMeta,
        owner_id: &str,
        (account, kind, remote_id): (&str, &str, &str),
    ) -> Self {
        let name = format!("cfgate-access-{}", short_hash(format!("{account}/{kind}/{remote_id}"), 32));
        let decisive = [("ownerID", owner_id), ("accountID", account), ("kind", kind), ("remoteID", remote_id)];
        Self::new(Key::new(installation, &name), format!("Access {kind} {remote_id}"), owner, &decisive)
    }

    fn new(key: Key, subject: String, owner: &ObjectMeta, decisive: &[(&'static str, &str)]) -> Self {
        let informative = [("ownerUID", &owner.uid), ("ownerNamespace", &owner.namespace), ("ownerName", &owner.name)];
        Self {
            key,
            subject,
            inherited: None,
            decisive: decisive.iter().map(|(name, value)| (*name, (*value).to_owned())).collect(),
            informative: informative
                .into_iter()
                .map(|(name, value)| (name, value.clone().unwrap_or_default()))
                .collect(),
        }
    }

    /// Lets the claim of the owner with this id give way. One is left by a deletion that orphans, or comes from a backup.
    pub fn succeeding(self, owner_id: Option<&str>) -> Self {
        let entry = |id: &str| match id.split_once('/') {
            Some((_, uid)) => ("ownerUID", uid.to_owned()),
            None => ("ownerID", id.to_owned()),
        };
        Self { inherited: owner_id.map(entry), ..self }
    }

    pub async fn claimant(&self, cluster: &Cluster) -> Result<Claimant, Failure> {
        Ok(cluster.get(&self.key).await?.map_or(Claimant::Nobody, |stored| self.claimant_of(&stored)))
    }

    /// Takes the claim if nobody has it, and fails if another object does.
    pub async fn acquire(&self, cluster: &Cluster) -> Result<(), Failure> {
        if let Some(stored) = cluster.get::<ConfigMap>(&self.key).await? {
            match self.claimant_of(&stored) {
                Claimant::Us => return Ok(()),
                Claimant::Other(other) => return Err(self.conflict(&other)),
                Claimant::Nobody => cluster.delete(&stored).await?,
            }
        }
        let data: BTreeMap<_, _> = self.informative.iter().chain(&self.decisive).collect();
        let claim = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.key.name, "namespace": self.key.namespace},
            "immutable": true,
            "data": data,
        });
        match cluster.typed::<ConfigMap>(&self.key, Verb::Create(claim)).await {
            Err(error) if error.cause == StoreError::Conflict => Err(self.conflict("another object")),
            created => Ok(created.map(drop)?),
        }
    }

    /// Deletes the claim if it is ours.
    pub async fn release(&self, cluster: &Cluster) -> Result<(), Failure> {
        match cluster.get::<ConfigMap>(&self.key).await? {
            Some(stored) if self.claimant_of(&stored) == Claimant::Us => Ok(cluster.delete(&stored).await?),
            _ => Ok(()),
        }
    }

    pub fn conflict(&self, claimant: &str) -> Failure {
        let Self { key, subject, .. } = self;
        Failure::new(format!(
            "{subject} is already claimed by {claimant}, in ConfigMap {key}. If that object is gone for good, delete the \
             ConfigMap and set cfgate.io/adopt-existing: \"true\" on this one"
        ))
    }

    fn claimant_of(&self, stored: &ConfigMap) -> Claimant {
        let value = |name: &str| stored.data.as_ref().and_then(|data| data.get(name)).map_or("", String::as_str);
        if self.decisive.iter().all(|(name, expected)| value(name) == expected) {
            Claimant::Us
        } else if self.inherited.as_ref().is_some_and(|(name, former)| value(name) == former) {
            Claimant::Nobody
        } else {
            Claimant::Other(Key::new(value("ownerNamespace"), value("ownerName")).to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_that_cfgate_gives() {
        let (account, remote) = ("0123456789abcdef0123456789abcdef", "33333333-3333-3333-3333-333333333333");
        let owner = ObjectMeta::default();
        assert_eq!(
            &*Claim::tunnel("ns", &owner, account, remote).key.name,
            "cfgate-tunnel-6660591a8d1314e1bd2b8638b9cf9d07"
        );
        assert_eq!(
            &*Claim::access("ns", &owner, "a", (account, "policy", remote)).key.name,
            "cfgate-access-ac8dcfac0b0d0f6e4289f10b300c28ba"
        );
    }
}
