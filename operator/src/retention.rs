//! Keeps a Secret with an API token until the objects that are deleted with it have cleaned up.
//!
//! A finalizer cannot be added once a deletion has begun, so a Secret carries it for as long as it is in use. It holds
//! the Secret only while a user is on its way out: one that is deleted alone, say to be replaced, goes after a moment.

use std::time::Duration;

use flaregate_shared::credentials::Credentials;
use flaregate_shared::model::annotations::orphans;
use flaregate_shared::{ApiGroup, Key, Kind, Object, Snapshot};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use crate::base::Failure;
use crate::cluster::has_finalizer;
use crate::control::pruned::{GRACE, PATIENCE};
use crate::control::{Context, Controller, Controllers, Next, Pass};

const FINALIZER: Option<&str> = Some("cfgate.io/credentials-in-use");
const USERS: [Kind; 4] = [Kind::Tunnel, Kind::Dns, Kind::AccessPolicy, Kind::AccessApplication];

pub struct Retention;

impl Controller for Retention {
    fn reconcile(&self, pass: Pass) -> BoxFuture<'_, Result<Next, Failure>> {
        Box::pin(async move {
            // The finalizer is then that of another installation.
            if !pass.context.cache.read().settings().enables(ApiGroup::Cfgate) {
                return Ok(Next::OnChange);
            }
            let Some(Secret { metadata, .. }) = pass.read(&pass.key).await? else { return Ok(Next::OnChange) };
            let age = pass.context.since_deletion(&metadata);
            let is_needed = is_needed(&pass.key, age.unwrap_or_default(), &pass.context);
            if is_needed && pass.context.controllers.pruned.has_any_in(&pass.key.namespace) {
                pass.look_again(GRACE);
            }
            if !is_needed || age.is_none() {
                pass.context.cluster.set_finalizer(Kind::Secret, &metadata, FINALIZER, is_needed).await?;
            }
            let left =
                [GRACE, PATIENCE].into_iter().find_map(|limit| limit.checked_sub(age?).filter(|it| !it.is_zero()));
            Ok(left.filter(|_| is_needed).map_or(Next::OnChange, Next::Within))
        })
    }

    fn known_keys(&self, snapshot: &Snapshot) -> Vec<Key> {
        users(snapshot).flat_map(Credentials::named_by).map(|credentials| credentials.secret).collect()
    }
}

/// For each Secret that a watch shows. Its last user may have gone while no operator ran.
pub fn notice_secret(controllers: &Controllers, metadata: &ObjectMeta) {
    if has_finalizer(metadata, FINALIZER) {
        controllers.wake(Kind::Secret, &Key::of(metadata));
    }
}

fn users(snapshot: &Snapshot) -> impl Iterator<Item = &Object> {
    USERS.into_iter().flat_map(|kind| snapshot.all(kind)).map(|(_, object)| object)
}

/// `age` is the time since the Secret was deleted. The owner of another namespace must not be able to hold it for ever.
fn is_needed(secret: &Key, age: Duration, context: &Context) -> bool {
    let snapshot = context.cache.read();
    let is_deleted = |metadata: &ObjectMeta| metadata.deletion_timestamp.is_some();
    users(&snapshot).any(|user| {
        let (metadata, namespace) = (user.metadata(), user.key().namespace);
        let is_done = is_deleted(metadata) && !has_finalizer(metadata, user.kind().finalizer());
        let is_leaving = is_deleted(metadata) || snapshot.namespace(&namespace).is_some_and(is_deleted);
        let may_hold = age < GRACE || is_leaving && (namespace == secret.namespace || age < PATIENCE);
        let excused = |it| {
            context.controllers.pruned.excuse(it, user.kind(), context.since_deletion(metadata).unwrap_or_default())
        };
        let uses = |it: Credentials| it.secret == *secret && excused(it).authorize(&snapshot).is_ok();
        may_hold && !is_done && orphans(metadata) != Ok(true) && Credentials::named_by(user).into_iter().any(uses)
    })
}
