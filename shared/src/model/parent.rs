//! What a route asks to attach to.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ingress::CLASS_FIELD;
use super::listener::Listener;
use crate::{Key, Kind};

#[derive(Debug, PartialEq)]
pub struct Parent {
    /// As written, for the route's status to echo.
    pub reference: ParentRef,
    /// None if the parent is neither a Gateway, a ListenerSet nor an IngressClass.
    pub target: Option<(Kind, Key)>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    #[serde(default = "gateway_group")]
    pub group: Cow<'static, str>,
    #[serde(default = "gateway_kind")]
    pub kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Box<str>>,
    pub name: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i64>,
}

impl Parent {
    pub(super) fn new(route: &Key, reference: ParentRef) -> Self {
        let kind = Kind::from_group_kind(&reference.group, &reference.kind);
        let Some(kind @ (Kind::Gateway | Kind::ListenerSet)) = kind else { return Self { reference, target: None } };
        // The same text, held once.
        let key = route.resolve(reference.namespace.as_deref(), &reference.name);
        let reference =
            ParentRef { group: kind.group().into(), kind: kind.name().into(), name: key.name.clone(), ..reference };
        Self { reference, target: Some((kind, key)) }
    }

    pub fn selects(&self, listener: &Listener) -> bool {
        let ParentRef { section_name, port, .. } = &self.reference;
        section_name.as_ref().is_none_or(|name| **name == listener.name)
            && port.is_none_or(|port| port == listener.port)
    }

    /// Where the parent at `index` is named.
    pub(crate) fn field(&self, index: usize) -> String {
        match self.target {
            Some((Kind::IngressClass, _)) => CLASS_FIELD.to_owned(),
            _ => format!("spec.parentRefs[{index}]"),
        }
    }
}

pub(super) fn accepting_parents(status: &Value) -> impl Iterator<Item = ParentRef> {
    fn items<'a>(holder: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        holder.get(list).and_then(Value::as_array).into_iter().flatten()
    }
    let accepts =
        |entry: &&Value| items(entry, "conditions").any(|it| it["type"] == "Accepted" && it["status"] == "True");
    items(status, "parents").filter(accepts).filter_map(|entry| ParentRef::deserialize(entry.get("parentRef")?).ok())
}

fn gateway_group() -> Cow<'static, str> {
    Kind::Gateway.group().into()
}

fn gateway_kind() -> Cow<'static, str> {
    Kind::Gateway.name().into()
}
