//! A Gateway's own plane, on the tunnel that its connector token names.
//!
//! The Gateway's status records that it holds the tunnel. That is written once Cloudflare has confirmed the token, and
//! pods follow only when the snapshot shows it, so that two Gateways which ask at once do not both get the tunnel.

use std::sync::Arc;

use flaregate_shared::api::{
    API_TOKEN_KEY, DEFAULT_PLANE_REPLICAS, GatewayClassConfig, GatewayConfig, TUNNEL_TOKEN_KEY,
};
use flaregate_shared::model::gateway::Gateway;
use flaregate_shared::routing::plane::{GATEWAY_PARAMETERS, check_sharing, has_foreign_plane};
use flaregate_shared::routing::{Plane, PlaneId, Reason, Rejection};
use flaregate_shared::{ApiGroup, Finding, Key, Kind, Object, Rule, Snapshot, rules};
use secrecy::{ExposeSecret, SecretString};

use super::provision::{PROGRAMMED, Pods};
use super::remote::{CREDENTIALS_FIELD, Session, Tunnel, class_credentials};
use super::secrets::{INVALID_PARAMETERS, SecretKey};
use super::site::Site;
use super::{Preview, Reader};
use crate::cloudflare::ConnectorToken;
use crate::cluster::EventType;
use crate::control::conditions::Verdict;
use crate::control::{Context, Failure};
use crate::sha256_hex;

/// What a pass found out about a Gateway's plane.
#[derive(Debug)]
pub struct Standing {
    /// The tunnel that its pods are on, or are about to be.
    pub tunnel_id: Option<String>,
    /// Whether its token for that tunnel was Cloudflare's when last compared.
    pub is_confirmed: bool,
    /// Its `Programmed` condition, or why it got no further. A failure with a reason is for the user to mend.
    pub outcome: Result<Verdict, Failure>,
}

/// What a Gateway with a dedicated plane is given.
struct Request<'a> {
    reader: Reader<'a>,
    gateway: &'a Gateway,
    config: Arc<GatewayConfig>,
    class_config: GatewayClassConfig,
}

/// A Gateway's connector token, and the means to check it.
struct Claim<'a> {
    place: SecretKey,
    token: SecretString,
    named: ConnectorToken,
    session: Session<'a>,
}

/// Provisions the plane of a Gateway that asks for one, and removes that of any other.
pub async fn sync(context: &Context, gateway: &Gateway) -> Result<Option<Standing>, Failure> {
    let reader = Reader { context, owner: (Kind::Gateway, &gateway.key) };
    let site = Site::dedicated(gateway, None);
    let request = Request::of(reader, gateway, &context.cache.read());
    let Some(request) = request else { return remove_plane(reader, gateway, &site).await.map(|()| None) };
    context.planes.without_plane.lock().remove(&gateway.key);

    let mut standing = Standing {
        tunnel_id: gateway.held_tunnel().map(str::to_owned),
        is_confirmed: gateway.confirmed_tunnel().is_some(),
        outcome: Ok(Verdict::fails(PROGRAMMED, "Invalid", "the Gateway is being deleted")),
    };
    let mut has_tunnel = false;
    match request {
        _ if gateway.metadata.deletion_timestamp.is_some() => {}
        Ok(request) => {
            let claim = request.take_tunnel(&mut standing).await;
            has_tunnel = claim.is_ok();
            standing.outcome = match claim {
                Ok(Some(claim)) => request.provision(&claim).await,
                Ok(None) => {
                    Ok(Verdict::fails(PROGRAMMED, "Pending", "the tunnel is confirmed, and the pods come next"))
                }
                Err(failure) => Err(failure),
            };
        }
        Err(rejection) => {
            if rejection.reason == Reason::DataPlaneQuotaExceeded {
                site.dismantle(reader).await?;
            }
            standing.outcome = Err(rejected(rejection));
        }
    }
    if let Err(failure) = &standing.outcome {
        // Connections outlast a token, and would take a share of the requests of whoever has the new one.
        let unconfirmed = standing.tunnel_id.as_ref().filter(|_| !standing.is_confirmed);
        if unconfirmed.is_some_and(|id| has_foreign_plane(gateway, id, &context.cache.read())) {
            site.dismantle(reader).await?;
        }
        // Pods that are running keep their address, whatever has broken since.
        if !has_tunnel && failure.reason.is_some() && site.running(reader).await?.is_none() {
            (standing.tunnel_id, standing.is_confirmed) = (None, false);
        }
        let reason = failure.reason.unwrap_or("RenderFailed");
        context.events.emit((Kind::Gateway, &gateway.metadata), EventType::Warning, reason, &failure.message).await;
    }
    Ok(Some(standing))
}

/// The tunnel that a pass would point at the proxy, if the Gateway asks for a plane. This writes nothing.
pub async fn preview(context: &Context, gateway: &Gateway) -> Result<Option<Preview>, Failure> {
    let reader = Reader { context, owner: (Kind::Gateway, &gateway.key) };
    let request = Request::of(reader, gateway, &context.cache.read());
    let Some(request) = request.transpose().map_err(rejected)? else { return Ok(None) };
    request.check_config()?;
    let claim = request.claim().await?;
    if !claim.is_current().await? {
        return Err(claim.outdated());
    }
    match request.refusal(&claim).await? {
        Some(refusal) => Err(Failure::from(refusal).with_reason(INVALID_PARAMETERS)),
        None => claim.session.preview(claim.tunnel()).await.map(Some),
    }
}

pub fn forget(context: &Context, gateway: &Key) {
    context.planes.without_plane.lock().remove(gateway);
    context.planes.connector_tokens.forget_where(|(owner, _)| owner == gateway);
}

async fn remove_plane(reader: Reader<'_>, gateway: &Gateway, site: &Site) -> Result<(), Failure> {
    let Context { cache, planes, .. } = reader.context;
    let (is_served, has_class, api) = {
        let snapshot = cache.read();
        (
            snapshot.settings().enables(ApiGroup::TunnelGateway),
            snapshot.class(&gateway.class).is_some(),
            snapshot.api_of(gateway),
        )
    };
    // A class that is missing may come back, and nothing is deleted for that.
    if is_served && has_class && !planes.without_plane.lock().contains(&gateway.key) {
        if api == Some(ApiGroup::TunnelGateway) || site.is_own(reader).await? {
            site.dismantle(reader).await?;
        }
        planes.without_plane.lock().insert(gateway.key.clone());
    }
    Ok(())
}

fn rejected(rejection: Rejection) -> Failure {
    Failure::from(rejection.finding).with_reason(rejection.reason.as_str())
}

impl<'a> Request<'a> {
    /// None unless the Gateway asks for a dedicated plane.
    fn of(reader: Reader<'a>, gateway: &'a Gateway, snapshot: &Snapshot) -> Option<Result<Self, Rejection>> {
        match (PlaneId::asked_by(gateway, snapshot)?, Plane::of(gateway, snapshot)) {
            (_, Ok(Plane::Dedicated { config, class_config, .. })) => {
                Some(Ok(Self { reader, gateway, config: Arc::new(config.clone()), class_config: class_config.clone() }))
            }
            (PlaneId::Dedicated(_), Err(rejection)) => Some(Err(rejection)),
            _ => None,
        }
    }

    /// None while the stored status does not show the hold yet.
    async fn take_tunnel(&self, standing: &mut Standing) -> Result<Option<Claim<'a>>, Failure> {
        let reader = self.reader;
        if let Some(note) = self.check_config()? {
            let subject = (Kind::Gateway, &self.gateway.metadata);
            reader.context.events.emit(subject, EventType::Warning, "ConfigOverridden", &note).await;
        }
        let claim = self.claim().await?;
        let is_held = standing.tunnel_id.as_ref() == Some(&claim.named.tunnel_id);
        if !claim.is_current().await? {
            // Rotating a tunnel's token is how an administrator takes it from a namespace.
            standing.is_confirmed &= !is_held;
            return Err(claim.outdated());
        }
        if let Some(refusal) = self.refusal(&claim).await? {
            // Pods on a tunnel that is not theirs would take a share of its requests, so they go.
            Site::dedicated(self.gateway, None).dismantle(reader).await?;
            return Err(Failure::from(refusal).with_reason(INVALID_PARAMETERS));
        }
        if !(is_held && standing.is_confirmed) {
            (standing.tunnel_id, standing.is_confirmed) = (Some(claim.named.tunnel_id), true);
            return Ok(None);
        }
        Ok(Some(claim))
    }

    async fn provision(&self, claim: &Claim<'_>) -> Result<Verdict, Failure> {
        let spec = &self.config.spec;
        claim.session.point_at_proxy(claim.tunnel()).await?;
        let pods = Pods {
            replicas: spec.replicas.unwrap_or(DEFAULT_PLANE_REPLICAS),
            autoscaling: spec.autoscaling.as_ref(),
            image: spec.usable_image(),
            resources: spec.resources.as_ref(),
            token: (&claim.place, &claim.token),
        };
        Site::dedicated(self.gateway, Some(spec)).provision(self.reader, pods).await
    }

    /// Fails on what admission would refuse, and gives the note about an image that is not used.
    fn check_config(&self) -> Result<Option<String>, Failure> {
        let findings = rules::check(&Object::GatewayConfig(self.config.clone()), &self.reader.context.cache.read());
        let message = |finding: &Finding| format!("GatewayConfig {} {finding}", Key::of(&self.config.metadata));
        match findings.iter().find(|finding| finding.refuses()) {
            Some(fault) => Err(Failure::new(message(fault)).with_reason(INVALID_PARAMETERS)),
            None => Ok(findings.iter().find(|finding| finding.rule == Rule::ForeignImage).map(message)),
        }
    }

    async fn claim(&self) -> Result<Claim<'a>, Failure> {
        let (reader, key, spec) = (self.reader, &self.gateway.key, &self.config.spec);
        let place = SecretKey::local(key, &spec.tunnel_token_secret_ref, "tunnelTokenSecretRef", TUNNEL_TOKEN_KEY);
        let token = place.read(reader).await?.value;
        let named = ConnectorToken::parse(&token).ok_or_else(|| {
            place.fault("is no connector token. Fix: copy the tunnel's token from the Cloudflare dashboard")
        })?;
        let credentials = match &spec.cloudflare_credentials_secret_ref {
            Some(own) => SecretKey::local(key, own, CREDENTIALS_FIELD, API_TOKEN_KEY),
            None => class_credentials(&self.class_config, reader.context),
        };
        Ok(Claim { place, token, named, session: Session::open(reader, &credentials).await? })
    }

    /// Why the tunnel is someone else's, if it is.
    async fn refusal(&self, claim: &Claim<'_>) -> Result<Option<Finding>, Failure> {
        let id = &claim.named.tunnel_id;
        let taken = check_sharing(self.gateway, &self.class_config, id, &self.reader.context.cache.read()).err();
        Ok(taken.or(claim.session.claim_on(claim.tunnel(), GATEWAY_PARAMETERS).await?))
    }
}

impl Claim<'_> {
    fn tunnel(&self) -> Tunnel<'_> {
        (&self.named.account, &self.named.tunnel_id)
    }

    /// Whether this is the token that Cloudflare has for the tunnel.
    async fn is_current(&self) -> Result<bool, Failure> {
        let issued = self.session.connector_token(self.tunnel(), &sha256_hex(self.token.expose_secret())).await?;
        Ok(issued.as_ref().and_then(ConnectorToken::parse).is_some_and(|issued| {
            issued.tunnel_id == self.named.tunnel_id
                && issued.secret.expose_secret() == self.named.secret.expose_secret()
        }))
    }

    fn outdated(&self) -> Failure {
        self.place.fault("is not the token that Cloudflare has for its tunnel. Fix: copy the current one")
    }
}
