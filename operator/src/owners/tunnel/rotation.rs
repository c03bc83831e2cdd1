//! `cfgate.io/rotate-token`: each new value gives the tunnel a new secret.
//!
//! The pods follow as they do any new token, in a rolling restart. A crash before the value is recorded only costs a
//! second rotation, since no pod has been given the first one's token by then.

use std::time::Duration;

use flaregate_shared::api::CloudflareTunnel;
use flaregate_shared::model::annotations::ROTATE_TOKEN;

use super::TunnelPass;
use super::identity::{is_anothers, new_secret};
use crate::base::Failure;
use crate::cloudflare::TunnelApi;

/// Enough for a time or a ticket, and an annotation may be far longer.
const LONGEST_REQUEST: usize = 253;
const FAILED: &str = "RotationFailed";
const POLL: Duration = Duration::from_secs(1);

pub fn request(tunnel: &CloudflareTunnel) -> Option<&str> {
    ROTATE_TOKEN.get(&tunnel.metadata).and_then(|value| value.get(..value.floor_char_boundary(LONGEST_REQUEST)))
}

/// A value that the object has before it has a tunnel is left from an earlier life, and asks for nothing. Acting on
/// it would shut out the connectors of whoever the tunnel is adopted from.
pub fn is_due(pass: &mut TunnelPass) -> bool {
    let request = request(&pass.object);
    if pass.object.tunnel_id().is_none() {
        pass.status.token_rotation = request.map(str::to_owned);
    }
    request.is_some() && request != pass.status.token_rotation.as_deref()
}

pub async fn rotate(pass: &mut TunnelPass, TunnelApi { api, account, id }: &TunnelApi) -> Result<(), Failure> {
    let fault = pass.memory.connector_faults.lock().get(&pass.key).map(|(failure, ..)| failure.reason);
    if fault.is_some_and(|reason| reason != Some(FAILED)) {
        return Err(
            Failure::waiting("the token is rotated once the connectors can be written", POLL).with_reason(FAILED)
        );
    }
    // The plan may be many calls old, and a new owner's pods could not reconnect.
    if is_anothers(pass, api, account, id).await? {
        return Err(Failure::new("another cluster has the tunnel, so its token is left alone").with_reason(FAILED));
    }
    let written = api.set_tunnel_secret(account, id, &new_secret()).await;
    written.map_err(|error| Failure::from(error).during("rotating the token").with_reason(FAILED))?;
    pass.status.token_rotation = request(&pass.object).map(str::to_owned);
    pass.checkpoint().await?;
    pass.inform("TokenRotated", &format!("gave tunnel {id} a new token at {}", pass.time().0)).await;
    Ok(())
}
