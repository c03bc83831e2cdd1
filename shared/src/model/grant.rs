//! References between objects, and the ReferenceGrants that let them cross namespaces.

use gateway_api::apis::standard::referencegrants::ReferenceGrantSpec;
use kube::api::ObjectMeta;
use serde_json::Value;

use crate::api::{CloudflareAccessApplication, TargetKind, TargetRef};
use crate::{Finding, Key, Kind, Rule};

#[derive(Debug)]
pub struct Grant {
    pub metadata: ObjectMeta,
    pub spec: ReferenceGrantSpec,
}

impl Grant {
    pub fn permits(&self, reference: &Reference) -> bool {
        let Reference { from, from_namespace, to, target, .. } = reference;
        let from_listed = self.spec.from.iter().any(|entry| {
            entry.group == from.group() && entry.kind == from.name() && entry.namespace == *from_namespace
        });
        let to_listed = self.spec.to.iter().any(|entry| {
            entry.group == to.group()
                && entry.kind == to.name()
                && entry.name.as_deref().is_none_or(|name| name == &*target.name)
        });
        self.metadata.namespace.as_deref() == Some(&*target.namespace) && from_listed && to_listed
    }
}

/// An object of kind `from` names `target`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The field to blame, in the object under review.
    pub field: String,
    pub from: Kind,
    pub from_namespace: String,
    pub to: Kind,
    pub target: Key,
}

impl Reference {
    pub fn new(field: impl Into<String>, (from, source): (Kind, &Key), (to, target): (Kind, &Key)) -> Self {
        Self { field: field.into(), from, from_namespace: source.namespace.to_string(), to, target: target.clone() }
    }

    pub fn not_found(&self) -> Finding {
        Finding::new(
            Rule::MissingObject,
            &self.field,
            format!("{} {} does not exist yet", self.to, self.target),
            "create it, or correct the name",
        )
    }
}

/// The grant that permits just one reference.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedGrant {
    pub reference: Reference,
    /// One that the cluster serves.
    pub api_version: String,
}

impl WantedGrant {
    pub fn yaml(&self) -> String {
        let ([name, namespace, from, to], api_version) = (self.parts(), &self.api_version);
        format!(
            "apiVersion: {api_version}\nkind: ReferenceGrant\n\
             metadata:\n  name: {name}\n  namespace: {namespace}\n\
             spec:\n  from:\n    - {from}\n  to:\n    - {to}\n"
        )
    }

    /// The same grant on one line.
    pub fn flow_yaml(&self) -> String {
        let ([name, namespace, from, to], api_version) = (self.parts(), &self.api_version);
        format!(
            "{{apiVersion: {api_version}, kind: ReferenceGrant, \
             metadata: {{name: {name}, namespace: {namespace}}}, spec: {{from: [{from}], to: [{to}]}}}}"
        )
    }

    fn parts(&self) -> [String; 4] {
        let Reference { from, from_namespace, to, target, .. } = &self.reference;
        // Every part of the reference is in the name, so that applying one suggested grant never replaces another.
        let mut name = format!("{from_namespace}-{from}-to-{to}-{}", target.name).to_lowercase();
        name.truncate(name.floor_char_boundary(253));
        let entry = |kind: &Kind, key: &str, value: &str| {
            format!("{{group: {}, kind: {kind}, {key}: {}}}", scalar(kind.group()), scalar(value))
        };
        [
            scalar(name.trim_end_matches(['-', '.'])),
            scalar(&target.namespace),
            entry(from, "namespace", from_namespace),
            entry(to, "name", &target.name),
        ]
    }
}

impl From<TargetKind> for Kind {
    fn from(kind: TargetKind) -> Self {
        match kind {
            TargetKind::Gateway => Self::Gateway,
            TargetKind::HttpRoute => Self::HttpRoute,
            TargetKind::Ingress => Self::Ingress,
            TargetKind::TcpRoute => Self::TcpRoute,
        }
    }
}

/// Each entry of `targetRef` and `targetRefs` with the reference that it makes.
pub fn target_references(application: &CloudflareAccessApplication) -> Vec<(&TargetRef, Reference)> {
    let key = Key::of(&application.metadata);
    let spec = &application.spec;
    let single = spec.target_ref.iter().map(|entry| (entry, "spec.targetRef".to_owned()));
    let listed = spec.target_refs.iter().enumerate().map(|(index, entry)| (entry, format!("spec.targetRefs[{index}]")));
    let references = single.chain(listed).map(|(entry, field)| {
        let target = key.resolve(entry.namespace.as_deref(), &entry.name);
        (entry, Reference::new(field, (Kind::AccessApplication, &key), (entry.kind.into(), &target)))
    });
    references.collect()
}

/// A name as YAML, quoted where it would otherwise read as a number, a boolean or null.
fn scalar(name: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase()) && !KEYWORDS.contains(&name);
    if plain { name.to_owned() } else { Value::from(name).to_string() }
}
