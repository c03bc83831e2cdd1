//! The pods of a tunnel: cloudflared, the proxy beside it where one is wanted, and the objects that go with them.
//!
//! Observing never fails. What could not be read fails only the step that needs it, so that the tunnel's document,
//! which may be withdrawing something, does not depend on it.

mod apply;
mod companions;
mod deployment;
mod pod;
mod removal;

use std::time::Duration;

pub use deployment::Rollout;
use flaregate_shared::api::{Cloudflared, ProxyAutoscaling};
use flaregate_shared::model::labels::{LONGEST_LABEL, is_object_name};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ResourceRequirements, Secret};
use kube::api::ObjectMeta;
pub use removal::{dismantle, is_rendered_here, running_pods, stop};
use serde_json::{Value, json};

use self::companions::Budgets;
use crate::base::Failure;
use crate::control::Pass;
use crate::control::secrets::SecretKey;
use crate::plane::{Layout, all_mount_ca_pool, has_ended, mounts_ca_pool, proxy_in};

/// The longest that a pass waits for the API server to say something about pods.
const PATIENCE: Duration = Duration::from_secs(5);

/// The pods that an owner asks for.
pub struct Pods {
    pub layout: Layout,
    pub cloudflared: Cloudflared,
    pub ca_pool: Option<SecretKey>,
    pub proxy: Option<Proxy>,
    /// With this, `cloudflared.replicas` is not used.
    pub autoscaling: Option<ProxyAutoscaling>,
    /// The document will name the proxy as soon as every pod has it.
    pub awaits_proxy: bool,
}

/// What every connector has, and the document may therefore name.
#[derive(Clone, Copy)]
pub struct Equipment {
    /// Only known while the proxy is awaited.
    pub proxy: bool,
    /// None if that could not be found out.
    pub ca_pool: Option<bool>,
}

impl Pods {
    /// What is known without a look at the cluster.
    pub fn unobserved(&self) -> Equipment {
        Equipment { proxy: false, ca_pool: self.ca_pool.is_none().then_some(false) }
    }
}

pub struct Proxy {
    pub image: Option<String>,
    pub resources: Option<ResourceRequirements>,
}

/// The pods that are wanted, beside the objects that exist.
pub struct Connectors {
    pub pods: Pods,
    live: Result<Live, Failure>,
    budgets: Result<Budgets, Failure>,
    /// Listed only when the document depends on them.
    running: Option<Vec<Pod>>,
}

/// Any of these may be somebody else's.
struct Live {
    deployment: Option<Deployment>,
    token: Option<Secret>,
    ca_pool: Option<Secret>,
    auth: Option<Secret>,
}

impl Connectors {
    pub async fn observe(pass: &Pass, mut pods: Pods) -> Self {
        let live = in_time(async {
            pods.layout = existing_layout(pass, &pods.layout).await?;
            let secret = async |place: Option<&SecretKey>| match place.filter(|it| is_object_name(&it.secret.name)) {
                Some(place) => pass.read(&place.secret).await,
                None => Ok(None),
            };
            let (layout, auth) = (&pods.layout, pods.proxy.as_ref().map(|_| pods.layout.generated_auth()));
            let (deployment, token, ca_pool, auth) = tokio::try_join!(
                pass.read(&layout.deployment),
                secret(Some(&layout.connector_token)),
                secret(pods.ca_pool.as_ref()),
                secret(auth.as_ref()),
            )?;
            Ok(Live { deployment, token, ca_pool, auth })
        });
        let live = live.await;
        // After the Deployment, so that a pod which an older template made is in the list.
        let running = async {
            let is_needed = live.is_ok() && (pods.ca_pool.is_some() || pods.awaits_proxy);
            if is_needed { in_time(list_pods(pass, &pods.layout)).await.ok() } else { None }
        };
        let (budgets, running) = tokio::join!(in_time(Budgets::observe(pass, &pods)), running);
        Self { pods, live, budgets, running }
    }

    /// Differs after any change to these objects that could call for a write. A Deployment's status is none.
    pub fn versions(&self) -> Value {
        let Ok(Live { deployment, token, ca_pool, auth }) = &self.live else { return Value::Null };
        let secrets =
            [token, ca_pool, auth].map(|it| it.as_ref().map(|it| (&it.metadata.uid, &it.metadata.resource_version)));
        let generation = |metadata: &ObjectMeta| json!([metadata.uid, metadata.generation]);
        let budgets = self.budgets.as_ref().ok();
        let budgets = budgets.map(|it| (it.has_other, it.own.as_ref().map(|own| generation(&own.metadata))));
        json!([secrets, deployment.as_ref().map(|found| generation(&found.metadata)), budgets])
    }

    pub fn rollout(&self) -> Result<Rollout, Failure> {
        Ok(Rollout::of(self.live()?.deployment.as_ref()))
    }

    /// It counts the old pods of a rollout, and the pods that are yet to be made.
    pub fn equipment(&self) -> Equipment {
        let Ok(Live { deployment, .. }) = &self.live else { return self.pods.unobserved() };
        let ca_is_coming = self.pods.ca_pool.is_some()
            && match deployment {
                Some(deployment) => deployment::template(deployment).is_some_and(mounts_ca_pool),
                None => self.ca_revision().is_ok(),
            };
        let proxy_is_coming = deployment.as_ref().is_none_or(|deployment| {
            deployment::template(deployment).and_then(proxy_in).is_some() && deployment::has_one_template(deployment)
        });
        let has_proxy = |pod: &Pod| has_ended(pod) || pod.spec.as_ref().and_then(proxy_in).is_some();
        Equipment {
            proxy: proxy_is_coming && self.running.as_ref().is_some_and(|pods| pods.iter().all(has_proxy)),
            ca_pool: if ca_is_coming { self.running.as_deref().map(all_mount_ca_pool) } else { Some(false) },
        }
    }

    fn live(&self) -> Result<&Live, Failure> {
        self.live.as_ref().map_err(Clone::clone)
    }
}

/// The names that a tunnel's Deployment already uses, since cfgate may have shortened a long one otherwise than we do.
pub async fn existing_layout(pass: &Pass, usual: &Layout) -> Result<Layout, Failure> {
    let mut all: Vec<Deployment> = Vec::new();
    if usual.is_cfgate() && pass.key.name.len() > LONGEST_LABEL {
        all = pass.context.cluster.list(&pass.key.namespace, "app.kubernetes.io/managed-by=cfgate").await?;
    }
    let existing = all.iter().filter(|found| pass.controls(*found)).find_map(|found| {
        let names = [found.metadata.name.clone()?, pod::token_secret(deployment::template(found)?)?];
        Some(Layout::of_tunnel_named(&usual.owner.1, names, found.spec.as_ref()?.selector.match_labels.clone()?))
    });
    Ok(existing.unwrap_or_else(|| usual.clone()))
}

async fn list_pods(pass: &Pass, layout: &Layout) -> Result<Vec<Pod>, Failure> {
    let terms: Vec<String> = layout.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    Ok(pass.context.cluster.list(&layout.deployment.namespace, &terms.join(",")).await?)
}

pub async fn in_time<T>(read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::new(format!("the API server did not answer about the connectors within {PATIENCE:?}"));
    tokio::time::timeout(PATIENCE, read).await.map_err(late)?
}
