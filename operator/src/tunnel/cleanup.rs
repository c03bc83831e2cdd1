//! Deletes a tunnel: the connectors drain first, and the claim goes last, so that an interrupted cleanup can resume.

use std::time::Duration;

use flaregate_shared::api::given;
use flaregate_shared::credentials::Credentials;

use super::connector::Connector;
use super::identity::{self, Plan};
use super::{TunnelPass, claimed_id};
use crate::cloudflare::RemoteTunnel;
use crate::control::{Failure, Session};

const DRAIN_POLL: Duration = Duration::from_secs(2);

pub(super) async fn run(pass: &mut TunnelPass<'_>) -> Result<(), Failure> {
    // Credentials and ownership come first: traffic is not cut off for a deletion that could not go on anyway.
    let Some(session) = connect(pass).await? else { return Ok(()) };
    let doomed = doomed_tunnel(pass, &session).await?;

    let connector = Connector::observe(pass).await?;
    let running = connector.stop(pass).await?;
    if !running.is_empty() {
        return Err(Failure::waiting(
            format!("waiting for these connector pods to stop: {}", running.join(", ")),
            DRAIN_POLL,
        ));
    }

    let (api, account) = (&session.api, &session.account_id);
    if let Some(id) = &doomed {
        api.delete_tunnel(account, id).await?;
        if api.tunnel(account, id).await?.is_some() {
            return Err(Failure::new(format!("Cloudflare still reports tunnel {id} after deleting it")));
        }
        pass.inform("TunnelDeleted", &format!("deleted tunnel {id}")).await;
    }
    connector.delete_token(pass).await?;
    match identity::recorded_id(pass, account) {
        Some(id) => identity::claim(pass, account, id).release(&pass.context.cluster).await,
        None => Ok(()),
    }
}

/// The id of the tunnel to delete, if this object has one that still exists.
async fn doomed_tunnel(pass: &mut TunnelPass<'_>, session: &Session) -> Result<Option<String>, Failure> {
    let account = &session.account_id;
    // The usual case asks Cloudflare nothing, as it is repeated for as long as the connectors drain.
    if pass.status.pending_creation.is_none()
        && let Some(id) = claimed_id(pass, session).await?
    {
        return Ok(Some(id));
    }
    match own_tunnel(pass, session).await? {
        Some(tunnel) => identity::settle(pass, account, tunnel).await.map(Some),
        None => Ok(None),
    }
}

/// The tunnel that a cleanup would delete. This writes nothing.
pub async fn preview(pass: &TunnelPass<'_>) -> Result<Option<RemoteTunnel>, Failure> {
    match connect(pass).await? {
        Some(session) => own_tunnel(pass, &session).await,
        None => Ok(None),
    }
}

/// None if the object never began to make a tunnel.
async fn connect(pass: &TunnelPass<'_>) -> Result<Option<Session>, Failure> {
    let pending = pass.status.pending_creation.as_ref();
    if given(&pass.status.tunnel_id).is_none() && pending.is_none() {
        return Ok(None);
    }
    let account = pending.map(|pending| pending.account_id.as_str()).or(given(&pass.status.account_id));
    let candidates =
        [Credentials::of_tunnel(&pass.object)].into_iter().chain(Credentials::tunnel_fallback(&pass.object));
    pass.connect_any(candidates.collect(), account).await.map(Some)
}

async fn own_tunnel(pass: &TunnelPass<'_>, session: &Session) -> Result<Option<RemoteTunnel>, Failure> {
    let is_recorded = |tunnel: &RemoteTunnel| identity::recorded_id(pass, &session.account_id) == Some(&tunnel.id);
    match identity::preview(pass, session).await? {
        Plan::Keep(tunnel) | Plan::Recover(tunnel) => Ok(Some(tunnel)),
        Plan::Adopt(tunnel) if is_recorded(&tunnel) => Ok(Some(tunnel)),
        Plan::Refuse(refusal) if is_recorded(&refusal.tunnel) => Err(refusal.explain(pass, &session.account_id)),
        // What merely has the same name was never ours.
        Plan::Create | Plan::Adopt(_) | Plan::Refuse(_) => Ok(None),
    }
}
