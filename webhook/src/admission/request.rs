//! The part of an AdmissionReview that is read. Most of a review's bytes are bookkeeping, which is skipped.

use std::borrow::Cow;
use std::collections::BTreeMap;

use flaregate_shared::Finding;
use flaregate_shared::model::kind::Kind;
use flaregate_shared::model::size::{MOST_VALUES, Size};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// A CloudflareDNS lists each of its records there.
const MOST_STATUS_VALUES: usize = 4 * MOST_VALUES;
// What is still read of a section that is over the limit.
const OUTLINE_FIELDS: usize = 32;
const OUTLINE_VALUES: usize = 1000;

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
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

/// What is read of an object.
pub(crate) struct Manifest {
    pub json: Value,
    /// If it is over the limit, `json` lacks the large fields. The rest tells whose it is.
    pub excess: Option<Finding>,
}

impl ReviewedObject<'_> {
    pub(crate) fn has_spec_of(&self, other: &Self) -> bool {
        self.spec.map(RawValue::get) == other.spec.map(RawValue::get)
    }

    pub(crate) fn read(&self, kind: Kind) -> serde_json::Result<Manifest> {
        let mut manifest = Manifest { json: json!({"metadata": {}}), excess: None };
        // Only our own kinds keep anything in their status that a rule needs.
        let status = self.status.filter(|_| kind.is_custom());
        for (name, section) in [("metadata", self.metadata), ("spec", self.spec), ("status", status)] {
            let Some(section) = section else { continue };
            let (json, size) = read_section(section, if name == "status" { MOST_STATUS_VALUES } else { MOST_VALUES })?;
            manifest.json[name] = json;
            manifest.excess = manifest.excess.or_else(|| size.fault(name).filter(|_| name != "status"));
        }
        Ok(manifest)
    }
}

/// Nothing is parsed into memory until it has been counted. The size is zero if the text is too short to be too large.
fn read_section(section: &RawValue, most: usize) -> serde_json::Result<(Value, Size)> {
    let may_be_large = section.get().len() > most;
    let size_of = |text: &RawValue| if may_be_large { serde_json::from_str(text.get()) } else { Ok(Size(0)) };
    if !section.get().starts_with('{') {
        let size = size_of(section)?;
        return Ok((if size.0 > most { Value::Null } else { serde_json::from_str(section.get())? }, size));
    }
    let (mut fields, mut total) = (Map::new(), Size(1));
    for (name, field) in serde_json::from_str::<BTreeMap<Cow<'_, str>, &RawValue>>(section.get())? {
        if name == "managedFields" {
            continue;
        }
        let Size(size) = size_of(field)?;
        total.0 += size;
        let is_left_out = total.0 > most && size > OUTLINE_VALUES;
        let text = if !is_left_out {
            field.get()
        } else if field.get().starts_with('[') {
            "[]"
        } else {
            "{}"
        };
        if total.0 <= most || fields.len() < OUTLINE_FIELDS {
            fields.insert(name.into_owned(), serde_json::from_str(text)?);
        }
    }
    Ok((fields.into(), total))
}

/// The uid of a review that cannot be read otherwise, so that it can still be answered.
pub fn uid(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Request {
        uid: String,
    }
    serde_json::from_slice::<Review<Request>>(body).ok().map(|review| review.request.uid)
}
