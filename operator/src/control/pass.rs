//! One pass over one of our objects: the object as just read, and the status that the pass builds.

use std::sync::Arc;

use flaregate_shared::Key;
use flaregate_shared::api::to_compact_json;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::conditions::{self, Verdict};
use super::{ConditionType, Context, Failure, Managed};
use crate::cluster::{EventType, Typed, Verb};

pub struct Pass<'a, K: Managed> {
    pub context: &'a Context,
    pub key: Key,
    /// Read from the API server and not from the cache, whose status may lack our own last write.
    pub object: Arc<K>,
    /// Saved when the pass ends, and at each checkpoint.
    pub status: K::Status,
    saved: K::Status,
}

impl<'a, K: Managed> Pass<'a, K> {
    pub fn new(context: &'a Context, object: Arc<K>) -> Self {
        let status = object.stored_status().cloned().unwrap_or_default();
        Self { context, key: Key::of(object.meta()), object, saved: status.clone(), status }
    }

    /// Saves the status if it changed. A write that must be recoverable may start only once this has succeeded.
    pub async fn checkpoint(&mut self) -> Result<(), Failure> {
        if self.status == self.saved {
            return Ok(());
        }
        // Only the leader writes this status, so an edit of the spec meanwhile need not fail the write.
        let uid = self.object.meta().uid.clone().unwrap_or_default();
        let verb = Verb::SetStatus { uid, version: None, status: to_compact_json(&self.status) };
        self.context.cluster.call(&K::KIND.resource(), &self.key, verb).await?;
        self.saved = self.status.clone();
        Ok(())
    }

    /// Sets a condition from the result of its step, and passes the result on.
    pub fn record<T>(&mut self, condition: ConditionType, result: Result<T, Failure>) -> Result<T, Failure> {
        let result =
            result.map_err(|failure| Failure { reason: failure.reason.or(Some(condition.false_reason)), ..failure });
        self.set(match &result {
            Ok(_) => Verdict::holds(condition.name, condition.true_reason),
            Err(failure) => Verdict::fails(condition.name, failure.reason.unwrap_or_default(), &failure.message),
        });
        result
    }

    pub fn set(&mut self, verdict: Verdict) {
        conditions::set(K::conditions(&mut self.status), verdict, self.object.meta().generation, self.context.now());
    }

    /// The present, for a field of the status.
    pub fn time(&self) -> Time {
        conditions::stored_time(self.context.now())
    }

    /// Reads an object that the snapshot does not hold. Its next change brings another pass.
    pub async fn read<T: Typed>(&self, key: &Key) -> Result<Option<T>, Failure> {
        self.context.note_read(&T::kind(&()), key, (K::KIND, self.key.clone()));
        Ok(self.context.cluster.get(key).await?)
    }

    /// Like [`Self::read`], for all objects of a kind in this object's namespace, and for those yet to come.
    pub async fn read_all<T: Typed>(&self) -> Result<Vec<T>, Failure> {
        self.context.note_read(&T::kind(&()), &self.key.resolve(None, ""), (K::KIND, self.key.clone()));
        Ok(self.context.cluster.list(&self.key.namespace, "").await?)
    }

    pub async fn inform(&self, reason: &str, note: &str) {
        self.context.events.emit((K::KIND, self.object.meta()), EventType::Normal, reason, note).await;
    }

    pub async fn warn(&self, reason: &str, note: &str) {
        self.context.events.emit((K::KIND, self.object.meta()), EventType::Warning, reason, note).await;
    }
}
