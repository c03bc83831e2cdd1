//! What is known of each tunnel's document since its owner's last pass, which spares most passes their reads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::routing::Document;
use flaregate_shared::{Key, Kind};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::uptake::Uptake;
use crate::control::Pass;

/// By the tunnel's owner. All of it can be lost.
#[derive(Default)]
pub struct Memory(Mutex<HashMap<(Kind, Key), Remembered>>);

#[derive(Clone, Default)]
pub struct Remembered {
    /// The rest is about this tunnel.
    tunnel_id: String,
    /// The document that was last read or written, and when.
    pub known: Option<(Arc<Document>, Instant)>,
    /// The version that Cloudflare gave it.
    pub version: Option<i64>,
    pub last_write: Option<Instant>,
    /// Until when a write that got no answer may still land, on top of whatever has been written since.
    pub doubt_until: Option<Instant>,
    /// The same for a write of the cluster that the tunnel has just been taken from.
    pub contested_until: Option<Instant>,
    pub uptake: Uptake,
}

impl Remembered {
    /// When the known document has to be read again.
    pub fn expiry(&self, resync: Option<Duration>) -> Option<Instant> {
        let (_, since) = self.known.as_ref()?;
        let doubts = [self.doubt_until, self.contested_until].into_iter().flatten().filter(|until| until > since);
        resync.map(|resync| *since + resync).into_iter().chain(doubts).min()
    }
}

impl Memory {
    pub fn get(&self, pass: &Pass, tunnel_id: &str) -> Remembered {
        self.0.lock().get(&pass.id()).filter(|it| it.tunnel_id == tunnel_id).cloned().unwrap_or_default()
    }

    pub fn update(&self, pass: &Pass, tunnel_id: &str, change: impl FnOnce(&mut Remembered)) {
        let mut all = self.0.lock();
        let remembered = all.entry(pass.id()).or_default();
        if remembered.tunnel_id != tunnel_id {
            *remembered = Remembered { tunnel_id: tunnel_id.to_owned(), ..Remembered::default() };
        }
        change(remembered);
    }

    pub fn distrust_all(&self) {
        self.0.lock().values_mut().for_each(|remembered| remembered.known = None);
    }

    pub fn forget(&self, pass: &Pass) {
        self.0.lock().remove(&pass.id());
    }
}
