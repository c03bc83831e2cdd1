//! One lock for each application and policy: shared by the tunnels that rely on it, exclusive while it is changed.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use flaregate_shared::{Key, Kind};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

type Lock = RwLock<()>;
pub type Exclusive = OwnedRwLockWriteGuard<()>;

#[derive(Default)]
pub struct Locks(Mutex<HashMap<(Kind, Key), Weak<Lock>>>);

impl Locks {
    /// None while the object is being changed, or about to be.
    pub fn try_share(&self, kind: Kind, key: &Key) -> Option<OwnedRwLockReadGuard<()>> {
        self.lock_of(kind, key).try_read_owned().ok()
    }

    pub async fn exclusive(&self, kind: Kind, key: &Key) -> Exclusive {
        self.lock_of(kind, key).write_owned().await
    }

    fn lock_of(&self, kind: Kind, key: &Key) -> Arc<Lock> {
        let mut locks = self.0.lock();
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let slot = locks.entry((kind, key.clone())).or_default();
        let lock = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&lock);
        lock
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_change_waits_for_every_tunnel_and_turns_later_ones_away() {
        let (locks, key, kind) = (Locks::default(), Key::new("a", "b"), Kind::AccessApplication);
        let tunnels = [locks.try_share(kind, &key).unwrap(), locks.try_share(kind, &key).unwrap()];
        let mut change = Box::pin(locks.exclusive(kind, &key));
        assert!(change.as_mut().now_or_never().is_none());
        assert!(locks.try_share(kind, &key).is_none());
        assert!(locks.try_share(Kind::AccessPolicy, &key).is_some());

        drop(tunnels);
        drop(change.now_or_never().unwrap());
        assert!(locks.try_share(kind, &key).is_some());
    }
}
