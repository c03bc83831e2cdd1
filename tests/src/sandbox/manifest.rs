//! Manifests that tests adjust and combine.

use serde_json::{Value, json};

use super::OrPanic;

/// One Kubernetes object. Each method returns the changed manifest.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Manifest(pub Value);

impl Manifest {
    #[track_caller]
    pub fn parse(yaml: &str) -> Self {
        Self(serde_saphyr::from_str(yaml).or_panic())
    }

    /// Applies a JSON merge patch: maps merge, lists are replaced, and null removes a field.
    pub fn merge(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    /// Merges YAML into `spec`, as in `.spec("{defaults: {ttl: 300}, tunnelRef: null}")`.
    #[track_caller]
    pub fn spec(self, yaml: &str) -> Self {
        self.merge(json!({"spec": Self::parse(yaml).0}))
    }

    /// Sets the value at a JSON pointer whose parent exists, as in `.set("/spec/rules/0/backendRefs/0/port", 81)`.
    #[track_caller]
    pub fn set(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let operation = if self.0.pointer(pointer).is_some() { "replace" } else { "add" };
        let patch = json!([{"op": operation, "path": pointer, "value": value.into()}]);
        json_patch::patch(&mut self.0, &serde_json::from_value::<json_patch::Patch>(patch).or_panic()).or_panic();
        self
    }

    pub fn name(self, name: &str) -> Self {
        self.merge(json!({"metadata": {"name": name}}))
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.merge(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }
}

/// What kubectl can be given: text, which is passed on unchanged, a [`Manifest`], or a list or pair of them.
pub trait Yaml {
    fn yaml(&self) -> String;
}

impl Yaml for str {
    fn yaml(&self) -> String {
        self.to_owned()
    }
}

impl Yaml for String {
    fn yaml(&self) -> String {
        self.clone()
    }
}

impl Yaml for Value {
    /// JSON is YAML. The marker keeps kubectl from taking the whole stream for JSON.
    fn yaml(&self) -> String {
        format!("---\n{self}\n")
    }
}

impl Yaml for Manifest {
    fn yaml(&self) -> String {
        self.0.yaml()
    }
}

impl<T: Yaml> Yaml for [T] {
    fn yaml(&self) -> String {
        self.iter().map(|item| format!("---\n{}\n", item.yaml())).collect()
    }
}

impl<T: Yaml, const N: usize> Yaml for [T; N] {
    fn yaml(&self) -> String {
        self.as_slice().yaml()
    }
}

impl<T: Yaml> Yaml for Vec<T> {
    fn yaml(&self) -> String {
        self.as_slice().yaml()
    }
}

impl<A: Yaml, B: Yaml> Yaml for (A, B) {
    fn yaml(&self) -> String {
        [self.0.yaml(), self.1.yaml()].yaml()
    }
}

impl<T: Yaml + ?Sized> Yaml for &T {
    fn yaml(&self) -> String {
        (**self).yaml()
    }
}
