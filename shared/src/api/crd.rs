//! The CustomResourceDefinitions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use serde::Serialize;
use serde_json::Value;

use super::{
    CloudflareAccessApplication, CloudflareAccessPolicy, CloudflareDns, CloudflareTunnel, ExternalBackend,
    GatewayClassConfig, GatewayConfig,
};

/// Our CRDs, as they are published in `crds/`.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        CloudflareTunnel::crd(),
        CloudflareDns::crd(),
        CloudflareAccessPolicy::crd(),
        CloudflareAccessApplication::crd(),
        GatewayClassConfig::crd(),
        GatewayConfig::crd(),
        ExternalBackend::crd(),
    ];
    crds.iter_mut().for_each(|crd| crd.spec.names.categories = Some(vec!["flaregate".to_owned()]));
    let versions = crds.iter_mut().flat_map(|crd| &mut crd.spec.versions);
    versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut()).for_each(tidy);
    crds
}

/// Makes a derived schema behave like one written for Go types.
fn tidy(schema: &mut JSONSchemaProps) {
    // The API server then drops an explicit null, or replaces it with the default.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.default.take_if(|default| is_blank(&default.0));
    if let Some(description) = &mut schema.description {
        let paragraphs: Vec<String> = description.split("\n\n").map(|lines| lines.replace('\n', " ")).collect();
        *description = paragraphs.join("\n\n");
    }
    for (name, property) in schema.properties.iter_mut().flatten() {
        if name == "conditions" {
            property.x_kubernetes_list_type = Some("map".to_owned());
            property.x_kubernetes_list_map_keys = Some(vec!["type".to_owned()]);
        }
        tidy(property);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        tidy(items);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        tidy(values);
    }
}

/// One of our API types as JSON, without the fields that are null or empty.
pub fn to_compact_json(value: &impl Serialize) -> Value {
    fn compact(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| {
                compact(field);
                !is_blank(field)
            }),
            Value::Array(items) => items.iter_mut().for_each(compact),
            _ => {}
        }
    }
    // Our types have string keys and no custom serialisers, so this cannot fail.
    let mut json = serde_json::to_value(value).unwrap_or_default();
    compact(&mut json);
    json
}

fn is_blank(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(serde_json::Map::is_empty)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_generated;

    #[test]
    fn generated_crds_are_current() {
        for crd in crds() {
            let yaml = serde_saphyr::to_string(&crd).unwrap();
            assert_eq!(serde_saphyr::from_str::<CustomResourceDefinition>(&yaml).unwrap(), crd);
            let text = format!("# Generated from the Rust types by `make crds`.\n{yaml}");
            // The chart has copies, since Flux drops a link when it reads a chart from Git.
            for folder in ["crds", "charts/flaregate/definitions"] {
                assert_generated(&format!("{folder}/{}_{}.yaml", crd.spec.group, crd.spec.names.plural), &text);
            }
        }
    }

    #[test]
    fn every_field_explains_itself() {
        fn check(path: &str, schema: &Value) {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{path}.{name} has no description");
                check(&format!("{path}.{name}"), field);
                check(&format!("{path}.{name}[]"), &field["items"]);
            }
        }
        for crd in crds() {
            check(&crd.spec.names.kind, &serde_json::json!(crd.spec.versions[0].schema)["openAPIV3Schema"]);
        }
    }
}
