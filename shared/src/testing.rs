//! Helpers for this crate's tests.

use std::path::Path;

/// Fails unless the file at `path`, from the repository's root, holds `text`. With `UPDATE_GENERATED` set, writes it.
pub fn assert_generated(path: &str, text: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&file, text).unwrap();
    }
    assert!(std::fs::read_to_string(&file).is_ok_and(|current| current == text), "{path} is stale: run `make crds`");
}
