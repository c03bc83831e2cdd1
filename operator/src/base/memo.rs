//! Remembers answers for a while, and lets passes that ask at once share one request.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

type Slot<V> = Arc<tokio::sync::Mutex<Option<(Instant, V)>>>;

pub struct Memo<K, V>(Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// The remembered value if its fetch began less than `max_age` ago, else that of `fetch`. Failures are not remembered.
    pub async fn get_or_fetch<E>(
        &self,
        key: K,
        max_age: Duration,
        fetch: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        let slot = self.0.lock().entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some((_, value)) = slot.as_ref().filter(|(began, _)| began.elapsed() < max_age) {
            return Ok(value.clone());
        }
        let began = Instant::now();
        let value = fetch.await?;
        *slot = Some((began, value.clone()));
        Ok(value)
    }

    /// Also discards the result of a fetch that is under way.
    pub fn forget(&self, key: &K) {
        self.0.lock().remove(key);
    }

    pub fn forget_where(&self, is_stale: impl Fn(&K) -> bool) {
        self.0.lock().retain(|key, _| !is_stale(key));
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
