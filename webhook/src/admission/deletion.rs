//! Deletions. They are answered from the snapshot alone, and CEL policies have no say in them.

use flaregate_shared::watch::Cache;
use flaregate_shared::{Object, rules};

use super::request::Request;
use crate::fault::Fault;

/// None unless the request deletes an object of a kind that we judge.
pub(super) fn faults(request: &mut Request<'_>, cache: &Cache) -> Option<Vec<Fault>> {
    let kind = request.deleted_kind()?;
    // What cannot be decoded serves nothing, and deleting it may be the only cure.
    let object = Object::decode(kind, &request.old_object.take()?.read(kind).ok()?.json).ok()?;
    Some(rules::review_deletion(&object, &cache.read()).into_iter().map(Fault::from).collect())
}
