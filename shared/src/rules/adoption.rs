//! `cfgate.io/adopt-from` on a tunnel, a policy or an application. A CloudflareDNS's is read with its records.

use crate::dns::is_uid;
use crate::model::annotations::ADOPT_FROM;
use crate::model::login::is_generated;
use crate::{Finding, Object, Rule, Snapshot};

const ACCESS_ID_DIGITS: usize = 28;

/// The id of the owner that the object takes over from. Owner ids are public, so a living owner's is refused.
pub fn predecessor(object: &Object, snapshot: &Snapshot) -> Result<Option<String>, Finding> {
    let (form, is_id): (&str, fn(&str) -> bool) = match object {
        Object::Tunnel(_) => ("two UIDs with a slash between", |text| {
            text.split_once('/').is_some_and(|(installation, object)| is_uid(installation) && is_uid(object))
        }),
        // It borrows the tunnel's token, which is lent only for what a route can ask. It follows its policies instead.
        Object::AccessApplication(application) if is_generated(application) => return Ok(None),
        Object::AccessPolicy(_) | Object::AccessApplication(_) => ("28 hexadecimal digits", |text| {
            text.len() == ACCESS_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        }),
        _ => return Ok(None),
    };
    let expected = format!("the status.ownerId of the {} that it takes over from: {form}", object.kind());
    let id = ADOPT_FROM.read(object.metadata(), &expected, |value| is_id(value).then(|| value.to_ascii_lowercase()))?;
    match id.as_ref().and_then(|id| Some((id, living_owner(object, id, snapshot)?))) {
        Some((id, holder)) => Err(Finding::new(
            Rule::AdoptFromLivingOwner,
            ADOPT_FROM.field(),
            format!("{id} is the id of {} {}, which still exists", holder.kind(), holder.key()),
            "delete that object first, with cfgate.io/deletion-policy: orphan to keep what it has, or remove the annotation",
        )
        .dependent()),
        None => Ok(id),
    }
}

/// The object of this cluster, other than `heir`, that has this owner id.
pub fn living_owner<'a>(heir: &Object, id: &str, snapshot: &'a Snapshot) -> Option<&'a Object> {
    let has_id = |other: &Object| match other {
        Object::Tunnel(it) => id.split_once('/').map(|(_, uid)| uid) == it.metadata.uid.as_deref(),
        Object::AccessPolicy(it) => it.status.as_ref().is_some_and(|status| status.owner_id.as_deref() == Some(id)),
        Object::AccessApplication(it) => {
            it.status.as_ref().is_some_and(|status| status.owner_id.as_deref() == Some(id))
        }
        _ => false,
    };
    let (kind, key) = (heir.kind(), heir.key());
    snapshot.all(kind).find(|(other_key, other)| **other_key != key && has_id(other)).map(|(_, other)| other)
}
