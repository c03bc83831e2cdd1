//! Kubernetes objects in memory, with versions, generations, finalizers, owners and the status subresource.
//!
//! Nothing is validated, defaulted or admitted, and server-side apply is a merge. Those need a [`crate::sandbox`].
//! A `kind` is spelled as in a manifest. A `name` is `namespace/name`, or a bare name in `default`.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flaregate_operator::cluster::{StoreError, Verb};
use flaregate_shared::Key;
use flaregate_shared::model::object::FIELD_MANAGER;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::cloudflare::Cloudflare;
use crate::sandbox::Manifest;

/// A kind and a key.
pub(super) type Address = (String, Key);
/// An object's new version, or None once it is gone.
pub(super) type WatchEvent = (Address, Option<Arc<Value>>);

/// Clones share their objects.
#[derive(Clone)]
pub struct Cluster(Arc<Mutex<State>>);

struct State {
    objects: BTreeMap<Address, Arc<Value>>,
    version: u64,
    /// Part of every UID, so that two clusters have none in common.
    identity: u32,
    clock: Cloudflare,
    watchers: Vec<mpsc::UnboundedSender<WatchEvent>>,
}

impl Cluster {
    pub(super) fn new(identity: u32, clock: Cloudflare) -> Self {
        Self(Arc::new(Mutex::new(State {
            objects: BTreeMap::new(),
            version: 1,
            identity,
            clock,
            watchers: Vec::new(),
        })))
    }

    /// Creates each object, or replaces all of it but its status and what the server and the operator maintain.
    pub fn apply(&self, manifests: impl IntoIterator<Item = Manifest>) {
        for Manifest(mut object) in manifests {
            let address = address_of(&object);
            let mut state = self.0.lock();
            if let Some(finalizers) = state.objects.get(&address).and_then(|old| old["metadata"].get("finalizers")) {
                object["metadata"]["finalizers"] = finalizers.clone();
            }
            state.write(&address, object).expect("a manifest has no version that could be stale");
        }
    }

    /// Stores objects as they are, with their UIDs, versions and status.
    pub fn restore(&self, objects: impl IntoIterator<Item = Value>) {
        let mut state = self.0.lock();
        for object in objects {
            let version = object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok());
            state.version = state.version.max(version.expect("a stored object has a version"));
            state.objects.insert(address_of(&object), Arc::new(object));
        }
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.0.lock().objects.get(&address(kind, name)).map(|object| Value::clone(object))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).unwrap_or_else(|| panic!("{kind} {name} does not exist"))
    }

    /// Every object of a kind, in all namespaces.
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.0.lock().list(kind, "", "")
    }

    /// Applies a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.call(&address(kind, name), Verb::Merge(patch)).expect("the object can be patched");
    }

    /// Merges `status` into the object's status.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) {
        let mut object = self.get(kind, name);
        json_patch::merge(&mut object, &json!({"status": status, "metadata": {"managedFields": null}}));
        self.0.lock().store(&address(kind, name), object);
    }

    /// Asks for deletion, which finalizers hold up. An object that is gone already is no error.
    pub fn delete(&self, kind: &str, name: &str) {
        self.0.lock().delete(&address(kind, name));
    }

    /// The events of an object, each with `type`, `reason` and `note`.
    pub fn events(&self, kind: &str, name: &str) -> Vec<Value> {
        let Key { namespace, name } = address(kind, name).1;
        let mut events = self.0.lock().list("Event", &namespace, "");
        events.retain(|event| event["regarding"]["kind"] == kind && event["regarding"]["name"] == *name);
        events
    }

    /// Grows with every write that changes something.
    pub fn version(&self) -> u64 {
        self.0.lock().version
    }

    /// Every object there is, and the changes from here on.
    pub(super) fn watch(&self) -> (Vec<WatchEvent>, mpsc::UnboundedReceiver<WatchEvent>) {
        let (mut state, (sender, receiver)) = (self.0.lock(), mpsc::unbounded_channel());
        state.watchers.push(sender);
        (state.objects.iter().map(|(address, object)| (address.clone(), Some(object.clone()))).collect(), receiver)
    }

    pub(super) fn call(&self, address: &Address, verb: Verb) -> Result<Value, StoreError> {
        let mut state = self.0.lock();
        let stored = state.objects.get(address).map(|object| Value::clone(object));
        match (verb, stored) {
            (Verb::List(selector), _) => Ok(json!({"items": state.list(&address.0, &address.1.namespace, &selector)})),
            (Verb::Create(object) | Verb::Apply(object), None) => state.write(address, object),
            (Verb::GetMetadata, None) if address.0 == "CustomResourceDefinition" => Ok(json!({"metadata": {}})),
            (_, None) => Err(StoreError::NotFound),
            (Verb::Get | Verb::GetMetadata, Some(stored)) => Ok(stored),
            (Verb::Create(_), Some(_)) => Err(StoreError::Conflict),
            (Verb::Replace(object), Some(_)) => state.write(address, object),
            (Verb::Apply(changes) | Verb::Merge(changes), Some(mut stored)) => {
                json_patch::merge(&mut stored, &changes);
                state.write(address, stored)
            }
            (Verb::SetStatus { uid, version, status }, Some(mut stored)) => {
                require(&stored, Some(&uid), version.as_deref())?;
                stored["status"] = status;
                if address.0 == "Ingress" {
                    stored["metadata"]["managedFields"] = json!([{"manager": FIELD_MANAGER, "subresource": "status"}]);
                }
                Ok(state.store(address, stored))
            }
            (Verb::Delete { uid, version }, Some(stored)) => {
                require(&stored, uid.as_deref(), version.as_deref())?;
                state.delete(address);
                Ok(stored)
            }
        }
    }
}

impl State {
    fn list(&self, kind: &str, namespace: &str, selector: &str) -> Vec<Value> {
        let is_selected = |object: &Value| {
            let mut terms = selector.split(',').filter(|term| !term.is_empty());
            terms.all(|term| {
                let (label, value) = term.split_once('=').expect("only selectors of equalities are simulated");
                object["metadata"]["labels"][label] == value
            })
        };
        let in_scope = self
            .objects
            .iter()
            .filter(|((found, key), _)| found == kind && (namespace.is_empty() || *key.namespace == *namespace));
        in_scope.filter(|(_, object)| is_selected(object)).map(|(_, object)| Value::clone(object)).collect()
    }

    /// A write to the object itself, which leaves the status alone.
    fn write(&mut self, address: &Address, mut object: Value) -> Result<Value, StoreError> {
        let fields = object.as_object_mut().expect("an object is a map");
        fields.remove("status");
        for (key, text) in fields.remove("stringData").iter().filter_map(Value::as_object).flatten() {
            object["data"][key] = STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
        let Some(old) = self.objects.get(address).cloned() else {
            let uid = format!("{:08x}-0000-4000-8000-{:012x}", self.identity, self.version);
            let given = json!({"uid": uid, "generation": 1, "creationTimestamp": self.now()});
            json_patch::merge(&mut object["metadata"], &given);
            let created = self.store(address, object);
            // The garbage collector also takes what was made for an owner that had just gone.
            let owner = &created["metadata"]["ownerReferences"][0]["uid"];
            if owner.is_string() && !self.objects.values().any(|other| other["metadata"]["uid"] == *owner) {
                self.delete(address);
            }
            return Ok(created);
        };
        require(&old, object["metadata"]["uid"].as_str(), object["metadata"]["resourceVersion"].as_str())?;
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "managedFields"]
        {
            if let Some(value) = old["metadata"].get(field) {
                object["metadata"][field] = value.clone();
            }
        }
        if let Some(status) = old.get("status") {
            object["status"] = status.clone();
        }
        if object["spec"] != old["spec"] {
            advance_generation(&mut object);
        }
        let stored = self.store(address, object);
        if stored["metadata"]["deletionTimestamp"].is_string() {
            self.delete(address);
        }
        Ok(stored)
    }

    fn store(&mut self, address: &Address, mut object: Value) -> Value {
        if self.objects.get(address).is_none_or(|old| **old != object) {
            self.version += 1;
            object["metadata"]["resourceVersion"] = self.version.to_string().into();
            let shared = Arc::new(object.clone());
            self.objects.insert(address.clone(), shared.clone());
            self.announce(address, Some(shared));
        }
        object
    }

    fn delete(&mut self, address: &Address) {
        let Some(mut object) = self.objects.get(address).map(|object| Value::clone(object)) else { return };
        if object["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty()) {
            if object["metadata"]["deletionTimestamp"].is_null() {
                object["metadata"]["deletionTimestamp"] = self.now().into();
                advance_generation(&mut object);
                self.store(address, object);
            }
            return;
        }
        self.version += 1;
        self.objects.remove(address);
        self.announce(address, None);

        let is_dependent = |other: &Value| {
            let mut owners = other["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["uid"] == object["metadata"]["uid"])
        };
        let dependents: Vec<Address> =
            self.objects.iter().filter(|(_, other)| is_dependent(other)).map(|(address, _)| address.clone()).collect();
        dependents.iter().for_each(|dependent| self.delete(dependent));
    }

    fn announce(&mut self, address: &Address, object: Option<Arc<Value>>) {
        self.watchers.retain(|watcher| watcher.send((address.clone(), object.clone())).is_ok());
    }

    fn now(&self) -> String {
        format!("{:.0}", self.clock.now())
    }
}

fn address(kind: &str, name: &str) -> Address {
    let home = if matches!(kind, "Namespace" | "GatewayClass" | "GatewayClassConfig" | "IngressClass") {
        ""
    } else {
        "default"
    };
    let (namespace, name) = name.split_once('/').unwrap_or((home, name));
    (kind.to_owned(), Key::new(namespace, name))
}

fn address_of(object: &Value) -> Address {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    (text("/kind").to_owned(), Key::new(text("/metadata/namespace"), text("/metadata/name")))
}

fn require(stored: &Value, uid: Option<&str>, version: Option<&str>) -> Result<(), StoreError> {
    let metadata = &stored["metadata"];
    let holds = uid.is_none_or(|uid| metadata["uid"] == uid)
        && version.is_none_or(|version| metadata["resourceVersion"] == version);
    holds.then_some(()).ok_or(StoreError::Conflict)
}

fn advance_generation(object: &mut Value) {
    let generation = &mut object["metadata"]["generation"];
    *generation = (generation.as_i64().unwrap_or_default() + 1).into();
}
