//! What is added to a new object: its finalizer, and the documented defaults of omitted blocks.

use flaregate_shared::Kind;
use flaregate_shared::api::{ApplicationSettings, DnsCleanupPolicy, DnsDefaults, TxtRecordOwnership, to_compact_json};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation};
use serde_json::{Value, json};

/// Mutation comes before schema validation, so `manifest` may have any shape. What is misshapen is left alone.
pub(crate) fn additions(kind: Kind, manifest: &Value) -> Patch {
    let finalizer = kind.finalizer().and_then(|finalizer| add_finalizer(manifest, finalizer));
    let defaults = omitted_defaults(kind).into_iter().filter_map(|(path, block)| add_block(manifest, path, block));
    Patch(finalizer.into_iter().chain(defaults).collect())
}

/// The blocks to add when they are omitted: their path in the object, and their content.
fn omitted_defaults(kind: Kind) -> Vec<(&'static [&'static str], Value)> {
    match kind {
        Kind::Dns => vec![
            (&["spec", "ownership", "txtRecord"], to_compact_json(&TxtRecordOwnership::default())),
            (&["spec", "defaults"], to_compact_json(&DnsDefaults::default())),
            (&["spec", "cleanupPolicy"], to_compact_json(&DnsCleanupPolicy::default())),
        ],
        Kind::AccessApplication => vec![(&["spec", "application"], to_compact_json(&ApplicationSettings::default()))],
        _ => Vec::new(),
    }
}

fn add_finalizer(manifest: &Value, finalizer: &str) -> Option<PatchOperation> {
    match manifest.pointer("/metadata/finalizers").and_then(Value::as_array) {
        Some(present) if present.iter().any(|name| name == finalizer) => None,
        Some(_) => Some(add(&["metadata", "finalizers", "-"], json!(finalizer))),
        None => add_block(manifest, &["metadata", "finalizers"], json!([finalizer])),
    }
}

/// Adds `block` at `path` with any parents that it lacks, short of a whole `spec`.
fn add_block(manifest: &Value, path: &[&str], block: Value) -> Option<PatchOperation> {
    let mut parent = manifest;
    for (depth, name) in path.iter().enumerate() {
        match parent.as_object()?.get(*name) {
            None | Some(Value::Null) if depth == 0 => return None,
            None | Some(Value::Null) => {
                let (present, missing) = path.split_at_checked(depth + 1)?;
                return Some(add(present, missing.iter().rfold(block, |inner, name| json!({ *name: inner }))));
            }
            Some(child) => parent = child,
        }
    }
    None
}

fn add(path: &[&str], value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path.iter().copied()), value })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn mutated(kind: Kind, mut manifest: Value) -> Value {
        let patch = additions(kind, &manifest);
        json_patch::patch(&mut manifest, &patch).unwrap();
        manifest
    }

    #[test]
    fn only_omitted_blocks_are_added() {
        let spec = json!({"defaults": {"proxied": false}, "cleanupPolicy": {}, "ownership": {"ownerId": "x"}});
        let dns = mutated(Kind::Dns, json!({"metadata": {"finalizers": ["theirs"]}, "spec": spec}));

        assert_eq!(dns["metadata"]["finalizers"], json!(["theirs", "cfgate.io/dns-cleanup"]));
        let ownership = json!({"ownerId": "x", "txtRecord": {"enabled": true, "prefix": "_cfgate"}});
        assert_eq!(dns["spec"], json!({"defaults": {"proxied": false}, "cleanupPolicy": {}, "ownership": ownership}));
    }

    #[test]
    fn gateway_api_objects_are_never_patched() {
        assert_eq!(additions(Kind::HttpRoute, &json!({"metadata": {}, "spec": {}})).0, []);
    }

    fn any_shape() -> impl Strategy<Value = Value> {
        let key = prop::sample::select(vec!["metadata", "finalizers", "spec", "ownership", "txtRecord", "defaults"]);
        prop::sample::select(vec![json!(null), json!("text"), json!([]), json!({})]).prop_recursive(
            3,
            20,
            5,
            move |inner| prop::collection::btree_map(key.clone(), inner, 0..6).prop_map(|fields| json!(fields)),
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn the_patch_applies_to_any_shape_and_leaves_nothing_to_add(manifest in any_shape()) {
            prop_assert_eq!(additions(Kind::Dns, &mutated(Kind::Dns, manifest)).0, []);
        }
    }
}
