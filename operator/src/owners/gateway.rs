//! A Gateway's own plane, on the tunnel that its connector token names.
//!
//! The Gateway's status records that it holds the tunnel. That is written once Cloudflare has confirmed the token, and
//! pods follow only when the snapshot shows it, so that two Gateways which ask at once do not both get the tunnel.

use std::sync::Arc;

use flaregate_shared::api::{API_TOKEN_KEY, DEFAULT_PLANE_REPLICAS, GatewayConfig, TUNNEL_TOKEN_KEY};
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::routing::plane::{GATEWAY_PARAMETERS, check_sharing, has_foreign_plane};
use flaregate_shared::routing::{Plane, PlaneId, Reason};
use flaregate_shared::{ApiGroup, Finding, Key, Object, Rule, Snapshot, rules};
use k8s_openapi::api::apps::v1::Deployment;
use secrecy::ExposeSecret;

use super::Owners;
use super::existing::{CREDENTIALS_FIELD, PlaneRequest, Refusal, connect, require_free};
use crate::base::{Failure, sha256_hex};
use crate::cloudflare::{ConnectorToken, TunnelApi};
use crate::connectors::{Pods, Proxy, is_rendered_here};
use crate::control::Pass;
use crate::control::conditions::{PROGRAMMED, Verdict};
use crate::control::pause::{self, is_paused};
use crate::control::secrets::{INVALID_PARAMETERS, SecretKey};
use crate::plane::{DedicatedStatus, Layout};

impl Owners {
    /// Provisions the plane of a Gateway that asks for one, and removes that of any other.
    pub async fn sync_gateway(&self, pass: &Pass) -> Result<Option<DedicatedStatus>, Failure> {
        let Some(Object::Gateway(gateway)) = &pass.subject else {
            self.without_plane.lock().remove(&pass.key);
            self.forget(pass);
            return Ok(None);
        };
        let layout = Layout::dedicated(gateway, None);
        if !asks_for_plane(gateway, &pass.context.cache.read()) {
            return self.remove_plane(pass, gateway, &layout).await.map(|()| None);
        }
        self.without_plane.lock().remove(&pass.key);

        let mut status = DedicatedStatus {
            tunnel_id: gateway.held_tunnel().map(str::to_owned),
            is_confirmed: gateway.confirmed_tunnel().is_some(),
            outcome: Ok(Verdict::fails(PROGRAMMED, "Invalid", "the Gateway is being deleted")),
            uptake: None,
            pause: pause_of(gateway, &pass.context.cache.read()),
        };
        let (failure, has_tunnel) = match self.request(pass).await {
            Ok(None) => return Ok(Some(status)),
            Ok(Some(PlaneRequest { tunnel, .. })) if gateway.confirmed_tunnel() != Some(&tunnel.id) => {
                let outcome =
                    Ok(Verdict::fails(PROGRAMMED, "Pending", "the tunnel is confirmed, and the pods come next"));
                return Ok(Some(DedicatedStatus { tunnel_id: Some(tunnel.id), is_confirmed: true, outcome, ..status }));
            }
            Ok(Some(request)) => match self.serve(pass, request).await {
                Ok((programmed, uptake)) => {
                    return Ok(Some(DedicatedStatus { outcome: Ok(programmed), uptake, ..status }));
                }
                Err(failure) => (failure, true),
            },
            Err(Refusal { failure, evicts, outdated }) => {
                // Rotating a tunnel's token is how an administrator takes it from a namespace.
                status.is_confirmed &= outdated != status.tunnel_id;
                // Connections outlast a token, and would take a share of the requests of whoever has the new one.
                let unconfirmed = status.tunnel_id.as_ref().filter(|_| !status.is_confirmed);
                if evicts || unconfirmed.is_some_and(|id| has_foreign_plane(gateway, id, &pass.context.cache.read())) {
                    self.evict(pass, &layout).await?;
                }
                (failure, false)
            }
        };
        // Pods that are running keep their address, whatever has broken since.
        if !has_tunnel && failure.reason.is_some() && pass.read_own::<Deployment>(&layout.deployment).await?.is_none() {
            (status.tunnel_id, status.is_confirmed) = (None, false);
        }
        pass.warn(failure.reason.unwrap_or("RenderFailed"), &failure.message).await;
        Ok(Some(DedicatedStatus { outcome: Err(failure), ..status }))
    }

    async fn remove_plane(&self, pass: &Pass, gateway: &Gateway, layout: &Layout) -> Result<(), Failure> {
        let (is_served, api) = {
            let snapshot = pass.context.cache.read();
            // A class that is missing may come back, and nothing is deleted for that.
            let has_class = snapshot.class(&gateway.class).is_some();
            (has_class && snapshot.settings().enables(ApiGroup::TunnelGateway), snapshot.api_of(gateway))
        };
        if is_served && !self.without_plane.lock().contains(&pass.key) {
            if api == Some(ApiGroup::TunnelGateway) || is_rendered_here(pass, layout).await? {
                self.evict(pass, layout).await?;
            }
            self.without_plane.lock().insert(pass.key.clone());
        }
        Ok(())
    }
}

fn pause_of(gateway: &Gateway, snapshot: &Snapshot) -> Option<Verdict> {
    let Ok(Plane::Dedicated { config, .. }) = Plane::of(gateway, snapshot) else { return None };
    is_paused(&config.metadata).then(|| pause::verdict(&config.metadata))
}

fn asks_for_plane(gateway: &Gateway, snapshot: &Snapshot) -> bool {
    matches!(PlaneId::asked_by(gateway, snapshot), Some(PlaneId::Dedicated(_)))
}

/// None unless the Gateway asks for a dedicated plane.
pub async fn request(owners: &Owners, pass: &Pass, gateway: &Gateway) -> Result<Option<PlaneRequest>, Refusal> {
    let (config, class_config) = {
        let snapshot = pass.context.cache.read();
        match Plane::of(gateway, &snapshot) {
            Ok(Plane::Dedicated { config, class_config, .. }) => (Arc::new(config.clone()), class_config.clone()),
            Err(rejection) if asks_for_plane(gateway, &snapshot) => {
                let failure = Failure::from(rejection.finding).with_reason(rejection.reason.as_str());
                return Err(Refusal { evicts: rejection.reason == Reason::DataPlaneQuotaExceeded, ..failure.into() });
            }
            _ => return Ok(None),
        }
    };
    let (spec, overridden) = (&config.spec, check_config(pass, &config)?);
    let place = SecretKey::local(&pass.key, &spec.tunnel_token_secret_ref, "tunnelTokenSecretRef", TUNNEL_TOKEN_KEY);
    let (token, _) = place.read(pass).await?;
    let ConnectorToken { account, tunnel_id, secret } = ConnectorToken::parse(&token).ok_or_else(|| {
        place.fault("is no connector token. Fix: copy the tunnel's token from the Cloudflare dashboard")
    })?;
    let credentials = match &spec.cloudflare_credentials_secret_ref {
        Some(own) => SecretKey::local(&pass.key, own, CREDENTIALS_FIELD, API_TOKEN_KEY),
        None => owners.class_credentials(pass, &class_config),
    };
    let tunnel = TunnelApi { api: connect(pass, &credentials).await?.0, account, id: tunnel_id };

    let issued = owners.issued(pass, &tunnel, &sha256_hex(token.expose_secret())).await?;
    let current = issued.token.as_ref().and_then(ConnectorToken::parse);
    if current.is_none_or(|it| it.tunnel_id != tunnel.id || it.secret.expose_secret() != secret.expose_secret()) {
        let failure = place.fault("is not the token that Cloudflare has for its tunnel. Fix: copy the current one");
        return Err(Refusal { outdated: Some(tunnel.id), ..failure.into() });
    }
    let taken = check_sharing(gateway, &class_config, &tunnel.id, &pass.context.cache.read()).err();
    require_free(pass, &tunnel, taken, GATEWAY_PARAMETERS).await?;

    let proxy = Proxy { image: spec.usable_image().map(str::to_owned), resources: spec.resources.clone() };
    let replicas = spec.replicas.unwrap_or(DEFAULT_PLANE_REPLICAS);
    let pods = owners.usual_pods(Layout::dedicated(gateway, Some(spec)), replicas, proxy);
    let warnings = overridden.map(|note| ("ConfigOverridden", note)).into_iter().chain(issued.warning()).collect();
    let pods = Pods { autoscaling: spec.autoscaling.clone(), ..pods };
    Ok(Some(PlaneRequest { tunnel, token, pods, warnings, is_paused: is_paused(&config.metadata) }))
}

/// Fails on what admission would refuse, and gives the note about an image that is not used.
fn check_config(pass: &Pass, config: &Arc<GatewayConfig>) -> Result<Option<String>, Failure> {
    let findings = rules::check(&Object::GatewayConfig(config.clone()), &pass.context.cache.read());
    let message = |finding: &Finding| format!("GatewayConfig {} {finding}", Key::of(&config.metadata));
    match findings.iter().find(|finding| finding.refuses()) {
        Some(fault) => Err(Failure::new(message(fault)).with_reason(INVALID_PARAMETERS)),
        None => Ok(findings.iter().find(|finding| finding.rule == Rule::ForeignImage).map(message)),
    }
}
