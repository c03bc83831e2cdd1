//! What is known of each tunnel since its last pass, which spares most passes their reads. All of it can be lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::Key;
use flaregate_shared::routing::Document;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::control::Failure;

#[derive(Default)]
pub struct Memory(Mutex<HashMap<Key, Remembered>>);

#[derive(Clone, Default)]
pub(super) struct Remembered {
    /// The document that was last read or written, and when.
    pub known: Option<(Arc<Document>, Instant)>,
    pub last_write: Option<Instant>,
    /// Until when a write that got no answer may still land, on top of whatever has been written since.
    pub doubt_until: Option<Instant>,
    /// Why the connectors could not be written, with the dependency hash at the time, and when.
    pub connector_fault: Option<(Failure, String, Instant)>,
}

impl Remembered {
    /// When the known document has to be read again.
    pub fn expiry(&self, resync: Option<Duration>) -> Option<Instant> {
        let (_, since) = self.known.as_ref()?;
        resync.map(|resync| *since + resync).into_iter().chain(self.doubt_until.filter(|until| until > since)).min()
    }
}

impl Memory {
    /// Makes the next pass read the document from Cloudflare.
    pub(super) fn distrust(&self, tunnel: &Key) {
        self.update(tunnel, |remembered| remembered.known = None);
    }

    pub fn distrust_all(&self) {
        self.0.lock().values_mut().for_each(|remembered| remembered.known = None);
    }

    pub(super) fn forget(&self, tunnel: &Key) {
        self.0.lock().remove(tunnel);
    }

    pub(super) fn get(&self, tunnel: &Key) -> Remembered {
        self.0.lock().get(tunnel).cloned().unwrap_or_default()
    }

    pub(super) fn update(&self, tunnel: &Key, change: impl FnOnce(&mut Remembered)) {
        change(self.0.lock().entry(tunnel.clone()).or_default());
    }
}
