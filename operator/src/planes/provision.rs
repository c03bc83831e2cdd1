//! Writes and removes the objects of a plane. An object that has one of their names and another owner is left alone.

use flaregate_shared::Key;
use flaregate_shared::api::{AUTH_TOKEN_KEY, DEFAULT_PLANE_REPLICAS, ProxyAutoscaling};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{ResourceRequirements, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ObjectMeta;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, json};

use super::Reader;
use super::objects::{self, Sidecar};
use super::secrets::{SecretKey, token_at};
use super::site::{MANAGED_BY, Site};
use crate::cluster::owned::{contains, is_controlled_by, require_control};
use crate::cluster::{EventType, Typed};
use crate::control::Failure;
use crate::control::conditions::Verdict;
use crate::sha256_hex;
use crate::tunnel::connector::{plan, write_deployment};

pub const PROGRAMMED: &str = "Programmed";
/// On a Deployment. Two installations can share a cluster if their controllers have different names.
const CONTROLLER: &str = "cf.k8s.lex.la/controller-name";

/// How a shared or a dedicated plane is to run.
pub struct Pods<'a> {
    pub replicas: i32,
    pub autoscaling: Option<&'a ProxyAutoscaling>,
    pub image: Option<&'a str>,
    pub resources: Option<&'a ResourceRequirements>,
    /// Where the connector token is, and what it is.
    pub token: (&'a SecretKey, &'a SecretString),
}

impl Site {
    /// Makes the objects match, and says whether a pod is ready.
    pub async fn provision(&self, reader: Reader<'_>, pods: Pods<'_>) -> Result<Verdict, Failure> {
        let context = reader.context;
        let options = &context.planes.options;
        let key = self.deployment();
        let live: Option<Deployment> = reader.read(&key).await?;
        live.iter().try_for_each(|live| require_control("Deployment", &live.metadata, &self.owner.1))?;

        let auth_digest = self.ensure_auth(reader).await?;
        if options.render_network_policy {
            let namespace = options.namespace(context.cache.read().settings());
            self.ensure::<NetworkPolicy>(
                reader,
                &self.network_policy(),
                objects::network_policy(self, options, &namespace),
            )
            .await?;
        } else {
            self.remove::<NetworkPolicy>(reader, &self.network_policy()).await?;
        }
        self.ensure::<Service>(reader, &self.service(), objects::service(self)).await?;
        if pods.autoscaling.is_none() {
            self.remove::<HorizontalPodAutoscaler>(reader, &key).await?;
        }

        let Pods { image, resources, token: (token_key, token), .. } = pods;
        let sidecar =
            Sidecar { site: self, options, image, resources, auth_digest: &auth_digest, serves_access: false };
        let token_digest = sha256_hex(token.expose_secret());
        let replicas = pods.autoscaling.map_or(Some(pods.replicas), |scaling| until_scaled(scaling, live.as_ref()));
        let mut rendered = objects::deployment(&sidecar, replicas, token_key, &token_digest);
        let controller = context.cache.read().settings().controller_name.clone();
        json_patch::merge(&mut rendered, &json!({"metadata": {"annotations": {CONTROLLER: controller}}}));
        let mut ready = plan::rollout(live.as_ref()).ready;
        if let Some(changed) = plan::deployment_to_apply(rendered, live.as_ref(), &token_digest) {
            let written = write_deployment(&context.cluster, &key, live.as_ref(), changed).await?;
            ready = plan::rollout(Some(&written)).ready;
            let note = format!("applied Deployment {key}");
            context.events.emit((self.owner.0, &self.owner.1), EventType::Normal, "ProxyProvisioned", &note).await;
        }
        if let Some(autoscaling) = pods.autoscaling {
            self.ensure::<HorizontalPodAutoscaler>(reader, &key, objects::autoscaler(self, autoscaling)).await?;
        }
        Ok(match ready {
            0 => Verdict::fails(PROGRAMMED, "Pending", format!("Deployment {key} has no ready pod yet")),
            _ => Verdict::holds(PROGRAMMED, PROGRAMMED),
        })
    }

    /// Generates the token of the config API unless there is one, and returns its digest.
    pub async fn ensure_auth(&self, reader: Reader<'_>) -> Result<String, Failure> {
        if let Some(given) = &self.given_auth {
            return Ok(sha256_hex(given.read(reader).await?.value.expose_secret()));
        }
        let key = self.generated_auth();
        let live: Option<Secret> = reader.read(&key).await?;
        live.iter().try_for_each(|live| require_control("Secret", &live.metadata, &self.owner.1))?;
        if let Some(token) = live.as_ref().and_then(|live| token_at(live, AUTH_TOKEN_KEY)) {
            return Ok(sha256_hex(token));
        }
        let token = hex::encode(rand::random::<[u8; 32]>());
        let rendered = objects::secret(self, &key, AUTH_TOKEN_KEY, Some(token.as_bytes()));
        reader.context.cluster.write(&key, live.as_ref(), rendered).await?;
        Ok(sha256_hex(token))
    }

    /// Writes an object unless it already says what is rendered.
    pub async fn ensure<K>(&self, reader: Reader<'_>, key: &Key, mut rendered: Value) -> Result<(), Failure>
    where
        K: Typed + Serialize,
    {
        let live: Option<K> = reader.read(key).await?;
        live.iter().try_for_each(|live| require_control(&K::kind(&()), live.meta(), &self.owner.1))?;
        // The digest shows what comparing cannot: that something which we used to set is no longer wanted.
        let digest = json!({"metadata": {"annotations": {plan::SPEC_DIGEST: sha256_hex(rendered.to_string())}}});
        json_patch::merge(&mut rendered, &digest);
        if !contains(&json!(live), &rendered) {
            reader.context.cluster.write(key, live.as_ref(), rendered).await?;
        }
        Ok(())
    }

    pub async fn remove<K: Typed>(&self, reader: Reader<'_>, key: &Key) -> Result<(), Failure> {
        let cluster = &reader.context.cluster;
        match cluster.get::<K>(key).await? {
            Some(live) if is_controlled_by(live.meta(), &self.owner.1) => Ok(cluster.delete(&live).await?),
            _ => Ok(()),
        }
    }

    /// The plane's Deployment, whichever controller has rendered it.
    pub async fn running(&self, reader: Reader<'_>) -> Result<Option<Deployment>, Failure> {
        let live: Option<Deployment> = reader.context.cluster.get(&self.deployment()).await?;
        Ok(live.filter(|live| is_controlled_by(&live.metadata, &self.owner.1)))
    }

    /// Whether we have rendered the plane. Another controller's Deployment may have the same name and owner.
    pub async fn exists(&self, reader: Reader<'_>) -> Result<bool, Failure> {
        let is_ours = |metadata: &ObjectMeta| {
            metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(MANAGED_BY.0))
                .is_some_and(|name| name == MANAGED_BY.1)
        };
        Ok(self.running(reader).await?.is_some_and(|live| is_ours(&live.metadata)))
    }

    /// Whether this installation, and not another of flaregate, has rendered the plane.
    pub async fn is_own(&self, reader: Reader<'_>) -> Result<bool, Failure> {
        let annotations = self.running(reader).await?.and_then(|live| live.metadata.annotations).unwrap_or_default();
        Ok(annotations.get(CONTROLLER) == Some(&reader.context.cache.read().settings().controller_name))
    }

    /// The Deployment goes last, since it is what shows that there is something left to remove.
    pub async fn dismantle(&self, reader: Reader<'_>) -> Result<(), Failure> {
        if !self.exists(reader).await? {
            return Ok(());
        }
        self.remove::<HorizontalPodAutoscaler>(reader, &self.deployment()).await?;
        self.remove::<Service>(reader, &self.service()).await?;
        self.remove::<NetworkPolicy>(reader, &self.network_policy()).await?;
        for secret in [self.generated_auth(), self.stored_table(), self.tunnel_token()] {
            self.remove::<Secret>(reader, &secret).await?;
        }
        self.remove::<Deployment>(reader, &self.deployment()).await
    }
}

/// The replicas to apply under an autoscaler. A field that its only manager stops applying is reset, here to one pod,
/// so the count is kept until the autoscaler has written its own.
fn until_scaled(autoscaling: &ProxyAutoscaling, live: Option<&Deployment>) -> Option<i32> {
    let Some(live) = live else { return Some(autoscaling.min_replicas.unwrap_or(DEFAULT_PLANE_REPLICAS)) };
    let is_scaled =
        live.metadata.managed_fields.iter().flatten().any(|entry| entry.subresource.as_deref() == Some("scale"));
    live.spec.as_ref()?.replicas.filter(|_| !is_scaled)
}
