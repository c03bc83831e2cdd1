//! Manifests on disk: which files are read, and the objects in them.

mod document;

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

pub use document::{YamlDocument, read, read_each};

use crate::Kind;

/// A file as it is named, or the manifests of a folder and of its subfolders but the hidden ones.
pub fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|error| io::Error::other(error.to_string()))?;
        if !entry.path().is_dir() && (entry.depth() == 0 || is_manifest(entry.path())) {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(io::Error::other(format!("{} holds no .yaml, .yml or .json file", path.display())));
    }
    Ok(files)
}

/// Gives an object the namespace that `kubectl apply --namespace` would.
pub fn place(kind: Kind, manifest: &mut Value, default_namespace: &str) {
    let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    if !kind.is_namespaced() {
        metadata.remove("namespace");
    } else if metadata.get("namespace").is_none_or(|namespace| namespace.is_null() || namespace == "") {
        metadata.insert("namespace".to_owned(), default_namespace.into());
    }
}
