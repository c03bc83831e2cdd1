//! One pass over one object.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use flaregate_shared::api::to_compact_json;
use flaregate_shared::{Key, Kind, Object};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::conditions::{self, Verdict};
use super::queue::Queue;
use super::{ConditionType, Context, Managed};
use crate::base::Failure;
use crate::cluster::{EventType, Typed, Verb};

#[derive(Clone)]
pub struct Pass {
    pub context: Arc<Context>,
    pub kind: Kind,
    pub key: Key,
    /// The object when the pass began. None if it is gone.
    pub subject: Option<Object>,
    pub(super) queue: Arc<Queue>,
}

impl Pass {
    pub fn new(context: &Arc<Context>, kind: Kind, key: &Key) -> Self {
        let subject = context.cache.read().get(kind, key).cloned();
        Self { context: context.clone(), kind, key: key.clone(), subject, queue: Arc::default() }
    }

    /// The key under which to remember something about the object.
    pub fn id(&self) -> (Kind, Key) {
        (self.kind, self.key.clone())
    }

    /// Asks for another pass within `delay`, whatever becomes of this one.
    pub fn look_again(&self, delay: Duration) {
        self.queue.schedule(&self.key, delay);
    }

    /// Whether another pass has come due since this one began, or last asked. It is for this one to ask for it again.
    pub fn take_wake_up(&self) -> bool {
        self.queue.take_due(&self.key)
    }

    /// Reads an object that the snapshot does not hold. Its next change brings another pass.
    pub async fn read<T: Typed>(&self, key: &Key) -> Result<Option<T>, Failure> {
        self.context.note_read(&T::kind(&()), key, self.id());
        Ok(self.context.cluster.get(key).await?)
    }

    /// Like [`Self::read`], for the objects in a namespace that match a label selector, and for those yet to come.
    pub async fn read_all<T: Typed>(&self, namespace: &str, selector: &str) -> Result<Vec<T>, Failure> {
        self.context.note_read(&T::kind(&()), &Key::new(namespace, ""), self.id());
        Ok(self.context.cluster.list(namespace, selector).await?)
    }

    /// The present, for a field of the status.
    pub fn time(&self) -> Time {
        conditions::stored_time(self.context.now())
    }

    pub async fn inform(&self, reason: &str, note: &str) {
        self.emit(EventType::Normal, reason, note).await;
    }

    pub async fn warn(&self, reason: &str, note: &str) {
        self.emit(EventType::Warning, reason, note).await;
    }

    pub async fn emit(&self, event_type: EventType, reason: &str, note: &str) {
        if let Some(subject) = &self.subject {
            self.context.events.emit((self.kind, subject.metadata()), event_type, reason, note).await;
        }
    }
}

/// A pass over an object whose status is ours alone.
pub struct ManagedPass<K: Managed> {
    pass: Pass,
    pub memory: Arc<K::Memory>,
    pub object: Arc<K>,
    /// Saved when the pass ends, and at each checkpoint.
    pub status: K::Status,
    /// None while that is the object's own.
    saved: Option<K::Status>,
}

impl<K: Managed> Deref for ManagedPass<K> {
    type Target = Pass;

    fn deref(&self) -> &Pass {
        &self.pass
    }
}

impl<K: Managed> ManagedPass<K> {
    /// None if the object is gone.
    pub fn new(pass: Pass, memory: &Arc<K::Memory>) -> Option<Self> {
        let object = K::from_object(pass.subject.as_ref()?)?.clone();
        let status = object.stored_status().cloned().unwrap_or_default();
        Some(Self { pass, memory: memory.clone(), object, saved: None, status })
    }

    /// Saves the status if it changed. A write that must be recoverable may start only once this has succeeded.
    pub async fn checkpoint(&mut self) -> Result<(), Failure> {
        let saved = self.saved.as_ref().or(self.object.stored_status());
        if saved.map_or_else(|| self.status == K::Status::default(), |saved| self.status == *saved) {
            return Ok(());
        }
        // Only the leader writes this status, so an edit of the spec meanwhile need not fail the write.
        let uid = self.object.meta().uid.clone().unwrap_or_default();
        let verb = Verb::SetStatus { uid, version: None, status: to_compact_json(&self.status) };
        self.context.cluster.call(&K::KIND.resource(), &self.key, verb).await?;
        self.saved = Some(self.status.clone());
        Ok(())
    }

    /// A checkpoint after which the object has the saved status, as it would in a new pass.
    pub async fn start_over(&mut self) -> Result<(), Failure> {
        self.checkpoint().await?;
        let object = self.object.with_status(self.status.clone());
        K::from_object(&object).into_iter().for_each(|saved| self.object = saved.clone());
        Ok(())
    }

    /// Whether the object was deleted longer ago than its kind's cleanup should take.
    pub(super) fn is_cleanup_overdue(&self) -> bool {
        let since = self.object.meta().deletion_timestamp.as_ref();
        let pending = since.map(|since| self.context.now().duration_since(since.0));
        pending.is_some_and(|pending| pending.is_positive() && pending.unsigned_abs() >= K::CLEANUP_PATIENCE)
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
        let (generation, now) = (self.object.meta().generation, self.context.now());
        conditions::set(K::conditions(&mut self.status), verdict, generation, now);
    }
}
