//! The part of an AdmissionReview that is read. Most of a review's bytes are bookkeeping, which is skipped.

use std::borrow::Cow;
use std::collections::BTreeMap;

use flaregate_shared::model::kind::{GATEWAY_GROUP, Kind};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Deserialize)]
pub struct Review<R> {
    pub request: R,
}

pub fn parse(body: &[u8]) -> serde_json::Result<Request<'_>> {
    serde_json::from_slice::<Review<_>>(body).map(|review| review.request)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    kind: GroupKind<'a>,
    pub operation: Operation,
    sub_resource: Option<String>,
    #[serde(borrow)]
    pub object: Option<ReviewedObject<'a>>,
    #[serde(borrow)]
    pub old_object: Option<ReviewedObject<'a>>,
}

#[derive(Deserialize)]
struct GroupKind<'a> {
    #[serde(borrow, default)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
    #[serde(other)]
    Other,
}

impl Request<'_> {
    /// The kind of the object, if this is a write to one that we judge.
    pub(crate) fn judged_kind(&self) -> Option<Kind> {
        self.own_kind().filter(|_| matches!(self.operation, Operation::Create | Operation::Update))
    }

    /// The same for a deletion.
    pub(crate) fn deleted_kind(&self) -> Option<Kind> {
        self.own_kind().filter(|_| self.operation == Operation::Delete)
    }

    fn own_kind(&self) -> Option<Kind> {
        let kind = Kind::from_group_kind(&self.kind.group, &self.kind.kind)?;
        (self.sub_resource.as_deref().is_none_or(str::is_empty) && crate::is_judged(kind)).then_some(kind)
    }
}

#[derive(Deserialize)]
pub(crate) struct ReviewedObject<'a> {
    #[serde(default, deserialize_with = "metadata")]
    metadata: Map<String, Value>,
    spec: Option<Value>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl ReviewedObject<'_> {
    pub(crate) fn into_json(self, kind: Kind) -> Value {
        // Only our own kinds keep anything in their status that a rule needs.
        let status = self.status.filter(|_| kind.group() != GATEWAY_GROUP);
        let status = status.and_then(|status| serde_json::from_str(status.get()).ok());
        let fields = [("metadata", Some(self.metadata.into())), ("spec", self.spec), ("status", status)];
        fields.into_iter().filter_map(|(name, field)| Some((name, field?))).collect()
    }
}

fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map<String, Value>, D::Error> {
    let fields = BTreeMap::<String, &RawValue>::deserialize(deserializer)?.into_iter();
    let read = fields.filter(|(name, _)| name != "managedFields");
    read.map(|(name, field)| Ok((name, serde_json::from_str(field.get()).map_err(D::Error::custom)?))).collect()
}

/// The uid of a review that cannot be read otherwise, so that it can still be answered.
pub fn uid(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }
    serde_json::from_slice::<Review<Request>>(body).ok().map(|review| review.request.uid)
}
