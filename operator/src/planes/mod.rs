//! The pods that run `flaregate-proxy`, and the tables that they serve.
//!
//! The pass of a plane's owner provisions it: [`shared`] for a GatewayClassConfig, [`dedicated`] for a Gateway, and
//! [`sidecar`] for a CloudflareTunnel. [`delivery`] runs in a queue of its own and never calls Cloudflare, so endpoints
//! stay current while Cloudflare is slow or a token is broken.

pub mod dedicated;
pub mod delivery;
mod objects;
mod options;
mod provision;
mod push;
mod remote;
pub mod secrets;
pub mod shared;
pub mod sidecar;
mod site;
mod table;
pub mod triggers;

use std::collections::{HashMap, HashSet};

use flaregate_shared::routing::PlaneId;
use flaregate_shared::{Key, Kind};
pub use options::Options;
use parking_lot::Mutex;
pub use remote::Preview;
use secrecy::SecretString;
pub use site::{MANAGED_BY, PLANE_LABEL};

use crate::cluster::Typed;
use crate::control::{Context, Failure, Memo};

/// What passes remember about the planes. All of it can be found out again.
#[derive(Default)]
pub struct Memory {
    pub options: Options,
    deliveries: Mutex<HashMap<PlaneId, delivery::Record>>,
    pusher: push::Pusher,
    /// By the plane's owner, and by what the question was.
    connector_tokens: Memo<(Key, String), Option<SecretString>>,
    /// The tunnels whose document was found to name the proxy.
    documents: Memo<String, ()>,
    /// Gateways that are known to have no objects of a dedicated plane.
    without_plane: Mutex<HashSet<Key>>,
}

impl Memory {
    /// Makes the next passes read their tunnels' documents anew.
    pub fn distrust_all(&self) {
        self.documents.clear();
    }
}

/// A pass that reads objects which the snapshot does not hold.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub context: &'a Context,
    pub owner: (Kind, &'a Key),
}

impl Reader<'_> {
    /// The object's next change brings another pass.
    async fn read<T: Typed>(self, key: &Key) -> Result<Option<T>, Failure> {
        self.context.note_read(&T::kind(&()), key, (self.owner.0, self.owner.1.clone()));
        Ok(self.context.cluster.get(key).await?)
    }
}

/// The kind and key of the object whose pass provisions a plane.
pub fn owner_of(plane: &PlaneId) -> Option<(Kind, &Key)> {
    match plane {
        PlaneId::Tunnel(key) => Some((Kind::Tunnel, key)),
        PlaneId::Shared(key) => Some((Kind::ClassConfig, key)),
        PlaneId::Dedicated(key) => Some((Kind::Gateway, key)),
        PlaneId::Local => None,
    }
}
