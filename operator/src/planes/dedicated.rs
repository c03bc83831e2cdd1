//! A Gateway's own plane, on the tunnel that its connector token names.
//!
//! The Gateway's address records that it holds the tunnel. It is written once Cloudflare has confirmed the token, and
//! pods follow only when the snapshot shows it, so that two Gateways which ask at once do not both get the tunnel.

use std::sync::Arc;

use flaregate_shared::api::{
    API_TOKEN_KEY, DEFAULT_PLANE_REPLICAS, GatewayClassConfig, GatewayConfig, TUNNEL_TOKEN_KEY,
};
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::routing::plane::{GATEWAY_PARAMETERS, check_sharing};
use flaregate_shared::routing::{Plane, PlaneId, Reason};
use flaregate_shared::{ApiGroup, Finding, Key, Kind, Object, Rule, rules};
use secrecy::ExposeSecret;

use super::Reader;
use super::provision::{PROGRAMMED, Pods};
use super::remote::{CREDENTIALS_FIELD, Session, class_credentials};
use super::secrets::{INVALID_PARAMETERS, SecretKey};
use super::site::Site;
use crate::cloudflare::ConnectorToken;
use crate::cluster::EventType;
use crate::control::conditions::Verdict;
use crate::control::{Context, Failure};

/// What a pass found out about a Gateway's plane.
#[derive(Debug)]
pub struct Standing {
    /// The tunnel that it holds.
    pub tunnel_id: Option<String>,
    /// Its `Programmed` condition, or why it got no further. A failure with a reason is for the user to mend.
    pub outcome: Result<Verdict, Failure>,
}

/// Provisions the plane of a Gateway that asks for one, and removes that of any other.
pub async fn sync(context: &Context, gateway: &Gateway) -> Result<Option<Standing>, Failure> {
    let reader = Reader { context, owner: (Kind::Gateway, &gateway.key) };
    let (api, asks, plane) = {
        let snapshot = context.cache.read();
        let plane = Plane::of(gateway, &snapshot).map(|plane| match plane {
            Plane::Dedicated { config, class_config, .. } => Some((Arc::new(config.clone()), class_config.clone())),
            _ => None,
        });
        (snapshot.api_of(gateway), matches!(PlaneId::asked_by(gateway, &snapshot), Some(PlaneId::Dedicated(_))), plane)
    };
    let memory = &context.planes;
    let site = Site::dedicated(gateway, None);
    if !asks {
        // A class that is missing may come back, and nothing is deleted for that.
        let has_left =
            context.cache.read().class(&gateway.class).is_some() && memory.with_plane.lock().contains(&gateway.key);
        if has_left || (api == Some(ApiGroup::TunnelGateway) && !memory.without_plane.lock().contains(&gateway.key)) {
            site.dismantle(reader).await?;
            memory.with_plane.lock().remove(&gateway.key);
            memory.without_plane.lock().insert(gateway.key.clone());
        }
        return Ok(None);
    }
    memory.without_plane.lock().remove(&gateway.key);
    memory.with_plane.lock().insert(gateway.key.clone());

    let mut tunnel_id = gateway.held_tunnel().map(str::to_owned);
    let outcome = match plane {
        _ if gateway.metadata.deletion_timestamp.is_some() => {
            Ok(Verdict::fails(PROGRAMMED, "Invalid", "the Gateway is being deleted"))
        }
        Ok(Some((config, class_config))) => provision(reader, gateway, &config, &class_config, &mut tunnel_id).await,
        Ok(None) => return Ok(None),
        Err(rejection) => {
            if rejection.reason == Reason::DataPlaneQuotaExceeded {
                site.dismantle(reader).await?;
            }
            Err(Failure::from(rejection.finding).with_reason(rejection.reason.as_str()))
        }
    };
    if let Err(failure) = &outcome {
        // Pods that are running keep their tunnel, whatever has broken since.
        if failure.reason.is_some() && !site.exists(reader).await? {
            tunnel_id = None;
        }
        let reason = failure.reason.unwrap_or("RenderFailed");
        context.events.emit((Kind::Gateway, &gateway.metadata), EventType::Warning, reason, &failure.message).await;
    }
    Ok(Some(Standing { tunnel_id, outcome }))
}

pub fn forget(context: &Context, gateway: &Key) {
    context.planes.with_plane.lock().remove(gateway);
    context.planes.without_plane.lock().remove(gateway);
}

async fn provision(
    reader: Reader<'_>,
    gateway: &Gateway,
    config: &Arc<GatewayConfig>,
    class_config: &GatewayClassConfig,
    held: &mut Option<String>,
) -> Result<Verdict, Failure> {
    let (context, spec) = (reader.context, &config.spec);
    let site = Site::dedicated(gateway, Some(spec));
    let findings = rules::check(&Object::GatewayConfig(config.clone()), &context.cache.read());
    for finding in findings {
        let message = format!("GatewayConfig {} {finding}", Key::of(&config.metadata));
        if finding.refuses() {
            return Err(Failure::new(message).with_reason(INVALID_PARAMETERS));
        } else if finding.rule == Rule::ForeignImage {
            context
                .events
                .emit((Kind::Gateway, &gateway.metadata), EventType::Warning, "ConfigOverridden", &message)
                .await;
        }
    }

    let place = SecretKey::local(&gateway.key, &spec.tunnel_token_secret_ref, "tunnelTokenSecretRef", TUNNEL_TOKEN_KEY);
    let token = place.read(reader).await?;
    let named = ConnectorToken::parse(&token.value).ok_or_else(|| {
        place.fault("is no connector token. Fix: copy the tunnel's token from the Cloudflare dashboard")
    })?;
    let tunnel = (named.account.as_str(), named.tunnel_id.as_str());

    let own = spec.cloudflare_credentials_secret_ref.as_ref();
    let own = own.map(|own| SecretKey::local(&gateway.key, own, CREDENTIALS_FIELD, API_TOKEN_KEY));
    let session = Session::open(reader, &own.unwrap_or_else(|| class_credentials(class_config, context))).await?;
    let issued = session.connector_token(tunnel, &token.version()).await?.as_ref().and_then(ConnectorToken::parse);
    if issued.is_none_or(|issued| {
        (&issued.tunnel_id, issued.secret.expose_secret()) != (&named.tunnel_id, named.secret.expose_secret())
    }) {
        return Err(place.fault("is not the token that Cloudflare has for its tunnel. Fix: copy the current one"));
    }

    let taken = check_sharing(gateway, class_config, tunnel.1, &context.cache.read()).err();
    if let Some(refusal) = taken.or(session.claim_on(tunnel, GATEWAY_PARAMETERS).await?) {
        return Err(refuse(reader, &site, refusal).await);
    }
    if held.replace(named.tunnel_id.clone()).as_ref() != Some(&named.tunnel_id) {
        return Ok(Verdict::fails(PROGRAMMED, "Pending", "the tunnel is confirmed, and the pods come next"));
    }

    session.point_at_proxy(tunnel).await?;
    let pods = Pods {
        replicas: spec.replicas.unwrap_or(DEFAULT_PLANE_REPLICAS),
        autoscaling: spec.autoscaling.as_ref(),
        image: spec.usable_image(),
        resources: spec.resources.as_ref(),
        token: (&place, &token.value),
    };
    site.provision(reader, pods).await
}

/// Pods on a tunnel that is not theirs would take a share of its requests, so they go.
async fn refuse(reader: Reader<'_>, site: &Site, refusal: Finding) -> Failure {
    site.dismantle(reader).await.err().unwrap_or_else(|| Failure::from(refusal).with_reason(INVALID_PARAMETERS))
}
