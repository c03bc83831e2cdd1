//! Makes the objects of a tunnel's pods match what its owner asks for.

use flaregate_shared::finding::quoted;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::deployment::{self, CONTROLLER, TOKEN_REVISION};
use super::{Connectors, Live, companions, pod};
use crate::base::{Failure, sha256_hex};
use crate::cluster::Verb;
use crate::control::Pass;
use crate::control::secrets::{token_at, value};
use crate::plane::{AUTH_DIGEST, Labels, Layout, Options};

const CA_REVISION: &str = "cfgate.io/origin-ca-revision";
const TOKEN_HASH: &str = "cf.k8s.lex.la/tunnel-token-hash";

impl Connectors {
    /// Writes what differs. The Secrets go first, so that a failed write starts no rollout.
    pub async fn apply(
        &mut self,
        pass: &Pass,
        options: &Options,
        token: impl Future<Output = Result<SecretString, Failure>>,
    ) -> Result<(), Failure> {
        let ca_revision = self.ca_revision();
        let (pods, live) = (&self.pods, self.live.as_mut().map_err(|failure| failure.clone())?);
        let layout = &pods.layout;
        pass.require_control(live.token.as_ref())?;
        pass.require_control(live.deployment.as_ref())?;

        let (place, token) = (&layout.connector_token, token.await?);
        let bytes = Some(token.expose_secret().as_bytes());
        let secret: Secret = match live.token.clone() {
            Some(current) if value(&current, &place.key) == bytes => current,
            other => pass.update(&place.secret, other, layout.secret(&place.secret, &place.key, bytes)).await?,
        };
        let token_digest = sha256_hex(token.expose_secret());
        // What makes the pods restart although their spec is the same.
        let mut revisions = Labels::from([match layout.is_cfgate() {
            true => {
                (TOKEN_REVISION.into(), deployment::token_revision(live.deployment.as_ref(), &secret, &token_digest))
            }
            false => (TOKEN_HASH.into(), token_digest.clone()),
        }]);
        live.token = Some(secret);
        revisions.extend(ca_revision?.map(|digest| (CA_REVISION.to_owned(), digest)));
        if pods.proxy.is_some() {
            revisions.insert(AUTH_DIGEST.to_owned(), ensure_auth(pass, layout, live).await?);
        }

        let replicas = deployment::replicas(pods, live.deployment.as_ref());
        let mut rendered = deployment::render(layout, replicas, pod::template(pods, options, revisions));
        if !layout.is_cfgate() {
            companions::prepare_plane(pass, pods, options).await?;
            let controller = pass.context.cache.read().settings().controller_name.clone();
            json_patch::merge(&mut rendered, &json!({"metadata": {"annotations": {CONTROLLER: controller}}}));
        }
        if let Some(changed) = deployment::to_apply(rendered, live.deployment.as_ref(), &token_digest) {
            let (cluster, key) = (&pass.context.cluster, &layout.deployment);
            if let Some(patch) = live.deployment.as_ref().and_then(deployment::takeover) {
                cluster.typed::<Deployment>(key, Verb::Merge(patch)).await?;
            }
            live.deployment = Some(cluster.write(key, live.deployment.as_ref(), changed).await?);
            let reason = if layout.is_cfgate() { "ConnectorsUpdated" } else { "ProxyProvisioned" };
            pass.inform(reason, &format!("applied Deployment {key}")).await;
        }
        companions::ensure_autoscaler(pass, pods).await?;
        self.budgets.as_mut().map_err(|failure| failure.clone())?.apply(pass, layout).await
    }

    /// Whether nothing that has been read stands in the way of [`Self::apply`].
    pub fn can_be_written(&self, pass: &Pass) -> bool {
        let is_ours =
            |live: &Live| pass.require_control(live.token.as_ref()).and(pass.require_control(live.deployment.as_ref()));
        self.live().and_then(is_ours).is_ok() && self.ca_revision().is_ok()
    }

    /// A digest of the CA certificates alone, so that other keys of their Secret restart nothing.
    pub(super) fn ca_revision(&self) -> Result<Option<String>, Failure> {
        let Some(place) = &self.pods.ca_pool else { return Ok(None) };
        let fault = |problem: &str| {
            let place = format!("key {} of Secret {}", quoted(&place.key), place.secret);
            Failure::new(format!(
                "spec.originDefaults.caPoolSecretRef: {place} {problem}. Fix: store the CA's certificates there as PEM"
            ))
        };
        let pem = self.live()?.ca_pool.as_ref().and_then(|secret| value(secret, &place.key));
        let pem = pem.ok_or_else(|| fault("does not exist"))?;
        let (usable, _) =
            rustls::RootCertStore::empty().add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        if usable == 0 { Err(fault("holds no certificate")) } else { Ok(Some(sha256_hex(pem))) }
    }
}

/// Generates the token of the proxy's config API unless there is one, and returns its digest.
async fn ensure_auth(pass: &Pass, layout: &Layout, live: &mut Live) -> Result<String, Failure> {
    if let Some(given) = &layout.given_auth {
        return Ok(sha256_hex(given.read(pass).await?.0.expose_secret()));
    }
    let place = layout.generated_auth();
    pass.require_control(live.auth.as_ref())?;
    if let Some(token) = live.auth.as_ref().and_then(|secret| token_at(secret, &place.key)) {
        return Ok(sha256_hex(token));
    }
    let token = hex::encode(rand::random::<[u8; 32]>());
    let rendered = layout.secret(&place.secret, &place.key, Some(token.as_bytes()));
    live.auth = Some(pass.update(&place.secret, live.auth.clone(), rendered).await?);
    Ok(sha256_hex(token))
}
