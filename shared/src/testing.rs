//! Helpers for this crate's tests.

use std::path::Path;

use crate::{Hostname, Kind, Object, Settings, Snapshot};

/// Fails unless the file at `path`, from the repository's root, holds `text`. With `UPDATE_GENERATED` set, writes it.
pub(crate) fn assert_generated(path: &str, text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    assert!(std::fs::read_to_string(&file).is_ok_and(|current| current == text), "{path} is stale: run `make crds`");
}

/// The same cases on every run.
pub fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        cases: 1024,
        ..Default::default()
    }
}

pub fn host(name: &str) -> Hostname {
    name.parse().unwrap()
}

/// A snapshot of the YAML documents in `yaml`.
pub fn snapshot(yaml: &str) -> Snapshot {
    snapshot_with(Settings::default(), yaml)
}

pub(crate) fn snapshot_with(settings: Settings, yaml: &str) -> Snapshot {
    let mut snapshot = Snapshot::new(settings);
    for manifest in serde_saphyr::from_multiple::<serde_json::Value>(yaml).unwrap() {
        let kind = Kind::WATCHED.into_iter().find(|kind| manifest["kind"] == kind.name()).unwrap();
        snapshot.insert(Object::decode(kind, &manifest).unwrap());
    }
    snapshot
}
