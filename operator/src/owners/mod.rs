//! The three things that can own a tunnel: a CloudflareTunnel, a GatewayClassConfig and a Gateway.
//!
//! Each says which tunnel, with which credentials, which pods and which routes. [`pipeline`] does the rest.

mod class_config;
mod existing;
mod follower;
mod gateway;
mod pipeline;
mod tunnel;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use class_config::ClassConfigs;
use flaregate_shared::{Key, Kind, Object};
use parking_lot::Mutex;

use crate::base::{Failure, Memo};
use crate::cloudflare::TunnelApi;
use crate::control::Pass;
use crate::document::{AccessCheck, Documents};
use crate::plane::Options;

/// What the passes of all owners share. All that it remembers can be found out again.
pub struct Owners {
    pub(crate) documents: Documents,
    options: Options,
    /// By the owner, and by what the question was.
    issued_tokens: Memo<((Kind, Key), String), existing::Issued>,
    connector_faults: Mutex<HashMap<Key, tunnel::ConnectorFault>>,
    private_networks: Mutex<HashMap<Key, tunnel::LastLook>>,
    /// Gateways that are known to have no objects of a dedicated plane.
    without_plane: Mutex<HashSet<Key>>,
}

impl Owners {
    pub fn new(options: Options, access: Arc<dyn AccessCheck>) -> Self {
        let (issued_tokens, connector_faults, private_networks, without_plane) = Default::default();
        Self {
            documents: Documents::new(access),
            options,
            issued_tokens,
            connector_faults,
            private_networks,
            without_plane,
        }
    }

    /// The tunnel that the object of a pass has now, if it has one. This writes nothing.
    pub async fn locate(&self, pass: &Pass) -> Result<Option<TunnelApi>, Failure> {
        if let Some(Object::Tunnel(tunnel)) = &pass.subject {
            let Some(id) = tunnel.tunnel_id() else { return Ok(None) };
            return Ok(Some(tunnel::connect(pass, tunnel).await?.tunnel(id)));
        }
        Ok(self.request(pass).await.map_err(|refusal| refusal.failure)?.map(|request| request.tunnel))
    }

    /// Drops what is remembered about an owner that is gone.
    fn forget(&self, pass: &Pass) {
        self.documents.forget(pass);
        self.issued_tokens.forget_where(|(owner, _)| *owner == pass.id());
    }
}
