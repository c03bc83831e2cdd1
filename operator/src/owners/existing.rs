//! What a GatewayClassConfig and a Gateway have in common: a tunnel that exists already, and that we never create or
//! delete.

use std::time::Duration;

use flaregate_shared::api::{API_TOKEN_KEY, Cloudflared, GatewayClassConfig, given};
use flaregate_shared::routing::plane::already_managed;
use flaregate_shared::{Finding, Key, Object};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use secrecy::SecretString;
use tokio::time::Instant;

use super::pipeline::PodStep;
use super::{Owners, class_config, gateway};
use crate::base::Failure;
use crate::cloudflare::{Api, OptionalResult, TunnelApi};
use crate::cluster::claims::{Claim, Claimant};
use crate::connectors::{Connectors, Pods, Proxy, dismantle};
use crate::control::conditions::{PROGRAMMED, Verdict};
use crate::control::secrets::{INVALID_PARAMETERS, SecretKey};
use crate::control::{Pass, Summary};
use crate::plane::Layout;

pub const CREDENTIALS_FIELD: &str = "cloudflareCredentialsSecretRef";

/// What an owner asks of the pipeline.
pub struct PlaneRequest {
    pub tunnel: TunnelApi,
    pub token: SecretString,
    pub pods: Pods,
    /// Reasons and notes for events.
    pub warnings: Vec<(&'static str, String)>,
    /// Document and pods stay as they are. Evictions do not heed this, or a tenant could sit on another's tunnel.
    pub is_paused: bool,
}

/// Why an owner gets no further.
pub struct Refusal {
    pub failure: Failure,
    /// The tunnel is someone else's. Pods on it would take a share of its requests, so they go.
    pub evicts: bool,
    /// The tunnel for which the owner's token is no longer Cloudflare's.
    pub outdated: Option<String>,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, evicts: false, outdated: None }
    }
}

/// What Cloudflare has said of a tunnel.
#[derive(Clone)]
pub struct Issued {
    /// None if Cloudflare does not show us such a tunnel.
    pub token: Option<SecretString>,
    is_local: bool,
    asked: Instant,
}

impl Issued {
    pub fn warning(&self) -> Option<(&'static str, String)> {
        self.is_local.then(|| super::tunnel::locally_managed("the tunnel"))
    }
}

impl Owners {
    /// None unless the object of the pass is to have pods on an existing tunnel. This writes nothing.
    pub(super) async fn request(&self, pass: &Pass) -> Result<Option<PlaneRequest>, Refusal> {
        match pass.subject.as_ref().filter(|subject| subject.metadata().deletion_timestamp.is_none()) {
            Some(Object::ClassConfig(config)) if class_config::is_in_use(pass) => {
                class_config::request(self, pass, config, &mut Vec::new()).await.map(Some)
            }
            Some(Object::Gateway(gateway)) => gateway::request(self, pass, gateway).await,
            _ => Ok(None),
        }
    }

    /// See [`crate::control::Controller::summarize`].
    pub async fn summarize(&self, pass: &Pass) -> Result<Summary, Failure> {
        match self.request(pass).await {
            Ok(Some(PlaneRequest { tunnel, pods, is_paused, .. })) => {
                let name = tunnel.id.clone();
                let summary = self.plan(pass, tunnel, Connectors::observe(pass, pods).await, None).await.summary(&name);
                Ok(if is_paused { Summary::paused(Ok(summary)) } else { summary })
            }
            Ok(None) => Ok(Summary::default()),
            Err(Refusal { failure, .. }) if failure.reason.is_some() => Ok(Summary::new([], [failure.message])),
            Err(Refusal { failure, .. }) => Err(failure),
        }
    }

    /// Returns the `Programmed` condition, and the one about the connectors' document.
    pub(super) async fn serve(
        &self,
        pass: &Pass,
        request: PlaneRequest,
    ) -> Result<(Verdict, Option<Verdict>), Failure> {
        for (reason, note) in &request.warnings {
            pass.warn(reason, note).await;
        }
        let connectors = Connectors::observe(pass, request.pods).await;
        // The snapshot keeps an owner that went with its CRD. Kubernetes would collect its new pods at once.
        if connectors.rollout().is_ok_and(|rollout| rollout.generation.is_none())
            && pass.context.cluster.uninstalled_since(pass.kind).await.is_ok_and(|since| since.is_some())
        {
            return Err(Failure::new(format!("the CRD of {} has been deleted", pass.kind)));
        }
        let (connectors, uptake) = if request.is_paused {
            self.documents.distrust(pass, &request.tunnel.id);
            (connectors, None)
        } else {
            let plan = self.plan(pass, request.tunnel, connectors, None).await;
            let rest = Box::pin(self.apply_document(pass, plan, None)).await;
            let outcome = Box::pin(self.apply_pods(pass, rest, None, PodStep::Apply(Some(request.token)))).await?;
            outcome.pods?;
            (outcome.connectors, outcome.uptake)
        };
        let key = &connectors.pods.layout.deployment;
        let programmed = match connectors.rollout()?.ready {
            0 => Verdict::fails(PROGRAMMED, "Pending", format!("Deployment {key} has no ready pod yet")),
            _ => Verdict::holds(PROGRAMMED, PROGRAMMED),
        };
        Ok((programmed, uptake))
    }

    pub(super) async fn evict(&self, pass: &Pass, layout: &Layout) -> Result<(), Failure> {
        self.documents.forget(pass);
        dismantle(pass, layout).await
    }

    /// The pods that both kinds start from.
    pub(super) fn usual_pods(&self, layout: Layout, replicas: i32, proxy: Proxy) -> Pods {
        let settings = self.options.plane_pod_settings.clone().unwrap_or_default();
        let cloudflared = Cloudflared { image: self.options.connector_image.clone(), replicas, ..settings };
        Pods { layout, cloudflared, ca_pool: None, proxy: Some(proxy), autoscaling: None, awaits_proxy: false }
    }

    pub(super) fn class_credentials(&self, pass: &Pass, config: &GatewayClassConfig) -> SecretKey {
        let reference = &config.spec.cloudflare_credentials_secret_ref;
        let own = self.options.namespace(pass.context.cache.read().settings());
        let secret = Key::new(given(&reference.namespace).unwrap_or(&own), &reference.name);
        SecretKey::new(secret, given(&reference.key).unwrap_or(API_TOKEN_KEY), CREDENTIALS_FIELD)
    }

    /// It is asked once in each resync interval, and anew for a new `version`.
    pub(super) async fn issued(&self, pass: &Pass, tunnel: &TunnelApi, version: &str) -> Result<Issued, Failure> {
        let (TunnelApi { api, account, id }, resync) = (tunnel, pass.context.intervals.resync);
        let fetch = async {
            let mut issued = Issued { token: None, is_local: false, asked: Instant::now() };
            if let Some(found) = api.tunnel(account, id).await? {
                (issued.token, issued.is_local) =
                    (api.connector_token(account, id).await.optional()?, found.is_local());
            }
            Ok::<_, crate::cloudflare::Error>(issued)
        };
        let key = (pass.id(), format!("{account}/{id} {} {version}", api.fingerprint()));
        self.issued_tokens.forget_where(|other| other.0 == key.0 && *other != key);
        let issued = self.issued_tokens.get_or_fetch(key, resync.unwrap_or(Duration::MAX), fetch).await;
        let issued = issued.map_err(|error| {
            let reason = error.is_denied().then_some(INVALID_PARAMETERS);
            Failure { reason, ..Failure::from(error).during(format!("reading tunnel {id}")) }
        })?;
        // Passes that other changes bring must not put off the next look.
        resync.into_iter().for_each(|resync| pass.look_again(resync.saturating_sub(issued.asked.elapsed())));
        Ok(issued)
    }
}

/// The client for the token at `place`, and the Secret that holds it.
pub async fn connect(pass: &Pass, place: &SecretKey) -> Result<(Api, Secret), Failure> {
    let (token, secret) = place.read(pass).await?;
    Ok((pass.context.cloudflare.api(token, &place.secret.to_string()), secret))
}

/// Fails with `taken`, or if a CloudflareTunnel has a claim on the tunnel. The claim is there before its status says so.
pub async fn require_free(pass: &Pass, tunnel: &TunnelApi, taken: Option<Finding>, field: &str) -> Result<(), Refusal> {
    let installation = pass.context.installation_namespace();
    let claim = Claim::tunnel(&installation, &ObjectMeta::default(), &tunnel.account, &tunnel.id);
    let finding = match taken {
        Some(finding) => finding,
        None if claim.claimant(&pass.context.cluster).await? == Claimant::Nobody => return Ok(()),
        None => {
            let finding = already_managed(&tunnel.id, field);
            let fix = format!("{}; if it is gone for good, delete ConfigMap {}", finding.fix, claim.key);
            Finding { fix, ..finding }
        }
    };
    Err(Refusal { evicts: true, ..Failure::from(finding).with_reason(INVALID_PARAMETERS).into() })
}
