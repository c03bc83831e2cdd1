//! Deletes a tunnel: the connectors drain first, and the claim goes last, so that an interrupted cleanup can resume.

use std::time::Duration;

use flaregate_shared::api::given;
use flaregate_shared::credentials::Credentials;
use flaregate_shared::finding::quoted;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;

use super::{TunnelPass, identity, private_networks};
use crate::base::Failure;
use crate::cloudflare::PrivateRoute;
use crate::connectors::{existing_layout, in_time, running_pods, stop};
use crate::control::{Action, Change, Managed, Pass, Session, Summary};
use crate::owners::follower::Follower;
use crate::plane::Layout;

const DRAIN_POLL: Duration = Duration::from_secs(2);
const ROUTES_POLL: Duration = Duration::from_secs(30);
const MOST_NAMED: usize = 10;

pub struct Plan {
    session: Session,
    /// The id and the name of the tunnel to delete, if this object has one.
    doomed: Option<(String, String)>,
    /// What Cloudflare would refuse the deletion for.
    obstacle: Option<Failure>,
    /// Our private routes, which go while the connectors still run.
    routes: Vec<PrivateRoute>,
    drain: Result<Drain, Failure>,
}

/// How far the connectors are with stopping.
struct Drain {
    layout: Layout,
    /// Our Deployment, unless it is scaled to zero already.
    running: Option<Deployment>,
    is_under_way: bool,
}

impl Drain {
    async fn observe(pass: &TunnelPass) -> Result<Self, Failure> {
        let layout = in_time(existing_layout(pass, &Layout::of_tunnel(&pass.object.metadata))).await?;
        let own: Option<Deployment> = in_time(pass.read(&layout.deployment)).await?.filter(|live| pass.controls(live));
        let running = own.filter(|live| live.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0)));
        let is_under_way = running.is_none() && !in_time(running_pods(pass, &layout)).await?.is_empty();
        Ok(Self { layout, running, is_under_way })
    }

    /// Stops the connectors. It is a wait until they have ended.
    async fn advance(&self, pass: &Pass) -> Result<(), Failure> {
        if let Some(live) = &self.running {
            stop(pass, &self.layout, live).await?;
        }
        let pods = running_pods(pass, &self.layout).await?;
        let wait =
            || Failure::waiting(format!("waiting for these connector pods to stop: {}", pods.join(", ")), DRAIN_POLL);
        if pods.is_empty() { Ok(()) } else { Err(wait()) }
    }
}

/// Credentials, ownership and private routes come first: traffic is not cut off for a deletion that cannot go on.
pub async fn plan(pass: &TunnelPass) -> Result<Option<Plan>, Failure> {
    let pending = pass.status.pending_creation.as_ref();
    if given(&pass.status.tunnel_id).is_none() && pending.is_none() {
        return Ok(None);
    }
    let account = pending.map(|pending| pending.account_id.as_str()).or(given(&pass.status.account_id));
    let candidates =
        [Credentials::of_tunnel(&pass.object)].into_iter().chain(Credentials::tunnel_fallback(&pass.object));
    let session = pass.connect_any(candidates.collect(), account).await?;

    // The usual case asks Cloudflare nothing more once the connectors drain, as it is repeated for as long as they do.
    let mut doomed = match identity::claimed_id(pass, &session.account_id).await?.filter(|_| pending.is_none()) {
        Some(id) => Some((id, pass.status.tunnel_name.clone().unwrap_or_default())),
        None => identity::own_tunnel(pass, &session).await?.map(|found| (found.id, found.name)),
    };
    let drain = Drain::observe(pass).await;
    let (mut obstacle, mut routes) = (None, Vec::new());
    if let Some((id, _)) = &doomed
        && drain.as_ref().is_ok_and(|drain| !drain.is_under_way)
    {
        if identity::is_anothers(pass, &session.api, &session.account_id, id).await? {
            doomed = None;
        } else {
            let mut listed = session.api.private_routes(&session.account_id, id).await?;
            routes.extend(listed.extract_if(.., |route| private_networks::is_ours(route, id)));
            obstacle = routed(id, &listed);
        }
    }
    Ok(Some(Plan { session, doomed, obstacle, routes, drain }))
}

pub async fn apply(
    pass: &mut TunnelPass,
    Plan { session, doomed, obstacle, routes, drain }: Plan,
) -> Result<(), Failure> {
    let (api, account) = (&session.api, &session.account_id);
    if let Some(obstacle) = obstacle {
        // The connectors run on, so what is withdrawn from their routes must take effect. The outcome is in the conditions.
        let _ = Managed::sync(pass).await;
        return Err(obstacle);
    }
    let trusted = identity::trusted_id(pass, account).await?;
    let tunnel = doomed.as_ref().filter(|(id, _)| Some(id) == trusted.as_ref()).map(|(id, _)| session.tunnel(id));
    let follower = tunnel.as_ref().map(|tunnel| Follower { tunnel, equipment: super::pods(pass).unobserved() });
    let drain = serve_on(pass, follower, drain).await?;
    if let Some((id, name)) = &doomed {
        identity::settle(pass, account, id, name).await?;
    }
    for route in &routes {
        api.delete_private_route(account, route).await?;
    }
    let plain = Pass::clone(pass);
    let drained = match follower {
        Some(follower) => follower.during(pass, drain.running.is_some(), Box::pin(drain.advance(&plain))).await?,
        None => drain.advance(&plain).await,
    };
    serve_on(pass, follower, drained).await?;
    // It may have been taken over while the connectors drained.
    if let Some((id, _)) = &doomed
        && !identity::is_anothers(pass, api, account, id).await?
    {
        api.delete_tunnel(account, id).await?;
        if api.tunnel(account, id).await?.is_some() {
            return Err(Failure::new(format!("Cloudflare still reports tunnel {id} after deleting it")));
        }
        pass.inform("TunnelDeleted", &format!("deleted tunnel {id}")).await;
    }
    pass.delete_own::<Secret>(&drain.layout.connector_token.secret).await?;
    match identity::recorded_id(pass, account) {
        Some(id) => identity::claim(pass, account, id).release(&pass.context.cluster).await,
        None => Ok(()),
    }
}

/// Passes on the outcome of a step. Until the connectors have ended, what is withdrawn from their routes must take effect.
async fn serve_on<T>(
    pass: &mut TunnelPass,
    follower: Option<Follower<'_>>,
    outcome: Result<T, Failure>,
) -> Result<T, Failure> {
    if let Some(follower) = follower.filter(|_| outcome.is_err()) {
        follower.once(pass).await;
    }
    outcome
}

impl From<Plan> for Summary {
    fn from(Plan { doomed, obstacle, routes, drain, .. }: Plan) -> Self {
        if let Err(failure) = drain {
            return failure.into();
        }
        let doomed = doomed.filter(|_| obstacle.is_none());
        let deletion = doomed.map(|(id, name)| Change::new(Action::Delete, "tunnel", &name, Some(&id)));
        let routes = routes.iter().filter(|_| deletion.is_some()).map(private_networks::deletion);
        Self::new(routes.chain(deletion.clone()), obstacle.map(|failure| failure.message))
    }
}

fn routed(id: &str, routes: &[PrivateRoute]) -> Option<Failure> {
    let named: Vec<String> = routes.iter().take(MOST_NAMED).map(|route| quoted(&route.destination)).collect();
    let more =
        if routes.len() > MOST_NAMED { format!(" and {} more", routes.len() - MOST_NAMED) } else { String::new() };
    let message = format!(
        "Cloudflare keeps tunnel {id} while these private routes lead to it: {}{more}. Its connectors go on running. \
         Fix: delete those routes at Cloudflare, or point them at another tunnel",
        named.join(", ")
    );
    (!routes.is_empty()).then(|| Failure { retry_after: Some(ROUTES_POLL), ..Failure::new(message) })
}
