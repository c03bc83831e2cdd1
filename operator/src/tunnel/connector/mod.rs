//! Reads and writes the token Secret, the Deployment and the disruption budget of a tunnel's connectors.

pub mod desired;
pub mod plan;

use flaregate_shared::finding::quoted;
use flaregate_shared::model::labels::{LONGEST_LABEL, is_object_name};
use flaregate_shared::{Key, Object, Rule, rules};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, PodSpec, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{Selector, SelectorExt};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use self::desired::{CA_VOLUME, Names, Revisions, TOKEN_KEY};
use self::plan::Rollout;
use super::{Remote, TunnelPass};
use crate::cluster::owned::{contains, is_controlled_by, require_control};
use crate::cluster::{Cluster, Verb};
use crate::control::Failure;
use crate::planes::sidecar;
use crate::sha256_hex;

/// The objects as they are now. Any of them may be somebody else's.
pub struct Connector {
    names: Names,
    secret: Option<Secret>,
    ca_secret: Option<Secret>,
    /// Only while the pods need the proxy.
    proxy_secret: Option<Secret>,
    deployment: Option<Deployment>,
    budget: Option<PodDisruptionBudget>,
    /// A budget that is not ours has our name or selects our pods.
    has_other_budget: bool,
}

impl Connector {
    pub async fn observe(pass: &TunnelPass<'_>) -> Result<Self, Failure> {
        let names = names(pass).await?;
        let ca_secret = async {
            match pass.object.spec.ca_pool().filter(|ca| is_object_name(&ca.name)) {
                Some(ca) => pass.read(&pass.key.resolve(None, &ca.name)).await,
                None => Ok(None),
            }
        };
        let (secret, ca_secret, proxy_secret, deployment, budgets) = tokio::try_join!(
            pass.read(&names.secret),
            ca_secret,
            sidecar::auth_secret(pass),
            pass.read(&names.deployment),
            pass.read_all::<PodDisruptionBudget>()
        )?;
        let (own, others): (Vec<_>, Vec<_>) =
            budgets.into_iter().partition(|budget| is_controlled_by(&budget.metadata, &pass.object.metadata));
        let labels = desired::pod_labels(&pass.object, &names);
        let has_other_budget = others.into_iter().any(|budget| {
            let selector = budget.spec.and_then(|spec| Selector::try_from(spec.selector?).ok());
            Key::of(&budget.metadata) == names.deployment || selector.is_some_and(|selector| selector.matches(&labels))
        });
        Ok(Self {
            names,
            secret,
            ca_secret,
            proxy_secret,
            deployment,
            budget: own.into_iter().next(),
            has_other_budget,
        })
    }

    /// Differs after any change to these objects that could call for a write. A Deployment's status is none.
    pub fn versions(&self) -> Value {
        let secrets = [&self.secret, &self.ca_secret, &self.proxy_secret]
            .map(|found| found.as_ref().map(|secret| (&secret.metadata.uid, &secret.metadata.resource_version)));
        let deployment = self.deployment.as_ref().map(|found| (&found.metadata.uid, found.metadata.generation));
        json!([
            secrets,
            deployment,
            self.has_other_budget,
            self.budget.as_ref().map(|found| (&found.metadata.uid, found.metadata.generation))
        ])
    }

    pub fn rollout(&self) -> Rollout {
        plan::rollout(self.deployment.as_ref())
    }

    pub async fn switch_to_proxy(&self, pass: &mut TunnelPass<'_>) -> Result<(), Failure> {
        sidecar::switch_on(pass, self.deployment.as_ref(), &self.names.selector_text()).await
    }

    /// Whether every connector has the CA file, the old pods of a rollout included.
    pub async fn has_ca_pool(&self, pass: &TunnelPass<'_>) -> Result<bool, Failure> {
        let template = self.deployment.as_ref().and_then(|found| found.spec.as_ref()?.template.spec.as_ref());
        if !template.is_some_and(mounts_ca_pool) {
            return Ok(false);
        }
        Ok(all_mount_ca_pool(&pass.context.cluster.list(&pass.key.namespace, &self.names.selector_text()).await?))
    }

    /// Writes what differs. The Secret goes first, so that a failed write starts no rollout.
    pub async fn apply(&mut self, pass: &TunnelPass<'_>, remote: &Remote) -> Result<(), Failure> {
        let (tunnel, cluster) = (&*pass.object, &pass.context.cluster);
        self.secret.iter().try_for_each(|secret| require_control("Secret", &secret.metadata, &tunnel.metadata))?;
        self.deployment.iter().try_for_each(|live| require_control("Deployment", &live.metadata, &tunnel.metadata))?;
        let mut faults = rules::refusals(&Object::Tunnel(pass.object.clone()), &pass.context.cache.read());
        faults.retain(|fault| fault.rule == Rule::ConnectorSetting);
        if !faults.is_empty() {
            return Err(faults.into());
        }

        let token = remote.api.connector_token(&remote.account, &remote.id).await?;
        let token = token.expose_secret().as_bytes();
        let secret = match self.secret.clone().filter(|secret| value(secret, TOKEN_KEY) == Some(token)) {
            Some(current) => current,
            None => {
                cluster
                    .write(&self.names.secret, self.secret.as_ref(), desired::token_secret(tunnel, &self.names, token))
                    .await?
            }
        };
        let token_digest = sha256_hex(token);
        let token = plan::token_revision(self.deployment.as_ref(), &secret.metadata, &token_digest);
        self.secret = Some(secret);

        let mut rendered =
            desired::deployment(tunnel, &self.names, &Revisions { token, ca_pool: self.ca_revision(pass)? });
        sidecar::add(pass, &mut rendered).await?;
        self.proxy_secret = sidecar::auth_secret(pass).await?;
        if let Some(changed) = plan::deployment_to_apply(rendered, self.deployment.as_ref(), &token_digest) {
            self.deployment =
                Some(write_deployment(cluster, &self.names.deployment, self.deployment.as_ref(), changed).await?);
            pass.inform("ConnectorsUpdated", &format!("applied Deployment {}", self.names.deployment)).await;
        }
        self.apply_budget(pass).await
    }

    async fn apply_budget(&mut self, pass: &TunnelPass<'_>) -> Result<(), Failure> {
        let (tunnel, cluster) = (&*pass.object, &pass.context.cluster);
        // A pod under two budgets cannot be evicted at all, so ours gives way to one that the user made.
        if self.has_other_budget {
            if let Some(own) = self.budget.take() {
                cluster.delete(&own).await?;
            }
            return Ok(());
        }
        let rendered = desired::disruption_budget(tunnel, &self.names);
        if !contains(&json!(self.budget), &rendered) {
            self.budget = Some(cluster.write(&self.names.deployment, self.budget.as_ref(), rendered).await?);
        }
        Ok(())
    }

    /// A digest of the CA certificates alone, so that other keys of their Secret restart nothing.
    fn ca_revision(&self, pass: &TunnelPass<'_>) -> Result<Option<String>, Failure> {
        let Some(ca) = pass.object.spec.ca_pool() else { return Ok(None) };
        let fault = |problem: &str| {
            let place = format!("key {} of Secret {}", quoted(ca.key()), pass.key.resolve(None, &ca.name));
            Failure::new(format!(
                "spec.originDefaults.caPoolSecretRef: {place} {problem}. Fix: store the CA's certificates there as PEM"
            ))
        };
        let pem = self
            .ca_secret
            .as_ref()
            .and_then(|secret| value(secret, ca.key()))
            .ok_or_else(|| fault("does not exist"))?;
        let (usable, _) =
            rustls::RootCertStore::empty().add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        if usable == 0 { Err(fault("holds no certificate")) } else { Ok(Some(sha256_hex(pem))) }
    }

    /// Scales our Deployment to zero, and returns the pods that may still hold connections. Pods are never deleted:
    /// one that matches may be somebody else's.
    pub async fn stop(&self, pass: &TunnelPass<'_>) -> Result<Vec<String>, Failure> {
        let cluster = &pass.context.cluster;
        let own = self.deployment.as_ref().filter(|live| is_controlled_by(&live.metadata, &pass.object.metadata));
        if let Some(live) = own.filter(|live| live.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0))) {
            let patch = json!({"metadata": {"uid": live.metadata.uid}, "spec": {"replicas": 0}});
            cluster.typed::<Deployment>(&self.names.deployment, Verb::Merge(patch)).await?;
        }
        let pods: Vec<Pod> = cluster.list(&pass.key.namespace, &self.names.selector_text()).await?;
        Ok(pods.into_iter().filter(|pod| !has_ended(pod)).filter_map(|pod| pod.metadata.name).collect())
    }

    pub async fn delete_token(&self, pass: &TunnelPass<'_>) -> Result<(), Failure> {
        match self.secret.as_ref().filter(|secret| is_controlled_by(&secret.metadata, &pass.object.metadata)) {
            Some(secret) => Ok(pass.context.cluster.delete(secret).await?),
            None => Ok(()),
        }
    }
}

/// Applies a Deployment, and first takes over the fields of the controller that made it, if that was another.
pub async fn write_deployment(
    cluster: &Cluster,
    key: &Key,
    live: Option<&Deployment>,
    rendered: Value,
) -> Result<Deployment, Failure> {
    if let Some((live, managers)) = live.and_then(|live| Some((live, plan::managers_after_takeover(live)?))) {
        let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version, "managedFields": managers}});
        cluster.typed::<Deployment>(key, Verb::Merge(patch)).await?;
    }
    Ok(cluster.write(key, live, rendered).await?)
}

fn mounts_ca_pool(pod: &PodSpec) -> bool {
    pod.volumes.iter().flatten().any(|volume| volume.name == CA_VOLUME)
}

pub fn all_mount_ca_pool(pods: &[Pod]) -> bool {
    let mut serving = pods.iter().filter(|pod| !has_ended(pod) && pod.metadata.deletion_timestamp.is_none());
    serving.all(|pod| pod.spec.as_ref().is_some_and(mounts_ca_pool))
}

pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

async fn names(pass: &TunnelPass<'_>) -> Result<Names, Failure> {
    let Key { namespace, name } = &pass.key;
    if name.len() > LONGEST_LABEL {
        let all: Vec<Deployment> = pass.context.cluster.list(namespace, "app.kubernetes.io/managed-by=cfgate").await?;
        let mut own = all.iter().filter(|deployment| is_controlled_by(&deployment.metadata, &pass.object.metadata));
        if let Some(existing) = own.find_map(Names::of_existing) {
            return Ok(existing);
        }
    }
    Ok(Names::of(&pass.key))
}

fn value<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    secret.data.as_ref()?.get(key).map(|bytes| bytes.0.as_slice())
}
