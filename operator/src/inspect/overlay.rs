//! Puts manifests from files over the cluster's objects, as `kubectl apply` would.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, bail};
use flaregate_shared::finding::summarize;
use flaregate_shared::model::kind::CFGATE_GROUP;
use flaregate_shared::{Key, Kind, Object, Snapshot, manifest, rules};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::cluster::{Store, StoreError, Verb};

const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
/// Of an object that is not stored yet. Nothing at Cloudflare can be marked with it.
const NEW_UID: &str = "00000000-0000-0000-0000-000000000000";

pub struct Manifest {
    /// File and line.
    origin: String,
    kind: Kind,
    value: Value,
}

/// The objects in `paths` that a plan depends on.
pub fn read(paths: &[PathBuf], namespace: &str) -> anyhow::Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        if path.as_os_str() == "-" {
            manifests.extend(read_stream("<stdin>", io::stdin().lock(), namespace)?);
            continue;
        }
        for file in manifest::files(path)? {
            let name = file.display().to_string();
            manifests.extend(read_stream(
                &name,
                File::open(&file).with_context(|| format!("reading {name}"))?,
                namespace,
            )?);
        }
    }
    Ok(manifests)
}

fn read_stream(name: &str, mut stream: impl Read, namespace: &str) -> anyhow::Result<Vec<Manifest>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).with_context(|| format!("reading {name}"))?;
    let (documents, error) = manifest::read(&bytes);
    if let Some(error) = error {
        bail!("{name}:{}: {}", error.line, error.message);
    }
    let mut manifests = Vec::new();
    for document in documents {
        let origin = format!("{name}:{}", document.locate("kind").0);
        let text = |field| document.value.get(field).and_then(Value::as_str).unwrap_or_default();
        let (group, kind) = (text("apiVersion").split_once('/').map_or("", |(group, _)| group), text("kind"));
        let secret = (group.is_empty() && kind == Kind::Secret.name()).then_some(Kind::Secret);
        match Kind::from_group_kind(group, kind).or(secret) {
            Some(kind) => {
                let mut value = document.value;
                manifest::place(kind, &mut value, namespace);
                manifests.push(Manifest { origin, kind, value });
            }
            None if group == CFGATE_GROUP => bail!("{origin}: {CFGATE_GROUP} has no kind {kind:?}"),
            None => {}
        }
    }
    Ok(manifests)
}

/// Changes `snapshot`, and returns the Secrets, which no snapshot holds. It fails on what admission would refuse.
pub async fn apply(
    manifests: Vec<Manifest>,
    snapshot: &mut Snapshot,
    store: &dyn Store,
) -> anyhow::Result<HashMap<Key, Value>> {
    let mut secrets = HashMap::new();
    let mut applied = Vec::new();
    for Manifest { origin, kind, value } in manifests {
        let text = |pointer| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let key = Key::new(text("/metadata/namespace"), text("/metadata/name"));
        let stored = match store.call(&kind.resource(), &key, Verb::Get).await {
            Err(StoreError::NotFound) => None,
            other => Some(other.with_context(|| format!("{origin}: reading {kind} {key}"))?),
        };
        let merged = merge(stored, value);
        if kind == Kind::Secret {
            secrets.insert(key, merged);
        } else {
            let object = Object::decode(kind, &merged).context(origin.clone())?;
            // The generation has not moved on, so `insert` alone would take this for the stored version.
            let old = snapshot.remove(kind, &key);
            snapshot.insert(object.clone());
            applied.push((origin, old, object));
        }
    }
    for (origin, old, object) in applied {
        let refusals: Vec<_> =
            rules::review(&object, old.as_ref(), snapshot).into_iter().filter(|found| found.refuses()).collect();
        if !refusals.is_empty() {
            bail!("{origin}: {} {} would be refused: {}", object.kind(), object.key(), summarize(&refusals));
        }
    }
    Ok(secrets)
}

/// The object after applying `manifest`: its spec is the manifest's, and its identity and status are the stored ones.
fn merge(stored: Option<Value>, mut manifest: Value) -> Value {
    let mut take = |field: &str| manifest.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default();
    let (spec, metadata, data, text_data) = (take("spec"), take("metadata"), take("data"), take("stringData"));
    let mut merged = stored.unwrap_or_else(|| {
        json!({"metadata": {"name": metadata.get("name"), "namespace": metadata.get("namespace"), "uid": NEW_UID, "generation": 1}})
    });

    // What the last apply set and this one omits goes; what others added stays.
    let last: Value =
        merged.pointer(LAST_APPLIED).and_then(|text| serde_json::from_str(text.as_str()?).ok()).unwrap_or_default();
    for map in ["annotations", "labels"] {
        let earlier = last.pointer(&format!("/metadata/{map}")).and_then(Value::as_object).into_iter().flatten();
        let now = metadata.get(map).and_then(Value::as_object).into_iter().flatten();
        let changes = earlier.map(|(key, _)| (key, &Value::Null)).chain(now);
        let changes: serde_json::Map<_, _> = changes.map(|(key, value)| (key.clone(), value.clone())).collect();
        json_patch::merge(&mut merged, &json!({"metadata": {map: changes}}));
    }
    // Merging into nothing drops the nulls, as the API server does.
    json_patch::merge(&mut merged, &json!({"spec": null}));
    json_patch::merge(&mut merged, &json!({"spec": spec}));

    let encoded = text_data.as_object().into_iter().flatten();
    let encoded = encoded.map(|(key, text)| (key.clone(), json!(ByteString(text.as_str().unwrap_or_default().into()))));
    for data in [data, Value::Object(encoded.collect())].into_iter().filter(Value::is_object) {
        json_patch::merge(&mut merged, &json!({"data": data}));
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_replaces_what_was_applied_and_keeps_what_others_set() {
        let last = json!({"metadata": {"annotations": {"dropped": "1", "changed": "1"}}}).to_string();
        let annotations = json!({"dropped": "1", "changed": "1", "theirs": "1", "kubectl.kubernetes.io/last-applied-configuration": last});
        let stored =
            json!({"metadata": {"uid": "u", "annotations": annotations}, "spec": {"old": 1}, "status": {"id": 7}});
        let merged = merge(
            Some(stored),
            json!({"metadata": {"annotations": {"changed": "2"}}, "spec": {"new": 1, "empty": null}}),
        );

        let annotations = &merged["metadata"]["annotations"];
        assert_eq!(
            [&annotations["dropped"], &annotations["changed"], &annotations["theirs"]],
            [&json!(null), &json!("2"), &json!("1")]
        );
        assert_eq!(
            [&merged["metadata"]["uid"], &merged["spec"], &merged["status"]],
            [&json!("u"), &json!({"new": 1}), &json!({"id": 7})]
        );
    }
}
