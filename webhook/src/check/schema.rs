//! What an API server does with a CRD's schema: drop nulls, fill in defaults, and refuse what does not fit.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use flaregate_shared::model::kind::GATEWAY_GROUP;
use flaregate_shared::{Kind, api};
use gateway_api::apis::standard::{
    backendtlspolicies::BackendTlsPolicy, gatewayclasses::GatewayClass, gateways::Gateway, grpcroutes::GrpcRoute,
    httproutes::HttpRoute, listenersets::ListenerSet, referencegrants::ReferenceGrant,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::identity::nearest;
use super::placeholder;
use crate::fault::Fault;

/// Fields and values that only Gateway API's experimental CRDs have. A cluster may run either channel.
const EXPERIMENTAL: [&str; 6] =
    ["ExternalAuth", "defaultScope", "externalAuth", "retry", "sessionPersistence", "useDefaultGateways"];

pub(crate) struct Schemas {
    by_kind: HashMap<Kind, Schema>,
    patterns: HashMap<String, Option<Regex>>,
}

impl Schemas {
    pub(crate) fn new() -> Result<Self, serde_json::Error> {
        let gateway_api = Kind::WATCHED.into_iter().filter_map(gateway_api_crd);
        let mut by_kind = HashMap::new();
        for CustomResourceDefinition { spec, .. } in api::crds().into_iter().chain(gateway_api) {
            let Some(kind) = Kind::from_group_kind(&spec.group, &spec.names.kind) else { continue };
            let schema = spec.versions.into_iter().find_map(|version| version.schema?.open_api_v3_schema);
            let mut schema = schema.unwrap_or_default();
            let envelope: Vec<(String, Schema)> = serde_json::from_value(envelope())?;
            schema.properties.get_or_insert_default().extend(envelope);
            schema.required.get_or_insert_default().push("metadata".to_owned());
            by_kind.insert(kind, schema);
        }
        Ok(Self { by_kind, patterns: HashMap::new() })
    }

    /// Brings `manifest` to the form in which it would be stored, and lists what would keep it out.
    pub(crate) fn apply(&mut self, kind: Kind, manifest: &mut Value) -> Vec<Fault> {
        let tolerated: &[&str] = if kind.group() == GATEWAY_GROUP { &EXPERIMENTAL } else { &[] };
        let mut validator = Validator { patterns: &mut self.patterns, tolerated, faults: Vec::new() };
        if let Some(schema) = self.by_kind.get(&kind) {
            validator.value(schema, manifest, "");
        }
        validator.faults
    }
}

fn gateway_api_crd(kind: Kind) -> Option<CustomResourceDefinition> {
    Some(match kind {
        Kind::GatewayClass => GatewayClass::crd(),
        Kind::Gateway => Gateway::crd(),
        Kind::ListenerSet => ListenerSet::crd(),
        Kind::HttpRoute => HttpRoute::crd(),
        Kind::GrpcRoute => GrpcRoute::crd(),
        Kind::TcpRoute => flaregate_shared::model::tcp::crd()?,
        Kind::BackendTlsPolicy => BackendTlsPolicy::crd(),
        Kind::ReferenceGrant => ReferenceGrant::crd(),
        Kind::Tunnel | Kind::Dns | Kind::AccessPolicy | Kind::AccessApplication => return None,
        Kind::ClassConfig | Kind::GatewayConfig | Kind::ExternalBackend | Kind::ServiceImport => return None,
        Kind::IngressClass | Kind::Ingress => return None,
        Kind::Namespace | Kind::Service | Kind::EndpointSlice | Kind::ConfigMap | Kind::Secret => return None,
    })
}

/// The fields that every object has, which a CRD leaves to the API server.
fn envelope() -> Value {
    let text = json!({"type": "string"});
    let texts = json!({"type": "object", "additionalProperties": text});
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let metadata = json!({
        "name": {"type": "string", "maxLength": 253, "pattern": format!(r"^{label}(\.{label})*$")},
        "namespace": {"type": "string", "maxLength": 63, "pattern": format!("^({label})?$")},
        "labels": texts, "annotations": texts, "finalizers": {"type": "array", "items": text},
        "creationTimestamp": {}, "deletionGracePeriodSeconds": {}, "deletionTimestamp": {}, "generateName": {},
        "generation": {}, "managedFields": {}, "ownerReferences": {}, "resourceVersion": {}, "selfLink": {}, "uid": {},
    });
    json!([
        ["apiVersion", {}],
        ["kind", {}],
        ["metadata", {"type": "object", "required": ["name"], "properties": metadata}],
        ["status", {}],
    ])
}

struct Validator<'a> {
    patterns: &'a mut HashMap<String, Option<Regex>>,
    tolerated: &'a [&'a str],
    faults: Vec<Fault>,
}

impl Validator<'_> {
    fn refuse(&mut self, path: &str, problem: String, fix: impl Into<String>) {
        self.faults.push(Fault::schema(path, problem, fix));
    }

    fn value(&mut self, schema: &Schema, value: &mut Value, path: &str) {
        if value.as_str().is_some_and(placeholder::in_text) {
            return stand_in(schema, value);
        }
        let Some(expected) = schema.type_.as_deref() else { return };
        let found = type_of(value);
        if found != expected && (found, expected) != ("integer", "number") {
            let is_scalar = matches!(value, Value::Bool(_) | Value::Number(_));
            let unquoted = value.as_str().and_then(|text| text.parse::<Value>().ok());
            let fix = match expected {
                "string" if is_scalar => "put it in quotes",
                _ if unquoted.is_some_and(|unquoted| type_of(&unquoted) == expected) => "remove the quotes",
                "array" => "write it as a list",
                _ => "see `kubectl explain` for the field",
            };
            let shown = if is_scalar || value.is_string() { value.to_string() } else { "the value".to_owned() };
            return self.refuse(path, format!("{shown} is of type {found}, and must be of type {expected}"), fix);
        }
        if let Some(choices) = &schema.enum_
            && !choices.iter().any(|choice| choice.0 == *value)
            && !self.tolerated.iter().any(|tolerated| value == tolerated)
        {
            let choices: Vec<_> = choices.iter().filter_map(|choice| choice.0.as_str()).collect();
            self.refuse(
                path,
                format!("{value} is not a supported value"),
                format!("use one of {}", choices.join(", ")),
            );
        }
        match value {
            Value::Object(fields) => self.object(schema, fields, path),
            Value::Array(items) => self.array(schema, items, path),
            Value::String(text) => self.string(schema, text, path),
            Value::Number(number) => self.number(schema, number.as_f64().unwrap_or_default(), path),
            Value::Bool(_) | Value::Null => {}
        }
    }

    fn object(&mut self, schema: &Schema, fields: &mut Map<String, Value>, path: &str) {
        let child = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        fields.retain(|_, field| !field.is_null());
        self.count(fields.len(), schema.min_properties, schema.max_properties, "entries", path);
        if let Some(JSONSchemaPropsOrBool::Schema(each)) = &schema.additional_properties {
            return fields.iter_mut().for_each(|(name, field)| self.value(each, field, &format!("{path}[{name}]")));
        }
        let Some(known) = &schema.properties else { return };
        for (name, default) in known.iter().filter_map(|(name, field)| Some((name, field.default.as_ref()?))) {
            fields.entry(name).or_insert_with(|| default.0.clone());
        }
        for name in schema.required.iter().flatten().filter(|name| !fields.contains_key(*name)) {
            self.refuse(&child(name), "the field is required".to_owned(), "add it");
        }
        for (name, field) in fields.iter_mut() {
            if let Some(schema) = known.get(name) {
                self.value(schema, field, &child(name));
            } else if !self.tolerated.contains(&name.as_str()) {
                let fix = match nearest(name, known.keys().map(String::as_str)) {
                    Some(near) => format!("did you mean {near}?"),
                    None => "remove it, or check its indentation".to_owned(),
                };
                self.refuse(&child(name), "there is no such field".to_owned(), fix);
            }
        }
    }

    fn array(&mut self, schema: &Schema, items: &mut [Value], path: &str) {
        self.count(items.len(), schema.min_items, schema.max_items, "items", path);
        let Some(JSONSchemaPropsOrArray::Schema(each)) = &schema.items else { return };
        let mut first_with_key = HashMap::new();
        for (index, item) in items.iter_mut().enumerate() {
            let item_path = format!("{path}[{index}]");
            self.value(each, item, &item_path);
            let Some(keys) = &schema.x_kubernetes_list_map_keys else { continue };
            match first_with_key.entry(keys.iter().map(|key| item.get(key).cloned()).collect::<Vec<_>>()) {
                Entry::Vacant(entry) => drop(entry.insert(index)),
                Entry::Occupied(first) => {
                    let problem = format!("it has the same {} as {path}[{}]", keys.join(" and "), first.get());
                    self.refuse(&item_path, problem, "remove one of them");
                }
            }
        }
    }

    fn string(&mut self, schema: &Schema, text: &str, path: &str) {
        self.count(text.chars().count(), schema.min_length, schema.max_length, "characters", path);
        let Some(pattern) = &schema.pattern else { return };
        let regex = self.patterns.entry(pattern.clone()).or_insert_with(|| Regex::new(pattern).ok());
        if regex.as_ref().is_some_and(|regex| !regex.is_match(text)) {
            self.refuse(path, format!("{text:?} does not have the required form"), format!("make it match {pattern}"));
        }
    }

    fn number(&mut self, schema: &Schema, number: f64, path: &str) {
        let int32 = |limit: i32| (schema.format.as_deref() == Some("int32")).then_some(f64::from(limit));
        if let Some(least) = schema.minimum.or(int32(i32::MIN)).filter(|least| number < *least) {
            self.refuse(path, format!("{number} is too small"), format!("use at least {least}"));
        }
        if let Some(most) = schema.maximum.or(int32(i32::MAX)).filter(|most| number > *most) {
            self.refuse(path, format!("{number} is too large"), format!("use at most {most}"));
        }
    }

    fn count(&mut self, count: usize, least: Option<i64>, most: Option<i64>, unit: &str, path: &str) {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        if let Some(least) = least.filter(|least| count < *least) {
            self.refuse(path, format!("it has {count} {unit}"), format!("give at least {least}"));
        }
        if let Some(most) = most.filter(|most| count > *most) {
            self.refuse(path, format!("it has {count} {unit}"), format!("give at most {most}"));
        }
    }
}

/// Swaps a placeholder for a value that decodes, unless any text does, so that the rules can judge the rest.
fn stand_in(schema: &Schema, value: &mut Value) {
    let first_choice = schema.enum_.iter().flatten().next();
    *value = match schema.type_.as_deref() {
        Some("string") | None if first_choice.is_none() => return,
        _ if let Some(known) = schema.default.as_ref().or(first_choice) => known.0.clone(),
        Some("boolean") => json!(true),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!(schema.minimum.unwrap_or(1.0) as i64),
    };
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_i64() => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
